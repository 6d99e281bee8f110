package apply

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// CompareOptions say how objects are compared.
type CompareOptions struct {
	// Manager is the field manager that applies the object.
	Manager string
	Ignore  *Ignorer
}

// A Difference is what an apply would change.
type Difference struct {
	Modified bool
	// Live and Predicted are the object before and after, or nil where there is none. They lack
	// the status, what the server sets and what is ignored. A Secret's values are not masked.
	Live, Predicted *unstructured.Unstructured
}

// Compare tells, without asking the server, whether applying desired would change live. Either may be nil.
//
// Defaults, the status, and fields and list items that others added are no difference.
// A field that was applied before and is no longer desired is one.
func Compare(desired, live *unstructured.Unstructured, options CompareOptions) (Difference, error) {
	var d Difference
	if live != nil {
		d.Live = live.DeepCopy()
		dropUncompared(d.Live)
	}
	if desired == nil {
		d.Modified = live != nil
		return d, nil
	}
	wanted, err := prepare(desired)
	if err != nil {
		return Difference{}, err
	}
	next := stampOf(wanted)
	dropUncompared(wanted)
	if live == nil {
		return Difference{Modified: true, Predicted: wanted}, nil
	}

	ignorer := options.Ignore.narrowedTo(live)
	ignoredLive, err := ignorer.paths(d.Live)
	if err != nil {
		return Difference{}, err
	}
	ignoredWanted, err := ignorer.paths(wanted)
	if err != nil {
		return Difference{}, err
	}
	if ignoredLive.isEnd() {
		return Difference{Live: d.Live, Predicted: d.Live}, nil
	}
	ignoredLive.removeFrom(d.Live.Object)
	ignoredWanted.removeFrom(wanted.Object)
	// No rule may hide that an object is a Secret, whose values are masked.
	d.Live.SetGroupVersionKind(live.GroupVersionKind())
	wanted.SetGroupVersionKind(desired.GroupVersionKind())

	last := stampOn(live)
	root := place{claim: claimsOn(live, options.Manager, ignorer.managers()), ignored: ignoredLive}
	p := predictor{
		isSame: last == next && next.whole != "", isSameShape: last.shape == next.shape, isChanged: last != next && last != stamp{},
		wasReplaced: root.claim.below&byUpdate != 0,
	}
	d.Predicted = &unstructured.Unstructured{Object: p.fields(wanted.Object, d.Live.Object, root)}
	d.Modified = !reflect.DeepEqual(d.Live.Object, d.Predicted.Object)
	return d, nil
}

func dropUncompared(obj *unstructured.Unstructured) {
	delete(obj.Object, "status")
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	dropServerFields(obj)
}
