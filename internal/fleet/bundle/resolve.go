package bundle

import (
	"io/fs"
	"path"
	"slices"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/chart"
	"github.com/kcp-tender/tender/internal/fleet/values"
)

// layer is the bundle's own options or those of a customization.
type layer struct {
	field   string
	options *v1alpha1.BundleDeploymentOptions
}

func layersOf(file *v1alpha1.FleetYAML) []layer {
	layers := []layer{{"", &file.BundleDeploymentOptions}}
	for i := range file.Targets {
		layers = append(layers, layer{item("targets", i), &file.Targets[i].BundleDeploymentOptions})
	}
	for i := range file.TargetCustomizations {
		layers = append(layers, layer{item("targetCustomizations", i), &file.TargetCustomizations[i].BundleDeploymentOptions})
	}
	return layers
}

// resolve checks the paths that a file names and reads its files of values.
// It returns the charts and kustomizations in the repository that any cluster may get.
func (c *checkout) resolve(dir string, content Content, file *v1alpha1.FleetYAML, r *report) (roots []string) {
	layers := layersOf(file)
	// With a repo anywhere, a chart may be a name in it rather than a path.
	hasRepo := slices.ContainsFunc(layers, func(l layer) bool { return l.options.Helm != nil && l.options.Helm.Repo != "" })
	base, _ := content.style(layers[0].options)
	for _, l := range layers {
		style, _ := content.style(l.options)
		if style.Chart.Origin == chart.Local {
			root := path.Join(dir, style.Chart.Path)
			if roots = append(roots, root); !hasRepo && !c.isChart(root) && (!c.exists(root) || c.isDir(root)) {
				r.fail(child(l.field, "helm.chart"), "%s; for a chart in a Helm repository, set helm.repo too", lacks(root, "Chart.yaml"))
			}
		}
		if style.Kustomize {
			root := path.Join(dir, kustomizeDir(l.options))
			if roots = append(roots, root); !c.isKustomization(root) {
				r.fail(child(l.field, "kustomize.dir"), "%s", lacks(root, "kustomization.yaml"))
			}
		}
		if l.options.YAML != nil {
			c.checkOverlays(dir, l, style != Style{} || base != Style{}, r)
		}
		if l.options.Helm != nil {
			c.readValues(dir, child(l.field, "helm"), l.options.Helm, r)
		}
	}
	return roots
}

func lacks(dir, file string) string {
	if !fs.ValidPath(dir) {
		return dir + " leads outside the repository"
	}
	return "there is no " + path.Join(dir, file)
}

// checkOverlays drops the overlays that do not exist, which Fleet allows.
func (c *checkout) checkOverlays(dir string, l layer, built bool, r *report) {
	field := child(l.field, "yaml.overlays")
	if built && len(l.options.YAML.Overlays) > 0 {
		r.warn(field, "has no effect on a chart or a kustomization")
		return
	}
	var present []string
	for i, overlay := range l.options.YAML.Overlays {
		if name := path.Join(dir, OverlayDir, overlay); c.isDir(name) {
			present = append(present, path.Clean(overlay))
		} else {
			r.warn(item(field, i), "has no effect, since there is no directory %s", name)
		}
	}
	l.options.YAML.Overlays = present
}

// readValues lays the files of values over the inline ones, so that merging customizations keeps their order.
func (c *checkout) readValues(dir, field string, helm *v1alpha1.HelmOptions, r *report) {
	tree, err := values.FromRaw(helm.Values)
	for i := 0; err == nil && i < len(helm.ValuesFiles); i++ {
		name := path.Join(dir, helm.ValuesFiles[i])
		if _, err := c.root.Stat(name); err != nil {
			r.fail(item(child(field, "valuesFiles"), i), "%v", explain(name, err))
			continue
		}
		var more values.Map
		own := newReport(name)
		c.decodeFile(name, own, &more)
		r.include(own)
		tree = values.Merge(tree, more)
	}
	if err == nil {
		helm.Values, err = values.ToRaw(tree)
	}
	if helm.ValuesFiles = nil; err != nil {
		r.fail(child(field, "values"), "%v", err)
	}
}
