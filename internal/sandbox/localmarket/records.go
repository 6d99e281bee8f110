package localmarket

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"
)

// Record is a stored record, as getRecord returns it.
type Record struct {
	URI   string          `json:"uri"`
	CID   string          `json:"cid"`
	Value json.RawMessage `json:"value"`
}

// Key is the record's key within its collection.
func (r Record) Key() string { return r.URI[strings.LastIndexByte(r.URI, '/')+1:] }

const (
	actionCreate = "create"
	actionUpdate = "update"
	actionDelete = "delete"
)

// operation is one write within a commit.
type operation struct {
	Action     string          `json:"action"`
	Collection string          `json:"collection"`
	Key        string          `json:"rkey"`
	CID        string          `json:"cid,omitempty"`
	Value      json.RawMessage `json:"value,omitempty"`
}

func (op operation) path() string { return op.Collection + "/" + op.Key }

type collection struct {
	keys    []string // sorted
	records map[string]Record
}

// Records lists a collection in ascending order of key. It is not counted as a call.
func (a *Account) Records(collection string) []Record {
	a.market.mu.RLock()
	defer a.market.mu.RUnlock()
	c := a.collections[collection]
	if c == nil {
		return nil
	}
	return c.lookUp(c.keys)
}

// Record finds one record. It is not counted as a call.
func (a *Account) Record(collection, key string) (Record, bool) {
	a.market.mu.RLock()
	defer a.market.mu.RUnlock()
	return a.find(collection, key)
}

// Put writes a record behind the back of the account's sessions: no fault,
// limit or count applies. An empty key gets a TID.
func (a *Account) Put(collection, key string, value any) (Record, error) {
	raw, err := json.Marshal(value)
	if err != nil {
		return Record{}, err
	}
	op, err := a.market.prepare(actionCreate, collection, key, raw)
	if err != nil {
		return Record{}, err
	}
	_, err = a.put(op, nil)
	return a.recordOf(op), err
}

// Delete removes a record, if it is there, behind the back of the account's sessions.
func (a *Account) Delete(collection, key string) error {
	_, err := a.remove(operation{Action: actionDelete, Collection: collection, Key: key}, nil)
	return err
}

func (c *collection) lookUp(keys []string) []Record {
	records := make([]Record, len(keys))
	for i, key := range keys {
		records[i] = c.records[key]
	}
	return records
}

// page lists the records past the cursor, from the highest key down unless ascending.
func (a *Account) page(name, cursor string, limit int, ascending bool) []Record {
	a.market.mu.RLock()
	defer a.market.mu.RUnlock()
	c := a.collections[name]
	if c == nil {
		return []Record{}
	}
	at, found := slices.BinarySearch(c.keys, cursor)
	if ascending {
		if found {
			at++
		}
		return c.lookUp(c.keys[at:min(at+limit, len(c.keys))])
	}
	if cursor == "" {
		at = len(c.keys)
	}
	records := c.lookUp(c.keys[max(0, at-limit):at])
	slices.Reverse(records)
	return records
}

func (a *Account) find(collection, key string) (Record, bool) {
	c := a.collections[collection]
	if c == nil {
		return Record{}, false
	}
	record, ok := c.records[key]
	return record, ok
}

func (a *Account) recordOf(op operation) Record {
	return Record{URI: "at://" + a.DID + "/" + op.path(), CID: op.CID, Value: op.Value}
}

func (a *Account) apply(op operation) {
	c := a.collections[op.Collection]
	if c == nil {
		c = &collection{records: map[string]Record{}}
		a.collections[op.Collection] = c
	}
	at, found := slices.BinarySearch(c.keys, op.Key)
	if op.Action == actionDelete {
		if found {
			c.keys = slices.Delete(c.keys, at, at+1)
			delete(c.records, op.Key)
		}
		return
	}
	if !found {
		c.keys = slices.Insert(c.keys, at, op.Key)
	}
	c.records[op.Key] = a.recordOf(op)
}

// prepare checks a write, and gives its record the form and CID that it is stored with.
func (m *Market) prepare(action, collection, key string, raw json.RawMessage) (operation, error) {
	if key == "" && action == actionCreate {
		key = m.tids.Next().String()
	}
	op := operation{Action: action, Collection: collection, Key: key}
	// The official PDS allows no underscore, but the reference's own does, and policies such as only_me need it.
	if _, err := syntax.ParseNSID(strings.ReplaceAll(collection, "_", "")); err != nil {
		return op, invalid("collection must be an NSID")
	}
	if _, err := syntax.ParseRecordKey(key); err != nil {
		return op, invalid("rkey must be a record key")
	}
	if action == actionDelete {
		return op, nil
	}
	var loose map[string]any
	if err := json.Unmarshal(raw, &loose); err != nil || loose == nil {
		return op, invalid("the record must be an object")
	}
	if _, typed := loose["$type"]; !typed {
		loose["$type"] = collection
	}
	if loose["$type"] != collection {
		return op, invalid("the record's $type must be " + collection)
	}
	unpad(loose)
	var err error
	if op.Value, err = json.Marshal(loose); err != nil {
		return op, err
	}
	block, err := encodeRecord(op.Value)
	if err != nil {
		return op, invalid("the record is outside the data model: " + err.Error())
	}
	op.CID = blockCID(block).String()
	return op, nil
}

// unpad strips the padding of every $bytes value: the official PDS takes both forms and returns this one.
func unpad(value any) {
	switch v := value.(type) {
	case map[string]any:
		if text, ok := v["$bytes"].(string); ok {
			v["$bytes"] = strings.TrimRight(text, "=")
		}
		for _, member := range v {
			unpad(member)
		}
	case []any:
		for _, element := range v {
			unpad(element)
		}
	}
}

func encodeRecord(value json.RawMessage) ([]byte, error) {
	data, err := atdata.UnmarshalJSON(value)
	if err != nil {
		return nil, err
	}
	return atdata.MarshalCBOR(data)
}

func blockCID(block []byte) cid.Cid {
	const sha256Code = 0x12
	// Sum fails only for a hash function that it does not know.
	id, _ := cid.V1Builder{Codec: cid.DagCBOR, MhType: sha256Code}.Sum(block)
	return id
}
