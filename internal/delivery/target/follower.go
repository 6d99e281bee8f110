package target

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// renewal is how long a follower may stay silent before it is called back, and then again before it is dropped.
// A controller that has lost a shard to another replica never says that it stopped following.
const renewal = 3 * time.Hour

var errUnfollowed = errors.New("the destination is no longer followed")

// A follower is the standing interest that one call of Follow leaves behind.
type follower struct {
	name    string
	target  *Target
	changed func()
	keys    map[Key]bool
	tracks  func(metav1.Object) bool
	survey  string

	feeds map[*feed]struct{}
	// polls holds the feeds whose list is refused, and whose objects are read by name instead.
	polls   map[*feed]bool
	expiry  *time.Timer
	hasLeft bool
}

// enrol makes a follower the one of its name, and returns the one that it replaces, which has yet to leave.
func (t *Target) enrol(name string, interest Interest, changed func()) (f, previous *follower) {
	f = &follower{
		name: name, target: t, changed: changed, keys: make(map[Key]bool, len(interest.Objects)), tracks: interest.Tracks, survey: interest.Survey,
		feeds: map[*feed]struct{}{}, polls: map[*feed]bool{},
	}
	for _, ref := range interest.Objects {
		f.keys[ref.Key] = true
	}
	t.tenant.mu.Lock()
	defer t.tenant.mu.Unlock()
	previous = t.tenant.followers[name]
	t.tenant.followers[name], t.followers[f] = f, struct{}{}
	f.expiry = time.AfterFunc(renewal, f.remind)
	return f, previous
}

func (f *follower) remind() {
	mu := &f.target.tenant.mu
	mu.Lock()
	isWanted := !f.hasLeft && f.target.life.Err() == nil
	f.expiry = time.AfterFunc(renewal, func() {
		mu.Lock()
		defer mu.Unlock()
		f.leave(nil)
	})
	mu.Unlock()
	if isWanted {
		f.changed()
	}
}

// leave closes the feeds that nobody else follows, and drops the objects that the successor, if any, does not name.
func (f *follower) leave(successor *follower) {
	if f.hasLeft {
		return
	}
	f.hasLeft = true
	f.expiry.Stop()
	t := f.target
	delete(t.followers, f)
	if t.tenant.followers[f.name] == f {
		delete(t.tenant.followers, f.name)
	}
	var dropped []Key
	for key := range f.keys {
		if successor == nil || successor.target != t || !successor.keys[key] {
			dropped = append(dropped, key)
		}
	}
	for feed := range f.feeds {
		if delete(feed.followers, f); len(feed.followers) == 0 {
			feed.close()
		}
		for _, key := range dropped {
			feed.forgetBody(key)
		}
	}
}

func (f *follower) hold(feed *feed) {
	f.feeds[feed], feed.followers[f] = struct{}{}, struct{}{}
}

// join follows a scope, and waits until its first list has ended. It returns the list's failure beside the feed.
func (f *follower) join(ctx context.Context, s scope) (*feed, error) {
	mu := &f.target.tenant.mu
	mu.Lock()
	defer mu.Unlock()
	if f.hasLeft {
		return nil, errUnfollowed
	}
	feed, err := f.target.feedFor(s)
	if err != nil {
		return nil, err
	}
	f.hold(feed)
	mu.Unlock()
	select {
	case <-feed.listed:
	case <-ctx.Done():
	}
	mu.Lock()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if feed.err != nil && !isRefusal(feed.err) {
		feed.retrySoon()
	}
	return feed, feed.err
}

func (f *follower) wants(key Key, e *entry) bool {
	return e != nil && (f.keys[key] || f.tracks != nil && f.tracks(&e.meta))
}

// isConcerned reports whether a change alters what Follow would return. A nil entry is an absent object.
func (f *follower) isConcerned(key Key, before, after *entry) bool {
	comesOrGoes := before == nil || after == nil
	return f.wants(key, before) || f.wants(key, after) || comesOrGoes && f.survey != "" && f.survey == key.Namespace
}
