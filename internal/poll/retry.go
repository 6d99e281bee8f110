package poll

import (
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// Retry calls try until it succeeds, fails with an error that is not retriable,
// or backoff runs out, and returns try's last result. client-go's retry.OnError
// would report success for a try that timed out or was cancelled.
func Retry(backoff wait.Backoff, retriable func(error) bool, try func() error) (last error) {
	_ = retry.OnError(backoff, retriable, func() error {
		last = try()
		return last
	})
	return last
}
