package workspace

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kcp-tender/tender/internal/fair"
)

const (
	requestTimeout = 30 * time.Second
	// writeSlots is how many writes a shard is sent at once, and writeSlotsPerTenant how many of them one workspace may make.
	writeSlots          = 16
	writeSlotsPerTenant = 4
)

var errUpdateFromCache = errors.New("an update of a cached object would erase its last-applied annotation: patch it instead")

// Client returns a client for one workspace. It reads from kcp, never from a
// cache; its writes take their turn among the shard's tenants, at the priority
// of their context. It is cheap to get, so do not keep it.
func (m *Manager) Client(cluster logicalcluster.Name) (client.Client, error) {
	s := m.shardOf(cluster)
	if s == nil {
		return nil, ErrUnknownCluster
	}
	in := func(ctx context.Context) context.Context { return context.WithValue(ctx, clusterKey{}, cluster) }
	return interceptor.NewClient(s.client, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return c.Get(in(ctx), key, obj, opts...)
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return c.List(in(ctx), list, opts...)
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return c.Create(in(ctx), obj, opts...)
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return c.Delete(in(ctx), obj, opts...)
		},
		DeleteAllOf: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteAllOfOption) error {
			return c.DeleteAllOf(in(ctx), obj, opts...)
		},
		Apply: func(ctx context.Context, c client.WithWatch, obj runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
			return c.Apply(in(ctx), obj, opts...)
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			if obj.GetManagedFields() == nil {
				return errUpdateFromCache
			}
			return m.wrote(obj, c.Update(in(ctx), obj, opts...))
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return m.wrote(obj, c.Patch(in(ctx), obj, patch, opts...))
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, name string, obj client.Object, opts ...client.SubResourceUpdateOption) error {
			return m.wrote(obj, c.SubResource(name).Update(in(ctx), obj, opts...))
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			return m.wrote(obj, c.SubResource(name).Patch(in(ctx), obj, patch, opts...))
		},
	}), nil
}

// wrote shows the result of a write to the cache of its kind, and passes err on.
func (m *Manager) wrote(obj client.Object, err error) error {
	if err != nil {
		return err
	}
	if gvk, err := apiutil.GVKForObject(obj, m.options.Scheme); err == nil && m.caches[gvk] != nil {
		m.caches[gvk].wrote(obj)
	}
	return nil
}

// newShardClient returns the one client behind those of all the shard's workspaces.
func newShardClient(m *Manager, config *rest.Config, basePath string) (client.WithWatch, error) {
	router := &clusterRouter{
		basePath: basePath,
		writes:   fair.NewGate[logicalcluster.Name](writeSlots, writeSlotsPerTenant),
		next:     m.http.Transport,
	}
	if router.next == nil {
		router.next = http.DefaultTransport
	}
	return client.NewWithWatch(config, client.Options{
		HTTPClient: &http.Client{Transport: router, Timeout: requestTimeout},
		Scheme:     m.options.Scheme,
		Mapper:     m.mapper,
		FieldOwner: "tender",
	})
}

type clusterKey struct{}

// clusterRouter sends each request to the logical cluster that its context names.
type clusterRouter struct {
	basePath string
	writes   *fair.Gate[logicalcluster.Name]
	next     http.RoundTripper
}

func (r *clusterRouter) RoundTrip(req *http.Request) (*http.Response, error) {
	cluster, ok := req.Context().Value(clusterKey{}).(logicalcluster.Name)
	if !ok {
		return nil, errors.New("the virtual workspace does not serve this request")
	}
	routed, address := *req, *req.URL
	address.Path = r.basePath + cluster.Path().RequestPath() + strings.TrimPrefix(address.Path, r.basePath)
	address.RawPath = ""
	routed.URL = &address
	if req.Method != http.MethodGet {
		leave, err := r.writes.Enter(req.Context(), cluster)
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	return r.next.RoundTrip(&routed)
}
