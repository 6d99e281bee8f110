package application

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/manifests"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/syncer"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// maxSteps is how many steps one pass takes before others get a turn.
	maxSteps = 10
	// outagePatience is how long a sync waits for a server before the attempt fails.
	outagePatience = time.Minute
	// terminatePatience is how long a termination tries to delete the hooks that run.
	terminatePatience = 45 * time.Second
)

// automate returns the operation that the policy asks for now, if any.
func (p *pass) automate() *argov1.Operation {
	if !p.compared {
		return nil
	}
	p.drift.Moved = p.moved
	decision := operation.Automate(p.app, p.drift, time.Now())
	p.conditions.set(argov1.ApplicationConditionSyncError, decision.Refusal)
	p.wake(decision.NotBefore)
	if decision.Start == nil {
		return nil
	}
	if access := p.windows(); access.Automatic != nil {
		if cause := access.Automatic.Error(); cause != p.blockedBy {
			p.blockedBy = cause
			p.manager.Event(p.stored, corev1.EventTypeNormal, "SyncBlocked", "The automatic sync waits: "+cause)
		}
		return nil
	}
	p.blockedBy = ""
	return decision.Start
}

// windows also asks for a pass when the answer next changes.
func (p *pass) windows() project.Access {
	access := p.site.Project.Windows(p.app.Name, p.site.Cluster, p.app.Spec.Destination.Namespace, time.Now())
	p.wake(access.Until)
	return access
}

// operate takes the operation as far as it can go now.
func (p *pass) operate(ctx context.Context) error {
	if !operation.InProgress(p.app) {
		operation.Begin(p.app, time.Now())
		p.pauseUntil, p.stalledSince = time.Time{}, time.Time{}
	}
	state := p.app.Status.OperationState
	state.Phase = argov1.OperationRunning
	if retryAt := operation.RetryAt(state); !retryAt.IsZero() {
		if p.desired != nil && operation.IsSuperseded(p.app, p.desired.Version) {
			operation.End(p.app, argov1.OperationFailed, fmt.Sprintf("gave way to %s after %d failed attempts", p.desired.Version, state.RetryCount), time.Now())
			return nil
		}
		if time.Now().Before(retryAt) {
			p.wake(retryAt)
			return nil
		}
		operation.Retry(state)
	}
	if p.site == nil {
		p.conclude(argov1.OperationError, p.invalid.Error())
		return nil
	}
	if blocked := p.blocked(state.Operation); blocked != nil {
		state.Message = text.Message(blocked.Error())
		return nil
	}

	desired, err := p.loadOperation(ctx)
	if err != nil {
		return p.stall(ctx, err, state.SyncResult != nil)
	}
	if state.SyncResult == nil {
		state.Message, state.SyncResult = "", &argov1.SyncOperationResult{ManagedNamespaceMetadata: p.site.ManagedMetadata()}
		state.SyncResult.Source, state.SyncResult.Sources, state.SyncResult.Revision, state.SyncResult.Revisions = desired.Version.Fields()
		// The revision is stored before anything is applied, so that a restart goes on with the same one.
		if err := p.store(ctx); err != nil {
			return err
		}
		p.moved = p.moved && state.Operation.Sync.DryRun
	}
	return p.sync(ctx, desired)
}

func (p *pass) blocked(op argov1.Operation) error {
	switch {
	case op.Sync == nil || op.Sync.DryRun:
		return nil
	case op.InitiatedBy.Automated:
		return p.windows().Automatic
	}
	return p.windows().Manual
}

// loadOperation returns what the operation syncs to, which is most often what was just compared.
func (p *pass) loadOperation(ctx context.Context) (*compare.Desired, error) {
	state := p.app.Status.OperationState
	version, err := operation.Requested(&p.app.Spec, state.Operation.Sync)
	switch {
	case state.Operation.Sync == nil:
		return nil, err
	case len(state.Operation.Sync.Manifests) > 0:
		return p.loadInline(ctx)
	case state.SyncResult != nil:
		version = operation.Of(state.SyncResult)
	case err != nil:
		return nil, err
	}
	if p.desired != nil && (version.Equal(p.desired.Version) || version.Equal(operation.Latest(&p.app.Spec))) {
		return p.desired, nil
	}
	freshness := p.freshness(false)
	if state.SyncResult == nil {
		freshness.Since = time.Now()
	}
	return p.site.Load(ctx, version, freshness)
}

func (p *pass) loadInline(ctx context.Context) (*compare.Desired, error) {
	if !operation.IsCurrent(p.app) {
		return nil, errors.New("the operation that held the manifests has been replaced")
	}
	if p.site.Project.RequiresSignature() {
		return nil, fmt.Errorf("project %s requires signed commits, so operation.sync.manifests cannot be used", p.site.Project.Name)
	}
	objects, err := manifests.Inline(p.app.Operation.Sync.Manifests)
	if err != nil {
		return nil, err
	}
	return p.site.Prepare(ctx, &manifests.Manifests{Version: operation.Latest(&p.app.Spec), Objects: objects})
}

