package directive

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

func annotated(pairs ...string) metav1.Object {
	obj := &metav1.ObjectMeta{}
	for i := 0; i < len(pairs); i += 2 {
		metav1.SetMetaDataAnnotation(obj, pairs[i], pairs[i+1])
	}
	return obj
}

func TestHooks(t *testing.T) {
	for name, c := range map[string]struct {
		obj    metav1.Object
		isHook bool
		phases []argov1.SyncPhase
	}{
		"plain":                {annotated(), false, nil},
		"a list":               {annotated(HookAnnotation, "PreSync, PostSync,PreSync"), true, []argov1.SyncPhase{"PreSync", "PostSync"}},
		"skipped":              {annotated(HookAnnotation, "Sync,Skip"), true, nil},
		"misspelt":             {annotated(HookAnnotation, "presync"), true, nil},
		"Helm's":               {annotated(helmHookAnnotation, "pre-install,pre-upgrade,post-delete"), true, []argov1.SyncPhase{"PreSync", PostDelete}},
		"Helm's test":          {annotated(helmHookAnnotation, "test"), true, nil},
		"Helm's CRD":           {annotated(helmHookAnnotation, "crd-install"), false, nil},
		"Argo CD's beats Helm": {annotated(helmHookAnnotation, "pre-install", HookAnnotation, "SyncFail"), true, []argov1.SyncPhase{"SyncFail"}},
	} {
		require.Equal(t, c.isHook, IsHook(c.obj), name)
		require.Equal(t, c.phases, Phases(c.obj), name)
	}
}

func TestDeletePolicies(t *testing.T) {
	require.True(t, HasPolicy(annotated(), BeforeHookCreation))
	require.False(t, HasPolicy(annotated(), HookSucceeded))
	both := annotated(DeletePolicyAnnotation, "HookFailed", helmDeletePolicyAnnotation, "hook-succeeded")
	require.True(t, HasPolicy(both, HookFailed) && HasPolicy(both, HookSucceeded))
	require.False(t, HasPolicy(both, BeforeHookCreation))
}

func TestWaves(t *testing.T) {
	require.EqualValues(t, -5, Wave(annotated(WaveAnnotation, " -5", helmWeightAnnotation, "3")))
	require.EqualValues(t, 3, Wave(annotated(helmWeightAnnotation, "3")))
	require.Zero(t, Wave(annotated(WaveAnnotation, "9223372036854775807")))
}

func TestAResourcesOptionsBeatTheApplications(t *testing.T) {
	app := Options{"Replace=true", "PrunePropagationPolicy=orphan"}
	own := app.For(annotated(SyncOptionsAnnotation, "Replace=false, Prune=confirm"))
	require.True(t, app.On(Replace) && app.Allows(Prune))
	require.False(t, own.On(Replace) || own.Allows(Prune))
	require.Equal(t, metav1.DeletePropagationOrphan, own.Propagation())
	require.Equal(t, metav1.DeletePropagationForeground, Options{}.Propagation())
	require.True(t, app.OutlivesApplication(annotated(helmPolicyAnnotation, "keep")))
	require.False(t, app.OutlivesApplication(annotated()))
}

func TestWhatHasNoEffectIsNamed(t *testing.T) {
	options := Options{"CreateNamespace=true", "ServerSideApply=true", "ServerSideApply=false", "Prune=confirm", "CreateNamespaces=true", "PruneLast"}
	require.Equal(t, []string(options[2:]), options.Unsupported())
	require.Equal(t,
		[]string{WaveAnnotation + ": first", HookAnnotation + ": presync", CompareOptionsAnnotation + ": ServerSideDiff=true"},
		Unsupported(annotated(WaveAnnotation, "first", HookAnnotation, "presync,Skip", CompareOptionsAnnotation, "IgnoreExtraneous,ServerSideDiff=true")))
}
