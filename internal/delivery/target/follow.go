package target

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Interest is what a follower wants to know of a target.
type Interest struct {
	// Objects are wanted by name. If a key is given twice, the first version counts.
	Objects []Ref
	// Tracks, if set, adds each object of the kinds in Objects and Kinds for which it is true.
	// It sees metadata only, and must be quick and change nothing.
	Tracks func(metav1.Object) bool
	Kinds  []schema.GroupKind
	// Former are objects that Tracks was true of. Where the credentials cannot list a whole cluster, they say where to look.
	Former []Key
	// Label, if set, is a label key that narrows the watches. Objects without it count as absent.
	Label string
	// Namespaces, if any, are the only ones that the credentials reach, so no cluster-wide watch is tried.
	Namespaces []string
	// Survey, if set, is a namespace of which every object is wanted, by metadata.
	Survey string
}

// Live is the state of a target.
type Live struct {
	// Objects holds the caller's own copies. An object that does not exist has no entry.
	Objects map[Key]*unstructured.Unstructured
	// Surveyed holds the objects of Interest.Survey, but for Events and kinds that may not be listed.
	Surveyed []Stub
}

// Follow returns the live state that interest describes, and has changed called whenever that may have
// changed, even after an error. changed must not block. The call replaces what the tenant's follower of the
// same name followed before, on any target. It sends no request if nothing changed since the last one.
//
// Where the credentials may not list a kind, its objects are read by name, and changed is called every 30 s.
func (t *Target) Follow(ctx context.Context, name string, interest Interest, changed func()) (live Live, err error) {
	f, previous := t.enrol(name, interest, changed)
	defer func() {
		if previous == nil {
			return
		}
		t.tenant.mu.Lock()
		defer t.tenant.mu.Unlock()
		// A passing fault should not cost the watches that were open.
		if err != nil && previous.target == t && !previous.hasLeft && !f.hasLeft {
			for feed := range previous.feeds {
				f.hold(feed)
			}
		}
		previous.leave(f)
	}()
	if err := t.admit(ctx); err != nil {
		return Live{}, err
	}

	r := &reading{follower: f, interest: interest, objects: map[Key]*unstructured.Unstructured{}}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for gvk, keys := range interest.byKind() {
		group.Go(func() error { return r.readKind(groupCtx, gvk, keys) })
	}
	if err := group.Wait(); err != nil {
		return Live{}, err
	}
	live.Objects = r.objects
	if interest.Survey != "" {
		live.Surveyed, err = f.readSurvey(ctx)
	}
	return live, err
}

func (in Interest) byKind() map[schema.GroupVersionKind]sets.Set[Key] {
	kinds := map[schema.GroupVersionKind]sets.Set[Key]{}
	versions := map[schema.GroupKind]string{}
	seen := sets.New[Key]()
	for _, ref := range in.Objects {
		if seen.Has(ref.Key) {
			continue
		}
		seen.Insert(ref.Key)
		if ref.Version == "" {
			ref.Version = versions[ref.GroupKind()]
		}
		versions[ref.GroupKind()] = ref.Version
		gvk := ref.GroupVersionKind()
		if kinds[gvk] == nil {
			kinds[gvk] = sets.New[Key]()
		}
		kinds[gvk].Insert(ref.Key)
	}
	for _, kind := range in.Kinds {
		if _, isNamed := versions[kind]; !isNamed && in.Tracks != nil {
			kinds[kind.WithVersion("")] = nil
		}
	}
	return kinds
}

// A reading is one call of Follow at work.
type reading struct {
	*follower
	interest Interest
	size     atomic.Int64

	mu      sync.Mutex
	objects map[Key]*unstructured.Unstructured
}

// readKind reads one kind through the widest feeds that the credentials allow.
func (r *reading) readKind(ctx context.Context, gvk schema.GroupVersionKind, keys sets.Set[Key]) error {
	resource, err := r.target.readable(ctx, gvk)
	if IsNotServed(err) {
		return nil
	} else if err != nil {
		return err
	}
	everywhere := scope{Resource: resource, selector: r.interest.Label}
	if !resource.Namespaced {
		return r.readScope(ctx, everywhere, keys)
	}
	if len(r.interest.Namespaces) == 0 {
		if _, err := r.join(ctx, everywhere); !isRefusal(err) {
			return r.readScope(ctx, everywhere, keys)
		}
	}
	for _, namespace := range r.namespacesFor(gvk.GroupKind(), keys) {
		if err := r.readScope(ctx, scope{resource, namespace, r.interest.Label}, keys); err != nil {
			return err
		}
	}
	return nil
}

// namespacesFor returns where to look for a kind that cannot be followed cluster-wide.
func (r *reading) namespacesFor(kind schema.GroupKind, keys sets.Set[Key]) []string {
	namespaces := sets.New[string]()
	for key := range keys {
		namespaces.Insert(key.Namespace)
	}
	for _, key := range r.interest.Former {
		if key.GroupKind() == kind {
			namespaces.Insert(key.Namespace)
		}
	}
	if len(keys) == 0 {
		namespaces.Insert(r.interest.Namespaces...)
		for key := range r.keys {
			namespaces.Insert(key.Namespace)
		}
	}
	return sets.List(namespaces.Delete(""))
}

func (r *reading) readScope(ctx context.Context, s scope, keys sets.Set[Key]) error {
	feed, err := r.join(ctx, s)
	if feed == nil {
		return err
	}
	// A body is nil where it has to be read.
	bodies := map[Key][]byte{}
	mu := &r.target.tenant.mu
	mu.Lock()
	err = feed.err
	if feed.isClosed {
		err = errUnfollowed
	}
	for key := range keys {
		if e := feed.entries[key]; e != nil {
			bodies[key] = e.body
		} else if isRefusal(err) && (s.namespace == "" || s.namespace == key.Namespace) {
			bodies[key], r.polls[feed] = nil, true
		}
	}
	if r.tracks != nil {
		for key, e := range feed.entries {
			if !r.keys[key] && r.tracks(&e.meta) {
				bodies[key] = e.body
			}
		}
	}
	mu.Unlock()
	if err != nil && !isRefusal(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("listing %s: %w", s.GroupResource(), err)
	}
	return r.load(ctx, feed, bodies)
}

func (f *follower) readSurvey(ctx context.Context) ([]Stub, error) {
	resources, err := f.target.listable(ctx)
	if err != nil {
		return nil, err
	}
	resources = slices.DeleteFunc(resources, func(r Resource) bool { return !r.Namespaced })
	found := make([][]Stub, len(resources))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, resource := range resources {
		group.Go(func() error {
			feed, err := f.join(ctx, scope{Resource: resource, namespace: f.survey})
			switch {
			case isRefusal(err), apierrors.IsNotFound(err), apierrors.IsServiceUnavailable(err):
				return nil
			case err != nil:
				return fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
			}
			f.target.tenant.mu.Lock()
			defer f.target.tenant.mu.Unlock()
			for _, e := range feed.entries {
				found[i] = append(found[i], resource.stub(e.meta))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return sorted(slices.Concat(found...)), nil
}
