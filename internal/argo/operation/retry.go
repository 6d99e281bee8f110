package operation

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

const (
	// automaticRetries is the limit of an automatic sync whose policy sets none.
	automaticRetries = 5

	defaultWait    = 5 * time.Second
	defaultFactor  = 2
	defaultMaxWait = 3 * time.Minute
	// shortestWait keeps endless retries from becoming a busy loop.
	shortestWait = time.Second
)

// RetryWait returns the wait before the next attempt, after retries earlier retries.
func RetryWait(strategy argov1.RetryStrategy, retries int64) (time.Duration, error) {
	backoff := cmp.Or(strategy.Backoff, &argov1.Backoff{})
	first, err := duration("duration", backoff.Duration, defaultWait)
	if err != nil {
		return 0, err
	}
	longest, err := duration("maxDuration", backoff.MaxDuration, defaultMaxWait)
	if err != nil {
		return 0, err
	}
	factor := int64(defaultFactor)
	if backoff.Factor != nil {
		factor = max(*backoff.Factor, 1)
	}
	longest = cmp.Or(longest, defaultMaxWait)
	wait := float64(max(first, shortestWait)) * math.Pow(float64(factor), float64(max(retries, 0)))
	if wait >= float64(longest) {
		return max(longest, shortestWait), nil
	}
	return time.Duration(wait), nil
}

func duration(field, text string, absent time.Duration) (time.Duration, error) {
	if text == "" {
		return absent, nil
	}
	withUnit := text
	if _, err := strconv.Atoi(text); err == nil {
		withUnit += "s"
	}
	parsed, err := time.ParseDuration(withUnit)
	if err != nil || parsed < 0 {
		return 0, fmt.Errorf("retry.backoff.%s is %.40q, and must be a number of seconds or a length of time such as 2m", field, text)
	}
	return parsed, nil
}

// RetryAt returns when an operation whose attempt has failed is tried again. It is zero for any other operation.
func RetryAt(state *argov1.OperationState) time.Time {
	if state.Phase != argov1.OperationRunning || state.FinishedAt == nil {
		return time.Time{}
	}
	wait, _ := RetryWait(state.Operation.Retry, state.RetryCount-1) // Conclude starts no retry that it cannot time.
	return state.FinishedAt.Add(wait)
}
