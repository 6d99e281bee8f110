//go:build interop

package contract

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const notes = "com.example.note"

// object is a JSON body. These tests spell out the wire format, mistakes included.
type object = map[string]any

// reply holds the members of every answer that the tests look at.
type reply struct {
	status int
	header http.Header

	Error, URI, CID, Cursor, Token     string
	DID, Handle, AccessJwt, RefreshJwt string
	Active                             bool
	Value                              json.RawMessage
	Commit                             *struct{ CID, Rev string }
	Records, Results                   []reply
	Type                               string `json:"$type"`
}

// outcome spells a reply as "200" or "400 InvalidSwap".
func (r reply) outcome() string { return strings.TrimSpace(fmt.Sprint(r.status, " ", r.Error)) }

// client makes raw XRPC calls with one token.
type client struct {
	t     *testing.T
	url   string
	token string
}

func (c client) with(token string) client {
	c.token = token
	return c
}

// get calls a query. The parameters alternate between names and values.
func (c client) get(method string, parameters ...string) reply {
	query := url.Values{}
	for i := 0; i < len(parameters); i += 2 {
		query.Set(parameters[i], parameters[i+1])
	}
	return c.do(http.MethodGet, "/xrpc/com.atproto."+method+"?"+query.Encode(), nil)
}

func (c client) post(method string, input object) reply {
	return c.do(http.MethodPost, "/xrpc/com.atproto."+method, input)
}

func (c client) do(verb, path string, input object) reply {
	var body io.Reader
	if input != nil {
		encoded, err := json.Marshal(input)
		require.NoError(c.t, err)
		body = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(c.t.Context(), verb, c.url+path, body)
	require.NoError(c.t, err)
	if input != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	out := reply{status: response.StatusCode, header: response.Header}
	require.NoError(c.t, json.NewDecoder(response.Body).Decode(&out))
	return out
}

// user is a new account, logged in.
type user struct {
	*account
	client
	refreshToken string
}

func (p *peer) newUser(t *testing.T) *user {
	u := &user{account: p.newAccount(t), client: client{t: t, url: p.url}}
	session := u.login(u.handle, u.password)
	require.Equal(t, "200", session.outcome())
	u.token, u.refreshToken = session.AccessJwt, session.RefreshJwt
	return u
}

func (u *user) login(identifier, password string) reply {
	return u.with("").post("server.createSession", object{"identifier": identifier, "password": password})
}

func note(text string) object { return object{"$type": notes, "text": text} }

func (u *user) create(key string, record object) reply {
	return u.post("repo.createRecord", object{"repo": u.did, "collection": notes, "rkey": key, "record": record})
}

func (u *user) apply(writes ...object) reply {
	return u.post("repo.applyWrites", object{"repo": u.did, "writes": writes})
}

func write(action, key string) object {
	w := object{"$type": "com.atproto.repo.applyWrites#" + action, "collection": notes, "rkey": key}
	if action != "delete" {
		w["value"] = note(action + " " + key)
	}
	return w
}

// read and list send no token: repositories are public.
func (u *user) read(key string, more ...string) reply {
	return u.with("").get("repo.getRecord", append([]string{"repo", u.did, "collection", notes, "rkey", key}, more...)...)
}

func (u *user) list(more ...string) reply {
	return u.with("").get("repo.listRecords", append([]string{"repo", u.did, "collection", notes}, more...)...)
}

func (r reply) keys() (keys []string) {
	for _, record := range r.Records {
		keys = append(keys, record.URI[strings.LastIndex(record.URI, "/")+1:])
	}
	return keys
}
