package bundle

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
)

// Check returns the Mistakes in a Bundle's settings, wherever they came from, or nil.
func Check(settings *v1alpha1.BundleSettings, chosen []v1alpha1.GitTarget) error {
	r := newReport("")
	r.checkSettings(settings)
	r.checkTargets("targetRestrictions", chosen)
	r.checkSize(settings)
	if len(r.mistakes) > 0 {
		return r.mistakes
	}
	return nil
}

func (r *report) checkRepo(spec *v1alpha1.GitRepoSpec) {
	r.atMost("spec.paths", len(spec.Paths), MaxBundles)
	r.checkTargets("spec.targets", spec.Targets)
	r.validIfSet("spec.targetNamespace", spec.TargetNamespace, validation.IsDNS1123Label)
	r.validIfSet("spec.serviceAccount", spec.ServiceAccount, validation.IsDNS1123Subdomain)
}

func (r *report) checkFile(file *v1alpha1.FleetYAML) {
	if file.Name != "" {
		// The name is the value of a label too.
		r.valid("name", file.Name, validation.IsDNS1123Subdomain, validation.IsValidLabelValue)
	}
	r.checkLabels("labels", file.Labels)
	r.checkSettings(&file.BundleSettings)
	r.checkCustomizations("targetCustomizations", file.TargetCustomizations)
	r.checkTargets("overrideTargets", file.OverrideTargets)
	r.checkImageScans(file.ImageScans)
}

func (r *report) checkSettings(settings *v1alpha1.BundleSettings) {
	r.checkOptions("", &settings.BundleDeploymentOptions)
	r.checkCustomizations("targets", settings.Targets)
	if mode := settings.TargetCustomizationMode; mode != "" {
		oneOf(r, "targetCustomizationMode", mode, v1alpha1.TargetCustomizationModeFirstMatch, v1alpha1.TargetCustomizationModeAllMatches)
	}
	if settings.RolloutStrategy != nil {
		r.checkStrategy(settings.RolloutStrategy)
	}
	r.atMost("dependsOn", len(settings.DependsOn), MaxDependencies)
	for i, ref := range settings.DependsOn {
		field := item("dependsOn", i)
		if ref.Name == "" && ref.Selector == nil {
			r.fail(field, "needs a name or a selector")
		}
		r.checkSelector(child(field, "selector"), ref.Selector)
		for j, state := range ref.AcceptedStates {
			oneOf(r, item(child(field, "acceptedStates"), j), state, rollout.States()...)
		}
	}
}

func (r *report) checkSize(settings *v1alpha1.BundleSettings) {
	if encoded, err := json.Marshal(settings); err != nil {
		r.fail("", "%v", err)
	} else if len(encoded) > MaxSettingsBytes {
		r.fail("", "the options and values take %d KiB, and the limit is %d KiB; move values into the chart or to valuesFrom", len(encoded)>>10, MaxSettingsBytes>>10)
	}
}

func (r *report) checkCustomizations(list string, customizations []v1alpha1.BundleTarget) {
	r.atMost(list, len(customizations), MaxEntries)
	for i := range customizations {
		r.checkCriteria(item(list, i), customizations[i].ClusterCriteria)
		r.checkOptions(item(list, i), &customizations[i].BundleDeploymentOptions)
	}
}

func (r *report) checkTargets(list string, targets []v1alpha1.GitTarget) {
	r.atMost(list, len(targets), MaxEntries)
	for i, target := range targets {
		r.checkCriteria(item(list, i), target.ClusterCriteria)
	}
}

func (r *report) checkCriteria(field string, criteria v1alpha1.ClusterCriteria) {
	if criteria == (v1alpha1.ClusterCriteria{}) {
		r.warn(field, "matches no cluster, since it has no criteria; clusterSelector: {} matches all")
	}
	r.checkSelector(child(field, "clusterSelector"), criteria.ClusterSelector)
	r.checkSelector(child(field, "clusterGroupSelector"), criteria.ClusterGroupSelector)
}

func (r *report) checkSelector(field string, selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	r.checkLabels(child(field, "matchLabels"), selector.MatchLabels)
	for i, expression := range selector.MatchExpressions {
		at := item(child(field, "matchExpressions"), i)
		if !oneOf(r, child(at, "operator"), expression.Operator,
			metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist) {
			continue
		}
		if _, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: selector.MatchExpressions[i : i+1]}); err != nil {
			r.fail(at, "%v", err)
		}
	}
}

