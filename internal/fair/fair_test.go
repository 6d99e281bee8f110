package fair

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func drain(l *Lanes[string, string]) string {
	var order []string
	for {
		item, ok := l.Pop(func(string) bool { return true })
		if !ok {
			return strings.Join(order, " ")
		}
		order = append(order, item)
	}
}

func TestTenantsTakeTurns(t *testing.T) {
	var l Lanes[string, string]
	for _, item := range []string{"a1", "a2", "a3", "b1", "c1", "b2"} {
		l.Push(item[:1], Urgent, item)
	}
	l.Remove(l.Push("d", Urgent, "d1"))
	require.Equal(t, "a1 b1 c1 a2 b2 a3", drain(&l))
	require.Zero(t, l.Len())
}

func TestBackgroundWorkWaitsButNeverStarves(t *testing.T) {
	var l Lanes[string, string]
	l.Push("b", Background, "late")
	for range 6 {
		l.Push("a", Urgent, "a")
	}
	require.Equal(t, "a a a a late a a", drain(&l))
}

func TestGateKeepsRoomForOtherTenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := NewGate[string](2, 1)
		leave, err := gate.Enter(t.Context(), "busy")
		require.NoError(t, err)

		impatient, cancel := context.WithCancel(t.Context())
		results := make(chan error, 2)
		for _, ctx := range []context.Context{impatient, t.Context()} {
			go func() {
				_, err := gate.Enter(ctx, "busy")
				results <- err
			}()
		}
		synctest.Wait()
		require.Equal(t, 2, gate.Waiting())

		_, err = gate.Enter(t.Context(), "quiet")
		require.NoError(t, err)

		cancel()
		require.ErrorIs(t, <-results, context.Canceled)
		leave()
		require.NoError(t, <-results)
		require.Zero(t, gate.Waiting())
	})
}
