package operation

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

var some = []argov1.SyncOperationResource{{Kind: "ConfigMap", Name: "settings"}}

func TestAutomate(t *testing.T) {
	type (
		policy = argov1.SyncPolicyAutomated
		past   = func(*argov1.Application)
	)
	automatic := func(phase argov1.OperationPhase) past {
		return func(app *argov1.Application) {
			op := plainSync()
			op.InitiatedBy.Automated = true
			attemptSync(app, op, "a", phase)
		}
	}
	succeeded, failed := automatic(argov1.OperationSucceeded), automatic(argov1.OperationFailed)
	dryRun := func(app *argov1.Application) {
		attemptSync(app, &argov1.Operation{Sync: &argov1.SyncOperation{DryRun: true}}, "a", argov1.OperationSucceeded)
	}
	for name, c := range map[string]struct {
		policy   policy
		past     []past
		revision string
		drift    Drift
		after    time.Duration
		want     string
	}{
		"never synced":                  {drift: Drift{Stale: some}, want: "sync"},
		"turned off":                    {policy: policy{Enabled: new(false)}, drift: Drift{Stale: some}},
		"in sync":                       {policy: policy{SelfHeal: true}},
		"a new revision":                {past: []past{succeeded}, revision: "b", drift: Drift{Stale: some}, want: "sync"},
		"new parameters":                {past: []past{succeeded, func(a *argov1.Application) { a.Spec.Source.Path = "b" }}, drift: Drift{Stale: some}, want: "sync"},
		"a new destination":             {past: []past{succeeded}, drift: Drift{Stale: some, Moved: true}, want: "sync"},
		"drift":                         {past: []past{succeeded}, drift: Drift{Stale: some}},
		"drift after a dry run":         {past: []past{succeeded, dryRun}, drift: Drift{Stale: some}},
		"only a dry run so far":         {past: []past{dryRun}, drift: Drift{Stale: some}, want: "sync"},
		"drift, too soon to heal":       {policy: policy{SelfHeal: true}, past: []past{succeeded}, drift: Drift{Stale: some}, after: 4 * time.Second, want: "wait"},
		"drift, healed":                 {policy: policy{SelfHeal: true}, past: []past{succeeded}, drift: Drift{Stale: some}, after: 5 * time.Second, want: "heal"},
		"extraneous, without prune":     {revision: "b", drift: Drift{Extraneous: some}},
		"extraneous, prune turned on":   {policy: policy{Prune: true}, past: []past{succeeded}, drift: Drift{Extraneous: some}, want: "sync"},
		"everything pruned":             {policy: policy{Prune: true}, drift: Drift{Extraneous: some, Empty: true}, want: "refuse"},
		"everything pruned, as allowed": {policy: policy{Prune: true, AllowEmpty: true}, drift: Drift{Extraneous: some, Empty: true}, want: "sync"},
		"failed":                        {policy: policy{SelfHeal: true}, past: []past{failed}, drift: Drift{Stale: some}, after: time.Hour, want: "refuse"},
		"failed in a hook only":         {past: []past{failed}, want: "refuse"},
		"failed at another revision":    {past: []past{failed}, revision: "b", drift: Drift{Stale: some}, want: "sync"},
		"failed with other options": {
			past:  []past{failed, func(a *argov1.Application) { a.Spec.SyncPolicy.SyncOptions = []string{"CreateNamespace=true"} }},
			drift: Drift{Stale: some}, want: "sync",
		},
	} {
		app := newApp(&c.policy)
		for _, happen := range c.past {
			happen(app)
		}
		c.drift.Version = at(app, cmp.Or(c.revision, "a"))
		got := ""
		switch decision := Automate(app, c.drift, noon.Add(c.after)); {
		case decision.Refusal != "":
			got = "refuse"
		case !decision.NotBefore.IsZero():
			got = "wait"
		case decision.Start != nil:
			pinned, err := Requested(&argov1.ApplicationSpec{Source: &argov1.ApplicationSource{Path: "edited meanwhile"}}, decision.Start.Sync)
			require.NoError(t, err)
			require.Equal(t, c.drift.Version, pinned, name)
			require.Equal(t, c.policy.Prune, decision.Start.Sync.Prune, name)
			require.EqualValues(t, 5, decision.Start.Retry.Limit, name)
			if got = "sync"; len(decision.Start.Sync.Resources) > 0 {
				got = "heal"
			}
		}
		require.Equal(t, c.want, got, name)
	}
}
