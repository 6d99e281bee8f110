// Package provider does a provider's work in its own workspace: it installs,
// publishes and rolls back exports, reports on them, and guards their identities.
package provider

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/poll"
)

// partOfLabel marks the exports that Install made, as opposed to those that were published.
const (
	partOfLabel  = "app.kubernetes.io/part-of"
	partOfTender = "tender"
)

// raceBackoff paces the attempts of a writer that another one has overtaken.
var raceBackoff = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}

// workspace is a connection to a provider workspace.
type workspace struct {
	client.Client
	cfg      *rest.Config
	path     logicalcluster.Path
	progress io.Writer
	// paths remembers the answers of lookUpPath.
	paths map[logicalcluster.Name]string
}

func open(cfg *rest.Config, progress io.Writer) (*workspace, error) {
	path, err := connect.Path(cfg)
	if err != nil {
		return nil, err
	}
	c, err := connect.Client(cfg)
	if err != nil {
		return nil, err
	}
	if progress == nil {
		progress = io.Discard
	}
	return &workspace{Client: c, cfg: cfg, path: path, progress: progress, paths: map[logicalcluster.Name]string{}}, nil
}

func (w *workspace) say(format string, args ...any) {
	fmt.Fprintf(w.progress, format+"\n", args...)
}

// find reads the object that obj names into it, and reports whether there is one.
func (w *workspace) find(ctx context.Context, obj client.Object) (bool, error) {
	err := w.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	if err == nil || apierrors.IsNotFound(err) {
		return err == nil, nil
	}
	return false, w.explain(fmt.Errorf("reading %s: %w", w.describe(obj), err))
}

// explain adds what to do to the errors that a wrong workspace or user causes.
func (w *workspace) explain(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return fmt.Errorf("%w (check that workspace %s exists on a kcp and that you administer it)", err, w.path)
	}
	return err
}

func (w *workspace) describe(obj client.Object) string {
	gvk, _ := w.GroupVersionKindFor(obj)
	return gvk.Kind + " " + strings.TrimPrefix(client.ObjectKeyFromObject(obj).String(), "/")
}

// cluster returns the workspace's logical cluster, which unlike its path is never used again.
func (w *workspace) cluster(ctx context.Context) (string, error) {
	self := &corev1alpha1.LogicalCluster{ObjectMeta: named(corev1alpha1.LogicalClusterName)}
	_, err := w.find(ctx, self)
	return logicalcluster.From(self).String(), err
}

// export returns the named export, or nil if there is none.
func (w *workspace) export(ctx context.Context, name string) (*apisv1alpha1.APIExport, error) {
	export := &apisv1alpha1.APIExport{ObjectMeta: named(name)}
	if found, err := w.find(ctx, export); !found {
		return nil, err
	}
	return export, nil
}

func (w *workspace) exports(ctx context.Context, opts ...client.ListOption) ([]apisv1alpha1.APIExport, error) {
	var list apisv1alpha1.APIExportList
	if err := w.List(ctx, &list, opts...); err != nil {
		return nil, w.explain(fmt.Errorf("listing APIExports: %w", err))
	}
	slices.SortFunc(list.Items, func(a, b apisv1alpha1.APIExport) int { return strings.Compare(a.Name, b.Name) })
	return list.Items, nil
}

// installed returns the names of the exports that Install has made, in this run or an earlier one.
func (w *workspace) installed(ctx context.Context) ([]string, error) {
	exports, err := w.exports(ctx, client.MatchingLabels{partOfLabel: partOfTender})
	return namesOf(exports), err
}

func namesOf(exports []apisv1alpha1.APIExport) []string {
	names := make([]string, len(exports))
	for i := range exports {
		names[i] = exports[i].Name
	}
	return names
}

// ensure creates or changes the object that blank names so that mutate holds for it, and returns it.
// It writes only what differs, and starts again if another writer got there first.
func ensure[T client.Object](ctx context.Context, w *workspace, blank T, mutate func(T) error) (T, error) {
	var obj T
	err := poll.Retry(raceBackoff, lostRace, func() error {
		obj = blank.DeepCopyObject().(T)
		found, err := w.find(ctx, obj)
		if err != nil {
			return err
		}
		before := obj.DeepCopyObject().(T)
		if err := mutate(obj); err != nil {
			return err
		}
		switch {
		case !found:
			err = w.Create(ctx, obj)
		case !equality.Semantic.DeepEqual(before, obj):
			err = w.Patch(ctx, obj, guarded(before))
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", w.describe(obj), err)
		}
		return nil
	})
	return obj, err
}

// createIfAbsent creates obj unless one of its name exists.
func createIfAbsent[T client.Object](ctx context.Context, w *workspace, obj T) error {
	_, err := ensure(ctx, w, obj, func(T) error { return nil })
	return err
}

func (w *workspace) ensureNamespace(ctx context.Context, name string) error {
	return createIfAbsent(ctx, w, &corev1.Namespace{ObjectMeta: named(name)})
}

// remove deletes each object that exists, in order.
func (w *workspace) remove(ctx context.Context, objects ...client.Object) error {
	for _, obj := range objects {
		if err := w.Delete(ctx, obj); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting %s: %w", w.describe(obj), err)
		}
	}
	return nil
}

// guarded is a patch that keeps fields our types do not know, and fails if the object changed since before.
func guarded(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func namedIn(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}
