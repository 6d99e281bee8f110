package firehose

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"github.com/ipfs/go-cid"

	"github.com/kcp-tender/tender/internal/text"
)

// frame is what one message says, in either dialect.
type frame struct {
	// position is 0 if the message has none.
	position int64
	created  []Event
}

var errUnreadable = errors.New("unreadable message")

// streamError is the server's last word before it hangs up.
type streamError struct{ name, message string }

func (e *streamError) Error() string {
	return text.Message(fmt.Sprintf("the server ended the stream: %s: %s", e.name, e.message))
}

// parseRepoFrame reads a subscribeRepos message: two CBOR values, a header and a body.
// The blocks are skipped, because nothing here is believed anyway.
func parseRepoFrame(message []byte) (frame, error) {
	var header struct {
		Op   int    `cbor:"op"`
		Type string `cbor:"t"`
	}
	var body struct {
		Seq  int64  `cbor:"seq"`
		Repo string `cbor:"repo"`
		Ops  []struct {
			Action string `cbor:"action"`
			Path   string `cbor:"path"`
			// CID is a link: a tagged byte string of a zero and the CID.
			CID []byte `cbor:"cid"`
		} `cbor:"ops"`
		Error   string `cbor:"error"`
		Message string `cbor:"message"`
	}
	rest, err := cbor.UnmarshalFirst(message, &header)
	if err != nil || cbor.Unmarshal(rest, &body) != nil {
		return frame{}, errUnreadable
	}
	if header.Op == -1 {
		return frame{}, &streamError{body.Error, body.Message}
	}
	f := frame{position: body.Seq}
	for _, op := range body.Ops {
		if header.Type != "#commit" || op.Action != "create" {
			continue
		}
		if id, err := cid.Cast(bytes.TrimPrefix(op.CID, []byte{0})); err == nil {
			collection, rkey, _ := strings.Cut(op.Path, "/")
			f.created = append(f.created, Event{body.Repo, collection, rkey, id.String()})
		}
	}
	return f, nil
}

func parseJetstreamFrame(message []byte) (frame, error) {
	var body struct {
		DID    string `json:"did"`
		Time   int64  `json:"time_us"`
		Commit struct {
			Operation  string `json:"operation"`
			Collection string `json:"collection"`
			RKey       string `json:"rkey"`
			CID        string `json:"cid"`
		} `json:"commit"`
	}
	if json.Unmarshal(message, &body) != nil {
		return frame{}, errUnreadable
	}
	f := frame{position: body.Time}
	if commit := body.Commit; commit.Operation == "create" {
		f.created = []Event{{body.DID, commit.Collection, commit.RKey, commit.CID}}
	}
	return f, nil
}
