package application

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/operation"
)

// store writes what the pass has changed, if anything, guarded by resourceVersion.
func (p *pass) store(ctx context.Context) error {
	now := metav1.NewTime(time.Now().Truncate(time.Second))
	p.app.Status.Conditions = p.conditions.since(p.stored.Status.Conditions, now)
	if len(changes(p.stored, p.app)) == 0 {
		return nil
	}
	// It moves only with something else, so that a settled Application causes no write.
	p.app.Status.ReconciledAt = &now
	c, err := p.manager.Client(p.req.Cluster)
	if err != nil {
		return err
	}
	err = p.write(ctx, c, p.stored, p.app)
	if apierrors.IsConflict(err) && operation.InProgress(p.stored) {
		p.keepProgress(ctx, c)
	}
	return err
}

// isTooLarge knows the words of etcd and of its client, which kcp passes on as an internal error.
func isTooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) ||
		err != nil && (strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "message larger than max"))
}

// storeTooLarge says why the status stands still, in place of a write that kcp has refused.
func (p *pass) storeTooLarge(ctx context.Context) error {
	p.app, p.conditions = p.stored.DeepCopy(), conditionsOf(p.stored)
	p.conditions.set(argov1.ApplicationConditionUnknownError,
		"With its status, which repeats its sources, the Application is larger than kcp stores: move inline values into files, or split the Application")
	return p.store(ctx)
}

// keepProgress stores an operation's progress over a change that did not touch the operation. Otherwise
// each edit of a label would have a wave applied again. The pass ends all the same, as the spec may be another.
func (p *pass) keepProgress(ctx context.Context, c client.Client) {
	latest := &argov1.Application{}
	if c.Get(ctx, p.req.Key(), latest) != nil || latest.UID != p.stored.UID ||
		!equality.Semantic.DeepEqual(latest.Operation, p.stored.Operation) ||
		!equality.Semantic.DeepEqual(latest.Status.OperationState, p.stored.Status.OperationState) {
		return
	}
	merged := latest.DeepCopy()
	merged.Operation, merged.Status = p.app.Operation, p.app.Status
	_ = p.write(ctx, c, latest, merged) // If this loses too, the next pass repeats the step.
}

func (p *pass) write(ctx context.Context, c client.Client, before, after *argov1.Application) error {
	patch, err := json.Marshal(append(changes(before, after), edit{"add", "/metadata/resourceVersion", before.ResourceVersion}))
	if err != nil {
		return err
	}
	written := &argov1.Application{ObjectMeta: metav1.ObjectMeta{Namespace: before.Namespace, Name: before.Name}}
	if err := c.Patch(ctx, written, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return err
	}
	for _, e := range eventsBetween(before, after) {
		p.manager.Event(before, e.kind, e.reason, e.message)
	}
	countSync(before, after)
	p.stored = written
	return nil
}

// edit is an operation of a JSON Patch. A merge patch would not do: it cannot store a null, which Helm values may hold.
type edit struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// changes returns the edits to the parts of an Application that are the controller's.
func changes(before, after *argov1.Application) (edits []edit) {
	// Adding first makes a field that has gone meanwhile a conflict, as any other change is, and no error.
	remove := func(path string) { edits = append(edits, edit{"add", path, ""}, edit{Op: "remove", Path: path}) }
	if !equality.Semantic.DeepEqual(before.Status, after.Status) {
		edits = append(edits, edit{"add", "/status", after.Status})
	}
	if before.Operation != nil && after.Operation == nil {
		remove("/operation")
	} else if before.Operation == nil && after.Operation != nil {
		edits = append(edits, edit{"add", "/operation", after.Operation})
	}
	if wantsRefresh(before) && !wantsRefresh(after) {
		remove("/metadata/annotations/" + strings.ReplaceAll(argov1.AnnotationKeyRefresh, "/", "~1"))
	}
	if !slices.Equal(before.Finalizers, after.Finalizers) {
		edits = append(edits, edit{"add", "/metadata/finalizers", append([]string{}, after.Finalizers...)})
	}
	return edits
}
