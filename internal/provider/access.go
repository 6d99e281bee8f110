package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kcp-tender/tender/internal/installation"
)

// Each role is granted by a binding of the same name.
const (
	controllerRole = "tender:controller"
	bindRole       = "tender:bind"
)

// publishedBindRole names the role that lets its subjects bind one published export.
func publishedBindRole(export string) string { return bindRole + ":" + export }

var (
	apisGroup = apisv1alpha1.SchemeGroupVersion.Group
	readVerbs = []string{"get", "list", "watch"}

	controllerAccount = rbacv1.Subject{
		Kind: rbacv1.ServiceAccountKind, Namespace: installation.Namespace, Name: installation.ServiceAccount,
	}
)

func rule(group, resource string, names []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names, Verbs: verbs}
}

// controllerRules are the controller's rights over exports. RBAC cannot limit `create` by name.
func controllerRules(exports []string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		rule(apisGroup, "apiexports/content", exports, "get", "list", "watch", "create", "update", "patch", "delete"),
		rule(apisGroup, "apiexportendpointslices", exports, readVerbs...),
		// To bring back a deleted slice.
		rule(apisGroup, "apiexportendpointslices", nil, "create"),
		rule(apisGroup, "apiexports", exports, "bind"),
	}
}

// controllerNamespaceRules are the controller's rights in its own namespace.
func controllerNamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		rule(corev1.GroupName, "secrets", []string{installation.AttestationSecret}, readVerbs...),
		rule(coordinationv1.GroupName, "leases", nil, "get", "list", "watch", "create", "update", "delete"),
		rule(corev1.GroupName, "configmaps", []string{installation.FirehoseConfigMap}, "get", "update"),
		rule(corev1.GroupName, "configmaps", nil, "create"),
	}
}

func tenantRules(exports []string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		rule(apisGroup, "apiexports", exports, "bind"),
		rule(tenancyv1alpha1.SchemeGroupVersion.Group, "workspacetypes", []string{installation.WorkspaceType}, "use"),
	}
}

func checkGroups(groups []string) error {
	for _, group := range groups {
		if group == "" || group != strings.TrimSpace(group) {
			return fmt.Errorf("--allow-bind %q is not a group's name: write it like team-a or system:authenticated", group)
		}
	}
	return nil
}

func groupSubjects(groups []string) []rbacv1.Subject {
	subjects := make([]rbacv1.Subject, len(groups))
	for i, group := range groups {
		subjects[i] = rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}
	}
	return subjects
}

// syncAccess makes the roles and the WorkspaceType cover exactly the installed exports. Each
// lists them after reading its object, so that of two installs at once the later write has both.
func (w *workspace) syncAccess(ctx context.Context) error {
	for name, rules := range map[string]func([]string) []rbacv1.PolicyRule{controllerRole: controllerRules, bindRole: tenantRules} {
		_, err := ensure(ctx, w, &rbacv1.ClusterRole{ObjectMeta: named(name)}, func(role *rbacv1.ClusterRole) error {
			exports, err := w.installed(ctx)
			// A rule that names no export would cover them all.
			if role.Rules = nil; len(exports) > 0 {
				role.Rules = rules(exports)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	blank := &tenancyv1alpha1.WorkspaceType{ObjectMeta: named(installation.WorkspaceType)}
	_, err := ensure(ctx, w, blank, func(t *tenancyv1alpha1.WorkspaceType) error {
		universal := tenancyv1alpha1.WorkspaceTypeReference{Path: "root", Name: "universal"}
		if t.ResourceVersion == "" {
			t.Spec.Extend.With = []tenancyv1alpha1.WorkspaceTypeReference{universal}
			t.Spec.DefaultChildWorkspaceType = &universal
		}
		exports, err := w.installed(ctx)
		t.Spec.DefaultAPIBindings = nil
		for _, export := range exports {
			t.Spec.DefaultAPIBindings = append(t.Spec.DefaultAPIBindings, tenancyv1alpha1.APIExportReference{Path: w.path.String(), Export: export})
		}
		return err
	})
	return err
}

// grant adds subjects to a cluster role's binding, and returns all the groups that it then has.
func (w *workspace) grant(ctx context.Context, role string, subjects ...rbacv1.Subject) ([]string, error) {
	granted, err := ensure(ctx, w, &rbacv1.ClusterRoleBinding{ObjectMeta: named(role)}, func(b *rbacv1.ClusterRoleBinding) error {
		b.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
		for _, subject := range subjects {
			if !slices.Contains(b.Subjects, subject) {
				b.Subjects = append(b.Subjects, subject)
			}
		}
		return nil
	})
	groups := []string{}
	for _, subject := range granted.Subjects {
		if subject.Kind == rbacv1.GroupKind {
			groups = append(groups, subject.Name)
		}
	}
	return groups, err
}

func (w *workspace) ensureControllerAccount(ctx context.Context) error {
	if err := createIfAbsent(ctx, w, &corev1.ServiceAccount{ObjectMeta: namedIn(installation.Namespace, installation.ServiceAccount)}); err != nil {
		return err
	}
	if _, err := w.grant(ctx, controllerRole, controllerAccount); err != nil {
		return err
	}
	name := namedIn(installation.Namespace, controllerRole)
	_, err := ensure(ctx, w, &rbacv1.Role{ObjectMeta: name}, func(role *rbacv1.Role) error {
		role.Rules = controllerNamespaceRules()
		return nil
	})
	if err != nil {
		return err
	}
	_, err = ensure(ctx, w, &rbacv1.RoleBinding{ObjectMeta: name}, func(b *rbacv1.RoleBinding) error {
		b.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: controllerRole}
		b.Subjects = []rbacv1.Subject{controllerAccount}
		return nil
	})
	return err
}
