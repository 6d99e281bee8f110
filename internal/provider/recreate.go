package provider

import (
	"context"
	"fmt"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/poll"
)

// recreateTimeout bounds the steps between deleting an export and having it back, which Ctrl-C does not cut short.
const recreateTimeout = 2 * time.Minute

// recreateExport has an export take the identity that is now in its Secret. kcp fixes the identity when an
// export is made, and where a schema's objects are stored when that schema is first used; so both are made anew.
func (w *workspace) recreateExport(ctx context.Context, saved BackupIdentity) error {
	// kcp reads Secrets through a cache. Once it finds the old export invalid, it has seen the restored key.
	var old *apisv1alpha1.APIExport
	err := poll.Until(ctx, func(ctx context.Context) (awaited string, err error) {
		if old, err = w.requireExport(ctx, saved.Export); err == nil && isTrue(old.Status.Conditions, apisv1alpha1.APIExportIdentityValid) {
			awaited = "kcp has not seen the restored key of export " + saved.Export
		}
		return awaited, err
	})
	if err != nil {
		return err
	}
	var doomed, fresh []client.Object
	for _, name := range old.Spec.LatestResourceSchemas {
		s, err := w.schema(ctx, name)
		if err != nil {
			return err
		}
		if s != nil {
			doomed = append(doomed, s)
			fresh = append(fresh, &apisv1alpha1.APIResourceSchema{ObjectMeta: reborn(s), Spec: s.Spec})
		}
	}
	// The export returns last, so that no binding pairs a new schema with the old identity.
	// It also goes last, so that its going shows that the schemas' has been noticed too.
	doomed = append(doomed, old)
	fresh = append(fresh, &apisv1alpha1.APIExport{ObjectMeta: reborn(old), Spec: old.Spec})

	served, err := w.tenants(ctx, old)
	if err != nil {
		return err
	}

	w.say("%s: re-creating the export under identity %s", saved.Export, shortHash(saved.Hash))
	if err := w.swap(ctx, doomed, fresh, served); err != nil {
		w.printManifests(fresh)
		return fmt.Errorf("re-creating export %s: %w; create what is missing from the manifests above, then restore again", saved.Export, err)
	}
	if err := w.awaitIdentity(ctx, saved); err != nil {
		return err
	}
	return w.ensureSlice(ctx, saved.Export)
}

func reborn(obj client.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: obj.GetName(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations()}
}

func (w *workspace) swap(ctx context.Context, doomed, fresh []client.Object, served tenants) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recreateTimeout)
	defer cancel()
	for _, obj := range doomed {
		if err := w.remove(ctx, obj); err != nil {
			return err
		}
	}
	served.awaitWithdrawal(ctx)
	for _, obj := range fresh {
		err := poll.Until(ctx, func(ctx context.Context) (string, error) {
			switch err := w.Create(ctx, obj); {
			case err == nil:
				return "", nil
			case apierrors.IsInvalid(err), apierrors.IsForbidden(err):
				return "", err
			default:
				return err.Error(), nil
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitWithdrawal waits until no shard serves a deleted export. Virtual workspaces read kcp's cache
// server, which keeps its old copy of an object for good if that returns before its deletion was copied.
func (t tenants) awaitWithdrawal(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recreateTimeout/2)
	defer cancel()
	for _, s := range t {
		// Whatever comes of the wait, the export must be put back.
		_ = poll.Until(ctx, func(ctx context.Context) (string, error) {
			bindings := s.client.Resource(apisv1alpha1.SchemeGroupVersion.WithResource("apibindings"))
			if _, err := bindings.List(ctx, metav1.ListOptions{Limit: 1}); err == nil {
				return s.url + " still serves the export", nil
			}
			return "", nil
		})
	}
}

func (w *workspace) printManifests(objects []client.Object) {
	for _, obj := range objects {
		gvk, _ := w.GroupVersionKindFor(obj)
		obj.GetObjectKind().SetGroupVersionKind(gvk)
		if data, err := yaml.Marshal(obj); err == nil {
			w.say("---\n%s", data)
		}
	}
}

// awaitIdentity waits until kcp agrees that an export has the saved identity.
func (w *workspace) awaitIdentity(ctx context.Context, saved BackupIdentity) error {
	return poll.Until(ctx, func(ctx context.Context) (string, error) {
		export, err := w.requireExport(ctx, saved.Export)
		switch {
		case err != nil:
			return "", err
		case export.Status.IdentityHash != "" && export.Status.IdentityHash != saved.Hash:
			return "", fmt.Errorf("export %s took identity %s meanwhile: restore again", saved.Export, shortHash(export.Status.IdentityHash))
		case !isTrue(export.Status.Conditions, apisv1alpha1.APIExportIdentityValid):
			return "kcp has not verified the identity of export " + saved.Export, nil
		}
		return "", nil
	})
}
