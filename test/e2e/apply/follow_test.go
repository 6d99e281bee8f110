package apply_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/test/framework"
)

// hasValue is true once an object's data.a has the value, or with "" once the object is absent.
func hasValue(obj *unstructured.Unstructured, want string) func(target.Live, error) bool {
	return func(live target.Live, err error) bool {
		seen := live.Objects[target.KeyOf(obj)]
		if err != nil || seen == nil {
			return err == nil && want == ""
		}
		value, _, _ := unstructured.NestedString(seen.Object, "data", "a")
		return want != "" && value == want
	}
}

func TestASyncCostsOneRequestAnObjectAndASettledOneNone(t *testing.T) {
	s := newSite(t)
	wire := s.throughWire()
	var objects []*unstructured.Unstructured
	var changes []apply.Change
	for i := range 12 {
		objects = append(objects, s.configMap(fmt.Sprint("map-", i), "data: {a: x}"))
		changes = append(changes, apply.Change{Desired: objects[i], Options: apply.Options{Manager: manager}})
	}
	interest := interestIn(objects...)
	assert.Empty(t, s.follow(interest).Objects)
	wire.awaitWatches(t, 1)

	wire.requests.Store(0)
	for _, outcome := range apply.All(t.Context(), s.target, changes) {
		require.NoError(t, outcome.Err)
	}
	for range 3 {
		assert.Len(t, s.follow(interest).Objects, len(objects))
	}
	assert.EqualValues(t, len(objects), wire.requests.Load())

	_, err := s.target.Follow(t.Context(), "second", interestIn(objects[0]), func() {})
	require.NoError(t, err)
	s.targets.Unfollow(s.Cluster.String(), "app")
	wire.awaitWatches(t, 1)
	s.targets.Unfollow(s.Cluster.String(), "second")
	wire.awaitWatches(t, 0)

	// As after a restart: one list of the kind's metadata, and one of the namespace's objects.
	wire.requests.Store(0)
	live := s.follow(interest)
	assert.EqualValues(t, 2, wire.requests.Load())
	for _, obj := range objects {
		d, err := apply.Compare(obj, live.Objects[target.KeyOf(obj)], apply.CompareOptions{Manager: manager})
		require.NoError(t, err)
		assert.Empty(t, d.Unified())
	}
}

func TestAFollowerHearsOfItsObjectsOnly(t *testing.T) {
	s := newSite(t)
	obj, other := s.configMap("a", "data: {a: x}"), s.configMap("other", "data: {a: x}")
	interest := interestIn(obj)
	s.follow(interest)
	s.hears("it was created", interest, func() {
		s.apply(other, apply.Options{})
		require.NoError(t, s.Client.Create(t.Context(), obj.DeepCopy()))
	}, hasValue(obj, "x"))
	s.hears("it was edited", interest, func() { s.edit(obj, `{"data": {"a": "y"}}`) }, hasValue(obj, "y"))
	assert.EqualValues(t, 2, s.calls.Load())
	s.hears("it was deleted", interest, func() { require.NoError(t, s.Client.Delete(t.Context(), obj)) }, hasValue(obj, ""))

	written := s.apply(obj, apply.Options{}).Object
	assert.Len(t, s.follow(interest).Objects, 1)
	require.NoError(t, apply.Delete(t.Context(), s.target, written, apply.DeleteOptions{}))
	assert.Empty(t, s.follow(interest).Objects)
}

func TestTrackedObjectsAndOrphansAreFound(t *testing.T) {
	s := newSite(t)
	labelled := "metadata: {labels: {owner: " + s.namespace + "}}"
	tracked, stray := s.object("v1 Secret", "tracked", labelled), s.object("batch/v1 Job", "stray", "")
	s.apply(tracked, apply.Options{})
	s.apply(s.object("v1 Secret", "plain", ""), apply.Options{})
	interest := target.Interest{
		Objects: target.RefsOf([]*unstructured.Unstructured{s.object("v1 Secret", "plain", ""), s.object("example.com/v1 Unheard", "a", "")}),
		Kinds:   []schema.GroupKind{{Kind: "ConfigMap"}, {Group: "example.com", Kind: "Gone"}},
		Tracks:  func(obj metav1.Object) bool { return obj.GetLabels()["owner"] == s.namespace },
		Label:   "owner",
	}
	assert.Equal(t, []target.Key{target.KeyOf(tracked)}, slices.Collect(maps.Keys(s.follow(interest).Objects)))
	s.hears("another is tracked", interest, func() { require.NoError(t, s.Client.Create(t.Context(), s.configMap("late", labelled))) },
		func(live target.Live, _ error) bool { return len(live.Objects) == 2 })

	found, err := s.target.Search(t.Context(), target.Query{Selector: "owner=" + s.namespace})
	require.NoError(t, err)
	require.Len(t, found, 2)
	assert.Equal(t, target.RefOf(tracked), found[1].Ref)

	survey := target.Interest{Survey: s.namespace}
	s.follow(survey)
	s.hears("a stray came", survey, func() { require.NoError(t, s.Client.Create(t.Context(), stray.DeepCopy())) }, func(live target.Live, _ error) bool {
		return slices.ContainsFunc(live.Surveyed, func(stub target.Stub) bool { return stub.Key == target.KeyOf(stray) })
	})
}

func TestAnObjectIsFoundAfterItsVersionHasGone(t *testing.T) {
	s := newSite(t)
	job := s.apply(s.object("batch/v1 Job", "a", ""), apply.Options{}).Object
	old := target.Ref{Key: target.KeyOf(job), Version: "v1beta1"}
	assert.Contains(t, s.follow(target.Interest{Objects: []target.Ref{old}}).Objects, old.Key)
}

