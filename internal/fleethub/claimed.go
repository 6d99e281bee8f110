package fleethub

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/workspace"
)

// The claimed kinds.
const (
	KindSecret    = "Secret"
	KindConfigMap = "ConfigMap"
)

// heldFor is how long an object stays in memory after its last use.
const heldFor = 10 * time.Minute

// unusableError is a fault in what a tenant supplied, as opposed to one of kcp.
type unusableError struct{ error }

func unusable(format string, args ...any) error { return unusableError{fmt.Errorf(format, args...)} }

// IsUnusable reports whether err is about a Secret, ConfigMap or Cluster that is missing or wrong.
// A watch tells when that is mended.
func IsUnusable(err error) bool {
	_, is := errors.AsType[unusableError](err)
	return is
}

// Claimed reads a tenant's Secrets or ConfigMaps. It watches their metadata only, and keeps
// those in use while they are unchanged, so that a poll or a rollout costs kcp no read.
type Claimed[T client.Object] struct {
	manager  *workspace.Manager
	blank    T
	kind     string
	metadata *workspace.Cache[*metav1.PartialObjectMetadata]

	mu   sync.Mutex
	held map[workspace.Request]*held[T]
}

type held[T client.Object] struct {
	object T
	expiry *time.Timer
}

func watchClaimed[T client.Object](m *workspace.Manager, blank T, kind string) *Claimed[T] {
	c := &Claimed[T]{manager: m, blank: blank, kind: kind, held: map[workspace.Request]*held[T]{}}
	c.metadata = workspace.WatchMetadata(m, blank, c.resource(), meta.RESTScopeNamespace)
	c.OnChange(c.drop)
	return c
}

func (c *Claimed[T]) resource() string { return strings.ToLower(c.kind) + "s" }

// OnChange has handler called when an object appears, changes or goes. It must not block.
func (c *Claimed[T]) OnChange(handler func(workspace.Request)) {
	c.metadata.OnChange(func(before, after *metav1.PartialObjectMetadata) {
		handler(workspace.RequestFor(workspace.Either(before, after)))
	})
}

// Version changes whenever the object does. It is empty if the object is absent.
func (c *Claimed[T]) Version(req workspace.Request) string {
	if obj, found := c.metadata.Get(req); found {
		return obj.ResourceVersion
	}
	return ""
}

// Get returns an object, which is shared: do not change it. Errors begin with the field that names it.
func (c *Claimed[T]) Get(ctx context.Context, field string, req workspace.Request) (none T, _ error) {
	if !c.manager.Claimed(req.Cluster, corev1.Resource(c.resource())) {
		return none, unusable("%s: this workspace has not accepted the claim on %s; accept it with `tender bind`", field, c.resource())
	}
	if len(validation.IsDNS1123Subdomain(req.Name))+len(validation.IsDNS1123Label(req.Namespace)) > 0 {
		return none, unusable("%s: %.128q is not the name of a %s", field, req.Key().String(), c.kind)
	}
	if obj, found := c.recall(req); found {
		return obj, nil
	}
	reader, err := c.manager.Client(req.Cluster)
	if err != nil {
		return none, err
	}
	obj, _ := c.blank.DeepCopyObject().(T)
	switch err := reader.Get(ctx, req.Key(), obj); {
	case apierrors.IsNotFound(err):
		return none, unusable("%s: there is no %s %q in namespace %q", field, c.kind, req.Name, req.Namespace)
	case apierrors.IsForbidden(err):
		return none, unusable("%s: the APIBinding's claims do not let %s %q be read", field, c.kind, req.Name)
	case err != nil:
		return none, fmt.Errorf("reading %s %q: %w", c.kind, req.Name, err)
	}
	c.keep(req, obj)
	return obj, nil
}

func (c *Claimed[T]) recall(req workspace.Request) (obj T, found bool) {
	version := c.Version(req)
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.held[req]
	if h == nil || h.object.GetResourceVersion() != version {
		return obj, false
	}
	h.expiry.Reset(heldFor)
	return h.object, true
}

func (c *Claimed[T]) keep(req workspace.Request, obj T) {
	obj.SetManagedFields(nil)
	obj.SetAnnotations(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[req] == nil {
		c.held[req] = &held[T]{expiry: time.AfterFunc(heldFor, func() { c.drop(req) })}
	}
	c.held[req].object = obj
}

func (c *Claimed[T]) drop(req workspace.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.held[req]; h != nil {
		h.expiry.Stop()
		delete(c.held, req)
	}
}

// Downstream names the downstream resources of one kind.
func Downstream(options *fleetv1.BundleDeploymentOptions, kind string) (names []string) {
	for _, resource := range options.DownstreamResources {
		if strings.EqualFold(resource.Kind, kind) {
			names = append(names, resource.Name)
		}
	}
	return names
}
