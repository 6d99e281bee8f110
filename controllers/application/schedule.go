package application

import (
	"hash/fnv"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
)

const (
	// settleTime gathers a burst of live changes into one pass.
	settleTime = 100 * time.Millisecond
	// wavePause lets controllers see a wave before its health is judged.
	wavePause = 2 * time.Second
	// recheck is the longest that a sync or a deletion relies on watches alone.
	recheck    = 10 * time.Second
	firstRetry = time.Second
)

// lastPoll returns when a workspace's latest poll fell due. All its Applications
// share that moment, so one listing of a repository answers them all. Workspaces are spread out.
func lastPoll(cluster logicalcluster.Name, interval time.Duration, now time.Time) time.Time {
	hash := fnv.New64a()
	hash.Write([]byte(cluster))
	offset := time.Duration(hash.Sum64() % uint64(interval))
	return now.Add(-offset).Truncate(interval).Add(offset)
}

// backoff is the wait after a number of failures in a row.
func backoff(failures int, longest time.Duration) time.Duration {
	const enough = 16
	return min(firstRetry<<min(max(failures-1, 0), enough), longest)
}
