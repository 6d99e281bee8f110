package syncer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

var owner = tracking.Owner{Workspace: "alice", Namespace: "argocd", Name: "shop"}

// object reads "Kind name key=value...", whose keys are annotations of argocd.argoproj.io. A name that ends in - is generated.
func object(description string) *unstructured.Unstructured {
	words := strings.Fields(description)
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(schema.GroupVersionKind{Group: map[string]string{"Job": "batch"}[words[0]], Version: "v1", Kind: words[0]})
	if strings.HasSuffix(words[1], "-") {
		obj.SetGenerateName(words[1])
	} else {
		obj.SetName(words[1])
	}
	annotations := map[string]string{}
	for _, word := range words[2:] {
		key, value, _ := strings.Cut(word, "=")
		annotations["argocd.argoproj.io/"+key] = value
	}
	obj.SetAnnotations(annotations)
	owner.Mark(obj)
	return obj
}

// world is a destination in memory, and a sync to it. A Job there runs until it is ended. An object called bad is refused.
type world struct {
	t       *testing.T
	sync    Sync
	desired []compare.Resource
	live    map[target.Key]*unstructured.Unstructured
	// log has +name for an object created, ~name for one applied again, -name for one deleted, and | for a pause.
	log     []string
	changes []apply.Change
}

func newWorld(t *testing.T, desired ...string) *world {
	w := &world{t: t, live: map[target.Key]*unstructured.Unstructured{}}
	w.sync = Sync{
		Destination: w, Request: &argov1.SyncOperation{Prune: true}, Result: &argov1.SyncOperationResult{},
		Rules: compare.Rules{Owner: owner, Permits: func(target.Key) error { return nil }},
	}
	for _, description := range desired {
		obj := object(description)
		w.desired = append(w.desired, compare.Resource{Ref: target.RefOf(obj), Desired: obj, Hook: directive.IsHook(obj)})
	}
	return w
}

func (w *world) has(existing ...string) *world {
	for _, description := range existing {
		obj := object(description)
		obj.SetUID(types.UID(description))
		w.live[target.KeyOf(obj)] = obj
	}
	return w
}

func (w *world) Serves(_ context.Context, kind schema.GroupVersionKind) (bool, error) {
	return kind.Kind != "Widget", nil
}

func (w *world) Get(_ context.Context, ref target.Ref) (*unstructured.Unstructured, error) {
	return w.live[ref.Key], nil
}

func (w *world) Apply(_ context.Context, changes []apply.Change) (outcomes []apply.Outcome) {
	w.changes = append(w.changes, changes...)
	for _, change := range changes {
		key, outcome := target.KeyOf(change.Desired), apply.Outcome{Action: apply.Created}
		switch {
		case strings.HasPrefix(key.Name, "bad"):
			outcome.Err = errors.New(strings.Repeat("refused ", 100))
		case change.DryRun:
		case w.live[key] != nil:
			w.log = append(w.log, "~"+key.Name)
		default:
			w.log, w.live[key] = append(w.log, "+"+key.Name), change.Desired.DeepCopy()
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

func (w *world) Delete(_ context.Context, live *unstructured.Unstructured, _ apply.DeleteOptions) error {
	w.log = append(w.log, "-"+live.GetName())
	delete(w.live, target.KeyOf(live))
	return nil
}

func (w *world) resources() []compare.Resource {
	resources, err := w.sync.Rules.Match(w.desired, maps.Clone(w.live))
	require.NoError(w.t, err)
	return resources
}

func (w *world) step() Progress { return w.sync.Step(w.t.Context(), w.resources(), false) }

// run takes steps until the sync ends or waits for the destination.
func (w *world) run() Progress {
	w.t.Helper()
	for range 100 {
		progress := w.step()
		if progress.Phase != argov1.OperationRunning || progress.Next == OnChange {
			return progress
		}
		if progress.Next == AfterPause {
			w.log = append(w.log, "|")
		}
	}
	w.t.Fatal("the sync goes round in circles")
	return Progress{}
}

// expect runs the sync, and checks its phase and what it has done since the last check.
func (w *world) expect(phase argov1.OperationPhase, log string) Progress {
	w.t.Helper()
	progress := w.run()
	require.Equal(w.t, fmt.Sprint(phase, " ", log), fmt.Sprint(progress.Phase, " ", strings.Join(w.log, " ")), progress.Message)
	w.log = nil
	return progress
}

// endJobs gives the Jobs that run a condition, Complete or Failed.
func (w *world) endJobs(condition string) {
	for key, obj := range w.live {
		if key.Kind == "Job" && obj.Object["status"] == nil {
			obj.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": condition, "status": "True"}}}
		}
	}
}
