package ordeal

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/test/framework/chaos"
)

// bidName matches a Bid's name, which is also in the keys of its records and the name of its ComputeVM.
var bidName = regexp.MustCompile(`bid-[0-9a-f]{20}`)

// touch is what one request does for one life. An effect is named by a mark that no earlier
// request had, so that its name holds although writes are repeated, merged or reordered.
type touch struct {
	life  *life
	marks []string
}

// tapEffects shows each life the requests that the replica makes for it.
func (s *Stage) tapEffects() {
	s.line.Inject(tap(chaos.Writes, s.kcpTouches))
	for _, trader := range s.traders {
		trader.Account.Inject(tap(localmarket.Writes, s.repositoryTouches))
	}
	for _, buyer := range s.buyers {
		buyer.Inject(tap(nil, s.requesterTouches))
	}
}

func tap(methods []string, touches func(fault.Call) []touch) fault.Fault {
	meet := func(call fault.Call, done bool) {
		isLost := false
		for _, t := range touches(call) {
			isLost = t.life.meet(t.marks, done) || isLost
		}
		if isLost {
			panic(http.ErrAbortHandler) // net/http's way to leave a request unanswered
		}
	}
	return fault.Fault{
		Methods: methods,
		Before:  func(call fault.Call) { meet(call, false) },
		After: func(call fault.Call) {
			if call.Status < http.StatusMultipleChoices {
				meet(call, true)
			}
		},
	}
}

// lifeIn returns the life that a text names, or nil.
func (s *Stage) lifeIn(text string) *life {
	held, _ := s.lives.Load(bidName.FindString(text))
	l, _ := held.(*life)
	return l
}

func (s *Stage) kcpTouches(call fault.Call) []touch {
	effect := "kcp " + call.Method + " " + chaos.Resource(call)
	if chaos.Resource(call) == "bidders/status" {
		return s.capacityTouches(call, effect)
	}
	l := s.lifeIn(chaos.Name(call) + string(call.Body))
	if l == nil {
		return nil
	}
	var body map[string]any
	_ = json.Unmarshal(call.Body, &body) // A delete need have no body.
	switch {
	case chaos.Resource(call) == "events":
		return []touch{{l, []string{fmt.Sprint(effect, " ", body["reason"])}}}
	case call.Method == http.MethodPut:
		return []touch{{l, fields(effect+" ", body["status"])}}
	case call.Method == http.MethodPatch:
		return []touch{{l, fields(effect+" ", body)}}
	}
	return []touch{{l, []string{effect}}}
}

// fields lists the paths in a JSON value. Conditions count while they are true, and reports go by kind.
func fields(path string, value any) (paths []string) {
	switch value := value.(type) {
	case nil:
		return []string{path + "=null"}
	case map[string]any:
		for name, member := range value {
			paths = append(paths, fields(path+"."+name, member)...)
		}
	case []any:
		for _, item := range value {
			switch entry, _ := item.(map[string]any); {
			case entry == nil:
				return []string{path}
			case entry["kind"] != nil:
				paths = append(paths, fields(fmt.Sprintf("%s[%s]", path, entry["kind"]), entry)...)
			case entry["status"] == "True":
				paths = append(paths, fmt.Sprintf("%s[%s]", path, entry["type"]))
			}
		}
	default:
		return []string{path}
	}
	slices.Sort(paths)
	return paths
}

// capacityTouches finds the lives for which a write of a Bidder reserves capacity, or no longer does.
func (s *Stage) capacityTouches(call fault.Call, effect string) (touches []touch) {
	body, isStored := string(call.Body), call.Status == http.StatusOK
	for _, name := range bidName.FindAllString(body, -1) {
		if l := s.lifeIn(name); l != nil {
			touches = append(touches, touch{l, []string{effect + " reserve"}})
			if isStored {
				s.reserving.Store(l, nil)
			}
		}
	}
	for key := range s.reserving.Range {
		if l, ok := key.(*life); ok && strings.Contains(body, l.trader.DID) && !strings.Contains(body, l.name) {
			touches = append(touches, touch{l, []string{effect + " release"}})
			if isStored {
				s.reserving.Delete(l)
			}
		}
	}
	return touches
}

// recordWrite is one record's part in any of a PDS's write methods.
type recordWrite struct {
	Action string `json:"$type"`
	recordKey
}

func (s *Stage) repositoryTouches(call fault.Call) (touches []touch) {
	var input struct {
		recordWrite
		Writes []recordWrite
	}
	if err := json.Unmarshal(call.Body, &input); err != nil {
		s.t.Errorf("a PDS was sent %s: %v", call.Body, err)
	}
	if len(input.Writes) == 0 {
		input.Writes = []recordWrite{input.recordWrite}
	}
	for _, write := range input.Writes {
		l := s.lifeIn(write.Key)
		if l == nil {
			if !slices.Contains(bidderCollections, write.Collection) {
				s.t.Errorf("the record %v belongs to no Bid", write.recordKey)
			}
			continue
		}
		l.noteRecord(write.recordKey)
		_, action, _ := strings.Cut(write.Action, "#")
		touches = []touch{{l, []string{strings.Join(strings.Fields("PDS "+call.Method+" "+action+" "+write.label()), " ")}}}
	}
	return touches
}

func (s *Stage) requesterTouches(call fault.Call) []touch {
	var input struct{ URI string }
	_ = json.Unmarshal(call.Body, &input) // The requester itself refuses what it cannot read.
	l := s.lifeIn(input.URI)
	if l == nil {
		return nil
	}
	_, suffix, _ := strings.Cut(input.URI, l.name)
	return []touch{{l, []string{"requester " + call.Method + suffix}}}
}
