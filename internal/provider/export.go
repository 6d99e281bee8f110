package provider

import (
	"context"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	conditionsv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/third_party/conditions/apis/conditions/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kcp-tender/tender/internal/poll"
)

// A view is an export with what it serves and to whom, as read at one time.
type view struct {
	export  *apisv1alpha1.APIExport
	schemas []*apisv1alpha1.APIResourceSchema
	// missing are the schemas that the export names but the workspace lacks.
	missing []string
	tenants tenants
}

// view reads the named export. If only its tenants cannot be read, it returns the rest with the error.
func (w *workspace) view(ctx context.Context, name string) (*view, error) {
	export, err := w.requireExport(ctx, name)
	if err != nil {
		return nil, err
	}
	v := &view{export: export}
	for _, name := range export.Spec.LatestResourceSchemas {
		switch s, err := w.schema(ctx, name); {
		case err != nil:
			return nil, err
		case s == nil:
			v.missing = append(v.missing, name)
		default:
			v.schemas = append(v.schemas, s)
		}
	}
	v.tenants, err = w.tenants(ctx, export)
	return v, err
}

func (w *workspace) requireExport(ctx context.Context, name string) (*apisv1alpha1.APIExport, error) {
	export, err := w.export(ctx, name)
	if err == nil && export == nil {
		err = fmt.Errorf("workspace %s has no export %q: `tender status` lists those it has", w.path, name)
	}
	return export, err
}

// schema returns the named schema, or nil if there is none.
func (w *workspace) schema(ctx context.Context, name string) (*apisv1alpha1.APIResourceSchema, error) {
	s := &apisv1alpha1.APIResourceSchema{ObjectMeta: named(name)}
	if found, err := w.find(ctx, s); !found {
		return nil, err
	}
	return s, nil
}

// servedName returns the name of the schema with which export serves "<plural>.<group>", or ""; export may be nil.
func servedName(export *apisv1alpha1.APIExport, resource string) string {
	if export == nil {
		return ""
	}
	for _, name := range export.Spec.LatestResourceSchemas {
		if resourceOf(name) == resource {
			return name
		}
	}
	return ""
}

// finishExport waits until tenants can bind an export, records its identity and gives it an endpoint slice.
func (w *workspace) finishExport(ctx context.Context, name string) error {
	var hash string
	err := poll.Until(ctx, func(ctx context.Context) (string, error) {
		export, err := w.requireExport(ctx, name)
		if err != nil {
			return "", err
		}
		if hash = export.Status.IdentityHash; hash == "" {
			return "kcp has not given export " + name + " an identity", nil
		}
		return "", nil
	})
	if err != nil {
		return err
	}
	if err := w.recordIdentity(ctx, name, hash); err != nil {
		return err
	}
	return w.ensureSlice(ctx, name)
}

func isTrue(conditions conditionsv1alpha1.Conditions, conditionType conditionsv1alpha1.ConditionType) bool {
	for _, condition := range conditions {
		if condition.Type == conditionType {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}
