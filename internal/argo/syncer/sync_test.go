package syncer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

const (
	succeeds = argov1.OperationSucceeded
	fails    = argov1.OperationFailed
	waits    = argov1.OperationRunning
)

func TestOneWaveIsOneStep(t *testing.T) {
	w := newWorld(t, "Job run", "ConfigMap b", "ConfigMap a", "Namespace n").has("ConfigMap old")
	require.Equal(t, succeeds, w.step().Phase, "the last wave does not wait for health")
	require.Equal(t, []string{"-old", "+n", "+a", "+b", "+run"}, w.log)
}

func TestPhasesThenWaves(t *testing.T) {
	w := newWorld(t, "ConfigMap post hook=PostSync sync-wave=-9", "ConfigMap late sync-wave=1", "Job web", "ConfigMap early sync-wave=-1",
		"Job pre hook=PreSync sync-wave=9", "ConfigMap alarm hook=SyncFail", "ConfigMap never hook=Skip", "ConfigMap bye hook=PreDelete")
	require.Equal(t, "waiting for completion of hook Job.batch pre", w.expect(waits, "+pre |").Message)
	w.endJobs("Complete")
	require.Equal(t, "waiting for healthy state of Job.batch web", w.expect(waits, "+early | +web |").Message)
	w.endJobs("Complete")
	require.Equal(t, OnChange, w.sync.Step(t.Context(), w.resources(), true).Next, "a pause holds the next wave back")
	w.expect(succeeds, "+late | +post")
}

func TestFailuresRunTheSyncFailHooksAndNothingElse(t *testing.T) {
	rest := []string{"ConfigMap later sync-wave=1", "ConfigMap post hook=PostSync", "ConfigMap alarm hook=SyncFail"}
	for _, first := range []string{"Job a hook=PreSync", "Job a"} {
		w := newWorld(t, append(rest, first)...)
		w.expect(waits, "+a |")
		w.endJobs("Failed")
		require.Contains(t, w.expect(fails, "+alarm").Message, "Job.batch a failed")
	}
	newWorld(t, append(rest, "ConfigMap bad", "Job slow")...).expect(fails, "+slow +alarm")

	w := newWorld(t, append(rest, "Job a hook=PreSync")...)
	w.expect(waits, "+a |")
	clear(w.live)
	require.Contains(t, w.expect(fails, "+alarm").Message, "deleted before its outcome was seen")
}

func TestPruning(t *testing.T) {
	existing := []string{"ConfigMap a sync-wave=0", "ConfigMap b sync-wave=1", "ConfigMap kept sync-options=Prune=false", "ConfigMap former hook=Sync"}
	newWorld(t, "ConfigMap new").has(existing...).expect(succeeds, "-b +new | -a")

	w := newWorld(t, "ConfigMap new").has(existing...)
	w.sync.Options = directive.Options{"PruneLast=true"}
	w.expect(succeeds, "+new | -b | -a")

	w = newWorld(t, "ConfigMap new").has(existing...)
	w.sync.Request.Prune = false
	w.expect(succeeds, "+new")
	require.Equal(t, argov1.ResultCodePruneSkipped, w.sync.Result.Resources[0].Status)
}

func TestHookDeletePolicies(t *testing.T) {
	newWorld(t, "ConfigMap h hook=PreSync,PostSync").has("ConfigMap h hook=PreSync").expect(succeeds, "-h +h | -h +h")
	newWorld(t, "ConfigMap h hook=PreSync hook-delete-policy=HookSucceeded", "ConfigMap a").expect(succeeds, "+h | +a -h")
	for policy, log := range map[string]string{"HookFailed": "-h", "HookSucceeded": ""} {
		w := newWorld(t, "Job h hook=Sync hook-delete-policy="+policy)
		w.expect(waits, "+h")
		w.endJobs("Failed")
		w.expect(fails, log)
	}
}

func TestAHookTakesNoObjectOfOthers(t *testing.T) {
	other := tracking.Owner{Workspace: "alice", Namespace: "argocd", Name: "other"}
	for _, policy := range []string{"BeforeHookCreation", "HookSucceeded"} {
		for _, mark := range []func(*unstructured.Unstructured){func(obj *unstructured.Unstructured) { obj.SetAnnotations(nil) }, other.Mark} {
			w := newWorld(t, "ConfigMap h hook=PreSync hook-delete-policy="+policy).has("ConfigMap h")
			mark(w.live[target.Key{Kind: "ConfigMap", Name: "h"}])
			require.Contains(t, w.expect(fails, "").Message, "rename the hook")
		}
	}
}

// A process is killed after the effects of each step in turn, and before its result is stored.
func TestAnyStepCanBeRepeated(t *testing.T) {
	for crash, crashed := 0, true; crashed; crash++ {
		w := newWorld(t, "Job migrate- hook=PreSync hook-delete-policy=HookSucceeded", "Job both hook=PreSync,PostSync", "ConfigMap a", "Job b sync-wave=1").
			has("Job both hook=PreSync", "ConfigMap old")
		crashed = false
		for step := 0; ; step++ {
			require.Less(t, step, 50)
			stored := w.sync.Result.DeepCopy()
			progress := w.step()
			if step == crash {
				w.sync.Result, crashed = stored, true
			} else if progress.Phase != waits {
				require.Equal(t, succeeds, progress.Phase, progress.Message)
				break
			}
			w.endJobs("Complete")
		}
		created := slices.DeleteFunc(w.log, func(entry string) bool { return entry[0] != '+' })
		require.Regexp(t, `^\+both \+migrate-[0-9a-f]{10} \+a \+b \+both$`, strings.Join(created, " "), "killed in step %d", crash)
		require.Len(t, w.live, 3)
	}
}

