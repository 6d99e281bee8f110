package poll

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
)

func TestRetryReturnsTheLastResult(t *testing.T) {
	lost, timedOut := errors.New("lost a race"), fmt.Errorf("writing: %w", context.DeadlineExceeded)
	for name, results := range map[string][]error{
		"success after a lost race": {lost, nil},
		"no tries left":             {lost, lost, lost},
		"a time-out":                {timedOut},
		"a cancelled try":           {lost, context.Canceled},
	} {
		tries := 0
		err := Retry(wait.Backoff{Steps: 3}, func(err error) bool { return errors.Is(err, lost) }, func() error {
			tries++
			return results[tries-1]
		})
		require.Equal(t, results[len(results)-1], err, name)
		require.Len(t, results, tries, name)
	}
}
