package targeting

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/values"
)

// merge lays a customization over options, and takes its memory.
func merge(options, over *v1alpha1.BundleDeploymentOptions) error {
	override(&options.DefaultNamespace, over.DefaultNamespace)
	override(&options.TargetNamespace, over.TargetNamespace)
	override(&options.ServiceAccount, over.ServiceAccount)
	override(&options.CreateNamespace, over.CreateNamespace)
	override(&options.ForceSyncGeneration, over.ForceSyncGeneration)
	override(&options.CorrectDrift, over.CorrectDrift)
	override(&options.KeepResources, over.KeepResources)
	override(&options.DeleteNamespace, over.DeleteNamespace)
	override(&options.DeleteCRDResources, over.DeleteCRDResources)
	addKeys(&options.NamespaceLabels, over.NamespaceLabels)
	addKeys(&options.NamespaceAnnotations, over.NamespaceAnnotations)
	addItems(&options.DownstreamResources, over.DownstreamResources, func(a, b v1alpha1.DownstreamResource) bool {
		return strings.EqualFold(a.Kind, b.Kind) && a.Name == b.Name
	})
	if over.YAML != nil {
		yaml := ensure(&options.YAML)
		yaml.Overlays = append(yaml.Overlays, over.YAML.Overlays...)
	}
	if over.Kustomize != nil {
		override(&ensure(&options.Kustomize).Dir, over.Kustomize.Dir)
	}
	if over.Diff != nil {
		addItems(&ensure(&options.Diff).ComparePatches, over.Diff.ComparePatches, func(a, b v1alpha1.ComparePatch) bool {
			return a.APIVersion == b.APIVersion && a.Kind == b.Kind && a.Namespace == b.Namespace && a.Name == b.Name
		})
	}
	if over.IgnoreOptions != nil {
		addItems(&ensure(&options.IgnoreOptions).Conditions, over.IgnoreOptions.Conditions, maps.Equal)
	}
	if over.Helm != nil {
		return mergeHelm(ensure(&options.Helm), over.Helm)
	}
	return nil
}

func mergeHelm(helm, over *v1alpha1.HelmOptions) (err error) {
	override(&helm.Chart, over.Chart)
	override(&helm.Repo, over.Repo)
	override(&helm.Version, over.Version)
	override(&helm.ReleaseName, over.ReleaseName)
	override(&helm.TimeoutSeconds, over.TimeoutSeconds)
	override(&helm.MaxHistory, over.MaxHistory)
	override(&helm.Force, over.Force)
	override(&helm.TakeOwnership, over.TakeOwnership)
	override(&helm.WaitForJobs, over.WaitForJobs)
	override(&helm.Atomic, over.Atomic)
	override(&helm.DisablePreProcess, over.DisablePreProcess)
	override(&helm.DisableDNS, over.DisableDNS)
	override(&helm.SkipSchemaValidation, over.SkipSchemaValidation)
	override(&helm.DisableDependencyUpdate, over.DisableDependencyUpdate)
	addKeys(&helm.TemplateValues, over.TemplateValues)
	addItems(&helm.ValuesFrom, over.ValuesFrom, func(a, b v1alpha1.ValuesFrom) bool { return reflect.DeepEqual(a, b) })
	helm.ValuesFiles = append(helm.ValuesFiles, over.ValuesFiles...)
	if over.Values == nil {
		return nil
	}
	base, err := values.FromRaw(helm.Values)
	if err != nil {
		return err
	}
	more, err := values.FromRaw(over.Values)
	if err != nil {
		return err
	}
	helm.Values, err = values.ToRaw(values.Merge(base, more))
	return err
}

// override keeps the field unless the new value is set. So a flag can only be turned on.
func override[T comparable](field *T, value T) {
	*field = cmp.Or(value, *field)
}

func ensure[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

func addKeys(field *map[string]string, more map[string]string) {
	if *field == nil {
		*field = more
		return
	}
	maps.Copy(*field, more)
}

// addItems appends items, and drops the earlier ones that they stand in for.
func addItems[T any](field *[]T, more []T, same func(a, b T) bool) {
	kept := slices.DeleteFunc(*field, func(old T) bool {
		return slices.ContainsFunc(more, func(item T) bool { return same(old, item) })
	})
	*field = append(kept, more...)
}
