package localmarket

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/gorilla/websocket"
)

const jetstreamPath = "/subscribe"

type jetstreamEvent struct {
	DID      string             `json:"did"`
	Micros   int64              `json:"time_us"`
	Kind     string             `json:"kind"`
	Commit   *jetstreamCommit   `json:"commit,omitempty"`
	Identity *jetstreamIdentity `json:"identity,omitempty"`
}

type jetstreamCommit struct {
	Rev        string          `json:"rev"`
	Operation  string          `json:"operation"`
	Collection string          `json:"collection"`
	Key        string          `json:"rkey"`
	Record     json.RawMessage `json:"record,omitempty"`
	CID        string          `json:"cid,omitempty"`
}

type jetstreamIdentity struct {
	DID    string `json:"did"`
	Handle string `json:"handle"`
	Seq    int64  `json:"seq"`
	Time   string `json:"time"`
}

// serveJetstream replays from the cursor's own microsecond, so a subscriber that resumes sees its last event again.
func (m *Market) serveJetstream(w http.ResponseWriter, r *http.Request) {
	next, now := m.stream.next()
	cursor, err := cursorOf(r, now)
	if err != nil {
		respond(w, nil, err)
		return
	}
	start := func(c *change) bool { return c.Micros >= cursor || c.Seq >= next }
	dids, collections := r.URL.Query()["wantedDids"], r.URL.Query()["wantedCollections"]
	m.subscribe(w, r, func(ctx context.Context, conn *websocket.Conn) {
		m.stream.follow(ctx, start, func(c *change) error {
			if len(dids) > 0 && !slices.Contains(dids, c.DID) {
				return nil
			}
			if c.Account != nil {
				identity := &jetstreamIdentity{DID: c.DID, Handle: c.Account.Handle, Seq: c.Seq, Time: c.timestamp()}
				return conn.WriteJSON(jetstreamEvent{DID: c.DID, Micros: c.Micros, Kind: "identity", Identity: identity})
			}
			for _, op := range c.Ops {
				if !wants(collections, op.Collection) {
					continue
				}
				commit := &jetstreamCommit{Rev: c.Rev, Operation: op.Action, Collection: op.Collection, Key: op.Key, Record: op.Value, CID: op.CID}
				if err := conn.WriteJSON(jetstreamEvent{DID: c.DID, Micros: c.Micros, Kind: "commit", Commit: commit}); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// wants applies wantedCollections, whose entries are NSIDs or prefixes that end in ".*".
func wants(patterns []string, collection string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return pattern == collection || (wild && strings.HasPrefix(collection, prefix))
	})
}
