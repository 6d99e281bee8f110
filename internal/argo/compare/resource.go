package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Resource is an object that the sources hold, or that the Application tracks, or both.
type Resource struct {
	// Ref has no name if the object has only a generateName.
	target.Ref
	Desired, Live *unstructured.Unstructured
	Hook          bool
	// Forbidden is why the Application may not touch the object. Its live state is then not read.
	Forbidden error
	// Rival is another Application that tracks the live object.
	Rival string
	// Modified says that applying Desired would change something.
	Modified bool
	// Inhabited marks a namespace that has left the sources while objects in it are to stay.
	Inhabited bool
}

// Extraneous reports whether the object is one to prune.
func (r Resource) Extraneous() bool { return r.Desired == nil && !r.Hook }

// Prunable reports whether a sync that prunes would delete an extraneous object.
func (r Resource) Prunable(options directive.Options) bool {
	return !r.Inhabited && options.For(r.Live).Allows(directive.Prune)
}

// IsNamespace reports whether a key is that of a Namespace.
func IsNamespace(key target.Key) bool { return key.Group == "" && key.Kind == "Namespace" }

// Manifest is the object whose annotations count.
func (r Resource) Manifest() *unstructured.Unstructured { return cmp.Or(r.Desired, r.Live) }

// Rules are what a comparison needs to know of an Application.
type Rules struct {
	Owner   tracking.Owner
	Ignorer *apply.Ignorer
	Permits func(target.Key) error
}

// Rules returns those of the site's Application.
func (s *Site) Rules() Rules { return Rules{s.Owner, s.Ignorer, s.Permits} }

// Match pairs desired resources with their live state, and adds the tracked objects that are not desired. It is pure.
func (rules Rules) Match(desired []Resource, live map[target.Key]*unstructured.Unstructured) ([]Resource, error) {
	resources, rest := slices.Clone(desired), maps.Clone(live)
	for i := range resources {
		r := &resources[i]
		if r.Forbidden == nil {
			r.Live = live[r.Key]
		}
		delete(rest, r.Key)
		if r.Hook || r.Forbidden != nil {
			continue
		}
		if r.Live == nil {
			r.Modified = true
			continue
		}
		if isTrackable(*r) {
			r.Rival = rules.Owner.Rival(r.Desired, r.Live)
		}
		difference, err := rules.Difference(*r)
		if err != nil {
			return nil, fmt.Errorf("comparing %s: %w", r.Key, err)
		}
		r.Modified = difference.Modified
	}
	return append(resources, rules.undesired(desired, rest)...), nil
}

// undesired returns the tracked objects among those that the sources do not hold.
func (rules Rules) undesired(desired []Resource, live map[target.Key]*unstructured.Unstructured) (tracked []Resource) {
	inhabited := map[string]bool{}
	for _, r := range desired {
		inhabited[r.Namespace] = true
	}
	for _, key := range slices.SortedFunc(maps.Keys(live), OrderKeys) {
		// A CRD is never marked, but a chart's labels could pass for a mark. All objects of its kind would go with it.
		if obj := live[key]; (!apply.IsCRD(obj) || directive.IsHook(obj)) && rules.Owner.Owns(obj) && rules.Permits(key) == nil {
			r := Resource{Ref: target.RefOf(obj), Live: obj, Hook: directive.IsHook(obj)}
			inhabited[r.Namespace] = inhabited[r.Namespace] || !r.Prunable(nil)
			tracked = append(tracked, r)
		}
	}
	for i, r := range tracked {
		tracked[i].Inhabited = IsNamespace(r.Key) && inhabited[r.Name]
	}
	return tracked
}

// Difference tells how a resource's live state differs from its desired one.
func (rules Rules) Difference(r Resource) (apply.Difference, error) {
	desired := r.Desired
	if desired != nil && r.Live != nil && rules.Owner.Owns(r.Live) && !sameMarks(desired, r.Live) {
		desired = desired.DeepCopy()
		rules.Owner.MarkLike(desired, r.Live)
	}
	return apply.Compare(desired, r.Live, apply.CompareOptions{Manager: tracking.FieldManager, Ignore: rules.Ignorer})
}

func sameMarks(a, b *unstructured.Unstructured) bool {
	ours, theirs := a.GetAnnotations(), b.GetAnnotations()
	return ours[tracking.Annotation] == theirs[tracking.Annotation] && ours[tracking.InstallationAnnotation] == theirs[tracking.InstallationAnnotation]
}

// OrderKeys orders keys by group, kind, namespace and name.
func OrderKeys(a, b target.Key) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
