package target

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	pageSize = "250"
	// maxListed bounds the objects of one list, and so of one watch.
	maxListed          = 20_000
	maxListedBytes     = 32 << 20
	maxPages           = 400
	maxAnnotationBytes = 1 << 10

	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

var errTooMany = errors.New("there are more objects than the limit of 20,000 for a list, or their metadata takes too much memory")

// A scope is the objects of one resource: in one namespace or all, and perhaps with a label selector.
type scope struct {
	Resource
	namespace, selector string
}

func (s scope) request(client rest.Interface) *rest.Request {
	req := client.Get().AbsPath(pathOf(s.GroupVersion())).NamespaceIfScoped(s.namespace, s.namespace != "").Resource(s.Resource.Resource)
	if s.selector != "" {
		req.Param("labelSelector", s.selector)
	}
	return req
}

func rawReply(result rest.Result) ([]byte, error) {
	if err := result.Error(); err != nil {
		return nil, Plain(err)
	}
	return result.Raw()
}

// Client returns a client for the kind and namespace of ref.
func (t *Target) Client(ctx context.Context, ref Ref) (dynamic.ResourceInterface, error) {
	resource, err := t.Resource(ctx, ref.GroupVersionKind())
	switch {
	case err != nil:
		return nil, err
	case !resource.Namespaced:
		return t.dynamic.Resource(resource.GroupVersionResource), nil
	case ref.Namespace == "":
		return nil, errors.New("the object has no namespace, and its kind needs one: set it in the manifest or for the destination")
	}
	return t.dynamic.Resource(resource.GroupVersionResource).Namespace(ref.Namespace), nil
}

// readable is Resource for reading: an object is still found after the version that it was written in has gone.
func (t *Target) readable(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	resource, err := t.Resource(ctx, gvk)
	if IsNotServed(err) && gvk.Version != "" {
		return t.Resource(ctx, gvk.GroupKind().WithVersion(""))
	}
	return resource, err
}

// Get reads an object from the server. It returns nil if the object or its kind does not exist.
func (t *Target) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	resource, err := t.readable(ctx, ref.GroupVersionKind())
	if IsNotServed(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	body, err := t.getBody(ctx, resource, ref.Key)
	if body == nil {
		return nil, err
	}
	return decode(body)
}

func (t *Target) getBody(ctx context.Context, resource Resource, key Key) ([]byte, error) {
	if !resource.Namespaced {
		key.Namespace = ""
	}
	if key.Name == "" || resource.Namespaced && key.Namespace == "" {
		return nil, nil
	}
	body, err := rawReply(scope{Resource: resource, namespace: key.Namespace}.request(t.requests).Name(key.Name).Do(ctx))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return body, err
}

func decode(body []byte) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	if obj.UnmarshalJSON(body) != nil {
		// The decoder's message quotes the whole object, which may be a Secret.
		return nil, errors.New("the destination answered with something that is not an object")
	}
	return obj, nil
}

// pages calls visit with each page of a list, and returns the list's resource version.
func pages[T any](ctx context.Context, t *Target, s scope, accept string, visit func([]T) error) (version string, err error) {
	next := ""
	for range maxPages {
		req := s.request(t.requests).SetHeader("Accept", accept).Param("limit", pageSize)
		if next != "" {
			req.Param("continue", next)
		}
		data, err := rawReply(req.Do(ctx))
		if err != nil {
			return "", err
		}
		var page struct {
			Metadata *metav1.ListMeta `json:"metadata"`
			Items    []T              `json:"items"`
		}
		if json.Unmarshal(data, &page) != nil || page.Metadata == nil {
			return "", fmt.Errorf("the destination's answer is not a list of %s", s.GroupResource())
		}
		if err := visit(page.Items); err != nil {
			return "", err
		}
		if next = page.Metadata.Continue; next == "" {
			return page.Metadata.ResourceVersion, nil
		}
	}
	return "", errTooMany
}

func (t *Target) listMetadata(ctx context.Context, s scope) (all []metav1.ObjectMeta, version string, err error) {
	size := 0
	version, err = pages(ctx, t, s, acceptMetadataList, func(items []metav1.PartialObjectMetadata) error {
		for _, item := range items {
			meta := slim(item.ObjectMeta)
			all, size = append(all, meta), size+sizeOf(&meta)
		}
		if len(all) > maxListed || size > maxListedBytes {
			return errTooMany
		}
		return nil
	})
	return all, version, err
}

// slim drops what is large, and kubectl's copy of the object, which can hold a Secret's values.
func slim(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta.ManagedFields = nil
	maps.DeleteFunc(meta.Annotations, func(name, value string) bool {
		return len(value) > maxAnnotationBytes || name == corev1.LastAppliedConfigAnnotation
	})
	return meta
}

// sizeOf estimates the memory that metadata takes.
func sizeOf(meta *metav1.ObjectMeta) int {
	const perObject, perEntry = 400, 48
	return perObject + meta.Size() + perEntry*(len(meta.Labels)+len(meta.Annotations)+len(meta.Finalizers)+2*len(meta.OwnerReferences))
}

// isRefusal reports whether a list failed in a way that a narrower one, or reading by name, may not.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || errors.Is(err, errTooMany)
}

// A Query chooses objects of every kind.
type Query struct {
	// Selector is a label selector, such as "app=shop".
	Selector string
	// Namespaces, if any, are the only ones searched, and cluster-scoped kinds are then left out.
	Namespaces []string
}

// Search lists every kind that the credentials may list. That is a request for each kind, so it is for rare occasions.
func (t *Target) Search(ctx context.Context, query Query) ([]Stub, error) {
	resources, err := t.listable(ctx)
	if err != nil {
		return nil, err
	}
	var scopes []scope
	for _, resource := range resources {
		if len(query.Namespaces) == 0 {
			scopes = append(scopes, scope{resource, "", query.Selector})
		} else if resource.Namespaced {
			for _, namespace := range query.Namespaces {
				scopes = append(scopes, scope{resource, namespace, query.Selector})
			}
		}
	}
	found := make([][]Stub, len(scopes))
	var size atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, s := range scopes {
		group.Go(func() error {
			all, _, err := t.listMetadata(ctx, s)
			switch {
			case apierrors.IsForbidden(err), apierrors.IsMethodNotSupported(err), apierrors.IsNotFound(err):
				return nil
			case err != nil:
				return fmt.Errorf("listing %s: %w", s.GroupResource(), err)
			}
			for _, meta := range all {
				if size.Add(int64(sizeOf(&meta))) > maxListedBytes {
					return errTooMany
				}
				found[i] = append(found[i], s.stub(meta))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return sorted(slices.Concat(found...)), nil
}

func (r Resource) stub(meta metav1.ObjectMeta) Stub {
	return Stub{Ref{r.key(meta.Namespace, meta.Name), r.Version}, meta}
}

func sorted(stubs []Stub) []Stub {
	slices.SortFunc(stubs, func(a, b Stub) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return stubs
}
