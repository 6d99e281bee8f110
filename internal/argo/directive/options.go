// Package directive reads what sync options and annotations ask of a sync: hooks, waves and options. It is pure.
package directive

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The annotations that hold options.
const (
	SyncOptionsAnnotation    = "argocd.argoproj.io/sync-options"
	CompareOptionsAnnotation = "argocd.argoproj.io/compare-options"

	helmPolicyAnnotation = "helm.sh/resource-policy"
)

// The options that are on or off.
const (
	ApplyOutOfSyncOnly          = "ApplyOutOfSyncOnly"
	CreateNamespace             = "CreateNamespace"
	Delete                      = "Delete"
	FailOnSharedResource        = "FailOnSharedResource"
	Force                       = "Force"
	Prune                       = "Prune"
	PruneLast                   = "PruneLast"
	Replace                     = "Replace"
	RespectIgnoreDifferences    = "RespectIgnoreDifferences"
	ServerSideApply             = "ServerSideApply"
	SkipDryRunOnMissingResource = "SkipDryRunOnMissingResource"
	Validate                    = "Validate"
)

const (
	prunePropagation = "PrunePropagationPolicy"
	ignoreExtraneous = "IgnoreExtraneous"
)

// Options are settings of the form Name=value. Of two with one name, the later counts.
type Options []string

// For returns the options with those of an object's annotation after them.
func (o Options) For(obj metav1.Object) Options {
	return slices.Concat(o, list(obj, SyncOptionsAnnotation))
}

// On reports whether an option that is off by default has been turned on.
func (o Options) On(name string) bool { return o.value(name) == "true" }

// Allows reports whether an option that is on by default has been left on. Any
// value but true turns it off, so that Prune=confirm or a slip of the pen deletes nothing.
func (o Options) Allows(name string) bool { return o.value(name) == "" || o.On(name) }

// Propagation says how pruning treats an object's dependents.
func (o Options) Propagation() metav1.DeletionPropagation {
	switch o.value(prunePropagation) {
	case "background":
		return metav1.DeletePropagationBackground
	case "orphan":
		return metav1.DeletePropagationOrphan
	}
	return metav1.DeletePropagationForeground
}

// Unsupported returns the options that do not do what they say.
func (o Options) Unsupported() []string {
	return slices.DeleteFunc(slices.Clone(o), func(option string) bool {
		switch name, value := split(option); name {
		case ServerSideApply:
			return value == "true" // Every apply is one.
		case prunePropagation:
			return value == "foreground" || value == "background" || value == "orphan"
		case ApplyOutOfSyncOnly, CreateNamespace, Delete, FailOnSharedResource, Force, Prune, PruneLast,
			Replace, RespectIgnoreDifferences, SkipDryRunOnMissingResource, Validate:
			return value == "true" || value == "false"
		}
		return false
	})
}

func (o Options) value(name string) string {
	for _, option := range slices.Backward(o) {
		if key, value := split(option); key == name {
			return value
		}
	}
	return ""
}

func split(option string) (name, value string) {
	name, value, _ = strings.Cut(option, "=")
	return strings.TrimSpace(name), strings.ToLower(strings.TrimSpace(value))
}

// IgnoresExtraneous reports whether an object that has left the sources may leave its Application Synced.
func IgnoresExtraneous(obj metav1.Object) bool {
	return slices.Contains(list(obj, CompareOptionsAnnotation), ignoreExtraneous)
}

// OutlivesApplication reports whether an object asks to stay when its Application is deleted.
func (o Options) OutlivesApplication(obj metav1.Object) bool {
	return !o.For(obj).Allows(Delete) || slices.Contains(list(obj, helmPolicyAnnotation), "keep")
}

// list returns the items of an annotation that is a list with commas.
func list(obj metav1.Object, annotation string) (items []string) {
	for item := range strings.SplitSeq(obj.GetAnnotations()[annotation], ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
