// Package replica divides the shards of each export between the processes that serve it.
//
// A process renews one Lease, which says that it is alive and which shards it
// offers to reconcile. Each shard of each export has a Lease too. That one is
// written only when it changes hands, and stands for as long as its holder's own
// does. So an idle process costs kcp one watch and five writes a Lease duration,
// however many shards it holds, and a release is taken up as soon as it is seen.
// client-go's leader election would renew, and poll, every shard's Lease.
//
// Three rules keep two replicas from reconciling one shard:
//
//   - Work starts only after a write to the shard's Lease, guarded by resourceVersion.
//   - Work is cancelled windDown before the Lease ends, counted from the sending of the last
//     renewal that came back through its watch. So it also stops when it has gone deaf.
//   - A silent replica's shards are taken only once its Lease has been deleted,
//     guarded by a resourceVersion that was seen to stand for all of its duration.
//
// Each replica measures these times on its own clock; clocks need not agree.
package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/internal/workspace"
)

// The bounds of how long a replica's Lease stands without a renewal.
const (
	ShortestLease = 15 * time.Second
	LongestLease  = 10 * time.Minute
)

const (
	// renewals is how often a Lease is renewed within its duration. A longer one so leaves a slow kcp time for other writes.
	renewals = 5
	// windDown is the time that cancelled work has to end before its Lease does.
	windDown = 5 * time.Second

	// stuckAfter is how long a step that takes moments may last before only a restart can help.
	stuckAfter = time.Minute
)

// Replica is one process's part in the division.
type Replica struct {
	name string
	// instance tells this process from an earlier or later one of the same name.
	instance string
	duration time.Duration
	leases   coordinationv1client.LeaseInterface
	wake     chan struct{}

	mu         sync.Mutex
	seats      []*seat
	validUntil time.Time
	expiry     *time.Timer
	lastStep   time.Time
}

// seat is one call of Lead: a shard that this replica is ready to reconcile.
type seat struct {
	shard
	ctx  context.Context
	work func(context.Context)

	returned sync.WaitGroup
	// cancel is set while work runs, and cancelled once it has been told to stop.
	cancel    context.CancelFunc
	cancelled time.Time
}

// New returns a Replica that keeps its Leases in leases. A process takes over at
// once from an earlier one of the same name, so no two that run may share one.
func New(name string, duration time.Duration, leases coordinationv1client.LeaseInterface) *Replica {
	return &Replica{name: name, instance: rand.Text(), duration: duration.Truncate(time.Second), leases: leases, wake: make(chan struct{}, 1)}
}

// Leader returns the Leader for an export's Manager.
func (r *Replica) Leader(export string) workspace.Leader {
	shardsGained.WithLabelValues(export)
	return leader{r, export}
}

type leader struct {
	*Replica
	export string
}

func (l leader) Lead(ctx context.Context, name string, work func(context.Context)) {
	s := &seat{shard: shard{l.export, name}, ctx: ctx, work: work}
	l.change(func() { l.seats = append(l.seats, s) })
	<-ctx.Done()
	l.change(func() { s.stop() }) // Past this lock no work starts.
	s.returned.Wait()
	l.change(func() { l.seats = slices.DeleteFunc(l.seats, func(other *seat) bool { return other == s }) })
}

// change alters the seats, and has Run look at them.
func (r *Replica) change(alter func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	alter()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Ready returns nil once the replica has held its Lease. It stays so while kcp
// is down, but keeps a rollout from replacing replicas with ones that can never lead.
func (r *Replica) Ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.validUntil.IsZero() {
		return errors.New("this replica has not been able to write its Lease yet")
	}
	return nil
}

// Healthy returns an error if the replica is stuck in a way that a restart mends. No fault of kcp makes it so.
func (r *Replica) Healthy() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.lastStep.IsZero() && time.Since(r.lastStep) > stuckAfter {
		return fmt.Errorf("the Leases have not been looked after for %s", time.Since(r.lastStep).Round(time.Second))
	}
	for _, s := range r.seats {
		if !s.cancelled.IsZero() && time.Since(s.cancelled) > stuckAfter {
			return fmt.Errorf("the reconcilers of %s on shard %s were told to stop, and still run", s.Export, s.Name)
		}
	}
	return nil
}

func (r *Replica) noteStep(at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastStep = at
}

func (s *seat) stop() {
	if s.cancel != nil && s.cancelled.IsZero() {
		s.cancelled = time.Now()
		s.cancel()
	}
}

// start runs the work of a shard whose Lease has just been written.
func (r *Replica) start(claimed shard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.seats {
		if s.shard != claimed || s.cancel != nil || s.ctx.Err() != nil || !time.Now().Before(r.validUntil) {
			continue
		}
		ctx, cancel := context.WithCancel(s.ctx)
		s.cancel = cancel
		shardsGained.WithLabelValues(s.Export).Inc()
		s.returned.Go(func() {
			defer cancel()
			s.work(ctx)
			log.FromContext(ctx).Info("Stopped reconciling a shard")
			r.change(func() { s.cancel, s.cancelled = nil, time.Time{} })
		})
	}
}

// keepOnly cancels the work of every shard that keep does not hold for.
func (r *Replica) keepOnly(keep func(shard) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.seats {
		if !keep(s.shard) {
			s.stop()
		}
	}
}

// extend lets work go on after a renewal that was sent at the given time.
func (r *Replica) extend(sent time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lapseIfDue() // After a pause of the whole process, the timer may not have fired yet.
	r.validUntil = sent.Add(r.duration - windDown)
	if r.expiry != nil {
		r.expiry.Stop()
	}
	r.expiry = time.AfterFunc(time.Until(r.validUntil), func() { r.change(r.lapseIfDue) })
	leaseHeld.Set(1)
}

// forfeit ends the replica's standing ahead of its deadline.
func (r *Replica) forfeit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now(); r.validUntil.After(now) {
		r.validUntil = now
		r.expiry.Stop()
	}
	r.lapseIfDue()
}

func (r *Replica) lapseIfDue() {
	if time.Now().Before(r.validUntil) {
		return
	}
	leaseHeld.Set(0)
	for _, s := range r.seats {
		s.stop()
	}
}

// standing is a snapshot of the seats.
type standing struct {
	valid bool
	// offered is sorted. A shard is busy while its work runs, and idle while it could start.
	offered    []shard
	busy, idle map[shard]bool
}

func (r *Replica) standing() standing {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := standing{valid: time.Now().Before(r.validUntil), busy: map[shard]bool{}, idle: map[shard]bool{}}
	for _, s := range r.seats {
		if s.cancel != nil {
			now.busy[s.shard] = true
		}
		if s.ctx.Err() == nil {
			now.offered = append(now.offered, s.shard)
			now.idle[s.shard] = now.idle[s.shard] || s.cancel == nil
		}
	}
	slices.SortFunc(now.offered, compareShards)
	now.offered = slices.Compact(now.offered)
	return now
}
