package applicationset

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

const (
	setKind = "ApplicationSet"
	// notifiedAnnotation is where Argo CD's notifier remembers what it has sent.
	notifiedAnnotation = "notified.notifications.argoproj.io"
)

// define makes app what the set asks for, given what its template generated. app is new, or a copy of a live one.
func define(app, generated *argov1.Application, set *argov1.ApplicationSet) {
	var preserved argov1.ApplicationPreservedFields
	if set.Spec.PreservedFields != nil {
		preserved = *set.Spec.PreservedFields
	}
	app.Namespace, app.Name = generated.Namespace, generated.Name
	app.Labels = restored(app.Labels, generated.Labels, preserved.Labels)
	app.Annotations = restored(app.Annotations, generated.Annotations, append([]string{notifiedAnnotation}, preserved.Annotations...))

	finalizers := generated.Finalizers
	if policy := set.Spec.SyncPolicy; len(finalizers) == 0 && (policy == nil || !policy.PreserveResourcesOnDeletion) {
		finalizers = []string{argov1.ResourcesFinalizerName}
	}
	app.Finalizers = slices.DeleteFunc(app.Finalizers, func(name string) bool { return !isHookFinalizer(name) && !slices.Contains(finalizers, name) })
	for _, name := range finalizers {
		// The Application controller adds and removes those of hooks, and would fight a template over them.
		if !isHookFinalizer(name) && !slices.Contains(app.Finalizers, name) {
			app.Finalizers = append(app.Finalizers, name)
		}
	}

	if !metav1.IsControlledBy(app, set) {
		app.OwnerReferences = append(
			slices.DeleteFunc(app.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == setKind && owner.Name == set.Name }),
			*metav1.NewControllerRef(set, argov1.GroupVersion.WithKind(setKind)))
	}

	app.Spec = generated.Spec
	if isRolling(set) && app.Spec.SyncPolicy != nil {
		policy := *app.Spec.SyncPolicy
		policy.Automated = nil
		app.Spec.SyncPolicy = &policy
	}
}

// restored returns the template's labels or annotations, with the live values of preserved keys.
func restored(live, template map[string]string, preserved []string) map[string]string {
	result := map[string]string{}
	for key, value := range template {
		if !belongsToOthers(key) {
			result[key] = value
		}
	}
	for key, value := range live {
		if belongsToOthers(key) || slices.Contains(preserved, key) {
			result[key] = value
		}
	}
	return result
}

// belongsToOthers reports whether a label or annotation is never a template's to set or remove.
func belongsToOthers(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return key == argov1.AnnotationKeyRefresh || key == corev1.LastAppliedConfigAnnotation || strings.HasSuffix("."+domain, ".kcp.io")
}

func isHookFinalizer(name string) bool {
	return strings.HasPrefix(name, "pre-delete-finalizer.argocd.argoproj.io") || strings.HasPrefix(name, "post-delete-finalizer.argocd.argoproj.io")
}

// needsCluster reports whether a finalizer waits for work at the Application's destination.
func needsCluster(finalizer string) bool {
	return isHookFinalizer(finalizer) || strings.HasPrefix(finalizer, argov1.ResourcesFinalizerName)
}

// redefined returns live as the set asks for it. It shares the rest with live, so it is only for comparing.
func redefined(live, generated *argov1.Application, set *argov1.ApplicationSet) *argov1.Application {
	app := &argov1.Application{ObjectMeta: *live.ObjectMeta.DeepCopy()}
	define(app, generated, set)
	return app
}

// sameDefinition compares all that define sets.
func sameDefinition(a, b *argov1.Application) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && slices.Equal(a.Finalizers, b.Finalizers) &&
		equality.Semantic.DeepEqual(a.OwnerReferences, b.OwnerReferences) && sameJSON(a.Spec, b.Spec)
}

// sameJSON is not misled by the spelling of embedded JSON, such as that of valuesObject.
func sameJSON[T any](a, b T) bool {
	if reflect.DeepEqual(a, b) {
		return true
	}
	var trees [2]any
	for i, value := range []T{a, b} {
		if data, err := json.Marshal(value); err != nil || json.Unmarshal(data, &trees[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(trees[0], trees[1])
}

// validate returns the Applications that can be stored, and what is wrong with the others.
func validate(generated []*argov1.Application) (valid []*argov1.Application, problems []string) {
	seen := make(map[string]bool, len(generated))
	for _, app := range generated {
		faults := validation.ValidateObjectMeta(&app.ObjectMeta, true, validation.NameIsDNSSubdomain, field.NewPath("metadata"))
		// Maps are checked in no fixed order, and a message that changes is a write.
		slices.SortFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
		switch {
		case len(faults) > 0:
			problems = append(problems, fmt.Sprintf("the Application %.100q is invalid: %v", app.Name, faults[0]))
		case seen[app.Name]:
			problems = append(problems, fmt.Sprintf("duplicate name %s: the template's metadata.name must differ for each set of parameters", app.Name))
		default:
			valid = append(valid, app)
			seen[app.Name] = true
		}
	}
	return valid, problems
}

// policyOf says what a set may do to an Application that exists.
func policyOf(set *argov1.ApplicationSet) (updates, deletes bool) {
	if set.Spec.SyncPolicy == nil || set.Spec.SyncPolicy.ApplicationsSync == nil {
		return true, true
	}
	policy := *set.Spec.SyncPolicy.ApplicationsSync
	all := policy == argov1.ApplicationsSyncPolicySync
	return all || policy == argov1.ApplicationsSyncPolicyCreateUpdate, all || policy == argov1.ApplicationsSyncPolicyCreateDelete
}
