package applicationset

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/controllers/applicationset/generate"
	"github.com/kcp-tender/tender/internal/argo/secrets"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return &value
}

func TestEditsAreRevertedButForWhatIsPreserved(t *testing.T) {
	set := decode[argov1.ApplicationSet](t, `
metadata: {name: shops, uid: new}
spec: {preservedFields: {annotations: [kept], labels: [kept]}, strategy: {type: RollingSync}}`)
	generated := decode[argov1.Application](t, `
metadata:
  name: a
  labels: {set: template, kept: template}
  annotations: {kept: template, kcp.io/cluster: other, argocd.argoproj.io/refresh: hard}
spec: {project: web, syncPolicy: {automated: {}, syncOptions: [A=b]}}`)
	before := generated.DeepCopy()
	got := redefined(decode[argov1.Application](t, `
metadata:
  name: a
  labels: {set: edited, added: edited, claimed.internal.apis.kcp.io/x: z}
  annotations: {kept: edited, added: edited, kcp.io/cluster: alice, notified.notifications.argoproj.io: sent}
  finalizers: [post-delete-finalizer.argocd.argoproj.io, example.com/added]
  ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: shops, uid: old, controller: true}]
spec: {project: edited}`), generated, set)
	require.Equal(t, decode[argov1.Application](t, `
metadata:
  name: a
  labels: {set: template, kept: template, claimed.internal.apis.kcp.io/x: z}
  annotations: {kept: edited, kcp.io/cluster: alice, notified.notifications.argoproj.io: sent}
  finalizers: [post-delete-finalizer.argocd.argoproj.io, resources-finalizer.argocd.argoproj.io]
  ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: shops, uid: new, controller: true, blockOwnerDeletion: true}]
spec: {project: web, syncPolicy: {syncOptions: [A=b]}}`), got)
	require.True(t, sameDefinition(got, redefined(got, generated, set)))
	require.Equal(t, before, generated)
}

func TestFinalizers(t *testing.T) {
	preserving := decode[argov1.ApplicationSet](t, `spec: {syncPolicy: {preserveResourcesOnDeletion: true}}`)
	live := decode[argov1.Application](t, `metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}`)
	require.Empty(t, redefined(live, &argov1.Application{}, preserving).Finalizers)
	background := decode[argov1.Application](t, `metadata: {finalizers: [resources-finalizer.argocd.argoproj.io/background]}`)
	require.Equal(t, background.Finalizers, redefined(live, background, &argov1.ApplicationSet{}).Finalizers)
}

func TestValidation(t *testing.T) {
	var apps []*argov1.Application
	for _, metadata := range []string{`name: a`, `name: a`, `name: "{{b}}"`, ``, `name: c, labels: {k: "not a label"}`, `name: d`} {
		apps = append(apps, decode[argov1.Application](t, `metadata: {namespace: team, `+metadata+`}`))
	}
	valid, problems := validate(apps)
	require.Equal(t, []*argov1.Application{apps[0], apps[5]}, valid)
	require.Len(t, problems, 4)
	require.Contains(t, problems[0], "duplicate name a")
}

func TestWhenASetIsGenerated(t *testing.T) {
	state, now, q := &tracked{}, time.Unix(1000, 0), question{generation: 1}
	ends := func(interval time.Duration, err error) *generation {
		state.running = &generation{done: make(chan struct{}), Result: generate.Result{Interval: interval}, err: err}
		close(state.running.done)
		return state.running
	}
	require.True(t, state.advance(q, now))
	first := ends(time.Minute, nil)
	require.False(t, state.advance(q, now))
	require.False(t, state.advance(q, now.Add(time.Minute-1)))
	require.True(t, state.advance(q, now.Add(time.Minute)))

	ends(0, secrets.ErrUnavailable)
	require.False(t, state.advance(q, now))
	require.Same(t, first, state.last)
	failed := ends(0, errors.New("unreachable"))
	require.False(t, state.advance(q, now))
	require.Same(t, failed, state.last)
	require.Equal(t, 2*firstRetry, state.due.Sub(now))
	ends(0, errors.New("unreachable"))
	require.False(t, state.advance(q, now))
	require.Equal(t, 2*firstRetry, state.due.Sub(now), "a try before its time lengthened the pause")
	for _, pause := range []time.Duration{2 * firstRetry, 4 * firstRetry} {
		now = state.due
		ends(0, errors.New("unreachable"))
		require.False(t, state.advance(q, now))
		require.Equal(t, pause, state.due.Sub(now))
	}

	ends(0, nil)
	require.False(t, state.advance(q, now))
	require.False(t, state.advance(q, now.Add(1000*time.Hour)))

	// A change that comes while a generation runs may have been missed by it.
	cancelled := false
	state.running = &generation{cancel: func() { cancelled = true }}
	state.stale.Store(true)
	require.False(t, state.advance(q, now))
	require.True(t, state.stale.Load())
	require.True(t, state.advance(question{generation: 2}, now))
	require.True(t, cancelled)
	require.Nil(t, state.last)
}
