package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/manifests"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// MaxObjects is how many objects an Application may have, so that its status fits into kcp.
const MaxObjects = 2000

// Desired is what sources ask of a destination.
type Desired struct {
	Version operation.Version
	Types   []argov1.ApplicationSourceType
	// Resources have no live state yet. Hooks are among them, even those that never run: an object that is skipped is not pruned either.
	Resources []Resource
	// Repeated, Excluded and Unsupported are what to warn of.
	Repeated, Excluded, Unsupported []string
}

// Prepare gives objects their namespaces and marks, and sets aside those that cannot be deployed.
func (s *Site) Prepare(ctx context.Context, loaded *manifests.Manifests) (*Desired, error) {
	if len(loaded.Objects) > MaxObjects {
		return nil, fmt.Errorf("the sources hold %d objects, and the limit is %d: split the Application", len(loaded.Objects), MaxObjects)
	}
	if err := apply.SetNamespaces(ctx, s.Target, loaded.Objects, apply.Namespaces{Default: s.App.Spec.Destination.Namespace}); err != nil {
		return nil, err
	}
	return prepare(loaded, s.Owner, func(ref target.Ref) error {
		if ref.Namespace == "" {
			if resource, err := s.Target.Resource(ctx, ref.GroupVersionKind()); err == nil && resource.Namespaced {
				return errors.New("it has no namespace: set one in its manifest, or spec.destination.namespace")
			}
		}
		return s.Permits(ref.Key)
	})
}

func prepare(loaded *manifests.Manifests, owner tracking.Owner, permits func(target.Ref) error) (*Desired, error) {
	d := &Desired{Version: loaded.Version, Types: loaded.Types, Unsupported: loaded.Unsupported}
	for _, place := range loaded.Skipped {
		d.Excluded = append(d.Excluded, place+" is not a Kubernetes object")
	}
	positions := map[target.Key]int{}
	for _, obj := range loaded.Objects {
		r := Resource{Ref: target.RefOf(obj), Desired: obj, Hook: directive.IsHook(obj)}
		for _, asked := range directive.Unsupported(obj) {
			d.Unsupported = append(d.Unsupported, fmt.Sprintf("%s on %s", asked, r.Key))
		}
		switch {
		case isExcluded(r.GroupKind()):
			d.Excluded = append(d.Excluded, r.String()+" is of a kind that is never deployed")
			continue
		case r.Name == "" && !r.Hook:
			return nil, fmt.Errorf("the %s %q has only a generateName, which is for hooks: give it a name", r.Kind, obj.GetGenerateName())
		}
		if r.Forbidden = permits(r.Ref); r.Forbidden != nil && (!r.Hook || len(directive.Phases(obj)) > 0) {
			d.Excluded = append(d.Excluded, fmt.Sprintf("%s: %v", r.Key, r.Forbidden))
		}
		if isTrackable(r) {
			owner.Mark(obj)
		}
		if at, repeated := positions[r.Key]; repeated && r.Name != "" {
			d.Resources[at] = r
			d.Repeated = append(d.Repeated, r.String())
			continue
		}
		positions[r.Key] = len(d.Resources)
		d.Resources = append(d.Resources, r)
	}
	slices.Sort(d.Repeated)
	d.Repeated = slices.Compact(d.Repeated)
	return d, nil
}

// isTrackable is false for a CustomResourceDefinition, as in Argo CD: pruning one would delete every object of its kind.
func isTrackable(r Resource) bool { return r.Hook || !apply.IsCRD(r.Desired) }

func isExcluded(kind schema.GroupKind) bool {
	return kind.Group == "events.k8s.io" || kind.Group == "metrics.k8s.io" || kind == schema.GroupKind{Kind: "Event"}
}

// Namespace returns the destination's namespace as CreateNamespace would apply it, or nil without
// that option. If the sources hold the namespace themselves, its metadata is left to them.
func (s *Site) Namespace(d *Desired, options directive.Options) *unstructured.Unstructured {
	name := s.App.Spec.Destination.Namespace
	if name == "" || !options.On(directive.CreateNamespace) {
		return nil
	}
	namespace := &unstructured.Unstructured{}
	namespace.SetAPIVersion("v1")
	namespace.SetKind("Namespace")
	namespace.SetName(name)
	if slices.ContainsFunc(d.Resources, func(r Resource) bool { return r.Key == target.KeyOf(namespace) }) {
		return namespace
	}
	if metadata := s.ManagedMetadata(); metadata != nil {
		namespace.SetLabels(metadata.Labels)
		namespace.SetAnnotations(metadata.Annotations)
	}
	return namespace
}

// ManagedMetadata returns the policy's managedNamespaceMetadata, if it has any.
func (s *Site) ManagedMetadata() *argov1.ManagedNamespaceMetadata {
	if s.App.Spec.SyncPolicy == nil {
		return nil
	}
	return s.App.Spec.SyncPolicy.ManagedNamespaceMetadata
}

// NamespaceManager is the field manager of the managed metadata. It is the Application's own,
// so that two which deploy to one namespace do not remove each other's labels.
func (s *Site) NamespaceManager() string {
	return fmt.Sprintf("%.128s", "tender/"+s.App.Namespace+"/"+s.App.Name)
}
