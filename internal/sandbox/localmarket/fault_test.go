package localmarket_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

func TestAFaultTouchesOnlyWhatItChose(t *testing.T) {
	m := start(t, localmarket.Options{})
	u, other := newUser(t, m), newUser(t, m)
	elsewhere := u.Inject(fault.Fault{Collection: "com.example.other", Status: http.StatusTeapot})
	failing := u.Inject(fault.Fault{Methods: localmarket.Writes, Collection: notes, Skip: 1, Times: 2, Status: http.StatusBadGateway})

	require.NoError(t, u.write())
	require.NoError(t, other.write())
	require.NoError(t, u.renew())
	require.Equal(t, "502 BadGateway", refusal(u.write()))
	require.Equal(t, "502 BadGateway", refusal(u.write()))
	require.NoError(t, u.write())

	require.Len(t, u.Records(notes), 2)
	require.Equal(t, 2, failing.Hits())
	require.Zero(t, elsewhere.Hits())
	require.Equal(t, 4, u.Calls(localmarket.Writes...))
	require.Equal(t, 5, m.Calls(localmarket.CreateRecord))
}

func TestFaultsMakeASequence(t *testing.T) {
	u := newUser(t, start(t, localmarket.Options{}))
	u.Inject(fault.Fault{Times: 1, Status: http.StatusServiceUnavailable})
	u.Inject(fault.Fault{Times: 1, Status: http.StatusTooManyRequests})
	require.Equal(t, "503 ServiceUnavailable", refusal(u.write()))
	require.Equal(t, "429 RateLimitExceeded", refusal(u.write()))
	require.NoError(t, u.write())
}

func TestALostReplyKeepsItsWriteAndALostRequestDoesNot(t *testing.T) {
	u := newUser(t, start(t, localmarket.Options{}))
	u.Inject(fault.Fault{Times: 1, Disconnect: true})
	require.Error(t, u.write())
	require.Empty(t, u.Records(notes))
	u.Inject(fault.Fault{Times: 1, DropReply: true})
	require.Error(t, u.write())
	require.Len(t, u.Records(notes), 1)
}

func TestHooksRunEitherSideOfTheWork(t *testing.T) {
	u := newUser(t, start(t, localmarket.Options{}))
	seen := make(chan int, 3)
	u.Inject(fault.Fault{
		Before: func(fault.Call) { seen <- len(u.Records(notes)) },
		After:  func(c fault.Call) { seen <- len(u.Records(notes)); seen <- c.Status },
	})
	require.NoError(t, u.write())
	require.Equal(t, []int{0, 1, http.StatusOK}, []int{<-seen, <-seen, <-seen})
}

func TestAHeldCallGoesOnWhenCleared(t *testing.T) {
	for name, held := range map[string]fault.Fault{"hang": {Hang: true}, "delay": {Delay: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, start(t, localmarket.Options{}))
			arrived, done := make(chan struct{}), make(chan error)
			held.Before = func(fault.Call) { close(arrived) }
			injected := u.Inject(held)
			go func() { done <- u.write() }()
			<-arrived
			require.Empty(t, u.Records(notes))
			injected.Clear()
			require.NoError(t, <-done)
			require.Len(t, u.Records(notes), 1)
		})
	}
}

func TestARefusalSaysWhenToComeBack(t *testing.T) {
	m := start(t, localmarket.Options{})
	u := newUser(t, m)
	u.Inject(fault.Fault{Methods: []string{localmarket.ResolveDID}, Status: http.StatusTooManyRequests, RetryAfter: 1500 * time.Millisecond})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, m.URL()+"/"+u.DID, nil)
	require.NoError(t, err)
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	require.Equal(t, http.StatusTooManyRequests, reply.StatusCode)
	require.Equal(t, "2", reply.Header.Get("Retry-After"))
}
