package application

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/operation"
)

var syncs = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "tender_application_syncs_total",
	Help: "Operations of Applications that have ended, by their final phase.",
}, []string{"phase"})

func countSync(before, after *argov1.Application) {
	if state := ended(before, after); state != nil {
		syncs.WithLabelValues(string(state.Phase)).Inc()
	}
}

// ended returns the operation that a write ends, or nil.
func ended(before, after *argov1.Application) *argov1.OperationState {
	state := after.Status.OperationState
	if state == nil || !state.Phase.Completed() || equality.Semantic.DeepEqual(state, before.Status.OperationState) {
		return nil
	}
	return state
}

type event struct{ kind, reason, message string }

// eventsBetween returns the Events that a write is worth. The reasons are Argo CD's.
func eventsBetween(before, after *argov1.Application) (events []event) {
	add := func(isWarning bool, reason, format string, args ...any) {
		kind := corev1.EventTypeNormal
		if isWarning {
			kind = corev1.EventTypeWarning
		}
		events = append(events, event{kind, reason, fmt.Sprintf(format, args...)})
	}
	was, is := before.Status, after.Status
	switch state := ended(before, after); {
	case state != nil:
		add(state.Phase != argov1.OperationSucceeded, "OperationCompleted", "%s %s: %s", describe(state), strings.ToLower(string(state.Phase)), state.Message)
	case operation.InProgress(after) && !operation.InProgress(before):
		add(false, "OperationStarted", "%s started", describe(is.OperationState))
	case operation.InProgress(after), was.Sync.Status == "":
	case was.Sync.Status != is.Sync.Status:
		add(false, "ResourceUpdated", "Updated sync status: %s -> %s", was.Sync.Status, is.Sync.Status)
	}
	if was.Health.Status != is.Health.Status && was.Health.Status != "" && !operation.InProgress(after) {
		add(is.Health.Status == argov1.HealthStatusDegraded, "ResourceUpdated", "Updated health status: %s -> %s", was.Health.Status, is.Health.Status)
	}
	for _, condition := range is.Conditions {
		if !slices.ContainsFunc(was.Conditions, func(old argov1.ApplicationCondition) bool { return old.Type == condition.Type }) {
			add(true, condition.Type, "%s", condition.Message)
		}
	}
	return events
}

func describe(state *argov1.OperationState) string {
	what := "Sync by " + cmp.Or(state.Operation.InitiatedBy.Username, "request")
	if state.Operation.InitiatedBy.Automated {
		what = "Automatic sync"
	}
	if state.SyncResult == nil {
		return what
	}
	return fmt.Sprintf("%s to %s", what, cmp.Or(operation.Of(state.SyncResult).String(), "given manifests"))
}
