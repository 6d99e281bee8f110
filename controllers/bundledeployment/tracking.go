package bundledeployment

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/fleet/manifest"
	"github.com/kcp-tender/tender/internal/fleethub"
)

const (
	fieldManager = "tender-fleet"
	// copyAnnotation is on a copy of a downstream resource, and names the original.
	copyAnnotation = "fleet.cattle.io/copy-of"
	// keepAnnotation, with the value "keep", spares an object from deletion.
	keepAnnotation = "helm.sh/resource-policy"
)

type (
	object    = *unstructured.Unstructured
	objectMap = map[target.Key]object
)

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

// marks tell a bundle's objects from all others, those of a namesake in another namespace or workspace included.
type marks struct{ id, hash string }

func marksOf(d *fleetv1.BundleDeployment) marks {
	id := fmt.Sprintf("%s/%s/%s", logicalcluster.From(d), d.Namespace, d.Spec.Bundle)
	return marks{id, fleethub.Hash(id)}
}

func annotate(obj object, key, value string) {
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{key: value}))
}

func (m marks) putOn(obj object) {
	obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{fleetv1.SetHashLabel: m.hash}))
	annotate(obj, fleetv1.SetIDAnnotation, m.id)
}

func (m marks) areOn(live object) bool {
	return live != nil && live.GetLabels()[fleetv1.SetHashLabel] == m.hash && owner(live) == m.id
}

func owner(live object) string { return live.GetAnnotations()[fleetv1.SetIDAnnotation] }

// mayWrite refuses to overwrite an object that is not the bundle's.
func (m marks) mayWrite(live object, takeOwnership bool) error {
	if live == nil || m.areOn(live) || takeOwnership {
		return nil
	}
	whose := "was not deployed by this bundle"
	if other := owner(live); other != "" && other != m.id {
		whose = fmt.Sprintf("belongs to the bundle %.200s", other)
	}
	return fmt.Errorf("%s exists and %s; delete it, or set helm.takeOwnership", target.KeyOf(live), whose)
}

// claim returns the objects that are the bundle's to write. A CRD or a copy that
// is there already is shared, and so left to whoever put it there.
func (m marks) claim(objects []object, live objectMap, takeOwnership bool) (claimed []object, _ error) {
	for _, obj := range objects {
		existing := live[target.KeyOf(obj)]
		original := obj.GetAnnotations()[copyAnnotation]
		if existing != nil && !m.areOn(existing) && original != "" && original == existing.GetAnnotations()[copyAnnotation] {
			continue
		}
		if err := m.mayWrite(existing, takeOwnership); err == nil {
			claimed = append(claimed, obj)
		} else if !apply.IsCRD(obj) {
			return nil, err
		}
	}
	return claimed, nil
}

// doomed returns the live objects that the bundle has applied and may delete, other than those that stay, in the order to delete them.
func (m marks) doomed(resources []fleetv1.BundleDeploymentResource, live objectMap, staying []object, deleteCRDs bool) (doomed []object) {
	spared := map[target.Key]bool{}
	for _, obj := range staying {
		spared[target.KeyOf(obj)] = true
		spared[namespaceRef(obj.GetNamespace()).Key] = true
	}
	for _, ref := range refsOf(resources) {
		if obj := live[ref.Key]; obj != nil && obj.GetAnnotations()[keepAnnotation] == "keep" {
			spared[ref.Key], spared[namespaceRef(ref.Namespace).Key] = true, true
		}
	}
	for _, ref := range refsOf(resources) {
		switch obj := live[ref.Key]; {
		case spared[ref.Key], !m.areOn(obj), obj.GetDeletionTimestamp() != nil:
		case apply.IsCRD(obj) && !deleteCRDs:
		case ref.GroupKind() == namespaceKind && !manifest.MayDeleteNamespace(ref.Name):
		default:
			doomed = append(doomed, obj)
		}
	}
	apply.Sort(doomed)
	slices.Reverse(doomed)
	return doomed
}

// enlist returns the resources with the objects added, and whether any is new.
// It drops those that are neither wanted nor there, so that failing versions cannot pile up.
func enlist(resources []fleetv1.BundleDeploymentResource, objects []object, live objectMap) (_ []fleetv1.BundleDeploymentResource, grown bool) {
	listed := hashesOf(resources)
	var next []fleetv1.BundleDeploymentResource
	for _, obj := range objects {
		hash, known := listed[target.KeyOf(obj)]
		grown = grown || !known
		delete(listed, target.KeyOf(obj))
		next = append(next, fleetv1.BundleDeploymentResource{ResourceKey: keyOf(obj), Hash: hash})
	}
	for _, resource := range resources {
		key := refOf(resource.ResourceKey).Key
		if _, left := listed[key]; left && live[key] != nil {
			next = append(next, resource)
		}
	}
	return next, grown
}

func hashesOf(resources []fleetv1.BundleDeploymentResource) map[target.Key]string {
	hashes := make(map[target.Key]string, len(resources))
	for _, resource := range resources {
		hashes[refOf(resource.ResourceKey).Key] = resource.Hash
	}
	return hashes
}

func hashOf(obj object) string {
	encoded, _ := json.Marshal(obj.Object) // It was decoded from JSON.
	return fleethub.Hash(string(encoded))[:8]
}

func keyOf(obj object) fleetv1.ResourceKey {
	return fleetv1.ResourceKey{APIVersion: obj.GetAPIVersion(), Kind: obj.GetKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func refOf(key fleetv1.ResourceKey) target.Ref {
	kind := schema.FromAPIVersionAndKind(key.APIVersion, key.Kind)
	return target.Ref{Key: target.Key{Group: kind.Group, Kind: kind.Kind, Namespace: key.Namespace, Name: key.Name}, Version: kind.Version}
}

// refsOf names the resources without their versions: a cluster may no longer serve the one that was applied.
func refsOf(resources []fleetv1.BundleDeploymentResource) []target.Ref {
	refs := make([]target.Ref, len(resources))
	for i, resource := range resources {
		refs[i].Key = refOf(resource.ResourceKey).Key
	}
	return refs
}

func namespaceRef(name string) target.Ref {
	return target.Ref{Key: target.Key{Kind: namespaceKind.Kind, Name: name}, Version: "v1"}
}
