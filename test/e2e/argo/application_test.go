package argo_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
)

// app is an Application as it was last read.
type app struct {
	space
	*argov1.Application
}

const automated = "syncPolicy: {automated: {prune: true}}"

// newApp creates an Application from the space's repository to its namespace, unless spec, in YAML, says otherwise.
func (s space) newApp(name, spec string, finalizers ...string) *app {
	s.t.Helper()
	a := &argov1.Application{ObjectMeta: s.meta(name)}
	a.Finalizers = finalizers
	require.NoError(s.t, yaml.UnmarshalStrict([]byte(s.expand(spec)), &a.Spec))
	if len(a.Spec.GetSources()) == 0 {
		a.Spec.Source = &argov1.ApplicationSource{RepoURL: s.repo.URL(), Path: "."}
	}
	if a.Spec.Destination == (argov1.ApplicationDestination{}) {
		a.Spec.Destination = argov1.ApplicationDestination{Server: argov1.KubernetesInternalAPIServerAddr, Namespace: s.name}
	}
	s.create(a)
	return &app{s, a}
}

// await reads the Application until done, which looks at a, is true.
func (a *app) await(what string, done func() bool) *app {
	a.t.Helper()
	key := client.ObjectKeyFromObject(a.Application)
	framework.Eventually(a.t, key.Name+" "+what, func(ctx context.Context) error {
		latest := &argov1.Application{}
		if err := a.client.Get(ctx, key, latest); err != nil {
			return err
		}
		if a.Application = latest; done() {
			return nil
		}
		status, _ := yaml.Marshal(latest.Status)
		return fmt.Errorf("its status is\n%s", status)
	})
	return a
}

func (a *app) edit(patch string) *app {
	a.t.Helper()
	a.patch(a.Application, patch)
	return a
}

// is waits for a sync status, with no operation.
func (a *app) is(want argov1.SyncStatusCode) *app {
	a.t.Helper()
	return a.await("is "+string(want), func() bool { return a.Status.Sync.Status == want && a.Operation == nil })
}

func (a *app) synced() *app {
	a.t.Helper()
	return a.is(argov1.SyncStatusCodeSynced)
}

func (a *app) outOfSync() *app {
	a.t.Helper()
	return a.is(argov1.SyncStatusCodeOutOfSync)
}

func (a *app) hasHealth(want argov1.HealthStatusCode) *app {
	a.t.Helper()
	return a.await("is "+string(want), func() bool { return a.Status.Health.Status == want })
}

// refresh returns once a comparison that began later is stored, and with it any operation that it started.
func (a *app) refresh() *app {
	a.t.Helper()
	return a.refreshAs(argov1.RefreshTypeNormal)
}

func (a *app) refreshAs(kind argov1.RefreshType) *app {
	a.t.Helper()
	a.edit(fmt.Sprintf("metadata: {annotations: {%s: %s}}", argov1.AnnotationKeyRefresh, kind))
	return a.await("is refreshed", func() bool { return a.Annotations[argov1.AnnotationKeyRefresh] == "" })
}

func (a *app) startSync(sync string) *app {
	a.t.Helper()
	return a.edit("operation: {sync: {" + sync + "}}")
}

// ends waits until there is no operation, and checks how the last one ended.
func (a *app) ends(phase argov1.OperationPhase, text string) *app {
	a.t.Helper()
	a.await("ends its operation", func() bool { return a.Operation == nil && a.Status.OperationState != nil })
	state := a.Status.OperationState
	require.Equal(a.t, phase, state.Phase, state.Message)
	require.Contains(a.t, state.Message, text)
	return a
}

func (a *app) sync(sync string) *app {
	a.t.Helper()
	return a.startSync(sync).ends(argov1.OperationSucceeded, "")
}

// says waits until the operation in progress has text in its message.
func (a *app) says(text string) *app {
	a.t.Helper()
	return a.await("says "+text, func() bool {
		state := a.Status.OperationState
		return state != nil && state.Phase == argov1.OperationRunning && strings.Contains(state.Message, a.expand(text))
	})
}

func (a *app) condition(kind string) string {
	for _, condition := range a.Status.Conditions {
		if condition.Type == kind {
			return condition.Message
		}
	}
	return ""
}

func (a *app) hasCondition(kind, text string) *app {
	a.t.Helper()
	return a.await("has "+kind+" with "+text, func() bool { return a.condition(kind) != "" && strings.Contains(a.condition(kind), a.expand(text)) })
}

// results returns what the last operation did to each resource, or how its hook ended.
func (a *app) results() values {
	results := values{}
	for _, r := range a.Status.OperationState.SyncResult.Resources {
		if results[r.Name] = string(r.Status); r.HookType != "" {
			results[r.Name] = fmt.Sprint(r.HookType, " ", r.HookPhase)
		}
	}
	return results
}

func (a *app) delete() *app {
	a.t.Helper()
	require.NoError(a.t, a.client.Delete(a.t.Context(), a.Application))
	return a
}

func (a *app) gone() {
	a.t.Helper()
	framework.WaitGone(a.t, a.client, a.Application)
}

// tender runs a verb of `tender app` on the Application.
func (a *app) tender(verb string, flags ...string) framework.Result {
	a.t.Helper()
	return a.workspace.Tender(a.t, append([]string{"app", verb, a.Namespace + "/" + a.Name}, flags...)...)
}
