package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// FailureMemory is how long a failure answers for a server, so that many callers cost a broken one a single request.
	FailureMemory = 5 * time.Second
	// answerBytes is the memory that an answer takes beside its value, an error's text included.
	answerBytes = 2048
)

// key names something that one tenant may be told.
type key struct {
	tenant string
	sum    [sha256.Size]byte
}

// with returns the key of something within k.
func (k key) with(parts ...string) key {
	sum := sha256.New()
	sum.Write(k.sum[:])
	for _, part := range parts {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	sum.Sum(k.sum[:0])
	return k
}

// sized is a value that knows roughly how much memory it keeps.
type sized interface{ bytes() int64 }

// memo remembers answers, and has one question on its way for each key.
type memo[V sized] struct {
	memory *budget
	// start runs work in the background, under a context that the caller's end does not end.
	start func(ctx context.Context, work func(context.Context)) error
	// lasting says that a value never grows old.
	lasting bool

	mu            sync.Mutex
	known, flying map[key]*answer[V]
}

type answer[V sized] struct {
	began, ended time.Time
	done         chan struct{}
	value        V
	err          error
	// told says that a caller has had it.
	told bool
	room *holding
}

func newMemo[V sized](s *Store, lasting bool) *memo[V] {
	return &memo[V]{memory: s.memory, start: s.background, lasting: lasting, known: map[key]*answer[V]{}, flying: map[key]*answer[V]{}}
}

// get returns an answer that was asked for within maxAge, or else asks.
func (m *memo[V]) get(ctx context.Context, k key, maxAge time.Duration, ask func(context.Context) (V, error)) (none V, _ error) {
	since := time.Now().Add(-maxAge)
	for {
		a, fresh, err := m.find(ctx, k, since, ask)
		if err != nil {
			return none, err
		}
		select {
		case <-a.done:
		default:
			select {
			case <-a.done:
			case <-ctx.Done():
				return none, ctx.Err()
			}
		}
		if fresh {
			m.mu.Lock()
			a.told = true
			m.mu.Unlock()
			return a.value, a.err
		}
	}
}

// find returns the answer to wait for. One that is not fresh was asked for too early, and only has to end first.
func (m *memo[V]) find(ctx context.Context, k key, since time.Time, ask func(context.Context) (V, error)) (_ *answer[V], fresh bool, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.known[k]; a != nil && m.serves(a, since) && a.room.pin() {
		a.room.unpin()
		return a, true, nil
	}
	if a := m.flying[k]; a != nil {
		return a, m.lasting || a.began.After(since), nil
	}
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	a := &answer[V]{began: time.Now(), done: make(chan struct{})}
	err := m.start(ctx, func(ctx context.Context) {
		a.value, a.err = ask(ctx)
		m.land(k, a)
	})
	if err == nil {
		m.flying[k] = a
	}
	return a, true, err
}

func (m *memo[V]) serves(a *answer[V], since time.Time) bool {
	if a.err == nil {
		return m.lasting || a.began.After(since)
	}
	// What was too large will be again, and is the dearest to find out.
	return a.began.After(since) && (!a.told || errors.Is(a.err, ErrLimit) || time.Since(a.ended) < FailureMemory)
}

func (m *memo[V]) land(k key, a *answer[V]) {
	a.ended = time.Now()
	a.room = m.memory.hold(k.tenant, func() { m.forgetIf(k, func(known *answer[V]) bool { return known == a }) })
	bytes := int64(answerBytes)
	if a.err == nil {
		bytes += a.value.bytes()
	}
	fits := a.room.grow(bytes) == nil

	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(k)
	if fits {
		m.known[k] = a
	}
	a.room.unpin()
	delete(m.flying, k)
	close(a.done)
}

// forgetIf forgets the answer to k, if there is one and it is stale.
func (m *memo[V]) forgetIf(k key, stale func(*answer[V]) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.known[k]; a != nil && stale(a) {
		m.remove(k)
	}
}

func (m *memo[V]) remove(k key) {
	if a := m.known[k]; a != nil {
		a.room.drop()
		delete(m.known, k)
	}
}
