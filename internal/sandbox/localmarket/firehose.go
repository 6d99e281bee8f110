package localmarket

import (
	"context"
	"encoding/binary"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/gorilla/websocket"
)

const firehosePath = "/xrpc/com.atproto.sync.subscribeRepos"

// object is a DAG-CBOR map.
type object = map[string]any

func (m *Market) serveFirehose(w http.ResponseWriter, r *http.Request) {
	next, _ := m.stream.next()
	cursor, err := cursorOf(r, next-1)
	if err != nil {
		respond(w, nil, err)
		return
	}
	m.subscribe(w, r, func(ctx context.Context, conn *websocket.Conn) {
		if cursor >= next {
			_ = sendFrame(conn, object{"op": -1}, object{"error": "FutureCursor", "message": "Cursor in the future."})
			return
		}
		if kept, _ := m.stream.from(after(cursor)); len(kept) > 0 && kept[0].Seq > cursor+1 {
			_ = sendFrame(conn, object{"op": 1, "t": "#info"}, object{"name": "OutdatedCursor", "message": "Some events are no longer kept."})
		}
		m.stream.follow(ctx, after(cursor), func(c *change) error {
			if c.Account != nil {
				return sendFrame(conn, object{"op": 1, "t": "#identity"},
					object{"seq": c.Seq, "did": c.DID, "handle": c.Account.Handle, "time": c.timestamp()})
			}
			message, err := commitMessage(c)
			if err != nil {
				return err
			}
			return sendFrame(conn, object{"op": 1, "t": "#commit"}, message)
		})
	})
}

func cursorOf(r *http.Request, fallback int64) (int64, error) {
	text := r.URL.Query().Get("cursor")
	if text == "" {
		return fallback, nil
	}
	cursor, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, invalid("cursor must be an integer")
	}
	return cursor, nil
}

func (c *change) timestamp() string {
	return time.UnixMicro(c.Micros).UTC().Format(syntax.AtprotoDatetimeLayout)
}

func sendFrame(conn *websocket.Conn, header, body object) error {
	head, err := atdata.MarshalCBOR(header)
	if err != nil {
		return err
	}
	rest, err := atdata.MarshalCBOR(body)
	if err != nil {
		return err
	}
	return conn.WriteMessage(websocket.BinaryMessage, append(head, rest...))
}

// commitBlock stands where a signed commit would: there is no tree to sign.
func commitBlock(c *change) ([]byte, error) {
	return atdata.MarshalCBOR(object{"did": c.DID, "rev": c.Rev, "version": 3})
}

// commitMessage builds a #commit, whose blocks are a CAR file of the commit and the records that it wrote.
func commitMessage(c *change) (object, error) {
	root, err := commitBlock(c)
	if err != nil {
		return nil, err
	}
	rootLink := atdata.CIDLink(blockCID(root))
	header, err := atdata.MarshalCBOR(object{"version": 1, "roots": []any{rootLink}})
	if err != nil {
		return nil, err
	}
	car := appendSection(appendSection(nil, header), blockCID(root).Bytes(), root)
	ops := make([]any, len(c.Ops))
	for i, op := range c.Ops {
		entry := object{"action": op.Action, "path": op.path(), "cid": nil}
		if op.Action != actionDelete {
			block, err := encodeRecord(op.Value)
			if err != nil {
				return nil, err
			}
			id := blockCID(block)
			entry["cid"] = atdata.CIDLink(id)
			car = appendSection(car, id.Bytes(), block)
		}
		ops[i] = entry
	}
	return object{
		"seq": c.Seq, "repo": c.DID, "rev": c.Rev, "since": nil, "time": c.timestamp(), "commit": rootLink,
		"ops": ops, "blocks": atdata.Bytes(car), "blobs": []any{}, "rebase": false, "tooBig": false,
	}, nil
}

func appendSection(car []byte, parts ...[]byte) []byte {
	section := slices.Concat(parts...)
	return append(binary.AppendUvarint(car, uint64(len(section))), section...)
}
