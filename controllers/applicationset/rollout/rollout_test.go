package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// stage plays the Application controller for a rollout through dev and then prod, one prod at a time.
type stage struct {
	t     *testing.T
	steps []Step
	apps  map[string]*argov1.Application
	plan  Plan
	now   time.Time
}

func stepsOf(t *testing.T, strategy string) ([]Step, error) {
	var parsed argov1.ApplicationSetStrategy
	require.NoError(t, yaml.UnmarshalStrict([]byte(strategy), &parsed))
	return Steps(&parsed)
}

func newStage(t *testing.T) *stage {
	steps, err := stepsOf(t, `{type: RollingSync, rollingSync: {steps: [
		{matchExpressions: [{key: env, operator: In, values: [dev]}]},
		{matchExpressions: [{key: env, operator: NotIn, values: [loose]}], maxUpdate: 10%}]}}`)
	require.NoError(t, err)
	s := &stage{t: t, steps: steps, apps: map[string]*argov1.Application{}, now: time.Unix(0, 0)}
	for name, env := range map[string]string{"dev": "dev", "prod1": "prod", "prod2": "prod", "loose": "loose"} {
		s.apps[name] = &argov1.Application{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"env": env}},
			Spec: argov1.ApplicationSpec{
				Source:     &argov1.ApplicationSource{RepoURL: "https://git.example/a", Path: name},
				SyncPolicy: &argov1.SyncPolicy{Automated: &argov1.SyncPolicyAutomated{Prune: true}, SyncOptions: []string{"CreateNamespace=true"}},
			},
		}
	}
	s.see("1", "dev", "prod1", "prod2", "loose")
	return s
}

func (s *stage) see(revision string, names ...string) {
	for _, name := range names {
		app := s.apps[name]
		app.Status.Sync = argov1.SyncStatus{Status: "OutOfSync", Revision: revision, ComparedTo: argov1.ComparedTo{Source: *app.Spec.Source}}
	}
}

func (s *stage) end(name string, phase argov1.OperationPhase, sync argov1.SyncStatusCode, health argov1.HealthStatusCode) {
	app := s.apps[name]
	app.Status.OperationState, app.Operation = &argov1.OperationState{Operation: *app.Operation, Phase: phase}, nil
	app.Status.Sync.Status, app.Status.Health.Status = sync, health
}

func (s *stage) succeed(name string) { s.end(name, "Succeeded", "Synced", "Healthy") }

// syncs advances the rollout, and requires it to start just these.
func (s *stage) syncs(want ...string) {
	s.t.Helper()
	var members []Member
	for _, app := range s.apps {
		members = append(members, Member{Generated: app, Live: app})
	}
	s.now = s.now.Add(time.Minute)
	s.plan = Advance(s.steps, members, s.plan.Statuses, metav1.NewTime(s.now))
	var got []string
	for _, sync := range s.plan.Syncs {
		sync.Application.Operation = sync.Operation
		got = append(got, sync.Application.Name)
	}
	require.Equal(s.t, want, got)
}

func (s *stage) finish() {
	s.t.Helper()
	for _, name := range []string{"dev", "prod1", "prod2"} {
		s.syncs(name)
		s.succeed(name)
	}
	s.syncs()
}

func TestStepsGoInOrderAndWaitForHealth(t *testing.T) {
	s := newStage(t)
	s.syncs("dev")
	operation := s.apps["dev"].Operation
	require.True(t, operation.InitiatedBy.Automated)
	require.Equal(t, &argov1.SyncOperation{Source: s.apps["dev"].Spec.Source, Revision: "1", Prune: true, SyncOptions: []string{"CreateNamespace=true"}}, operation.Sync)
	s.syncs()
	s.end("dev", "Succeeded", "Synced", "Progressing")
	s.syncs()
	s.apps["dev"].Status.Health.Status = "Healthy"
	s.syncs("prod1")
	s.syncs()
	step, unfinished := Current(s.plan.Statuses)
	require.True(t, unfinished)
	require.Equal(t, "2", step)
	s.succeed("prod1")
	s.syncs("prod2")
	s.succeed("prod2")
	s.syncs()

	_, unfinished = Current(s.plan.Statuses)
	require.False(t, unfinished)
	require.Equal(t, "-1", s.plan.Statuses[1].Step)
	settled := s.plan.Statuses
	s.syncs()
	require.Equal(t, settled, s.plan.Statuses)
}

