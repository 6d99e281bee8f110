package target

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	maxEventBytes = 2 << 20
	// steadyWatch is how long a watch must last for its end to count as normal.
	steadyWatch = 10 * time.Second
)

// A feed knows the metadata of every object in a scope, by a list and a watch, and holds the
// whole of those that are followed. Where watching is forbidden it lists again and again.
//
// Only metadata is watched, so that a cluster's other Secrets and large objects are never sent.
type feed struct {
	scope
	target *Target
	stop   context.CancelFunc
	// listed is closed once the first list has succeeded or failed.
	listed chan struct{}
	wake   chan struct{}

	// err is why the latest list failed. There are then no entries.
	err error
	// version is how far the list and the watch have come.
	version string
	// epoch counts the lists that were begun.
	epoch     int
	entries   map[Key]*entry
	followers map[*follower]struct{}
	isClosed  bool
}

// feedFor returns the target's feed for a scope, and starts it if there is none.
func (t *Target) feedFor(s scope) (*feed, error) {
	if f := t.feeds[s]; f != nil {
		return f, nil
	}
	if t.tenant.feeds >= maxFeeds {
		return nil, fmt.Errorf("this workspace's deployments already need %d watches, which is the limit: spread them over more workspaces", maxFeeds)
	}
	ctx, stop := context.WithCancel(t.life)
	f := &feed{
		scope: s, target: t, stop: stop, listed: make(chan struct{}), wake: make(chan struct{}, 1),
		entries: map[Key]*entry{}, followers: map[*follower]struct{}{},
	}
	t.feeds[s] = f
	t.tenant.feeds++
	go f.run(ctx)
	return f, nil
}

func (f *feed) close() {
	f.stop()
	f.clear()
	f.isClosed = true
	delete(f.target.feeds, f.scope)
	f.target.tenant.feeds--
}

// retrySoon cuts short the pause after a failure.
func (f *feed) retrySoon() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *feed) run(ctx context.Context) {
	listed := sync.OnceFunc(func() { close(f.listed) })
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := f.list(ctx)
		listed()
		for err == nil {
			start := time.Now()
			if err = f.watch(ctx); time.Since(start) < steadyWatch {
				break
			}
			pause = firstPause
		}
		if !sleep(ctx, firstPause, nil) || !sleep(ctx, pause-firstPause, f.wake) {
			return
		}
		// Rights may be granted later, so even a shelved feed tries now and then.
		for since := time.Now(); f.isShelved() && time.Since(since) < watchLife; {
			if !sleep(ctx, longestPause, f.wake) {
				return
			}
		}
	}
}

// isShelved reports whether the list was refused and every follower does without it.
func (f *feed) isShelved() bool {
	f.target.tenant.mu.Lock()
	defer f.target.tenant.mu.Unlock()
	return isRefusal(f.err) && len(f.pollers()) == 0
}

// pollers returns the callbacks of the followers that read by name because the list is refused.
func (f *feed) pollers() (calls []func()) {
	for follower := range f.followers {
		if follower.polls[f] {
			calls = append(calls, follower.changed)
		}
	}
	return calls
}

func (f *feed) list(ctx context.Context) error {
	mu := &f.target.tenant.mu
	mu.Lock()
	f.epoch++
	wasServed := !apierrors.IsNotFound(f.err)
	mu.Unlock()

	all, version, err := f.target.listMetadata(ctx, f.scope)
	if apierrors.IsNotFound(err) && wasServed {
		f.target.Rediscover()
	}

	mu.Lock()
	var calls []func()
	if !f.isClosed {
		if err == nil {
			calls, err = f.replace(all, version)
		}
		if err != nil {
			f.clear()
			calls = nil
		}
		switch {
		case f.epoch == 1:
			// Whoever started the feed is waiting to read it.
			calls = nil
		case (err == nil) != (f.err == nil):
			calls = f.callbacks(func(*follower) bool { return true })
		case isRefusal(err):
			calls = f.pollers()
		}
	}
	f.err = err
	mu.Unlock()
	callAll(calls)
	return err
}

// watch follows changes until the server ends the watch, for which it returns nil.
func (f *feed) watch(ctx context.Context) error {
	mu := &f.target.tenant.mu
	mu.Lock()
	version := f.version
	mu.Unlock()
	stream, err := f.request(f.target.streams).SetHeader("Accept", acceptMetadata).MaxRetries(0).
		Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", version).
		Param("timeoutSeconds", strconv.Itoa(int(watchLife.Seconds()))).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()

	// An API server ends each event with a line break, which lets their size be bounded.
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxEventBytes)
	for lines.Scan() {
		var event struct {
			Type   watch.EventType              `json:"type"`
			Object metav1.PartialObjectMetadata `json:"object"`
		}
		if json.Unmarshal(lines.Bytes(), &event) != nil || event.Type == watch.Error {
			return errors.New("the watch broke")
		}
		mu.Lock()
		calls, err := f.record(event.Type, slim(event.Object.ObjectMeta))
		mu.Unlock()
		if err != nil {
			return err
		}
		callAll(calls)
	}
	return lines.Err()
}

func (f *feed) callbacks(isConcerned func(*follower) bool) (calls []func()) {
	for follower := range f.followers {
		if isConcerned(follower) {
			calls = append(calls, follower.changed)
		}
	}
	return calls
}
