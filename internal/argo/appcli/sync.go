package appcli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/text"
)

// requestInfo names the note by which a command knows its own operation from others.
const requestInfo = "tender app sync"

// SyncOptions say what to sync, and how.
type SyncOptions struct {
	Prune, DryRun, Force bool
	// Resources are written GROUP:KIND:NAME or GROUP:KIND:NAMESPACE/NAME.
	Resources []string
	// Revisions has one entry for each source, or none.
	Revisions []string
	// HistoryID, if set, is the entry of the history whose sources and revisions are synced.
	HistoryID *int64
}

// operationFor returns the operation that the options ask for. It is pure.
func (o SyncOptions) operationFor(app *argov1.Application) (*argov1.Operation, error) {
	sync := &argov1.SyncOperation{Prune: o.Prune, DryRun: o.DryRun}
	if o.Force {
		sync.SyncStrategy = &argov1.SyncStrategy{Hook: &argov1.SyncStrategyHook{SyncStrategyApply: argov1.SyncStrategyApply{Force: true}}}
	}
	for _, written := range o.Resources {
		parts := strings.SplitN(written, ":", 3)
		if len(parts) != 3 || parts[1] == "" || parts[2] == "" {
			return nil, fmt.Errorf("--resource %q: write GROUP:KIND:NAME or GROUP:KIND:NAMESPACE/NAME, as in apps:Deployment:web or :ConfigMap:shop/settings", written)
		}
		chosen := argov1.SyncOperationResource{Group: parts[0], Kind: parts[1], Name: parts[2]}
		if namespace, name, found := strings.Cut(chosen.Name, "/"); found {
			chosen.Namespace, chosen.Name = namespace, name
		}
		sync.Resources = append(sync.Resources, chosen)
	}
	version, err := chooseVersion(app, o.Revisions, o.HistoryID)
	if err != nil {
		return nil, err
	}
	if (len(o.Revisions) > 0 || o.HistoryID != nil) && app.Spec.SyncPolicy.IsAutomatedSyncEnabled() && !o.DryRun {
		return nil, errors.New("automatic sync would undo this at once: turn it off first, or change the source's targetRevision")
	}
	switch {
	case o.HistoryID != nil:
		version.Pin(sync)
	case len(o.Revisions) > 0:
		_, _, sync.Revision, sync.Revisions = version.Fields()
	}
	return &argov1.Operation{Sync: sync}, nil
}

func chooseVersion(app *argov1.Application, revisions []string, historyID *int64) (operation.Version, error) {
	version := operation.Latest(&app.Spec)
	if historyID != nil {
		var known []string
		for _, entry := range app.Status.History {
			if known = append(known, fmt.Sprint(entry.ID)); entry.ID == *historyID {
				return operation.Recorded(entry.Source, entry.Sources, entry.Revision, entry.Revisions), nil
			}
		}
		return version, fmt.Errorf("status.history has no entry %d; its ids are [%s]", *historyID, strings.Join(known, " "))
	}
	if len(revisions) > 0 && len(revisions) != len(version.Sources) {
		return version, fmt.Errorf("give --revision once for each of the %d sources; an empty one keeps that source's own", len(version.Sources))
	}
	copy(version.Revisions, revisions)
	return version, nil
}

// StartSync asks for a sync, and leaves the Application with that request in app.
func (w *Workspace) StartSync(ctx context.Context, app *argov1.Application, options SyncOptions) error {
	return w.edit(ctx, app, func() (err error) {
		if app.DeletionTimestamp != nil {
			return errors.New("the Application is being deleted")
		}
		if app.Operation != nil || operation.InProgress(app) {
			return fmt.Errorf("another operation is in progress: wait for it, or end it with `tender app terminate %s/%s`", app.Namespace, app.Name)
		}
		if app.Operation, err = options.operationFor(app); err == nil {
			app.Operation.Info = []*argov1.Info{{Name: requestInfo, Value: rand.Text()[:10]}}
		}
		return err
	})
}

// AwaitSync follows the sync that StartSync asked for, tells progress of each new message, and returns how it ended.
func (w *Workspace) AwaitSync(ctx context.Context, app *argov1.Application, progress io.Writer) (*argov1.OperationState, error) {
	mark := *app.Operation.Info[0]
	isOurs := func(op *argov1.Operation) bool {
		return op != nil && slices.ContainsFunc(op.Info, func(info *argov1.Info) bool { return info != nil && *info == mark })
	}
	var ours *argov1.OperationState
	said := ""
	_, err := w.await(ctx, app, func(app *argov1.Application) bool {
		state := app.Status.OperationState
		if state == nil || !isOurs(&state.Operation) {
			return !isOurs(app.Operation)
		}
		if ours = state; !state.Phase.Completed() && state.Message != "" && state.Message != said {
			said = state.Message
			fmt.Fprintln(progress, text.Message(said))
		}
		return state.Phase.Completed()
	})
	switch {
	case ctx.Err() != nil && err != nil:
		return nil, fmt.Errorf("stopped waiting, and the sync goes on: `tender app terminate %s/%s` ends it", app.Namespace, app.Name)
	case err == nil && (ours == nil || !ours.Phase.Completed()):
		return nil, errors.New("the operation was withdrawn or replaced before its end was seen")
	}
	return ours, err
}

// Terminate ends the operation that is requested or in progress, and waits for that.
func (w *Workspace) Terminate(ctx context.Context, app *argov1.Application) (*argov1.Application, error) {
	err := w.edit(ctx, app, func() error {
		switch {
		case operation.InProgress(app):
			app.Status.OperationState.Phase = argov1.OperationTerminating
		case app.Operation != nil:
			app.Operation = nil
		default:
			return errors.New("no operation is in progress")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w.await(ctx, app, func(app *argov1.Application) bool { return !operation.IsCalledOff(app) })
}

// Refresh has the Application compared with its sources as they are now, and waits for that.
func (w *Workspace) Refresh(ctx context.Context, app *argov1.Application, kind argov1.RefreshType) (*argov1.Application, error) {
	err := w.edit(ctx, app, func() error {
		metav1.SetMetaDataAnnotation(&app.ObjectMeta, argov1.AnnotationKeyRefresh, string(kind))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w.await(ctx, app, func(app *argov1.Application) bool { return app.Annotations[argov1.AnnotationKeyRefresh] == "" })
}
