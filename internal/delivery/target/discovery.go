package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/version"

	"github.com/kcp-tender/tender/internal/text"
)

const (
	// catalogLife is how long the list of all that a server serves is believed.
	catalogLife = time.Hour
	// maxGroupVersions and maxKinds bound what is remembered of one server.
	maxGroupVersions = 1000
	maxKinds         = 5000
	// parallelReads is how many requests one call sends at once.
	parallelReads = 8
)

// A Resource is how a server serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool

	listable bool
}

func (r Resource) key(namespace, name string) Key { return Key{r.Group, r.Kind, namespace, name} }

// Info describes a server, as Helm's capabilities do.
type Info struct {
	Version string
	// APIVersions holds each "group/version" and each "group/version/Kind", sorted.
	APIVersions []string
}

type notServedError struct{ gvk schema.GroupVersionKind }

func (e *notServedError) Error() string {
	kind := e.gvk.GroupKind().String()
	if e.gvk.Version != "" {
		kind += " in version " + e.gvk.Version
	}
	return "the destination does not serve " + text.Message(kind) + ": install its CRD or bind its API there"
}

// IsNotServed reports whether err says that the target has no such kind.
func IsNotServed(err error) bool {
	_, ok := errors.AsType[*notServedError](err)
	return ok
}

// discovery remembers what a server serves. What it lacks is always asked for again, so a new CRD is seen at once.
type discovery struct {
	mu        sync.Mutex
	version   string
	resources map[schema.GroupVersion][]Resource
	// preferred holds the answers for kinds that were asked for without a version.
	preferred map[schema.GroupKind]Resource
	// catalog holds every resource, each group's preferred version first.
	catalog []Resource
	expires time.Time
}

// Rediscover forgets what the target serves.
func (t *Target) Rediscover() {
	d := &t.discovery
	d.mu.Lock()
	defer d.mu.Unlock()
	d.version, d.resources, d.preferred, d.catalog = "", nil, nil, nil
}

func (t *Target) getJSON(ctx context.Context, path string, into any) error {
	data, err := rawReply(t.requests.Get().AbsPath(path).Do(ctx))
	if err != nil {
		return err
	}
	if json.Unmarshal(data, into) != nil {
		return fmt.Errorf("%s does not answer like a Kubernetes API server: check its URL", text.Message(t.Server()))
	}
	return nil
}

// Version returns the server's Kubernetes version.
func (t *Target) Version(ctx context.Context) (string, error) {
	d := &t.discovery
	d.mu.Lock()
	known := d.version
	d.mu.Unlock()
	if known != "" {
		return known, nil
	}
	var info version.Info
	if err := t.getJSON(ctx, "/version", &info); err != nil {
		return "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.version = text.Clean(info.GitVersion, maxNameInMessage)
	return d.version, nil
}

// Info returns the server's version and APIs. It costs a request for each API group, at most once an hour.
func (t *Target) Info(ctx context.Context) (Info, error) {
	catalog, err := t.catalog(ctx)
	if err != nil {
		return Info{}, err
	}
	var info Info
	for _, resource := range catalog {
		gv := resource.GroupVersion().String()
		info.APIVersions = append(info.APIVersions, gv, gv+"/"+resource.Kind)
	}
	slices.Sort(info.APIVersions)
	info.APIVersions = slices.Compact(info.APIVersions)
	info.Version, err = t.Version(ctx)
	return info, err
}

// Resource returns how the target serves a kind. Without a version, the preferred one is taken.
func (t *Target) Resource(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	d := &t.discovery
	isKind := func(r Resource) bool { return r.Kind == gvk.Kind }
	d.mu.Lock()
	known := d.resources[gvk.GroupVersion()]
	preferred, hasPreferred := d.preferred[gvk.GroupKind()]
	d.mu.Unlock()
	if i := slices.IndexFunc(known, isKind); i >= 0 {
		return known[i], nil
	}
	candidates := []schema.GroupVersion{gvk.GroupVersion()}
	if gvk.Version == "" {
		if hasPreferred {
			return preferred, nil
		}
		all, err := t.groupVersions(ctx)
		if err != nil {
			return Resource{}, err
		}
		candidates = slices.DeleteFunc(all, func(gv schema.GroupVersion) bool { return gv.Group != gvk.Group })
	}
	for _, gv := range candidates {
		resources, err := t.discover(ctx, gv)
		if err != nil {
			return Resource{}, err
		}
		if i := slices.IndexFunc(resources, isKind); i >= 0 {
			if gvk.Version == "" {
				d.prefer(resources[i])
			}
			return resources[i], nil
		}
	}
	return Resource{}, &notServedError{gvk}
}

func (d *discovery) prefer(resource Resource) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.preferred == nil || len(d.preferred) >= maxKinds {
		d.preferred = map[schema.GroupKind]Resource{}
	}
	d.preferred[schema.GroupKind{Group: resource.Group, Kind: resource.Kind}] = resource
}

