package project

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/glob"
)

// The limits on a project, which is read for each comparison of each of its Applications.
const (
	maxPatterns = 2000
	maxWindows  = 100
)

// Faults describes each rule of a project that cannot be read.
func Faults(spec *argov1.AppProjectSpec) (faults []string) {
	if err := checkPatterns(spec); err != nil {
		return []string{fmt.Sprintf("no Application can use this project: %v", err)}
	}
	for i, w := range spec.SyncWindows {
		if w == nil {
			continue
		}
		if len(w.Applications)+len(w.Namespaces)+len(w.Clusters) == 0 {
			faults = append(faults, fmt.Sprintf("spec.syncWindows[%d] applies to nothing: give it applications, namespaces or clusters", i))
		} else if _, err := readWindow(w); err != nil {
			faults = append(faults, fmt.Sprintf("spec.syncWindows[%d] blocks the syncs that it applies to: %v", i, err))
		}
	}
	for i, key := range spec.SignatureKeys {
		if _, valid := idOf(key); !valid {
			faults = append(faults, fmt.Sprintf("spec.signatureKeys[%d] matches no key: give 16 or 40 hexadecimal digits", i))
		}
	}
	return faults
}

// Unsupported names the fields of a project that have no effect.
func Unsupported(project *argov1.AppProject) (fields []string) {
	var roles, withTokens []string
	for _, role := range project.Spec.Roles {
		roles = append(roles, role.Name)
		if len(role.JWTTokens) > 0 {
			withTokens = append(withTokens, role.Name)
		}
	}
	add := func(field string, names []string) {
		if len(names) > 0 {
			fields = append(fields, fmt.Sprintf("%s (%s)", field, strings.Join(names, ", ")))
		}
	}
	add("spec.roles", roles)
	add("spec.roles[].jwtTokens", withTokens)
	add("status.jwtTokensByRole", slices.Sorted(maps.Keys(project.Status.JWTTokensByRole)))
	return fields
}

// checkPatterns fails for a pattern that cannot be read: it may have been meant to forbid anything.
func checkPatterns(spec *argov1.AppProjectSpec) error {
	if len(spec.SyncWindows) > maxWindows {
		return fmt.Errorf("it has more than the limit of %d sync windows", maxWindows)
	}
	names := namePatterns(spec)
	if len(names)+len(spec.SourceRepos) > maxPatterns {
		return fmt.Errorf("it has more than the limit of %d patterns", maxPatterns)
	}
	for _, pattern := range names {
		if _, err := glob.Name(pattern); err != nil {
			return err
		}
	}
	for _, entry := range spec.SourceRepos {
		if _, err := repositoryGlob(strings.TrimPrefix(entry, "!")); err != nil {
			return err
		}
	}
	return nil
}

func namePatterns(spec *argov1.AppProjectSpec) []string {
	patterns := slices.Clone(spec.SourceNamespaces)
	for _, d := range spec.Destinations {
		patterns = append(patterns, d.Server, d.Name, d.Namespace)
	}
	for _, kind := range slices.Concat(spec.ClusterResourceWhitelist, spec.ClusterResourceBlacklist,
		spec.NamespaceResourceWhitelist, spec.NamespaceResourceBlacklist) {
		patterns = append(patterns, kind.Group, kind.Kind)
	}
	for _, w := range spec.SyncWindows {
		if w != nil {
			patterns = append(patterns, slices.Concat(w.Applications, w.Namespaces, w.Clusters)...)
		}
	}
	if spec.OrphanedResources != nil {
		for _, key := range spec.OrphanedResources.Ignore {
			patterns = append(patterns, key.Group, key.Kind, key.Name)
		}
	}
	return patterns
}
