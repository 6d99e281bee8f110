package health

import (
	"fmt"
	"slices"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/text"
)

// Readiness says whether an object of any kind has become what its spec asks for.
type Readiness struct {
	Ready bool
	// Failed is set if waiting is not expected to help.
	Failed bool
	// Message says why it is not ready. It is safe to store and print.
	Message string
}

// Ready judges a live object, or nil. A kind that Of has a check for is ready if it is Healthy or Suspended. Any other is
// judged by kstatus: by its observed generation and the conditions Ready, Reconciling and Stalled; with none, it is ready.
// A condition that has all the fields of an entry in ignore is left out.
func Ready(live *unstructured.Unstructured, ignore []map[string]string) Readiness {
	if live == nil {
		return Readiness{Message: "It does not exist"}
	}
	live = withoutConditions(live, ignore)
	if health := Of(live); health.Status == Healthy || health.Status == Suspended {
		return Readiness{Ready: true}
	} else if health.Status != None {
		return Readiness{Failed: health.Status != Progressing, Message: health.Message}
	}
	result, err := kstatus.Compute(live)
	switch {
	case err != nil:
		return Readiness{Failed: true, Message: text.Message("Its status cannot be read: " + err.Error())}
	case result.Status == kstatus.CurrentStatus:
		return Readiness{Ready: true}
	}
	return Readiness{Failed: result.Status == kstatus.FailedStatus, Message: text.Message(result.Message)}
}

func withoutConditions(live *unstructured.Unstructured, ignore []map[string]string) *unstructured.Unstructured {
	if len(ignore) == 0 {
		return live
	}
	live = live.DeepCopy()
	status, _ := live.Object["status"].(map[string]any)
	if conditions, ok := status["conditions"].([]any); ok {
		status["conditions"] = slices.DeleteFunc(conditions, func(item any) bool {
			condition, _ := item.(map[string]any)
			return slices.ContainsFunc(ignore, func(fields map[string]string) bool { return hasAll(condition, fields) })
		})
	}
	return live
}

func hasAll(condition map[string]any, fields map[string]string) bool {
	for name, wanted := range fields {
		if value, ok := condition[name]; !ok || fmt.Sprint(value) != wanted {
			return false
		}
	}
	return len(fields) > 0
}
