package localmarket

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	maxWrites       = 200
	applyWritesType = "com.atproto.repo.applyWrites#"
)

// points is what each action costs against an account's write limits.
var points = map[string]int{actionCreate: 3, actionUpdate: 2, actionDelete: 1}

// commitRef names a commit. Writes that change nothing make none.
type commitRef struct {
	CID string `json:"cid"`
	Rev string `json:"rev"`
}

type writeResult struct {
	Type             string        `json:"$type,omitempty"`
	URI              string        `json:"uri,omitempty"`
	CID              string        `json:"cid,omitempty"`
	ValidationStatus string        `json:"validationStatus,omitempty"`
	Commit           *commitRef    `json:"commit,omitempty"`
	Results          []writeResult `json:"results,omitempty"`
}

func (a *Account) resultOf(op operation, commit *commitRef) writeResult {
	if op.Action == actionDelete {
		return writeResult{Commit: commit}
	}
	return writeResult{URI: a.recordOf(op).URI, CID: op.CID, ValidationStatus: "unknown", Commit: commit}
}

func (m *Market) getRecord(c *call) (any, error) {
	if !c.atHome() {
		return nil, invalid("Could not locate record")
	}
	record, ok := c.account.Record(c.query.Get("collection"), c.query.Get("rkey"))
	if !ok || cmp.Or(c.query.Get("cid"), record.CID) != record.CID {
		return nil, &xrpcError{http.StatusBadRequest, "RecordNotFound", "Could not locate record"}
	}
	return record, nil
}

func (m *Market) listRecords(c *call) (any, error) {
	limit, err := strconv.Atoi(cmp.Or(c.query.Get("limit"), "50"))
	if err != nil || limit < 1 || limit > 100 {
		return nil, errInternal
	}
	if !c.atHome() {
		return nil, invalid("Could not find repo: " + c.query.Get("repo"))
	}
	var out struct {
		Records []Record `json:"records"`
		Cursor  string   `json:"cursor,omitempty"`
	}
	out.Records = c.account.page(c.query.Get("collection"), c.query.Get("cursor"), limit, c.query.Get("reverse") == "true")
	// Even the last page has a cursor: only an empty page ends a listing.
	if n := len(out.Records); n > 0 {
		out.Cursor = out.Records[n-1].Key()
	}
	return out, nil
}

// listReposByCollection is a relay's call, by which requesters find offerings. It answers in one page.
func (m *Market) listReposByCollection(c *call) (any, error) {
	type repo struct {
		DID string `json:"did"`
	}
	repos := []repo{}
	m.mu.RLock()
	defer m.mu.RUnlock()
	for name, a := range m.accounts {
		if held := a.collections[c.query.Get("collection")]; name == a.DID && held != nil && len(held.keys) > 0 {
			repos = append(repos, repo{a.DID})
		}
	}
	slices.SortFunc(repos, func(a, b repo) int { return strings.Compare(a.DID, b.DID) })
	return map[string][]repo{"repos": repos}, nil
}

// writeOne serves createRecord, putRecord and deleteRecord.
func writeOne(action string) func(*Market, *call) (any, error) {
	return func(m *Market, c *call) (any, error) {
		a, err := m.admitWrite(c, points[action])
		if err != nil {
			return nil, err
		}
		op, err := m.prepare(action, c.input.Collection, c.input.Key, c.input.Record)
		if err != nil {
			return nil, err
		}
		var commit *commitRef
		switch action {
		case actionCreate:
			commit, err = a.applyAll([]operation{op})
		case actionUpdate:
			commit, err = a.put(op, c.input.SwapRecord)
		default:
			commit, err = a.remove(op, c.input.SwapRecord)
		}
		return a.resultOf(op, commit), err
	}
}

