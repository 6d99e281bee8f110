// Package readiness keeps Flux's status contract for both image kinds: the
// conditions Ready, Reconciling and Stalled, their Events, and the finalizer.
package readiness

import (
	"context"
	"fmt"
	"slices"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/workspace"
)

// messageLimit leaves room for the longest image name and two tags.
const messageLimit = 1024

// State is where a reconcile left an object.
type State int

// The states.
const (
	// Progressing has no result yet.
	Progressing State = iota
	// Ready has a result.
	Ready
	// Retrying has failed, and may yet succeed with the same spec.
	Retrying
	// Stalled needs an edit of the spec.
	Stalled
)

// Outcome is a state and its cause.
type Outcome struct {
	State           State
	Reason, Message string
}

// Progress returns the outcome of work that is under way.
func Progress(message string) Outcome {
	return Outcome{Progressing, imagev1.ReasonProgressing, message}
}

// Success returns a Ready outcome.
func Success(format string, args ...any) Outcome {
	return Outcome{Ready, imagev1.ReasonSucceeded, fmt.Sprintf(format, args...)}
}

// Retry returns a Retrying outcome.
func Retry(reason, format string, args ...any) Outcome {
	return Outcome{Retrying, reason, fmt.Sprintf(format, args...)}
}

// Stall returns a Stalled outcome.
func Stall(reason, format string, args ...any) Outcome {
	return Outcome{Stalled, reason, fmt.Sprintf(format, args...)}
}

// Apply puts the outcome for a generation into a status.
func (o Outcome) Apply(generation int64, conditions *[]metav1.Condition, observedGeneration *int64) {
	ready := metav1.Condition{
		Type: imagev1.ConditionReady, Status: metav1.ConditionFalse,
		Reason: o.Reason, Message: text.Clean(o.Message, messageLimit), ObservedGeneration: generation,
	}
	detail := ready
	detail.Type, detail.Status = imagev1.ConditionReconciling, metav1.ConditionTrue
	switch o.State {
	case Progressing:
		ready.Status = metav1.ConditionUnknown
	case Retrying:
		detail.Reason = imagev1.ReasonProgressingWithRetry
	case Stalled:
		detail.Type, *observedGeneration = imagev1.ConditionStalled, generation
	case Ready:
		ready.Status, *observedGeneration = metav1.ConditionTrue, generation
	}
	wanted := []metav1.Condition{ready, detail}
	if o.State == Ready {
		wanted = wanted[:1]
	}
	// Whatever else a tenant wrote there goes.
	var next []metav1.Condition
	for _, condition := range wanted {
		if held := meta.FindStatusCondition(*conditions, condition.Type); held != nil {
			next = append(next, *held)
		}
		meta.SetStatusCondition(&next, condition)
	}
	*conditions = next
}

// Current returns the Ready condition if it speaks of the object's present spec, or else nil.
func Current(obj Object) *metav1.Condition {
	if ready := readyOf(obj); ready != nil && ready.ObservedGeneration == obj.GetGeneration() {
		return ready
	}
	return nil
}

// Object is an ImageRepository or an ImagePolicy.
type Object interface {
	client.Object
	GetConditions() []metav1.Condition
}

func readyOf(obj Object) *metav1.Condition {
	return meta.FindStatusCondition(obj.GetConditions(), imagev1.ConditionReady)
}

// Write stores the status of after if it differs from that of before, and then
// records an Event if Ready says something new.
func Write(ctx context.Context, m *workspace.Manager, before, after Object) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	c, err := m.Client(logicalcluster.From(before))
	if err != nil {
		return err
	}
	if err := c.Status().Update(ctx, after); err != nil {
		return client.IgnoreNotFound(err)
	}
	was, is := readyOf(before), readyOf(after)
	switch {
	case is == nil, was != nil && was.Status == is.Status && was.Message == is.Message:
	case is.Status == metav1.ConditionTrue:
		m.Event(after, corev1.EventTypeNormal, is.Reason, is.Message)
	case is.Status == metav1.ConditionFalse:
		m.Event(after, corev1.EventTypeWarning, is.Reason, is.Message)
	}
	return nil
}

// Hold stores the finalizer on obj, and returns the object as it then is.
func Hold[T Object](ctx context.Context, m *workspace.Manager, obj T) (T, error) {
	if slices.Contains(obj.GetFinalizers(), imagev1.Finalizer) {
		return obj, nil
	}
	c, err := m.Client(logicalcluster.From(obj))
	if err != nil {
		return obj, err
	}
	return workspace.AddFinalizer(ctx, c, obj, imagev1.Finalizer)
}

// Release lets obj go if it is being deleted.
func Release(ctx context.Context, m *workspace.Manager, obj client.Object) error {
	if obj.GetDeletionTimestamp() == nil {
		return nil
	}
	c, err := m.Client(logicalcluster.From(obj))
	if err != nil {
		return err
	}
	return workspace.RemoveFinalizer(ctx, c, obj, imagev1.Finalizer)
}
