package provider

import (
	"context"
	"fmt"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kcp-tender/tender/internal/poll"
)

// endpoints returns the URL of an export's virtual workspace on each shard. Older kcp lists
// them in the export itself. Newer kcp has them only in a slice, and only for shards with tenants.
func (w *workspace) endpoints(ctx context.Context, name string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	urls := sets.New[string]()
	err := poll.Until(ctx, func(ctx context.Context) (string, error) {
		export, err := w.requireExport(ctx, name)
		if err != nil {
			return "", err
		}
		for _, endpoint := range export.Status.VirtualWorkspaces { //nolint:staticcheck // kcp v0.26 and v0.27 still fill it.
			urls.Insert(endpoint.URL)
		}
		if len(urls) > 0 {
			return "", nil
		}
		var list apisv1alpha1.APIExportEndpointSliceList
		if err := w.List(ctx, &list); err != nil {
			return "", fmt.Errorf("listing APIExportEndpointSlices: %w", err)
		}
		i := slices.IndexFunc(list.Items, func(s apisv1alpha1.APIExportEndpointSlice) bool { return w.coversAllShards(&s, export) })
		if i < 0 {
			return "the tenants of export " + name + " cannot be found without a valid APIExportEndpointSlice that has no partition", nil
		}
		for _, endpoint := range list.Items[i].Status.APIExportEndpoints {
			urls.Insert(endpoint.URL)
		}
		return "", nil
	})
	return sets.List(urls), err
}

func (w *workspace) coversAllShards(slice *apisv1alpha1.APIExportEndpointSlice, export *apisv1alpha1.APIExport) bool {
	ref := slice.Spec.APIExport
	here := []string{"", w.path.String(), logicalcluster.From(export).String(), export.Annotations[pathAnnotation]}
	if ref.Name != export.Name || !slices.Contains(here, ref.Path) || slice.Spec.Partition != "" {
		return false
	}
	return isTrue(slice.Status.Conditions, apisv1alpha1.APIExportValid)
}

// ensureSlice gives an export the slice that the controller watches, unless kcp has.
func (w *workspace) ensureSlice(ctx context.Context, name string) error {
	// kcp admits a slice by its own cache of exports. Once this one has conditions, it is there.
	var export *apisv1alpha1.APIExport
	err := poll.Until(ctx, func(ctx context.Context) (awaited string, err error) {
		if export, err = w.requireExport(ctx, name); err == nil && len(export.Status.Conditions) == 0 {
			awaited = "kcp has not seen export " + name
		}
		return awaited, err
	})
	if err != nil {
		return err
	}
	slice := &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: named(name)}
	// Newer kcp adds a shard's URL at its first binding only if the slice spells the path as bindings do.
	slice.Spec.APIExport = apisv1alpha1.ExportBindingReference{Path: export.Annotations[pathAnnotation], Name: name}
	return createIfAbsent(ctx, w, slice)
}
