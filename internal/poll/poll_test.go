package poll

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestUntilSaysWhatItLastAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		checks := 0
		err := Until(ctx, func(ctx context.Context) (string, error) {
			if checks++; checks < 20 {
				return "the kettle is cold", nil
			}
			<-ctx.Done()
			return "", errors.New("cut off")
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "the kettle is cold")
	})
}

func TestUntilStopsAtAFailure(t *testing.T) {
	failure := errors.New("no kettle")
	require.Equal(t, failure, Until(t.Context(), func(context.Context) (string, error) { return "the kettle is cold", failure }))
}
