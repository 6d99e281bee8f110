package manifests

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/delivery/render"
)

// maxSources is how many sources an Application may have.
const maxSources = 50

var refName = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// Validate returns what is wrong with sources as they are written.
func Validate(v operation.Version) error {
	switch n := len(v.Sources); {
	case n == 0:
		return errors.New("there is no source: set spec.source or spec.sources")
	case n > maxSources:
		return fmt.Errorf("there are %d sources, and the limit is %d", n, maxSources)
	}
	refs := map[string]bool{}
	for i, src := range v.Sources {
		field := fieldOf(v, i)
		switch {
		case src.RepoURL == "":
			return fmt.Errorf("%s.repoURL is empty", field)
		case !isChart(src) && src.Path == "" && (src.Ref == "" || !v.Several):
			return fmt.Errorf("%s needs a chart or a path; the repository's root is the path \".\"", field)
		case src.Ref != "" && isChart(src):
			return fmt.Errorf("%s has a ref, which only a Git repository can have, and a chart", field)
		case src.Ref != "" && !refName.MatchString(src.Ref):
			return fmt.Errorf("%s.ref may hold only letters, digits, - and _", field)
		case src.Ref != "" && refs[src.Ref]:
			return fmt.Errorf("%s.ref is %q, as an earlier source's is", field, src.Ref)
		}
		refs[src.Ref] = true
		if _, err := explicitType(src); err != nil {
			return fmt.Errorf("%s%w", field, err)
		}
	}
	return nil
}

func fieldOf(v operation.Version, i int) string {
	if v.Several {
		return fmt.Sprintf("spec.sources[%d]", i)
	}
	return "spec.source"
}

func isChart(src argov1.ApplicationSource) bool {
	return src.Chart != "" || strings.HasPrefix(src.RepoURL, "oci://")
}

// explicitType returns the type that a source's options imply, if any. An error continues the name of the source's field.
func explicitType(src argov1.ApplicationSource) (chosen render.Type, err error) {
	if src.Plugin != nil {
		return "", errors.New(".plugin is set, but Tender runs no config-management plugins: commit the plugin's output, or use Helm, Kustomize or Jsonnet")
	}
	count := 0
	for kind, isSet := range map[render.Type]bool{
		render.TypeHelm:      isChart(src) || saysAnything(src.Helm),
		render.TypeKustomize: saysAnything(src.Kustomize),
		render.TypeDirectory: saysAnything(src.Directory),
	} {
		if isSet {
			chosen, count = kind, count+1
		}
	}
	if count > 1 {
		return "", errors.New(" has options for more than one of helm (or chart), kustomize and directory: keep one")
	}
	return chosen, nil
}

func saysAnything[T any](options *T) bool {
	return options != nil && !equality.Semantic.DeepEqual(options, new(T))
}

// unsupported names the fields of a source that have no effect.
func unsupported(src argov1.ApplicationSource) (fields []string) {
	if src.Helm != nil && src.Helm.Version != "" && src.Helm.Version != "v3" && src.Helm.Version != "v4" {
		fields = append(fields, "helm.version")
	}
	if src.Kustomize != nil && src.Kustomize.Version != "" {
		fields = append(fields, "kustomize.version")
	}
	return fields
}