func (r *report) checkLabels(field string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		r.valid(child(field, key), key, validation.IsQualifiedName)
		r.valid(child(field, key), labels[key], validation.IsValidLabelValue)
	}
}

func (r *report) checkStrategy(strategy *v1alpha1.RolloutStrategy) {
	const field = "rolloutStrategy"
	r.checkMaxUnavailable(field, strategy.MaxUnavailable)
	r.checkAmount(child(field, "maxUnavailablePartitions"), strategy.MaxUnavailablePartitions)
	r.checkAmount(child(field, "autoPartitionSize"), strategy.AutoPartitionSize)
	if strategy.MaxNew != nil && *strategy.MaxNew <= 0 {
		r.warn(child(field, "maxNew"), "no cluster can get the bundle for the first time; use 1 or more")
	}
	r.atMost(child(field, "partitions"), len(strategy.Partitions), MaxEntries)
	for i, partition := range strategy.Partitions {
		at := item(child(field, "partitions"), i)
		r.checkCriteria(at, partition.ClusterCriteria)
		r.checkMaxUnavailable(at, partition.MaxUnavailable)
	}
}

func (r *report) checkMaxUnavailable(parent string, amount *intstr.IntOrString) {
	field := child(parent, "maxUnavailable")
	if r.checkAmount(field, amount) == 0 {
		r.warn(field, "with 0, a cluster that is ready is never updated; use 1 to update one at a time")
	}
}

// checkAmount returns what the amount allows of one thing, which is 1 if it is absent or wrong.
func (r *report) checkAmount(field string, amount *intstr.IntOrString) int {
	if amount == nil {
		return 1
	}
	allowed, err := rollout.Limit(*amount, 1)
	if err != nil {
		r.fail(field, "%v", err)
		return 1
	}
	return allowed
}

func (r *report) checkImageScans(scans []v1alpha1.ImageScanYAML) {
	r.atMost("imageScans", len(scans), MaxImageScans)
	for i, scan := range scans {
		field := item("imageScans", i)
		r.required(child(field, "image"), scan.Image)
		r.required(child(field, "tagName"), scan.TagName)
		if slices.ContainsFunc(scans[:min(i, MaxImageScans)], func(s v1alpha1.ImageScanYAML) bool { return s.TagName == scan.TagName }) {
			r.fail(child(field, "tagName"), "another scan has this name")
		}
		if scan.GitRepoName != "" {
			r.warn(child(field, "gitrepoName"), "has no effect: new tags are committed to the repository that holds this file")
		}
		if scan.Interval.Duration < 0 {
			r.fail(child(field, "interval"), "must not be negative")
		}
		if policy := scan.Policy.SemVer; policy != nil && policy.Range != "" {
			if _, err := semver.NewConstraint(policy.Range); err != nil {
				r.fail(child(field, "policy.semver.range"), "%q is not a range of versions such as 1.x or >=1.2.0", policy.Range)
			}
		}
		if policy := scan.Policy.Alphabetical; policy != nil && policy.Order != "" {
			oneOf(r, child(field, "policy.alphabetical.order"), strings.ToLower(policy.Order), "asc", "desc")
		}
	}
}

func (r *report) required(field, value string) {
	if value == "" {
		r.fail(field, "is required")
	}
}

func (r *report) atMost(field string, count, limit int) {
	if count > limit {
		r.fail(field, "has %d entries, and the limit is %d", count, limit)
	}
}

func (r *report) valid(field, value string, rules ...func(string) []string) {
	for _, rule := range rules {
		if faults := rule(value); len(faults) > 0 {
			fault, _, _ := strings.Cut(faults[0], " (e.g.")
			r.fail(field, "%.80q is not valid: %s", value, fault)
			return
		}
	}
}

func oneOf[T ~string](r *report, field string, value T, known ...T) bool {
	if slices.Contains(known, value) {
		return true
	}
	words := make([]string, len(known))
	for i, word := range known {
		words[i] = string(word)
	}
	r.fail(field, "unknown value %.60q; %s", value, choose(string(value), words))
	return false
}
