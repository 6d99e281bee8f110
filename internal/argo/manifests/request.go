package manifests

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/render"
)

const skipFileMarker = "+argocd:skip-file-rendering"

// translation turns one source's options into a render request. It is pure.
type translation struct {
	app *argov1.Application
	// instance is the Application's name in tracking marks.
	instance string
	source   argov1.ApplicationSource
	revision string
	at       render.Location
	// refs are the checkouts of the sources that have a ref.
	refs map[string]render.Checkout
}

// expand replaces the variables of Argo CD's build environment. An unknown one is empty, and $$ is a dollar sign.
func (t translation) expand(text string) string {
	return os.Expand(text, func(name string) string {
		switch name {
		case "$":
			return "$"
		case "ARGOCD_APP_NAME":
			return t.instance
		case "ARGOCD_APP_NAMESPACE":
			return t.app.Spec.Destination.Namespace
		case "ARGOCD_APP_PROJECT_NAME":
			return t.app.Spec.GetProject()
		case "ARGOCD_APP_REVISION":
			return t.revision
		case "ARGOCD_APP_REVISION_SHORT":
			return fmt.Sprintf("%.7s", t.revision)
		case "ARGOCD_APP_REVISION_SHORT_8":
			return fmt.Sprintf("%.8s", t.revision)
		case "ARGOCD_APP_SOURCE_PATH":
			return t.source.Path
		case "ARGOCD_APP_SOURCE_REPO_URL":
			return t.source.RepoURL
		case "ARGOCD_APP_SOURCE_TARGET_REVISION":
			return t.source.TargetRevision
		}
		return ""
	})
}

func (t translation) request(kind render.Type) (request render.Request, err error) {
	request.Source = t.at
	switch kind {
	case render.TypeHelm:
		options := cmp.Or(t.source.Helm, &argov1.ApplicationSourceHelm{})
		request.Helm, err = t.helm(options)
		request.Release = render.Release{
			Name: cmp.Or(options.ReleaseName, t.app.Name), Namespace: cmp.Or(options.Namespace, t.app.Spec.Destination.Namespace),
			KubeVersion: options.KubeVersion, APIVersions: options.APIVersions,
		}
	case render.TypeKustomize:
		request.Kustomize, err = t.kustomize(cmp.Or(t.source.Kustomize, &argov1.ApplicationSourceKustomize{}))
	default:
		request.Directory = t.directory(cmp.Or(t.source.Directory, &argov1.ApplicationSourceDirectory{}))
		request.Ignore = overrideFiles(t.app.Name)
	}
	return request, err
}

func (t translation) directory(options *argov1.ApplicationSourceDirectory) *render.Directory {
	variables := func(given []argov1.JsonnetVar) (expanded []render.Variable) {
		for _, v := range given {
			expanded = append(expanded, render.Variable{Name: v.Name, Value: t.expand(v.Value), Code: v.Code})
		}
		return expanded
	}
	return &render.Directory{
		Recurse: options.Recurse, Include: options.Include, Exclude: options.Exclude, SkipMarker: skipFileMarker,
		Jsonnet: render.Jsonnet{ExtVars: variables(options.Jsonnet.ExtVars), TLAs: variables(options.Jsonnet.TLAs), Libs: options.Jsonnet.Libs},
	}
}

func (t translation) kustomize(options *argov1.ApplicationSourceKustomize) (*render.Kustomize, error) {
	edits := &render.Kustomize{
		NamePrefix: options.NamePrefix, NameSuffix: options.NameSuffix, Namespace: options.Namespace,
		CommonLabels: t.expandValues(options.CommonLabels), CommonAnnotations: options.CommonAnnotations,
		ForceCommonLabels: options.ForceCommonLabels, ForceCommonAnnotations: options.ForceCommonAnnotations,
	}
	edits.Components = options.Components
	for _, patch := range options.Patches {
		edit := render.Patch{Path: patch.Path, Patch: patch.Patch, Options: patch.Options}
		if patch.Target != nil {
			edit.Target = new(render.Selector(*patch.Target))
		}
		edits.Patches = append(edits.Patches, edit)
	}
	if options.CommonAnnotationsEnvsubst {
		edits.CommonAnnotations = t.expandValues(options.CommonAnnotations)
	}
	for _, image := range options.Images {
		edits.Images = append(edits.Images, t.expand(string(image)))
	}
	for _, replicas := range options.Replicas {
		count, err := strconv.ParseInt(replicas.Count.String(), 10, 32)
		if err != nil || count < 0 {
			return nil, fmt.Errorf("kustomize.replicas: the count of %s is %q, and must be a whole number", replicas.Name, replicas.Count.String())
		}
		edits.Replicas = append(edits.Replicas, render.Replicas{Name: replicas.Name, Count: count})
	}
	return edits, nil
}

func (t translation) expandValues(given map[string]string) map[string]string {
	if len(given) == 0 {
		return nil
	}
	expanded := make(map[string]string, len(given))
	for key, value := range given {
		expanded[key] = t.expand(value)
	}
	return expanded
}

func (t translation) helm(options *argov1.ApplicationSourceHelm) (*render.Helm, error) {
	chart := &render.Helm{SkipCRDs: options.SkipCrds, SkipSchemaValidation: options.SkipSchemaValidation}
	for _, name := range options.ValueFiles {
		file, err := t.locate(name)
		if err != nil {
			return nil, fmt.Errorf("helm.valueFiles: %w", err)
		}
		chart.Values = append(chart.Values, render.Values{File: file, Optional: options.IgnoreMissingValueFiles})
	}
	if object := options.ValuesObject; object != nil && len(object.Raw) > 0 {
		chart.Values = append(chart.Values, render.Values{Inline: string(object.Raw)})
	} else if options.Values != "" {
		chart.Values = append(chart.Values, render.Values{Inline: options.Values})
	}
	for _, p := range options.Parameters {
		chart.Parameters = append(chart.Parameters, render.Parameter{Name: p.Name, Value: t.expand(p.Value), ForceString: p.ForceString})
	}
	for _, p := range options.FileParameters {
		file, err := t.locate(p.Path)
		if err != nil {
			return nil, fmt.Errorf("helm.fileParameters: %w", err)
		}
		chart.Parameters = append(chart.Parameters, render.Parameter{Name: p.Name, File: file})
	}
	return chart, nil
}

// locate finds a file that is named from the chart, from the repository's root with /, or from another source's with $ref/.
func (t translation) locate(name string) (*render.Location, error) {
	first, rest, _ := strings.Cut(name, "/")
	if ref, isVariable := strings.CutPrefix(first, "$"); isVariable {
		if checkout, found := t.refs[ref]; found {
			return &render.Location{Checkout: checkout, Path: path.Join(".", t.expand(rest))}, nil
		}
		if refName.MatchString(ref) && !strings.HasPrefix(ref, "ARGOCD_") {
			return nil, fmt.Errorf("%s begins with %s, but no source has ref: %s", name, first, ref)
		}
	}
	switch name = t.expand(name); {
	case strings.Contains(name, "://"):
		return nil, fmt.Errorf("%s is an address, and Tender reads values only from sources: add its repository as a source with a ref", name)
	case path.IsAbs(name):
		return &render.Location{Checkout: t.at.Checkout, Path: path.Join(".", name)}, nil
	}
	return &render.Location{Checkout: t.at.Checkout, Path: path.Join(t.at.Path, name)}, nil
}
