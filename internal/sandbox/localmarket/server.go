package localmarket

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

// The names by which faults and call counts pick methods.
const (
	CreateSession  = "createSession"
	RefreshSession = "refreshSession"
	GetSession     = "getSession"
	GetServiceAuth = "getServiceAuth"
	ResolveHandle  = "resolveHandle"
	GetRecord      = "getRecord"
	ListRecords    = "listRecords"
	CreateRecord   = "createRecord"
	PutRecord      = "putRecord"
	DeleteRecord   = "deleteRecord"
	ApplyWrites    = "applyWrites"
	// ResolveDID is a request to the directory for a DID document.
	ResolveDID = "resolveDID"
)

// Writes names every method that changes a repository.
var Writes = []string{CreateRecord, PutRecord, DeleteRecord, ApplyWrites}

const maxBodyBytes = 150 << 10

type xrpcError struct {
	status  int
	Name    string `json:"error,omitempty"`
	Message string `json:"message"`
}

func (e *xrpcError) Error() string { return e.Message }

// errInternal is also the official PDS's answer to a malformed query parameter.
var errInternal = &xrpcError{http.StatusInternalServerError, "InternalServerError", "Internal Server Error"}

func invalid(message string) error {
	return &xrpcError{http.StatusBadRequest, "InvalidRequest", message}
}

// input holds the members of every procedure's body.
type input struct {
	Identifier string          `json:"identifier"`
	Password   string          `json:"password"`
	Repo       string          `json:"repo"`
	Collection string          `json:"collection"`
	Key        string          `json:"rkey"`
	Record     json.RawMessage `json:"record"`
	SwapRecord json.RawMessage `json:"swapRecord"`
	Writes     []struct {
		Type       string          `json:"$type"`
		Collection string          `json:"collection"`
		Key        string          `json:"rkey"`
		Value      json.RawMessage `json:"value"`
	} `json:"writes"`
}

// call is one request to one of the market's servers.
type call struct {
	pds   string
	query url.Values
	input input
	token string
	// account is the one that the request is about, or nil. It is not yet authenticated.
	account *Account
	reply   http.Header
}

// atHome reports whether the call's account exists and lives on the server that was called.
func (c *call) atHome() bool { return c.account != nil && c.account.PDS() == c.pds }

func (c *call) collections() []string {
	var names []string
	if name := cmp.Or(c.input.Collection, c.query.Get("collection")); name != "" {
		names = append(names, name)
	}
	for _, w := range c.input.Writes {
		names = append(names, w.Collection)
	}
	return names
}

type method func(*Market, *call) (any, error)

func (m *Market) routes(pds string) http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]method{
		"POST /xrpc/com.atproto.server.createSession":      (*Market).createSession,
		"POST /xrpc/com.atproto.server.refreshSession":     (*Market).refreshSession,
		"GET /xrpc/com.atproto.server.getSession":          (*Market).getSession,
		"GET /xrpc/com.atproto.server.getServiceAuth":      (*Market).getServiceAuth,
		"GET /xrpc/com.atproto.identity.resolveHandle":     (*Market).resolveHandle,
		"GET /xrpc/com.atproto.repo.getRecord":             (*Market).getRecord,
		"GET /xrpc/com.atproto.repo.listRecords":           (*Market).listRecords,
		"POST /xrpc/com.atproto.repo.createRecord":         writeOne(actionCreate),
		"POST /xrpc/com.atproto.repo.putRecord":            writeOne(actionUpdate),
		"POST /xrpc/com.atproto.repo.deleteRecord":         writeOne(actionDelete),
		"POST /xrpc/com.atproto.repo.applyWrites":          (*Market).applyWrites,
		"GET /xrpc/com.atproto.sync.listReposByCollection": (*Market).listReposByCollection,
	} {
		mux.Handle(pattern, m.handler(pds, pattern[strings.LastIndexByte(pattern, '.')+1:], limitedByAddress(serve)))
	}
	mux.Handle("GET /{did}", m.handler(pds, ResolveDID, (*Market).resolveDID))
	mux.HandleFunc("GET "+firehosePath, m.serveFirehose)
	mux.HandleFunc("GET "+jetstreamPath, m.serveJetstream)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		respond(w, nil, &xrpcError{http.StatusNotImplemented, "MethodNotImplemented", "the sandbox market does not serve this method"})
	})
	return mux
}

func (m *Market) handler(pds, name string, serve method) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{pds: pds, query: r.URL.Query(), token: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err != nil {
			respond(w, nil, &xrpcError{http.StatusRequestEntityTooLarge, "PayloadTooLargeError", "request entity too large"})
			return
		}
		if len(body) > 0 {
			if err := json.Unmarshal(body, &c.input); err != nil {
				respond(w, nil, invalid("the body is not valid for this method: "+err.Error()))
				return
			}
		}
		subject := cmp.Or(r.PathValue("did"), c.query.Get("repo"), c.query.Get("handle"), c.input.Identifier)
		if subject == "" {
			subject = cmp.Or(claimedSubject(c.token), c.input.Repo)
		}
		c.account = m.Account(subject)

		var work http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			c.reply = w.Header()
			out, err := serve(m, c)
			respond(w, out, err)
		})
		seen := fault.Call{Method: name, Collections: c.collections(), Body: body}
		if c.account != nil {
			work = c.account.Wrap(seen, work)
		}
		m.Wrap(seen, work).ServeHTTP(w, r)
	}
}

func respond(w http.ResponseWriter, out any, err error) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	if err != nil {
		refusal := &xrpcError{errInternal.status, errInternal.Name, err.Error()}
		errors.As(err, &refusal)
		w.WriteHeader(refusal.status)
		out = refusal
	}
	_ = json.NewEncoder(w).Encode(out)
}

func (m *Market) resolveDID(c *call) (any, error) {
	if c.account == nil {
		return nil, &xrpcError{status: http.StatusNotFound, Message: "DID not registered"}
	}
	return c.account.document()
}

func (m *Market) resolveHandle(c *call) (any, error) {
	if c.account == nil {
		return nil, invalid("Unable to resolve handle")
	}
	return map[string]string{"did": c.account.DID}, nil
}
