package directive

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// The annotations that say when an object is applied.
const (
	WaveAnnotation         = "argocd.argoproj.io/sync-wave"
	HookAnnotation         = "argocd.argoproj.io/hook"
	DeletePolicyAnnotation = "argocd.argoproj.io/hook-delete-policy"

	helmHookAnnotation         = "helm.sh/hook"
	helmWeightAnnotation       = "helm.sh/hook-weight"
	helmDeletePolicyAnnotation = "helm.sh/hook-delete-policy"
)

// The phases of an Application's deletion.
const (
	PreDelete  argov1.SyncPhase = "PreDelete"
	PostDelete argov1.SyncPhase = "PostDelete"
)

// DeletePolicy says when a hook's object is deleted.
type DeletePolicy string

// The delete policies.
const (
	BeforeHookCreation DeletePolicy = "BeforeHookCreation"
	HookSucceeded      DeletePolicy = "HookSucceeded"
	HookFailed         DeletePolicy = "HookFailed"
)

// IsHook reports whether an object is left out of comparisons and of pruning. A hook may have no phase, and then never runs.
func IsHook(obj metav1.Object) bool {
	// Helm's crd-install marks an ordinary resource that has to come first.
	return len(list(obj, HookAnnotation)) > 0 ||
		slices.ContainsFunc(list(obj, helmHookAnnotation), func(name string) bool { return name != "crd-install" })
}

// Phases returns those in which a hook runs. Helm's annotation counts only if Argo CD's is absent.
func Phases(hook metav1.Object) (phases []argov1.SyncPhase) {
	names, phaseOf := list(hook, HookAnnotation), argoPhase
	if len(names) == 0 {
		names, phaseOf = list(hook, helmHookAnnotation), helmPhase
	}
	if slices.Contains(names, string(argov1.HookTypeSkip)) {
		return nil
	}
	for _, name := range names {
		if phase := phaseOf(name); phase != "" && !slices.Contains(phases, phase) {
			phases = append(phases, phase)
		}
	}
	return phases
}

func argoPhase(name string) argov1.SyncPhase {
	switch phase := argov1.SyncPhase(name); phase {
	case argov1.SyncPhasePreSync, argov1.SyncPhaseSync, argov1.SyncPhasePostSync, argov1.SyncPhaseSyncFail, PreDelete, PostDelete:
		return phase
	}
	return ""
}

func helmPhase(name string) argov1.SyncPhase {
	switch name {
	case "pre-install", "pre-upgrade":
		return argov1.SyncPhasePreSync
	case "post-install", "post-upgrade":
		return argov1.SyncPhasePostSync
	case "pre-delete":
		return PreDelete
	case "post-delete":
		return PostDelete
	}
	return ""
}

// HasPolicy reports whether a hook has a delete policy. One that names none has BeforeHookCreation.
func HasPolicy(hook metav1.Object, policy DeletePolicy) bool {
	var policies []DeletePolicy
	for _, name := range slices.Concat(list(hook, DeletePolicyAnnotation), list(hook, helmDeletePolicyAnnotation)) {
		if named := policyOf(name); named != "" {
			policies = append(policies, named)
		}
	}
	return slices.Contains(policies, policy) || len(policies) == 0 && policy == BeforeHookCreation
}

func policyOf(name string) DeletePolicy {
	switch DeletePolicy(name) {
	case BeforeHookCreation, "before-hook-creation":
		return BeforeHookCreation
	case HookSucceeded, "hook-succeeded":
		return HookSucceeded
	case HookFailed, "hook-failed":
		return HookFailed
	}
	return ""
}

// Wave returns an object's wave, or its weight as a Helm hook, or 0.
func Wave(obj metav1.Object) int64 {
	for _, annotation := range []string{WaveAnnotation, helmWeightAnnotation} {
		if wave, err := parseWave(obj.GetAnnotations()[annotation]); err == nil {
			return wave
		}
	}
	return 0
}

// parseWave keeps to 32 bits, so that there is always a wave after the last.
func parseWave(text string) (int64, error) { return strconv.ParseInt(strings.TrimSpace(text), 10, 32) }

// Unsupported names what an object's annotations ask for in vain.
func Unsupported(obj metav1.Object) (asked []string) {
	note := func(annotation, value string) { asked = append(asked, fmt.Sprintf("%s: %.40s", annotation, value)) }
	if wave, set := obj.GetAnnotations()[WaveAnnotation]; set {
		if _, err := parseWave(wave); err != nil {
			note(WaveAnnotation, wave)
		}
	}
	for _, name := range list(obj, HookAnnotation) {
		if argoPhase(name) == "" && name != string(argov1.HookTypeSkip) {
			note(HookAnnotation, name)
		}
	}
	for _, name := range list(obj, DeletePolicyAnnotation) {
		if policyOf(name) == "" {
			note(DeletePolicyAnnotation, name)
		}
	}
	for _, option := range Options(nil).For(obj).Unsupported() {
		note(SyncOptionsAnnotation, option)
	}
	for _, option := range list(obj, CompareOptionsAnnotation) {
		if option != ignoreExtraneous {
			note(CompareOptionsAnnotation, option)
		}
	}
	return asked
}
