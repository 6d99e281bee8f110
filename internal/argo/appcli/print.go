package appcli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/text"
)

// row writes cells that may be a stranger's text.
func row(w io.Writer, cells ...any) {
	cleaned := make([]string, len(cells))
	for i, cell := range cells {
		cleaned[i] = text.Clean(fmt.Sprint(cell), 4*text.MessageLimit)
	}
	fmt.Fprintln(w, strings.Join(cleaned, "\t"))
}

// WriteOperation writes what a sync did to each resource, and how it ended.
func WriteOperation(w io.Writer, state *argov1.OperationState) {
	revision := ""
	if result := state.SyncResult; result != nil {
		revision = operation.Of(result).String()
		if len(result.Resources) > 0 {
			row(w, "RESOURCE", "RESULT", "MESSAGE")
		}
		for _, r := range result.Resources {
			if r == nil {
				continue
			}
			outcome := string(r.Status)
			if r.HookType != "" {
				outcome = fmt.Sprintf("%s hook %s", r.HookType, r.HookPhase)
			}
			row(w, target.Key{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}, outcome, r.Message)
		}
	}
	row(w, strings.TrimSpace(fmt.Sprintf("%s %s", state.Phase, revision)))
}

// WriteStatus writes how each resource compares, the conditions, and the sum of it all.
func WriteStatus(w io.Writer, status *argov1.ApplicationStatus) {
	if len(status.Resources) > 0 {
		row(w, "RESOURCE", "STATUS", "HEALTH")
	}
	for _, r := range status.Resources {
		state := cmp.Or(string(r.Status), "Hook")
		if r.RequiresPruning {
			state += " (requires pruning)"
		}
		row(w, compare.KeyOfStatus(r), state, cmp.Or(r.Health, &argov1.HealthStatus{}).Status)
	}
	for _, condition := range status.Conditions {
		row(w, condition.Type+": "+condition.Message)
	}
	revision := cmp.Or(status.Sync.Revision, strings.Join(status.Sync.Revisions, ", "))
	row(w, strings.TrimSpace(fmt.Sprintf("%s %s %s", status.Sync.Status, status.Health.Status, revision)))
}
