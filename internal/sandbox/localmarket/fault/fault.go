// Package fault makes the sandbox's XRPC endpoints misbehave on request, and
// counts the calls that they get.
package fault

import (
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Call describes one request.
type Call struct {
	// Method is the last segment of the NSID, such as "applyWrites".
	Method string
	// Collections lists the collections that a repository call reads or writes.
	Collections []string
	// Body is the request's body.
	Body []byte
	// Status is the status of the reply. Only After hooks see it.
	Status int
}

// Fault says which calls to disturb and how. Its effects apply in the order
// of their fields, so one Fault can, say, wait and then fail.
type Fault struct {
	// Methods picks calls by Call.Method. Empty means all.
	Methods []string
	// Collection picks the calls that touch this collection.
	Collection string
	// Match narrows the choice further. It must not call the Injector.
	Match func(Call) bool
	// Skip lets this many chosen calls pass first.
	Skip int
	// Times ends the fault after this many calls. Zero means until cleared.
	Times int

	// Before runs when the call arrives, and may block.
	Before func(Call)
	// Delay holds the call for this long.
	Delay time.Duration
	// Hang holds the call until the fault is cleared, and then lets it go on.
	// A held call whose caller gives up does no work.
	Hang bool
	// Disconnect closes the connection without doing the work. Go's client
	// repeats by itself a GET that is cut off on a reused connection.
	Disconnect bool
	// Status refuses the call with this status without doing the work.
	Status int
	// Error is the XRPC error name that goes with Status.
	Error string
	// RetryAfter adds Retry-After and RateLimit-Reset headers to the refusal.
	RetryAfter time.Duration
	// After runs when the work is done and before the reply is sent, and may block.
	After func(Call)
	// DropReply does the work and then closes the connection.
	DropReply bool
}

// Injected is a fault in force.
type Injected struct {
	fault   Fault
	owner   *Injector
	chosen  int
	hits    int
	cleared chan struct{}
}

// Clear ends the fault and releases the calls that it holds. It may be repeated.
func (f *Injected) Clear() {
	f.owner.mu.Lock()
	defer f.owner.mu.Unlock()
	if i := slices.Index(f.owner.faults, f); i >= 0 {
		f.owner.faults = slices.Delete(f.owner.faults, i, i+1)
		close(f.cleared)
	}
}

// Hits is the number of calls that the fault has disturbed.
func (f *Injected) Hits() int {
	f.owner.mu.Lock()
	defer f.owner.mu.Unlock()
	return f.hits
}

func (f *Injected) takes(call Call) bool {
	switch rule := f.fault; {
	case len(rule.Methods) > 0 && !slices.Contains(rule.Methods, call.Method),
		rule.Collection != "" && !slices.Contains(call.Collections, rule.Collection),
		rule.Times > 0 && f.hits == rule.Times,
		rule.Match != nil && !rule.Match(call):
		return false
	}
	if f.chosen++; f.chosen <= f.fault.Skip {
		return false
	}
	f.hits++
	return true
}

// Injector holds the faults and call counts of one scope, such as an account.
// The zero value is ready to use.
type Injector struct {
	mu     sync.Mutex
	faults []*Injected
	calls  map[string]int
}

// Inject puts a fault in force. A call meets the faults oldest first, up to the
// first that refuses or disconnects it, so faults with Times make a sequence.
func (in *Injector) Inject(f Fault) *Injected {
	injected := &Injected{fault: f, owner: in, cleared: make(chan struct{})}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.faults = append(in.faults, injected)
	return injected
}

// ClearFaults ends every fault.
func (in *Injector) ClearFaults() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, f := range in.faults {
		close(f.cleared)
	}
	in.faults = nil
}

// Calls counts the calls to the given methods, or to any if none is given.
// Disturbed and refused calls count too.
func (in *Injector) Calls(methods ...string) int {
	in.mu.Lock()
	defer in.mu.Unlock()
	total := 0
	for method, n := range in.calls {
		if len(methods) == 0 || slices.Contains(methods, method) {
			total += n
		}
	}
	return total
}

// Wrap counts a call and returns next, wrapped in the faults that choose the call.
func (in *Injector) Wrap(call Call, next http.Handler) http.Handler {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.calls == nil {
		in.calls = map[string]int{}
	}
	in.calls[call.Method]++
	var chosen []*Injected
	for _, f := range in.faults {
		if f.takes(call) {
			if chosen = append(chosen, f); f.fault.Status != 0 || f.fault.Disconnect {
				break
			}
		}
	}
	for _, f := range slices.Backward(chosen) {
		inner := next
		next = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f.serve(w, r, call, inner) })
	}
	return next
}

func (f *Injected) serve(w http.ResponseWriter, r *http.Request, call Call, next http.Handler) {
	rule := f.fault
	if rule.Before != nil {
		rule.Before(call)
	}
	if !f.hold(r) || rule.Disconnect {
		panic(http.ErrAbortHandler) // net/http's way to close a connection unanswered
	}
	reply := httptest.NewRecorder()
	if rule.Status != 0 {
		rule.refuse(reply)
	} else {
		next.ServeHTTP(reply, r)
	}
	if rule.After != nil {
		call.Status = reply.Code
		rule.After(call)
	}
	if rule.DropReply {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

// hold waits out Delay and Hang, and reports whether the caller is still there.
func (f *Injected) hold(r *http.Request) bool {
	var elapsed <-chan time.Time
	switch {
	case f.fault.Hang:
	case f.fault.Delay > 0:
		elapsed = time.After(f.fault.Delay)
	default:
		return true
	}
	select {
	case <-elapsed:
	case <-f.cleared:
	case <-r.Context().Done():
	}
	return r.Context().Err() == nil
}

func (f Fault) refuse(w http.ResponseWriter) {
	name := f.Error
	switch {
	case name != "":
	case f.Status == http.StatusTooManyRequests:
		name = "RateLimitExceeded"
	default:
		name = strings.ReplaceAll(http.StatusText(f.Status), " ", "")
	}
	if f.RetryAfter > 0 {
		seconds := int64(math.Ceil(f.RetryAfter.Seconds()))
		w.Header().Set("Retry-After", strconv.FormatInt(seconds, 10))
		w.Header().Set("RateLimit-Reset", strconv.FormatInt(time.Now().Unix()+seconds, 10))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.Status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": name, "message": "the sandbox was told to refuse this call"})
}
