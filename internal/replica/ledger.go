package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

var errWatchEnded = errors.New("the watch of Leases ended")

// ledger reads and writes Leases. A write returns once the view shows its
// result, so no decision is ever taken on a view from before our own last write.
type ledger struct {
	client coordinationv1client.LeaseInterface
	view   view
	// timeout bounds each request, with the wait to see its result.
	timeout time.Duration

	changes   watch.Interface
	stopWatch context.CancelFunc
}

// catchUp opens the watch if it is closed, and takes in the changes that have arrived.
func (l *ledger) catchUp(ctx context.Context) error {
	if l.changes == nil {
		return l.open(ctx)
	}
	for {
		select {
		case change, open := <-l.changes.ResultChan():
			if err := l.apply(change, open); err != nil {
				return err
			}
		default:
			return nil
		}
	}
}

func (l *ledger) open(ctx context.Context) error {
	ctx, l.stopWatch = context.WithCancel(ctx)
	defer time.AfterFunc(l.timeout, l.stopWatch).Stop()
	list, err := l.client.List(ctx, metav1.ListOptions{LabelSelector: KindLabel})
	if err != nil {
		return fmt.Errorf("listing Leases: %w", err)
	}
	l.view.replace(list.Items)
	changes, err := l.client.Watch(ctx, metav1.ListOptions{LabelSelector: KindLabel, ResourceVersion: list.ResourceVersion})
	if err != nil {
		return fmt.Errorf("watching Leases: %w", err)
	}
	l.changes = changes
	return nil
}

func (l *ledger) close() {
	if l.changes != nil {
		l.changes.Stop()
	}
	if l.stopWatch != nil {
		l.stopWatch()
	}
	l.changes, l.stopWatch = nil, nil
}

// wait returns after one change, a signal on wake or timeout, or the end of ctx.
func (l *ledger) wait(ctx context.Context, wake <-chan struct{}, timeout <-chan time.Time) error {
	select {
	case change, open := <-l.changes.ResultChan():
		return l.apply(change, open)
	case <-ctx.Done():
		return ctx.Err()
	case <-wake:
	case <-timeout:
	}
	return nil
}

func (l *ledger) apply(change watch.Event, open bool) error {
	lease, isLease := change.Object.(*coordinationv1.Lease)
	switch {
	case !open:
		return errWatchEnded
	case !isLease:
		return fmt.Errorf("watching Leases: %w", apierrors.FromObject(change.Object))
	case change.Type == watch.Deleted:
		l.view.remove(lease.Name)
	default:
		l.view.put(lease)
	}
	return nil
}

// write creates or updates a Lease, and reports whether it won against any other write.
func (l *ledger) write(ctx context.Context, lease *coordinationv1.Lease) (bool, error) {
	return l.attempt(ctx, lease.Name, func(ctx context.Context) (err error) {
		if lease.ResourceVersion == "" {
			_, err = l.client.Create(ctx, lease, metav1.CreateOptions{})
		} else {
			_, err = l.client.Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	})
}

// delete removes a Lease, unless it has changed.
func (l *ledger) delete(ctx context.Context, lease *coordinationv1.Lease) error {
	_, err := l.attempt(ctx, lease.Name, func(ctx context.Context) error {
		unchanged := &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion}
		return l.client.Delete(ctx, lease.Name, metav1.DeleteOptions{Preconditions: unchanged})
	})
	return err
}

func (l *ledger) attempt(ctx context.Context, name string, request func(context.Context) error) (won bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	before := l.view.get(name)
	err = request(ctx)
	// When a create finds nothing, it is the namespace that is missing.
	lost := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && before != nil
	if err != nil && !lost {
		return false, fmt.Errorf("writing Lease %s: %w", name, err)
	}
	for l.view.get(name) == before {
		if err := l.wait(ctx, nil, nil); err != nil {
			return false, fmt.Errorf("waiting to see Lease %s change: %w", name, err)
		}
	}
	return !lost, nil
}
