package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/poll"
	"github.com/kcp-tender/tender/internal/text"
)

// DefaultRolloutWait is how long a change waits for the last binding, unless it is told otherwise.
const DefaultRolloutWait = 2 * time.Minute

// Rollout says how far an export's bindings have followed it.
type Rollout struct {
	Bindings int   `json:"bindings"`
	Lagging  []Lag `json:"lagging"`
	// Problem says why the rollout could not be followed to its end.
	Problem string `json:"problem,omitempty"`
}

// Lag is a binding that does not serve what its export does.
type Lag struct {
	Tenant
	Binding string `json:"binding"`
	Reason  string `json:"reason"`
}

// lagOf says why a binding is behind, or returns "". A stuck binding will not catch up until its tenant acts.
func lagOf(b *apisv1alpha1.APIBinding, export *apisv1alpha1.APIExport, schemas []*apisv1alpha1.APIResourceSchema) (reason string, stuck bool) {
	// kcp no longer moves a binding that is being deleted.
	if b.DeletionTimestamp != nil {
		return "", false
	}
	var reasons []string
	for _, s := range schemas {
		switch bound := boundSchema(b, resourceOf(s.Name)); {
		case bound == nil:
			reasons = append(reasons, "lacks "+resourceOf(s.Name))
		case bound.Name != s.Name:
			reasons = append(reasons, "is on "+bound.Name)
		case bound.UID != string(s.UID):
			reasons = append(reasons, "is on an earlier copy of "+bound.Name)
		case bound.IdentityHash != export.Status.IdentityHash:
			reasons = append(reasons, "has "+resourceOf(s.Name)+" under another identity")
		}
	}
	if fault := binding.Fault(b, apisv1alpha1.APIExportValid, apisv1alpha1.BindingUpToDate); fault != nil {
		reasons = append(reasons, fault.Reason+": "+fault.Message)
		stuck = fault.Reason == apisv1alpha1.NamingConflictsReason
	}
	return text.Message(strings.Join(reasons, "; ")), stuck
}

// followRollout reports progress until every binding that can has caught up, or patience ends.
// The export has moved by now, so a failure to watch is part of the result and not an error.
func (w *workspace) followRollout(ctx context.Context, name string, patience time.Duration) *Rollout {
	if patience <= 0 {
		patience = DefaultRolloutWait
	}
	giveUp, shown := time.Now().Add(patience), ""
	ctx, cancel := context.WithDeadline(ctx, giveUp.Add(settleTime))
	defer cancel()
	rollout := &Rollout{Lagging: []Lag{}}
	err := poll.Until(ctx, func(ctx context.Context) (string, error) {
		v, err := w.view(ctx, name)
		if err != nil {
			return "", err
		}
		bindings, moving := v.tenants.bindings(), false
		behind := map[*apisv1alpha1.APIBinding]string{}
		for _, b := range bindings {
			if reason, stuck := lagOf(b, v.export, v.schemas); reason != "" {
				behind[b], moving = reason, moving || !stuck
			}
		}
		rollout.Bindings = len(bindings)
		line := fmt.Sprintf("%s: %d of %d bindings up to date", name, len(bindings)-len(behind), len(bindings))
		if line != shown && len(bindings) > 0 {
			w.say("%s", line)
			shown = line
		}
		if moving && time.Now().Before(giveUp) {
			return line, nil
		}
		for b, reason := range behind {
			rollout.Lagging = append(rollout.Lagging, Lag{Tenant: w.tenantOf(ctx, b), Binding: b.Name, Reason: reason})
		}
		return "", nil
	})
	if err != nil {
		rollout.Problem = err.Error()
	}
	slices.SortFunc(rollout.Lagging, func(a, b Lag) int { return strings.Compare(a.String(), b.String()) })
	return rollout
}
