package bundle

import (
	"io/fs"
	"maps"
	"path"
	"regexp/syntax"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/chart"
)

func (r *report) checkOptions(field string, options *v1alpha1.BundleDeploymentOptions) {
	r.validIfSet(child(field, "defaultNamespace"), options.DefaultNamespace, validation.IsDNS1123Label)
	r.validIfSet(child(field, "namespace"), options.TargetNamespace, validation.IsDNS1123Label)
	r.validIfSet(child(field, "serviceAccount"), options.ServiceAccount, validation.IsDNS1123Subdomain)
	r.checkLabels(child(field, "namespaceLabels"), options.NamespaceLabels)
	for _, key := range slices.Sorted(maps.Keys(options.NamespaceAnnotations)) {
		r.valid(child(field, "namespaceAnnotations."+key), strings.ToLower(key), validation.IsQualifiedName)
	}
	r.atMost(child(field, "downstreamResources"), len(options.DownstreamResources), MaxReferences)
	for i, resource := range options.DownstreamResources {
		at := item(child(field, "downstreamResources"), i)
		if !strings.EqualFold(resource.Kind, "Secret") && !strings.EqualFold(resource.Kind, "ConfigMap") {
			oneOf(r, child(at, "kind"), resource.Kind, "Secret", "ConfigMap")
		}
		r.valid(child(at, "name"), resource.Name, validation.IsDNS1123Subdomain)
	}
	if options.YAML != nil {
		for i, overlay := range options.YAML.Overlays {
			if name := path.Clean(overlay); name == "." || !fs.ValidPath(name) {
				r.fail(item(child(field, "yaml.overlays"), i), "must name a directory under %s/", OverlayDir)
			}
		}
	}
	if options.Diff != nil {
		r.atMost(child(field, "diff.comparePatches"), len(options.Diff.ComparePatches), MaxEntries)
		for i, patch := range options.Diff.ComparePatches {
			r.checkComparePatch(item(child(field, "diff.comparePatches"), i), patch)
		}
	}
	if options.Helm != nil {
		r.checkHelm(child(field, "helm"), options.Helm)
	}
}

func (r *report) checkHelm(field string, helm *v1alpha1.HelmOptions) {
	if _, err := chart.Locate(helm); err != nil {
		r.fail(child(field, "chart"), "%v", err)
	}
	r.validIfSet(child(field, "releaseName"), helm.ReleaseName, validation.IsDNS1123Subdomain)
	if len(helm.ReleaseName) > maxNameLength {
		r.fail(child(field, "releaseName"), "has %d characters, and Helm's limit is %d", len(helm.ReleaseName), maxNameLength)
	}
	if helm.DisablePreProcess && len(helm.TemplateValues) > 0 {
		r.warn(child(field, "templateValues"), "has no effect, because of disablePreProcess")
	}
	r.atMost(child(field, "valuesFiles"), len(helm.ValuesFiles), MaxReferences)
	r.atMost(child(field, "valuesFrom"), len(helm.ValuesFrom), MaxReferences)
	for i, from := range helm.ValuesFrom {
		at := item(child(field, "valuesFrom"), i)
		if from == (v1alpha1.ValuesFrom{}) {
			r.fail(at, "needs a configMapKeyRef or a secretKeyRef")
		}
		if ref := from.ConfigMapKeyRef; ref != nil {
			r.checkReference(child(at, "configMapKeyRef"), ref.Namespace, ref.Name)
		}
		if ref := from.SecretKeyRef; ref != nil {
			r.checkReference(child(at, "secretKeyRef"), ref.Namespace, ref.Name)
		}
	}
}

func (r *report) checkReference(field, namespace, name string) {
	r.required(child(field, "name"), name)
	r.validIfSet(child(field, "name"), name, validation.IsDNS1123Subdomain)
	r.validIfSet(child(field, "namespace"), namespace, validation.IsDNS1123Label)
}

func (r *report) checkComparePatch(field string, patch v1alpha1.ComparePatch) {
	if len(patch.Name) > maxPatternLength {
		r.fail(child(field, "name"), "has %d characters, and the limit is %d", len(patch.Name), maxPatternLength)
	} else if _, err := syntax.Parse(patch.Name, syntax.Perl); err != nil {
		r.fail(child(field, "name"), "must be a name or a regular expression: %v", err)
	}
	for i, pointer := range patch.JSONPointers {
		r.checkPointer(item(child(field, "jsonPointers"), i), pointer)
	}
	for i, operation := range patch.Operations {
		at := item(child(field, "operations"), i)
		if oneOf(r, child(at, "op"), operation.Op, "remove", v1alpha1.IgnoreOp, "add", "replace", "test") && operation.Op != v1alpha1.IgnoreOp {
			r.checkPointer(child(at, "path"), operation.Path)
		}
	}
}

func (r *report) checkPointer(field, pointer string) {
	if !strings.HasPrefix(pointer, "/") {
		r.fail(field, "must be a JSON pointer such as /spec/replicas, not %.60q", pointer)
	}
}

func (r *report) validIfSet(field, value string, rule func(string) []string) {
	if value != "" {
		r.valid(field, value, rule)
	}
}

// Inert names the fields, set for any cluster, that mean nothing without a stored Helm release.
func Inert(settings *v1alpha1.BundleSettings) []string {
	set := map[string]bool{}
	note := func(options *v1alpha1.BundleDeploymentOptions) {
		if helm := options.Helm; helm != nil {
			set["helm.atomic"] = set["helm.atomic"] || helm.Atomic
			set["helm.maxHistory"] = set["helm.maxHistory"] || helm.MaxHistory != 0
			set["helm.waitForJobs"] = set["helm.waitForJobs"] || helm.WaitForJobs
		}
		if drift := options.CorrectDrift; drift != nil && drift.KeepFailHistory {
			set["correctDrift.keepFailHistory"] = true
		}
	}
	note(&settings.BundleDeploymentOptions)
	for i := range settings.Targets {
		note(&settings.Targets[i].BundleDeploymentOptions)
	}
	maps.DeleteFunc(set, func(_ string, isSet bool) bool { return !isSet })
	return slices.Sorted(maps.Keys(set))
}