// groupVersions asks for all that are served. Each group's preferred version comes first.
func (t *Target) groupVersions(ctx context.Context) ([]schema.GroupVersion, error) {
	var list metav1.APIGroupList
	if err := t.getJSON(ctx, "/apis", &list); err != nil {
		return nil, err
	}
	all := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range list.Groups {
		for _, v := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if gv := (schema.GroupVersion{Group: group.Name, Version: v.Version}); isWellFormed(gv) && !slices.Contains(all, gv) {
				all = append(all, gv)
			}
			if len(all) > maxGroupVersions {
				return nil, fmt.Errorf("the destination serves more than the limit of %d API versions", maxGroupVersions)
			}
		}
	}
	return all, nil
}

// isWellFormed keeps a manifest's apiVersion from leading to another path of the server.
func isWellFormed(gv schema.GroupVersion) bool {
	return len(validation.IsDNS1123Label(gv.Version)) == 0 && (gv.Group == "" || len(validation.IsDNS1123Subdomain(gv.Group)) == 0)
}

func pathOf(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

// discover asks for the resources of one group version, and remembers them.
func (t *Target) discover(ctx context.Context, gv schema.GroupVersion) ([]Resource, error) {
	if !isWellFormed(gv) {
		return nil, nil
	}
	var list metav1.APIResourceList
	switch err := t.getJSON(ctx, pathOf(gv), &list); {
	// Were this taken for "no such kind", a wrong URL would look like an empty cluster.
	case apierrors.IsNotFound(err) && gv == schema.GroupVersion{Version: "v1"}:
		return nil, fmt.Errorf("%s serves no Kubernetes API: check its URL", text.Message(t.Server()))
	case err != nil && !apierrors.IsNotFound(err):
		return nil, err
	}
	var resources []Resource
	for _, r := range list.APIResources {
		if len(validation.IsDNS1123Subdomain(r.Name)) == 0 && len(validation.IsDNS1123Label(strings.ToLower(r.Kind))) == 0 {
			resources = append(resources, Resource{gv.WithResource(r.Name), r.Kind, r.Namespaced, slices.Contains(r.Verbs, "list")})
		}
	}

	d := &t.discovery
	d.mu.Lock()
	defer d.mu.Unlock()
	known, wasKnown := d.resources[gv]
	count := len(resources) - len(known)
	for _, others := range d.resources {
		count += len(others)
	}
	switch {
	case count > maxKinds:
		return nil, fmt.Errorf("the destination serves more than the limit of %d kinds", maxKinds)
	case !wasKnown && len(resources) == 0:
		return nil, nil
	case !slices.Equal(known, resources):
		d.catalog = nil
	}
	if d.resources == nil {
		d.resources = map[schema.GroupVersion][]Resource{}
	}
	d.resources[gv] = resources
	return resources, nil
}

func (t *Target) catalog(ctx context.Context) ([]Resource, error) {
	d := &t.discovery
	d.mu.Lock()
	known, expires := d.catalog, d.expires
	d.mu.Unlock()
	if known != nil && time.Now().Before(expires) {
		return known, nil
	}
	all, err := t.groupVersions(ctx)
	if err != nil {
		return nil, err
	}
	found := make([][]Resource, len(all))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, gv := range all {
		group.Go(func() (err error) {
			// One broken extension server must not hide the rest of a cluster.
			if found[i], err = t.discover(ctx, gv); apierrors.IsServiceUnavailable(err) && gv.Group != "" {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.version, d.catalog, d.expires = "", slices.Concat(found...), time.Now().Add(catalogLife)
	return d.catalog, nil
}

// listable returns each kind that can be listed once, in its preferred version. Events are left out.
func (t *Target) listable(ctx context.Context) ([]Resource, error) {
	catalog, err := t.catalog(ctx)
	seen := map[schema.GroupResource]bool{{Resource: "events"}: true, {Group: "events.k8s.io", Resource: "events"}: true}
	var resources []Resource
	for _, resource := range catalog {
		if resource.listable && !seen[resource.GroupResource()] {
			seen[resource.GroupResource()] = true
			resources = append(resources, resource)
		}
	}
	return resources, err
}
