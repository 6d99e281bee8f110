package bundledeployment

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/fleethub"
)

var ours, theirs = marks{"ours", "1"}, marks{"theirs", "2"}

// made returns an object with marks, and with annotations given as key, value.
func made(m marks, kind, name string, annotations ...string) object {
	obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind, "data": map[string]any{"value": "1"}}}
	if obj.SetName(name); kind == "CustomResourceDefinition" {
		obj.SetAPIVersion("apiextensions.k8s.io/v1")
	} else if kind != "Namespace" {
		obj.SetNamespace("home")
	}
	for i := 0; i < len(annotations); i += 2 {
		annotate(obj, annotations[i], annotations[i+1])
	}
	m.putOn(obj)
	return obj
}

func edited(obj object) object {
	obj = obj.DeepCopy()
	obj.Object["data"] = map[string]any{"value": "edited"}
	return obj
}

func byKey(objects ...object) objectMap {
	all := objectMap{}
	for _, obj := range objects {
		all[target.KeyOf(obj)] = obj
	}
	return all
}

func applied(objects ...object) *fleetv1.BundleDeployment {
	d := &fleetv1.BundleDeployment{}
	for _, obj := range objects {
		d.Status.Resources = append(d.Status.Resources, fleetv1.BundleDeploymentResource{ResourceKey: keyOf(obj), Hash: hashOf(obj)})
	}
	return d
}

func names(objects []object) (names []string) {
	for _, obj := range objects {
		names = append(names, obj.GetName())
	}
	return names
}

func TestWhatIsDeleted(t *testing.T) {
	staying := made(ours, "ConfigMap", "staying")
	listed := []object{
		staying, made(ours, "ConfigMap", "old"), made(theirs, "ConfigMap", "taken"), made(marks{"ours", "2"}, "ConfigMap", "half"),
		made(ours, "Secret", "kept", keepAnnotation, "keep"), made(ours, "CustomResourceDefinition", "crd"),
		made(ours, "Namespace", "home"), made(ours, "Namespace", "kube-system"),
	}
	resources, live := applied(listed...).Status.Resources, byKey(append(listed, made(ours, "ConfigMap", "unlisted"))...)
	require.Equal(t, []string{"old"}, names(ours.doomed(resources, live, []object{staying}, false)))
	require.Equal(t, []string{"crd", "staying", "old"}, names(ours.doomed(resources, live, nil, true)))
	delete(live, target.KeyOf(listed[4]))
	require.Equal(t, []string{"crd", "staying", "old", "home"}, names(ours.doomed(resources, live, nil, true)), "nothing in it is kept any more")
}

func TestWhatIsClaimed(t *testing.T) {
	shared := func(m marks) []object {
		return []object{made(m, "CustomResourceDefinition", "crd"), made(m, "Secret", "copy", copyAnnotation, "original")}
	}
	claimed, err := ours.claim(append(shared(ours), made(ours, "ConfigMap", "new")), byKey(shared(theirs)...), false)
	require.NoError(t, err)
	require.Equal(t, []string{"new"}, names(claimed))

	wanted, live := []object{made(ours, "ConfigMap", "a")}, byKey(made(theirs, "ConfigMap", "a"))
	_, err = ours.claim(wanted, live, false)
	require.ErrorContains(t, err, "belongs to the bundle theirs")
	claimed, err = ours.claim(wanted, live, true)
	require.NoError(t, err)
	require.Equal(t, wanted, claimed)
}

func TestTheListKeepsWhatMayStillNeedPruning(t *testing.T) {
	same, old, never, added := made(ours, "Secret", "same"), made(ours, "Secret", "old"), made(ours, "Secret", "never"), made(ours, "Secret", "added")
	resources, grown := enlist(applied(same, old, never).Status.Resources, []object{same, added}, byKey(same, old))
	require.True(t, grown)
	require.Equal(t, map[target.Key]string{target.KeyOf(same): hashOf(same), target.KeyOf(added): "", target.KeyOf(old): hashOf(old)}, hashesOf(resources))
	_, grown = enlist(resources, []object{same, added}, nil)
	require.False(t, grown)
}

func TestAVersionRefusesWhatCouldNotBeTracked(t *testing.T) {
	a := made(ours, "Secret", "a")
	for message, objects := range map[string][]object{
		"twice": {a, a}, "generateName": {made(ours, "Secret", "")}, "limit of 3000": make([]object, maxObjects+1),
	} {
		_, err := newVersion(objects, ours)
		require.ErrorContains(t, err, message)
	}
}