func TestALaterStepThatSeesACommitFirstWaits(t *testing.T) {
	s := newStage(t)
	s.finish()
	s.see("2", "prod1")
	s.syncs()
	require.ElementsMatch(t, []*argov1.Application{s.apps["dev"], s.apps["prod1"]}, s.plan.Refresh)
	s.apps["dev"].Annotations = map[string]string{argov1.AnnotationKeyRefresh: "normal"}
	s.syncs()
	require.Empty(t, s.plan.Refresh)
	s.apps["dev"].Annotations = nil
	s.see("2", "dev")
	s.syncs("dev")
}

func TestAnEditedSpecHoldsLaterStepsUntilItIsCompared(t *testing.T) {
	s := newStage(t)
	s.finish()
	s.apps["dev"].Spec.Source.Path, s.apps["prod1"].Spec.Source.Path = "new", "new"
	s.see("1", "prod1")
	s.syncs()
	s.see("1", "dev")
	s.syncs("dev")
}

func TestASyncThatDidNotHelpIsNotRepeated(t *testing.T) {
	for phase, sync := range map[argov1.OperationPhase]argov1.SyncStatusCode{"Failed": "Synced", "Error": "OutOfSync", "Succeeded": "OutOfSync"} {
		s := newStage(t)
		s.syncs("dev")
		s.end("dev", phase, sync, "Healthy")
		s.syncs()
		s.syncs()
		s.see("2", "dev")
		s.syncs("dev")
	}
}

func TestASyncThatIsBeingRetriedGivesWayToAFix(t *testing.T) {
	s := newStage(t)
	s.syncs("dev")
	dev := s.apps["dev"]
	dev.Status.OperationState = &argov1.OperationState{Operation: *dev.Operation, Phase: "Running", RetryCount: 3}
	s.syncs()
	require.Empty(t, s.plan.Terminate)
	s.see("2", "dev")
	s.syncs()
	require.Equal(t, []*argov1.Application{dev}, s.plan.Terminate)
	s.end("dev", "Failed", "OutOfSync", "Healthy")
	s.syncs("dev")
}

func TestDriftIsUndone(t *testing.T) {
	s := newStage(t)
	s.finish()
	s.see("1", "prod2")
	s.syncs("prod2")
}

func TestARolloutEmptiesNoApplicationUnasked(t *testing.T) {
	s := newStage(t)
	s.apps["dev"].Status.Resources = []argov1.ResourceStatus{{RequiresPruning: true}}
	s.syncs()
	s.apps["dev"].Spec.SyncPolicy.Automated.AllowEmpty = true
	s.syncs("dev")
}

func TestMaxUpdate(t *testing.T) {
	for limit, want := range map[string]int{"0": 0, "2": 2, "0%": 0, "1%": 1, "10%": 1, "50%": 3, "100%": 7} {
		require.Equal(t, want, Step{MaxUpdate: new(intstr.Parse(limit))}.limit(7), limit)
	}
}

func TestBadStrategies(t *testing.T) {
	for strategy, cause := range map[string]string{
		`{type: Rolling}`:     "AllAtOnce or RollingSync",
		`{type: RollingSync}`: "from 1 to 100 steps",
		`{type: RollingSync, rollingSync: {steps: [{}, {maxUpdate: half}]}}`:                    "steps[1]: maxUpdate",
		`{type: RollingSync, rollingSync: {steps: [{maxUpdate: -1}]}}`:                          "maxUpdate",
		`{type: RollingSync, rollingSync: {steps: [{matchExpressions: [{operator: Exists}]}]}}`: "In or NotIn",
	} {
		_, err := stepsOf(t, strategy)
		require.ErrorContains(t, err, cause)
	}
}