// stall fails the attempt, but not at once for a destination that does not answer or in the middle of a sync.
func (p *pass) stall(ctx context.Context, cause error, midway bool) error {
	if err := passing(ctx, cause); err != nil {
		return err
	}
	now := time.Now()
	p.stalledSince = cmp.Or(p.stalledSince, now)
	if waited := now.Sub(p.stalledSince); (midway || target.IsUnreachable(cause)) && waited < outagePatience {
		p.app.Status.OperationState.Message = text.Message("waiting: " + cause.Error())
		p.wake(now.Add(min(max(waited, firstRetry), recheck)))
		return nil
	}
	p.conclude(argov1.OperationError, cause.Error())
	return nil
}

func (p *pass) conclude(phase argov1.OperationPhase, message string) {
	p.pauseUntil, p.stalledSince = time.Time{}, time.Time{}
	operation.Conclude(p.app, phase, message, time.Now())
	p.wake(operation.RetryAt(p.app.Status.OperationState))
}

func (p *pass) newSync(desired *compare.Desired) *syncer.Sync {
	state := p.app.Status.OperationState
	options := slices.Concat(p.site.Options(), directive.Options(state.Operation.Sync.SyncOptions))
	return &syncer.Sync{
		Destination: syncer.At(p.site.Target), Rules: p.site.Rules(), Request: state.Operation.Sync, Options: options,
		Namespace: p.site.Namespace(desired, options), NamespaceManager: p.site.NamespaceManager(),
		Attempt:   fmt.Sprint(p.app.UID, state.StartedAt.Unix(), state.RetryCount),
		Automated: state.Operation.InitiatedBy.Automated, Result: state.SyncResult,
	}
}

// sync takes steps until one has to wait. The comparison is made again after each, so the status never lags the result.
func (p *pass) sync(ctx context.Context, desired *compare.Desired) error {
	for _, r := range desired.Resources {
		p.rememberKind(r.GroupKind())
	}
	state, sync := p.app.Status.OperationState, p.newSync(desired)
	for range maxSteps {
		resources, err := p.resourcesOf(ctx, desired)
		if err != nil {
			return p.stall(ctx, err, target.IsUnreachable(err))
		}
		p.stalledSince = time.Time{}
		paused := time.Now().Before(p.pauseUntil)
		progress := sync.Step(ctx, resources, paused)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if p.desired != nil {
			if err := p.observe(ctx); err != nil {
				return err
			}
		}
		if progress.Phase != argov1.OperationRunning {
			p.conclude(progress.Phase, progress.Message+unsupportedOptions(state.Operation.Sync))
			return nil
		}
		state.Message = text.Message(progress.Message)
		if progress.Next == syncer.AfterPause {
			p.pauseUntil, paused = time.Now().Add(wavePause), true
		}
		if progress.Next != syncer.OnceStored {
			if p.wake(time.Now().Add(recheck)); paused {
				p.wake(p.pauseUntil)
			}
			return nil
		}
		if err := p.store(ctx); err != nil {
			return err
		}
	}
	p.wake(time.Now().Add(firstRetry))
	return nil
}

func unsupportedOptions(request *argov1.SyncOperation) string {
	if options := directive.Options(request.SyncOptions).Unsupported(); len(options) > 0 {
		return "; not acted on as written: " + strings.Join(options, ", ")
	}
	return ""
}

// resourcesOf matches desired with the live state.
func (p *pass) resourcesOf(ctx context.Context, desired *compare.Desired) ([]compare.Resource, error) {
	if desired == p.desired && p.compared {
		return p.resources, nil
	}
	live, err := p.follow(ctx, p.req, p.site.Target, syncFollowerOf(p.req), p.interest(desired.Resources))
	if err != nil {
		return nil, err
	}
	return p.site.Rules().Match(desired.Resources, live.Objects)
}

// terminate ends the operation whatever the windows say, and whether or not the sources and the destination answer.
func (p *pass) terminate(ctx context.Context) error {
	state := p.app.Status.OperationState
	if state.SyncResult != nil {
		sync := &syncer.Sync{Result: state.SyncResult}
		site, err := p.open(ctx)
		if err == nil {
			sync.Destination, sync.Rules = syncer.At(site.Target), site.Rules()
		}
		bounded, cancel := context.WithTimeout(ctx, terminatePatience)
		defer cancel()
		sync.Terminate(bounded)
	}
	operation.End(p.app, argov1.OperationFailed, "Operation terminated", time.Now())
	return p.store(ctx)
}