func TestDrift(t *testing.T) {
	a := made(ours, "ConfigMap", "a")
	hide := func(patch fleetv1.ComparePatch) *fleetv1.DiffOptions {
		return &fleetv1.DiffOptions{ComparePatches: []fleetv1.ComparePatch{patch}}
	}
	for name, c := range map[string]struct {
		rendered           object
		live               objectMap
		diff               *fleetv1.DiffOptions
		paused             bool
		modified, repaired bool
	}{
		"none":                       {rendered: a, live: byKey(a)},
		"an edit":                    {rendered: a, live: byKey(edited(a)), modified: true, repaired: true},
		"an edit while paused":       {rendered: a, live: byKey(edited(a)), paused: true, modified: true},
		"a deletion":                 {rendered: a, modified: true, repaired: true},
		"taken by another bundle":    {rendered: a, live: byKey(made(theirs, "ConfigMap", "a")), modified: true},
		"a random render":            {rendered: edited(a), live: byKey(a)},
		"a deletion, with no render": {modified: true},
		"a hidden field":             {rendered: a, live: byKey(edited(a)), diff: hide(fleetv1.ComparePatch{JSONPointers: []string{"/data"}})},
		"a patch for another kind": {
			rendered: a, live: byKey(edited(a)), diff: hide(fleetv1.ComparePatch{Kind: "Secret", JSONPointers: []string{"/data"}}), modified: true, repaired: true,
		},
		"an ignored object's deletion": {rendered: a, diff: hide(fleetv1.ComparePatch{Name: "[ab]", Operations: []fleetv1.Operation{{Op: fleetv1.IgnoreOp}}})},
	} {
		t.Run(name, func(t *testing.T) {
			d := applied(a)
			d.Spec.Paused, d.Spec.Options.Diff, d.Spec.Options.CorrectDrift = c.paused, c.diff, &fleetv1.CorrectDrift{Enabled: true}
			var v *version
			if c.rendered != nil {
				v = &version{objects: []object{c.rendered}}
			}
			repairs := inspect(d, ours, v, c.live)
			require.Equal(t, c.modified, !d.Status.NonModified)
			require.Equal(t, c.repaired, len(repairs) == 1)
			require.True(t, d.Status.Ready)
		})
	}
}

func TestAKnownEditIsNotForgottenWhileTheSourceIsDown(t *testing.T) {
	a := made(ours, "ConfigMap", "a")
	d, live := applied(a), byKey(edited(a))
	inspect(d, ours, &version{objects: []object{a}}, live)
	inspect(d, ours, nil, live)
	require.Len(t, d.Status.ModifiedStatus, 1)
}

func TestHooksGoByWeightKindAndName(t *testing.T) {
	hook := func(kind, name, phases, weight string) object {
		return made(ours, kind, name, hookAnnotation, phases, weightAnnotation, weight)
	}
	hooks := []object{
		hook("Pod", "a", "pre-install", "10"), hook("Pod", "c", "post-install, pre-install", ""), hook("Pod", "b", "pre-install", "0"),
		hook("Secret", "z", "pre-install", "0"), hook("Pod", "y", "pre-install", "-2"), hook("Pod", "other", "pre-upgrade", "0"),
	}
	require.Equal(t, []string{"y", "z", "b", "c", "a"}, names(hooksFor(hooks, "pre-install")))
}

func TestASilentClusterIsBelievedOnlyAfterAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &fleetv1.BundleDeployment{Status: fleetv1.BundleDeploymentStatus{Ready: true}}
		p := &pass{d: d, stored: d.Status.DeepCopy(), memory: &memory{}}
		silence := &setback{reason: fleetv1.ReasonClusterUnreachable, cause: errors.New("no answer")}
		require.False(t, p.report(silence))
		require.True(t, d.Status.Ready)
		<-time.After(p.again)
		require.True(t, p.report(silence))
		require.False(t, d.Status.Ready)
	})
}

func TestARemovalIsGivenUpAfterABoundedTime(t *testing.T) {
	deleted := metav1.Now()
	d, cause := &fleetv1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &deleted}}, errors.New("no answer")
	require.False(t, isHopeless(d, cause, deleted.Add(fleethub.RemovalPatience-time.Second)))
	require.True(t, isHopeless(d, cause, deleted.Add(fleethub.RemovalPatience)))
}

func TestAnOutdatedDependencyIsNotReady(t *testing.T) {
	d := &fleetv1.BundleDeployment{
		Spec:   fleetv1.BundleDeploymentSpec{DeploymentID: "v1"},
		Status: fleetv1.BundleDeploymentStatus{AppliedDeploymentID: "v1", Ready: true, NonModified: true},
	}
	for b, want := range map[*fleetv1.Bundle]fleetv1.BundleState{
		{}: fleetv1.Ready,
		{ObjectMeta: metav1.ObjectMeta{Generation: 2}}:                          fleetv1.OutOfSync,
		{Spec: fleetv1.BundleSpec{Source: fleetv1.BundleSource{Digest: "new"}}}: fleetv1.OutOfSync,
	} {
		state, _ := dependencyState(b, d)
		require.Equal(t, want, state)
	}
}
