package targeting

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// MaxOptionsBytes bounds the options of all of a bundle's clusters together, as JSON.
const MaxOptionsBytes = 64 << 20

// Target is a chosen cluster and what it gets.
type Target struct {
	Cluster Cluster
	// Customizations names those that apply, in order.
	Customizations []string
	// DoNotDeploy is set if one of them drops the cluster.
	DoNotDeploy bool
	// Options share no memory with the bundle's or with another target's.
	Options v1alpha1.BundleDeploymentOptions
	// Err says why the options could not be worked out. What the cluster has must stay.
	Err error
}

// Match returns the chosen clusters in the order given, each with its customizations merged into the bundle's options.
func Match(settings *v1alpha1.BundleSettings, chosen []v1alpha1.GitTarget, clusters []Cluster) ([]Target, error) {
	choosers := make([]Matcher, len(chosen))
	customizers := make([]Matcher, len(settings.Targets))
	var err error
	for i := range chosen {
		if choosers[i], err = NewMatcher(chosen[i].ClusterCriteria); err != nil {
			return nil, fmt.Errorf("target %d: %w", i, err)
		}
	}
	for i := range settings.Targets {
		if customizers[i], err = NewMatcher(settings.Targets[i].ClusterCriteria); err != nil {
			return nil, fmt.Errorf("customization %s: %w", CustomizationName(settings.Targets, i), err)
		}
	}
	var targets []Target
	size := 0
	for _, cluster := range clusters {
		if !slices.ContainsFunc(choosers, func(m Matcher) bool { return m.Matches(cluster) }) {
			continue
		}
		target := customize(settings, customizers, cluster)
		encoded, _ := json.Marshal(&target.Options)
		if size += len(encoded); size > MaxOptionsBytes {
			return nil, fmt.Errorf("the options of all clusters together are over the limit of %d MiB; move values into the chart", MaxOptionsBytes>>20)
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func customize(settings *v1alpha1.BundleSettings, customizers []Matcher, cluster Cluster) Target {
	target := Target{Cluster: cluster, Options: *settings.BundleDeploymentOptions.DeepCopy()}
	for i, matcher := range customizers {
		if !matcher.Matches(cluster) {
			continue
		}
		name := CustomizationName(settings.Targets, i)
		target.Customizations = append(target.Customizations, name)
		target.DoNotDeploy = target.DoNotDeploy || settings.Targets[i].DoNotDeploy
		if err := merge(&target.Options, settings.Targets[i].BundleDeploymentOptions.DeepCopy()); err != nil {
			target.Err = fmt.Errorf("customization %s: %w", name, err)
		}
		if settings.TargetCustomizationMode != v1alpha1.TargetCustomizationModeAllMatches {
			break
		}
	}
	return target
}

// CustomizationName is the name of the customization at a position, or the default for that position.
func CustomizationName(customizations []v1alpha1.BundleTarget, i int) string {
	if name := customizations[i].Name; name != "" {
		return name
	}
	return fmt.Sprintf("target%03d", i)
}

// Deployed returns the targets that no customization drops.
func Deployed(targets []Target) []Target {
	return slices.DeleteFunc(slices.Clone(targets), func(t Target) bool { return t.DoNotDeploy })
}

// DeploymentID names one version of a bundle as a cluster gets it. Equal files and options give an equal ID.
func DeploymentID(digest string, options *v1alpha1.BundleDeploymentOptions) string {
	// Reading the JSON back sorts the keys of helm.values, however they were stored.
	var sorted any
	encoded, _ := json.Marshal(options) // Only values that are not JSON fail, and no source of options yields those.
	if kjson.Unmarshal(encoded, &sorted) == nil {
		encoded, _ = json.Marshal(sorted)
	}
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%.16s:%x", digest, sum[:8])
}