// useNarrowAccount makes the target that of a service account that may only use the verbs on the namespace's ConfigMaps.
func (s *site) useNarrowAccount(verbs ...string) {
	named := metav1.ObjectMeta{Namespace: s.namespace, Name: "narrow"}
	for _, obj := range []client.Object{
		&corev1.ServiceAccount{ObjectMeta: named},
		&rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs}}},
		&rbacv1.RoleBinding{
			ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: named.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: named.Name}},
		},
	} {
		require.NoError(s.t, s.Client.Create(s.t.Context(), obj))
	}
	token := &corev1.Secret{ObjectMeta: named, Type: corev1.SecretTypeServiceAccountToken}
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: named.Name}
	framework.Eventually(s.t, "the account may read", func(ctx context.Context) error {
		if err := client.IgnoreAlreadyExists(s.Client.Create(ctx, token.DeepCopy())); err != nil {
			return err
		}
		var filled corev1.Secret
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(token), &filled); err != nil {
			return err
		}
		s.use(s.targets.Own(s.Cluster.String(), string(filled.Data["token"])))
		_, err := s.target.Get(ctx, target.RefOf(s.configMap("a", "")))
		return err
	})
}

func TestNarrowRightsFallBackToNarrowerReading(t *testing.T) {
	for name, verbs := range map[string][]string{"a namespaced watch": {"get", "list", "watch"}, "lists": {"get", "list"}, "names": {"get"}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			obj := s.configMap("a", "data: {a: x}")
			s.apply(obj, apply.Options{})
			s.useNarrowAccount(verbs...)
			interest := interestIn(obj)
			interest.Kinds, interest.Tracks = []schema.GroupKind{{Kind: "Secret"}}, func(metav1.Object) bool { return false }
			assert.True(t, hasValue(obj, "x")(s.follow(interest), nil))
			s.hears("it was edited", interest, func() { s.edit(obj, `{"data": {"a": "y"}}`) }, hasValue(obj, "y"))

			_, err := s.tryFollow(interestIn(s.object("v1 Secret", "a", "")))
			assert.True(t, apierrors.IsForbidden(err), "what may not be read must not pass for absent: %v", err)
		})
	}
}

func TestNarrowRightsFindATrackedObjectWhereItWas(t *testing.T) {
	s := newSite(t)
	former := s.configMap("former", "data: {}")
	s.apply(former, apply.Options{})
	s.useNarrowAccount("get", "list", "watch")
	interest := target.Interest{
		Kinds: []schema.GroupKind{{Kind: "ConfigMap"}}, Former: []target.Key{target.KeyOf(former)},
		Tracks: func(obj metav1.Object) bool { return obj.GetName() == "former" },
	}
	assert.Contains(t, s.follow(interest).Objects, target.KeyOf(former))
}

func TestImpersonationTakesTheAccountsRights(t *testing.T) {
	s := newSite(t)
	s.useNarrowAccount("get", "create", "patch")
	// kcp takes an impersonated account for a user, who must be let into the workspace.
	for _, obj := range []*unstructured.Unstructured{
		s.object("rbac.authorization.k8s.io/v1 ClusterRole", s.namespace, "rules: [{nonResourceURLs: [/], verbs: [access]}]"),
		s.object("rbac.authorization.k8s.io/v1 ClusterRoleBinding", s.namespace,
			"roleRef: {kind: ClusterRole, name: "+s.namespace+"}, subjects: [{kind: ServiceAccount, name: narrow, namespace: "+s.namespace+"}]"),
	} {
		require.NoError(t, s.Client.Create(t.Context(), obj))
	}
	s.use(s.account.Credentials().AsServiceAccount(s.namespace, "narrow"))
	write := func(ctx context.Context, obj *unstructured.Unstructured) error {
		return apply.One(ctx, s.target, apply.Change{Desired: obj, Options: apply.Options{Manager: manager}}).Err
	}
	framework.Eventually(t, "the account may write", func(ctx context.Context) error { return write(ctx, s.configMap("a", "")) })
	assert.ErrorContains(t, write(t.Context(), s.object("v1 Secret", "a", "")), "system:serviceaccount:"+s.namespace+":narrow")
}

func TestAnOutageIsHeardOfAndWhatItHidIsCaughtUp(t *testing.T) {
	s := newSite(t)
	wire := s.throughWire()
	edited, deleted := s.configMap("edited", "data: {a: x}"), s.configMap("deleted", "data: {a: x}")
	s.apply(edited, apply.Options{})
	s.apply(deleted, apply.Options{})
	interest := interestIn(edited, deleted)
	require.Len(t, s.follow(interest).Objects, 2)
	wire.awaitWatches(t, 1)

	s.hears("the server is gone", interest, func() {
		wire.isCut.Store(true)
		wire.server.CloseClientConnections()
	}, func(_ target.Live, err error) bool { return target.IsUnreachable(err) })
	s.edit(edited, `{"data": {"a": "y"}}`)
	require.NoError(t, s.Client.Delete(t.Context(), deleted))
	s.hears("the server is back", interest, func() { wire.isCut.Store(false) }, func(live target.Live, err error) bool {
		return hasValue(edited, "y")(live, err) && hasValue(deleted, "")(live, err)
	})
}

func TestAUsersOwnConfigurationCanBeFollowed(t *testing.T) {
	s := newSite(t)
	obj := s.configMap("a", "data: {a: x}")
	s.apply(obj, apply.Options{})
	var err error
	s.target, err = s.targets.Direct(s.Config)
	require.NoError(t, err)
	assert.True(t, hasValue(obj, "x")(s.follow(interestIn(obj)), nil))
}
