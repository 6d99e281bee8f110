// Package manifest turns a bundle and a cluster's options into Kubernetes objects.
// Whatever a tenant wrote is run by package render, in a confined process.
package manifest

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleet/chart"
)

// Builder renders for one tenant.
type Builder struct {
	Renderer *render.Renderer
	Sources  *source.Store
	Tenant   string
	// Credentials returns those for a chart's address. Without it, every request is anonymous.
	Credentials func(url string) source.Credentials
}

// Input is one version of a bundle, as one cluster gets it.
type Input struct {
	CheckoutDir string
	// Name, Dir and Digest are the bundle's.
	Name, Dir, Digest string
	// Options are the cluster's, after Expand.
	Options *v1alpha1.BundleDeploymentOptions
	// ValuesFrom holds the content of each of References(Options).
	ValuesFrom [][]byte
	// KubeVersion and APIVersions are the cluster's. Only a chart reads them.
	KubeVersion string
	APIVersions []string
}

// UsesChart reports whether the input is rendered by Helm, and so needs ValuesFrom, KubeVersion and APIVersions.
func (in Input) UsesChart() (bool, error) {
	_, style, err := bundle.Inspect(in.CheckoutDir, in.Dir, in.Options)
	return style.Chart.Origin != chart.None, err
}

// Render returns the objects, which are the caller's to change. A chart's hooks are among
// them, but not its tests. Inputs that differ only in what rendering does not read share one render.
func (b Builder) Render(ctx context.Context, in Input) ([]*unstructured.Unstructured, error) {
	result, err := b.Result(ctx, in)
	if err != nil {
		return nil, err
	}
	return result.Objects, nil
}

// Result is Render with all that the renderer says.
func (b Builder) Result(ctx context.Context, in Input) (*render.Result, error) {
	request, address, err := in.request()
	if err != nil {
		return nil, err
	}
	request.Fetcher = fetcher(b)
	if address.Origin != chart.None && address.Origin != chart.Local {
		location, release, err := fetcher(b).locate(ctx, address)
		if err != nil {
			return nil, fmt.Errorf("helm.chart: %w", err)
		}
		defer release()
		request.Helm.Chart = &location
	}
	result, err := b.Renderer.Render(ctx, logicalcluster.Name(b.Tenant), request)
	if err != nil {
		return nil, err
	}
	result.Objects = slices.DeleteFunc(result.Objects, isTest)
	return result, nil
}

// request is complete but for a chart that has to be fetched from the address.
func (in Input) request() (render.Request, chart.Address, error) {
	content, style, err := bundle.Inspect(in.CheckoutDir, in.Dir, in.Options)
	if err != nil {
		return render.Request{}, chart.Address{}, err
	}
	// The digest stands for the checkout, so that a commit which leaves the bundle alone costs no render.
	checkout := render.Checkout{ID: in.Digest, Dir: in.CheckoutDir}
	request := render.Request{Source: render.Location{Checkout: checkout, Path: path.Join(".", in.Dir)}}
	if style == (bundle.Style{}) {
		request.Directory = &render.Directory{
			Recurse:     true,
			Files:       append([]string{}, content.Files...),
			SkipJsonnet: true,
			OverlayDir:  bundle.OverlayDir,
			Overlays:    append([]string{}, ptr.Deref(in.Options.YAML, v1alpha1.YAMLOptions{}).Overlays...),
		}
		return request, style.Chart, nil
	}
	request.Ignore = content.Ignored
	if style.Kustomize {
		request.Kustomize = &render.Kustomize{Dir: path.Join(".", ptr.Deref(in.Options.Kustomize, v1alpha1.KustomizeOptions{}).Dir)}
	}
	if style.Chart.Origin != chart.None {
		request.Helm, request.Release = in.helm()
	}
	if style.Chart.Origin == chart.Local {
		request.Helm.Chart = &render.Location{Checkout: checkout, Path: path.Join(request.Source.Path, style.Chart.Path)}
	}
	return request, style.Chart, nil
}

func (in Input) helm() (*render.Helm, render.Release) {
	options := ptr.Deref(in.Options.Helm, v1alpha1.HelmOptions{})
	helm := &render.Helm{SkipSchemaValidation: options.SkipSchemaValidation, SkipDependencyFetch: options.DisableDependencyUpdate}
	if options.Values != nil {
		helm.Values = append(helm.Values, render.Values{Inline: string(options.Values.Raw)})
	}
	for _, text := range in.ValuesFrom {
		helm.Values = append(helm.Values, render.Values{Inline: string(text)})
	}
	release := render.Release{
		Name:        options.ReleaseName,
		Namespace:   Namespace(in.Options),
		KubeVersion: in.KubeVersion,
		APIVersions: slices.Sorted(slices.Values(in.APIVersions)),
	}
	if release.Name == "" {
		release.Name = bundle.Name(in.Name)
	}
	return helm, release
}

// isTest reports whether only `helm test` would create the object.
func isTest(object *unstructured.Unstructured) bool {
	hooks := strings.Split(object.GetAnnotations()["helm.sh/hook"], ",")
	return !slices.ContainsFunc(hooks, func(hook string) bool { return !strings.HasPrefix(strings.TrimSpace(hook), "test") })
}
