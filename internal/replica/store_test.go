package replica

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

var leaseResource = coordinationv1.Resource("leases")

// store keeps Leases in memory. Unlike client-go's fake, it guards writes by
// resourceVersion and starts a watch at one, which the rules under test rest on.
type store struct {
	mu      sync.Mutex
	leases  map[string]*coordinationv1.Lease
	history []watch.Event
	grew    chan struct{}
}

func newStore() *store {
	return &store{leases: map[string]*coordinationv1.Lease{}, grew: make(chan struct{})}
}

func (s *store) apply(kind watch.EventType, lease *coordinationv1.Lease) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch current := s.leases[lease.Name]; {
	case kind == watch.Added && current != nil:
		return apierrors.NewAlreadyExists(leaseResource, lease.Name)
	case kind != watch.Added && current == nil:
		return apierrors.NewNotFound(leaseResource, lease.Name)
	case kind != watch.Added && current.ResourceVersion != lease.ResourceVersion:
		return apierrors.NewConflict(leaseResource, lease.Name, errors.New("it has changed"))
	}
	lease = lease.DeepCopy()
	lease.ResourceVersion = strconv.Itoa(len(s.history) + 1)
	if s.leases[lease.Name] = lease; kind == watch.Deleted {
		delete(s.leases, lease.Name)
	}
	s.history = append(s.history, watch.Event{Type: kind, Object: lease})
	close(s.grew)
	s.grew = make(chan struct{})
	return nil
}

func (s *store) list() *coordinationv1.LeaseList {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &coordinationv1.LeaseList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.history))}}
	for _, lease := range s.leases {
		list.Items = append(list.Items, *lease.DeepCopy())
	}
	return list
}

func (s *store) get(name string) *coordinationv1.Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leases[name].DeepCopy()
}

func (s *store) since(version int) ([]watch.Event, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history[version:], s.grew
}

type fault string

const (
	sound fault = "sound"
	// refusing fails every request, and hanging answers none.
	refusing fault = "refusing"
	hanging  fault = "hanging"
	// slow takes longer over each request than the shortest Lease allows one.
	slow fault = "slow"
	// deaf passes requests, but its watches bring nothing.
	deaf fault = "deaf"
	// forgetful makes each write, and loses the reply.
	forgetful fault = "forgetful"
)

// line is one replica's way to the store.
type line struct {
	coordinationv1client.LeaseInterface
	store *store

	mu       sync.Mutex
	fault    fault
	requests map[string]int
}

func (l *line) set(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault = f
}

func (l *line) state() fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fault
}

// takeRequests returns the requests since its last call, by verb.
func (l *line) takeRequests() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.requests
	l.requests = map[string]int{}
	return taken
}

func (l *line) admit(ctx context.Context, verb string) error {
	l.mu.Lock()
	l.requests[verb]++
	l.mu.Unlock()
	switch l.state() {
	case refusing:
		return errors.New("connection refused")
	case hanging:
		<-ctx.Done()
	case slow:
		select {
		case <-ctx.Done():
		case <-time.After(ShortestLease / 2):
		}
	}
	return ctx.Err()
}

func (l *line) write(ctx context.Context, kind watch.EventType, lease *coordinationv1.Lease) error {
	if err := l.admit(ctx, string(kind)); err != nil {
		return err
	}
	if err := l.store.apply(kind, lease); err != nil || l.state() != forgetful {
		return err
	}
	return errors.New("connection reset")
}

func (l *line) Create(ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return nil, l.write(ctx, watch.Added, lease)
}

func (l *line) Update(ctx context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return nil, l.write(ctx, watch.Modified, lease)
}

func (l *line) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	return l.write(ctx, watch.Deleted, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: *options.Preconditions.ResourceVersion},
	})
}

func (l *line) List(ctx context.Context, _ metav1.ListOptions) (*coordinationv1.LeaseList, error) {
	if err := l.admit(ctx, "list"); err != nil {
		return nil, err
	}
	return l.store.list(), nil
}

func (l *line) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if err := l.admit(ctx, "watch"); err != nil {
		return nil, err
	}
	version, err := strconv.Atoi(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	changes := make(chan watch.Event)
	go func() {
		defer close(changes)
		for {
			events, grew := l.store.since(version)
			for _, event := range events {
				if state := l.state(); state != sound && state != forgetful && state != slow {
					<-ctx.Done()
					return
				}
				select {
				case changes <- *event.DeepCopy():
					version++
				case <-ctx.Done():
					return
				}
			}
			select {
			case <-grew:
			case <-ctx.Done():
				return
			}
		}
	}()
	return watch.NewProxyWatcher(changes), nil
}