func (m *Market) applyWrites(c *call) (any, error) {
	cost := 0
	for _, w := range c.input.Writes {
		cost += points[strings.TrimPrefix(w.Type, applyWritesType)]
	}
	a, err := m.admitWrite(c, cost)
	if err != nil {
		return nil, err
	}
	if len(c.input.Writes) > maxWrites {
		return nil, invalid("Too many writes. Max: " + strconv.Itoa(maxWrites))
	}
	var out writeResult
	ops := make([]operation, len(c.input.Writes))
	for i, w := range c.input.Writes {
		action, typed := strings.CutPrefix(w.Type, applyWritesType)
		if !typed || points[action] == 0 {
			return nil, invalid("each write must be a create, an update or a delete")
		}
		if ops[i], err = m.prepare(action, w.Collection, w.Key, w.Value); err != nil {
			return nil, err
		}
		result := a.resultOf(ops[i], nil)
		result.Type = w.Type + "Result"
		out.Results = append(out.Results, result)
	}
	out.Commit, err = a.applyAll(ops)
	return out, err
}

func (m *Market) admitWrite(c *call, cost int) (*Account, error) {
	a, err := m.authenticate(c, scopeAccess)
	if err != nil {
		return nil, err
	}
	limits := a.currentLimits()
	if err := c.spend(m, cost, budget{&a.writes, limits.WritePoints}, budget{&a.dailyWrites, limits.DailyWritePoints}); err != nil {
		return nil, err
	}
	switch repo := m.Account(c.input.Repo); {
	case repo == nil:
		return nil, &xrpcError{http.StatusBadRequest, "RepoNotFound", "Could not find repo: " + c.input.Repo}
	case repo != a:
		return nil, &xrpcError{http.StatusUnauthorized, "AuthenticationRequired", "Authentication Required"}
	case !c.atHome():
		return nil, &xrpcError{http.StatusUnauthorized, "AccountDeactivated", "Account is deactivated"}
	}
	return a, nil
}

// applyAll makes all the writes or none. As on the official PDS, creating a
// record that exists, or changing one that does not, is an internal error.
func (a *Account) applyAll(ops []operation) (*commitRef, error) {
	a.market.mu.Lock()
	defer a.market.mu.Unlock()
	present := map[string]bool{}
	for _, op := range ops {
		exists, written := present[op.path()]
		if !written {
			_, exists = a.find(op.Collection, op.Key)
		}
		if exists == (op.Action == actionCreate) {
			return nil, errInternal
		}
		present[op.path()] = op.Action != actionDelete
	}
	return a.commit(ops...)
}

// put creates or replaces a record. Writing what is already there succeeds whatever swap says.
func (a *Account) put(op operation, swap json.RawMessage) (*commitRef, error) {
	a.market.mu.Lock()
	defer a.market.mu.Unlock()
	current, exists := a.find(op.Collection, op.Key)
	if current.CID == op.CID {
		return nil, nil
	}
	if err := checkSwap(swap, current); err != nil {
		return nil, err
	}
	op.Action = actionCreate
	if exists {
		op.Action = actionUpdate
	}
	return a.commit(op)
}

func (a *Account) remove(op operation, swap json.RawMessage) (*commitRef, error) {
	a.market.mu.Lock()
	defer a.market.mu.Unlock()
	current, exists := a.find(op.Collection, op.Key)
	if !exists {
		return nil, nil
	}
	if err := checkSwap(swap, current); err != nil {
		return nil, err
	}
	return a.commit(op)
}

// checkSwap applies swapRecord: absent allows anything, null wants no record, and a CID wants that one.
func checkSwap(swap json.RawMessage, current Record) error {
	if swap == nil {
		return nil
	}
	var want string
	if err := json.Unmarshal(swap, &want); err != nil {
		return invalid("swapRecord must be a CID or null")
	}
	if want != current.CID {
		return &xrpcError{http.StatusBadRequest, "InvalidSwap", "Record was at " + cmp.Or(current.CID, "null")}
	}
	return nil
}

func (a *Account) commit(ops ...operation) (*commitRef, error) {
	c := &change{DID: a.DID, Rev: a.market.tids.Next().String(), Ops: ops}
	block, err := commitBlock(c)
	if err != nil {
		return nil, err
	}
	return &commitRef{CID: blockCID(block).String(), Rev: c.Rev}, a.market.commit(c)
}
