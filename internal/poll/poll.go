// Package poll lets a command wait for kcp, and say what it was waiting for if it gives up.
package poll

import (
	"context"
	"fmt"
	"time"
)

const (
	firstInterval   = 25 * time.Millisecond
	longestInterval = time.Second
)

// Check returns what is still awaited, in words, or "" when the wait is over.
type Check func(context.Context) (awaited string, err error)

// Until runs check, ever less often, until nothing is awaited, check fails or ctx ends.
func Until(ctx context.Context, check Check) error {
	last := "kcp has not answered"
	for interval := firstInterval; ; interval = min(interval*3/2, longestInterval) {
		awaited, err := check(ctx)
		switch {
		case err == nil && awaited == "":
			return nil
		case err == nil:
			last = awaited
		case ctx.Err() == nil:
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", last, ctx.Err())
		case <-time.After(interval):
		}
	}
}
