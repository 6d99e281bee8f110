package provider

import (
	"context"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"

	"github.com/kcp-tender/tender/internal/poll"
)

// finishExport waits until tenants can bind an export, gives it an endpoint slice and records its identity.
func (w *workspace) finishExport(ctx context.Context, name string) error {
	var hash string
	err := poll.Until(ctx, func(ctx context.Context) (string, error) {
		export, err := w.requireExport(ctx, name)
		if err != nil {
			return "", err
		}
		if hash = export.Status.IdentityHash; hash == "" {
			return "kcp has not given export " + name + " an identity", nil
		}
		return "", nil
	})
	if err != nil {
		return err
	}
	if err := w.recordIdentity(ctx, name, hash); err != nil {
		return err
	}
	// Newer kcp makes this slice itself, and ours then stands aside.
	slice := &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: named(name)}
	slice.Spec.APIExport.Name = name
	return createIfAbsent(ctx, w, slice)
}

func (w *workspace) requireExport(ctx context.Context, name string) (*apisv1alpha1.APIExport, error) {
	export, err := w.export(ctx, name)
	if err == nil && export == nil {
		err = fmt.Errorf("workspace %s has no export %q: `tender status` lists those it has", w.path, name)
	}
	return export, err
}
