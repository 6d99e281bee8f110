package target

import (
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// maxLiveBytes bounds the objects that one call of Follow returns.
	maxLiveBytes = 64 << 20
	// A namespace is listed, rather than read by name, if at least listFrom of its objects
	// are needed, and they are at least one in listShare.
	listFrom  = 8
	listShare = 4
)

// load adds objects to the reading, and first reads those whose body is nil.
func (r *reading) load(ctx context.Context, f *feed, bodies map[Key][]byte) error {
	for _, namespace := range f.worthListing(bodies) {
		// Whatever a failed list leaves unread is read by name below.
		_, _ = pages(ctx, r.target, scope{f.Resource, namespace, f.selector}, "application/json", func(items []json.RawMessage) error {
			return r.takeListed(f, items, bodies)
		})
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for key, body := range bodies {
		if body != nil {
			if err := r.add(f, key, body); err != nil {
				_ = group.Wait()
				return err
			}
			continue
		}
		group.Go(func() error {
			body, err := r.target.getBody(ctx, f.Resource, key)
			if err != nil {
				return fmt.Errorf("reading %s: %w", key, err)
			}
			if body == nil {
				return nil
			}
			f.keep(body)
			return r.add(f, key, body)
		})
	}
	return group.Wait()
}

func (r *reading) takeListed(f *feed, items []json.RawMessage, bodies map[Key][]byte) error {
	for _, item := range items {
		meta, ok := metadataOf(item)
		key := f.key(meta.Namespace, meta.Name)
		if known, isWanted := bodies[key]; !ok || !isWanted || known != nil {
			continue
		}
		f.keep(item)
		if err := r.add(f, key, item); err != nil {
			return err
		}
		delete(bodies, key)
	}
	return nil
}

func (f *feed) worthListing(bodies map[Key][]byte) (namespaces []string) {
	needed := map[string]int{}
	for key, body := range bodies {
		if body == nil {
			needed[key.Namespace]++
		}
	}
	if len(needed) == 0 {
		return nil
	}
	held := map[string]int{}
	f.target.tenant.mu.Lock()
	for key := range f.entries {
		held[key.Namespace]++
	}
	f.target.tenant.mu.Unlock()
	for namespace, count := range needed {
		if count >= listFrom && held[namespace] > 0 && count*listShare >= held[namespace] {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}

func (f *feed) keep(body []byte) {
	if meta, ok := metadataOf(body); ok {
		f.target.tenant.mu.Lock()
		defer f.target.tenant.mu.Unlock()
		f.learn(meta, body)
	}
}

func (r *reading) add(f *feed, key Key, body []byte) error {
	if r.size.Add(int64(len(body))) > maxLiveBytes {
		return fmt.Errorf("the live objects are together larger than the limit of %d MiB: split the deployment", maxLiveBytes>>20)
	}
	obj := &unstructured.Unstructured{}
	if utiljson.Unmarshal(body, &obj.Object) != nil || obj.GetName() != key.Name {
		return fmt.Errorf("the destination answered with something that is not %s", key)
	}
	// The items of a list of a built-in kind do not name their type.
	obj.SetGroupVersionKind(f.GroupVersion().WithKind(f.Kind))
	if _, isLabelled := obj.GetLabels()[f.selector]; f.selector != "" && !isLabelled {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.objects[key] = obj
	return nil
}
