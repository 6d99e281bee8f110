package helm

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// Render returns the objects of the chart at name in t: those of crds/, then
// the templates' in the order of their files. It returns tree.ErrIncomplete if
// the forest lacks a dependency.
func Render(forest *tree.Forest, t *tree.Tree, name string, release Release, options Options) ([]manifest.Object, error) {
	c, err := (&loading{forest: forest, skipFetch: options.SkipDependencyFetch}).chart(t, name, 0)
	switch {
	case err != nil:
		return nil, err
	case len(forest.Missing) > 0:
		return nil, tree.ErrIncomplete
	case c.Metadata.Type == "library":
		return nil, fmt.Errorf("%s is a library chart, which has nothing to deploy", c.Name())
	}
	values, err := mergeValues(forest, options)
	if err != nil {
		return nil, err
	}
	scope, err := newScope(c, values, release)
	if err != nil {
		return nil, err
	}
	if !options.SkipSchemaValidation {
		if err := validate(c, scope["Values"].(common.Values)); err != nil {
			return nil, err
		}
	}
	// Without a client, lookup finds nothing; without EnableDNS, neither does getHostByName.
	rendered, err := engine.Render(c, scope)
	if err != nil {
		return nil, err
	}

	var objects []manifest.Object
	if !options.SkipCRDs {
		crds := map[string]string{}
		for _, crd := range c.CRDObjects() {
			crds[crd.Filename] = string(manifest.Text(crd.File.Data))
		}
		if objects, err = collect(objects, crds, ""); err != nil {
			return nil, err
		}
	}
	return collect(objects, rendered, " (rendered)")
}

// newScope returns what the templates see, and removes from c the subcharts that are switched off.
func newScope(c *chart.Chart, values map[string]any, release Release) (common.Values, error) {
	install := common.ReleaseOptions{
		Name: cmp.Or(release.Name, "release-name"), Namespace: cmp.Or(release.Namespace, "default"), Revision: 1, IsInstall: true,
	}
	if err := chartutil.ValidateReleaseName(install.Name); err != nil {
		return nil, fmt.Errorf("the release name %q must be a DNS name of at most 53 characters; set another", install.Name)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, release.APIVersions)
	if release.KubeVersion != "" {
		version, err := common.ParseKubeVersion(release.KubeVersion)
		if err != nil {
			return nil, fmt.Errorf("the Kubernetes version: %w", err)
		}
		capabilities.KubeVersion = *version
	}
	if wanted, actual := c.Metadata.KubeVersion, capabilities.KubeVersion.String(); wanted != "" && !chartutil.IsCompatibleRange(wanted, actual) {
		return nil, fmt.Errorf("chart %s needs Kubernetes %s, and the target has %s", c.Name(), wanted, actual)
	}
	if err := chartutil.ProcessDependencies(c, values); err != nil {
		return nil, err
	}
	// Helm's own validation would follow a schema's references to the network and the disk.
	const skipValidation = true
	return util.ToRenderValuesWithSchemaValidation(c, values, install, capabilities, skipValidation)
}

func collect(objects []manifest.Object, files map[string]string, note string) ([]manifest.Object, error) {
	// Helm forgives text right after a separator, and space before a document. Charts have come to rely on it.
	separator := regexp.MustCompile(`(?m)^---[ \t]*`)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		documents := separator.Split(files[name], -1)
		for i, document := range documents {
			documents[i] = strings.TrimSuffix(strings.TrimLeft(document, " \t\r\n"), "\n") + "\n"
		}
		found, err := manifest.Read(name+note, []byte(strings.Join(documents, "---\n")))
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