func TestASyncThatIsBoundToFailChangesNothing(t *testing.T) {
	require.Contains(t, newWorld(t, "ConfigMap a", "Widget w sync-wave=1").expect(fails, "").Message, "does not serve v1 Widget")
	newWorld(t, "Widget w sync-options=SkipDryRunOnMissingResource=true").expect(succeeds, "+w")

	w := newWorld(t, "ConfigMap a", "Secret s")
	w.desired[1].Forbidden = errors.New("not permitted")
	require.Contains(t, w.expect(fails, "").Message, "not permitted")

	w = newWorld(t, "ConfigMap a", "Secret s").has("Secret s")
	w.live[w.desired[1].Key].SetAnnotations(map[string]string{"argocd.argoproj.io/tracking-id": "blog:/Secret:/s"})
	w.sync.Options = directive.Options{"FailOnSharedResource=true"}
	require.Contains(t, w.expect(fails, "").Message, "Application blog")
}

func TestPartialSyncs(t *testing.T) {
	all := []string{"ConfigMap h hook=PreSync", "ConfigMap a", "ConfigMap b"}
	w := newWorld(t, all...).has("ConfigMap old")
	w.sync.Request.Resources = []argov1.SyncOperationResource{{Kind: "ConfigMap", Name: "b"}}
	w.expect(succeeds, "+b")

	w = newWorld(t, all...)
	w.sync.Request.Resources = []argov1.SyncOperationResource{{Kind: "ConfigMap", Name: "typo"}}
	require.Contains(t, w.expect(fails, "").Message, "ConfigMap typo is not among")

	w = newWorld(t, all...).has("ConfigMap a")
	w.sync.Request.SyncStrategy = &argov1.SyncStrategy{Apply: &argov1.SyncStrategyApply{}}
	w.sync.Options = directive.Options{"ApplyOutOfSyncOnly=true"}
	w.expect(succeeds, "+b")

	w = newWorld(t, all...).has("ConfigMap old", "ConfigMap h hook=PreSync")
	w.sync.Request.DryRun, w.sync.Namespace = true, object("Namespace n")
	w.expect(succeeds, "")
	require.Len(t, w.sync.Result.Resources, 5)

	w = newWorld(t, append(all, "ConfigMap bye hook=PreDelete")...)
	w.sync.Only = directive.PreDelete
	w.expect(succeeds, "+bye")
}

func TestOptionsReachTheApply(t *testing.T) {
	w := newWorld(t, "ConfigMap a sync-options=Replace=true,Validate=false", "ConfigMap b")
	w.sync.Options, w.sync.Rules.Ignorer = directive.Options{"Force=true"}, &apply.Ignorer{}
	w.expect(succeeds, "+a +b")
	require.Equal(t, apply.Options{Manager: "argocd-controller", Replace: true, Force: true, SkipValidation: true}, w.changes[0].Options)
	require.Equal(t, apply.Options{Manager: "argocd-controller", Force: true}, w.changes[1].Options)
}

func TestTerminateDeletesOnlyItsOwnRunningHooks(t *testing.T) {
	w := newWorld(t, "Job h hook=Sync").has("Job stranger hook=Sync")
	w.live[target.Key{Group: "batch", Kind: "Job", Name: "stranger"}].SetAnnotations(map[string]string{directive.HookAnnotation: "Sync"})
	w.expect(waits, "+h")
	forged := *w.sync.Result.Resources[0]
	forged.Name = "stranger"
	w.sync.Result.Resources = append(w.sync.Result.Resources, nil, &forged)
	w.sync.Terminate(t.Context())
	require.Equal(t, []string{"-h"}, w.log)
	require.Equal(t, fails, w.sync.Result.Resources[0].HookPhase)
}

func TestTheResultOfTheLargestFailureCanBeStored(t *testing.T) {
	var all []string
	for i := range compare.MaxObjects {
		all = append(all, fmt.Sprintf("ConfigMap bad-%d", i))
	}
	w := newWorld(t, all...)
	require.Contains(t, w.expect(fails, "").Message, "2000 tasks failed, the first for ConfigMap bad-0: refused")
	stored, err := json.Marshal(w.sync.Result)
	require.NoError(t, err)
	require.Less(t, len(stored), 512<<10)
}

func TestCascade(t *testing.T) {
	w := newWorld(t).has("Namespace n", "ConfigMap a", "ConfigMap b sync-wave=1", "Job h hook=Sync", "ConfigMap kept sync-options=Delete=false")
	cascade := Cascade{Destination: w, App: &argov1.Application{}}
	for _, want := range []string{"-b", "-h -a -n", ""} {
		w.log = nil
		remaining, err := cascade.Step(t.Context(), w.resources())
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(w.log, " "))
		require.Equal(t, want == "", len(remaining) == 0)
	}
}

func TestANamespaceStaysWithWhatIsSparedInIt(t *testing.T) {
	inhabited := func(option string) *world {
		w, kept := newWorld(t).has("Namespace home", "Namespace empty"), object("ConfigMap kept sync-options="+option)
		kept.SetNamespace("home")
		owner.Mark(kept)
		w.live[target.KeyOf(kept)] = kept
		return w
	}
	inhabited("Prune=false").expect(succeeds, "-empty")

	w := inhabited("Delete=false")
	_, err := Cascade{Destination: w, App: &argov1.Application{}}.Step(t.Context(), w.resources())
	require.NoError(t, err)
	require.Equal(t, []string{"-empty"}, w.log)
}
