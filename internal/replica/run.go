package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// tick is how often the Leases are judged again although none has changed. It costs no request.
	tick = 500 * time.Millisecond
	// lastRetry is the longest pause between tries to reach kcp.
	lastRetry = 2 * time.Second
	// longestWait keeps a step, which may list and then write, shorter than stuckAfter.
	longestWait = 25 * time.Second
)

// keeper is the state of Run. One goroutine reads the watch and makes every write, one at a time.
type keeper struct {
	*Replica
	*ledger
	// lastRenewal is when the latest renewal that took effect was sent.
	lastRenewal time.Time
	displaced   bool
}

// Run takes part in the division until ctx ends, and outlasts every fault of kcp.
// Then it stops all work, releases its Leases and returns.
func (r *Replica) Run(ctx context.Context) {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("replica", r.name))
	// A third of the Lease leaves time for a second try of a renewal before work is cancelled.
	timeout := min(r.duration/3, longestWait)
	k := &keeper{Replica: r, ledger: &ledger{client: r.leases, view: view{}, timeout: timeout}}
	defer r.noteStep(time.Time{})
	k.repeat(ctx, k.step)

	r.forfeit()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	if r.Ready() == nil && !k.repeat(ctx, k.leave) {
		log.FromContext(ctx).Info("Could not release every Lease; other replicas take over when they expire")
	}
}

// outcome is what a step came to.
type outcome int

const (
	waiting outcome = iota
	wrote
	finished
)

// repeat takes steps until one is the last or ctx ends, and reports which.
func (k *keeper) repeat(ctx context.Context, step func(context.Context) (outcome, error)) bool {
	defer k.close()
	pause := tick / 4
	for ctx.Err() == nil {
		k.noteStep(time.Now())
		result, err := waiting, k.catchUp(ctx)
		if err == nil {
			result, err = step(ctx)
		}
		if err == nil && result == waiting {
			err = k.wait(ctx, k.wake, time.After(tick))
		}
		switch {
		case err == nil && result == finished:
			return true
		case err == nil:
			pause = tick / 4
		case ctx.Err() == nil:
			if !errors.Is(err, errWatchEnded) {
				log.FromContext(ctx).Error(err, "Cannot keep the Leases; without them this replica answers calls, but reconciles nothing")
			}
			k.close()
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
			pause = min(2*pause, lastRetry)
		}
	}
	return false
}

// step cancels the work that must end, then makes the most urgent write, if any is due.
func (k *keeper) step(ctx context.Context) (outcome, error) {
	k.view.forgetDeleted()
	own := k.view.get(replicaLeaseName(k.name))
	if !k.isOurs(own) {
		k.forfeit()
		if k.yieldsName(ctx, own) {
			return waiting, nil
		}
	}
	candidates := k.view.candidates()
	plan := divide(candidates, k.view.holder)
	k.keepOnly(func(s shard) bool { return plan[s] == k.name && holderOf(k.view.get(s.leaseName())) == k.name })

	now := k.standing()
	// A restarted process keeps the Leases of shards that it has yet to catch up with, unless another offers to step in.
	unwanted := k.view.heldBy(k.name, func(s shard) bool {
		return k.isOurs(own) && !now.busy[s] && plan[s] != k.name &&
			(len(candidates[s]) > 0 || time.Since(own.Spec.AcquireTime.Time) > k.duration)
	})
	switch {
	case !now.valid && unwanted == nil:
		// Our writes may land although we never see them. Offers would then hold shards that nobody works on.
		return wrote, k.renew(ctx, own, nil)
	case now.valid && (time.Since(k.lastRenewal) >= k.duration/renewals || !slices.Equal(offersOf(own), now.offered)):
		return wrote, k.renew(ctx, own, now.offered)
	case unwanted != nil:
		_, err := k.write(ctx, released(unwanted))
		return wrote, err
	}
	for _, s := range now.offered {
		if plan[s] == k.name && now.idle[s] {
			won, err := k.write(ctx, claimed(k.view.get(s.leaseName()), s, k.name))
			if won {
				k.start(s)
			}
			return wrote, err
		}
	}
	if lease := k.view.stale(candidates); lease != nil {
		log.FromContext(ctx).Info("Deleting a stale Lease", "lease", lease.Name, "holder", holderOf(lease))
		return wrote, k.delete(ctx, lease)
	}
	return waiting, nil
}

func (k *keeper) isOurs(own *coordinationv1.Lease) bool {
	return own != nil && own.Annotations[instanceAnnotation] == k.instance && own.Spec.AcquireTime != nil
}

// yieldsName reports whether a process that started later has taken this one's name, and still runs.
func (k *keeper) yieldsName(ctx context.Context, own *coordinationv1.Lease) bool {
	displaced := own != nil && !k.lastRenewal.IsZero() && !k.view[own.Name].isSilent()
	if displaced && !k.displaced {
		log.FromContext(ctx).Error(fmt.Errorf("another process is named %q", k.name),
			"Reconciling nothing while it runs; give each replica its own --replica-name")
	}
	k.displaced = displaced
	return displaced
}

func (k *keeper) renew(ctx context.Context, own *coordinationv1.Lease, offers []shard) error {
	sent := time.Now()
	done, err := k.write(ctx, renewed(own, k.name, k.instance, k.duration, offers))
	if done {
		k.lastRenewal = sent
		k.extend(sent)
	}
	return err
}

// leave releases each shard as its work ends, and last the replica's own Lease.
func (k *keeper) leave(ctx context.Context) (outcome, error) {
	own := k.view.get(replicaLeaseName(k.name))
	if own != nil && !k.isOurs(own) {
		return finished, nil
	}
	now := k.standing()
	if lease := k.view.heldBy(k.name, func(s shard) bool { return !now.busy[s] }); lease != nil {
		_, err := k.write(ctx, released(lease))
		return wrote, err
	}
	switch {
	case own == nil:
		return finished, nil
	case len(now.busy) == 0:
		return wrote, k.delete(ctx, own)
	case len(offersOf(own)) > 0:
		// Slow work on one shard must not keep the released ones waiting for us.
		_, err := k.write(ctx, renewed(own, k.name, k.instance, k.duration, nil))
		return wrote, err
	}
	return waiting, nil
}
