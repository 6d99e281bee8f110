// Package served puts imported schemas into service on a real kcp, for tests.
package served

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/internal/schema/schematest"
	"github.com/kcp-tender/tender/test/framework"
)

const exportName = "imported"

// Decode returns the documents in a stream of YAML or JSON.
func Decode[T any](t *testing.T, stream string) []*T {
	t.Helper()
	var documents []*T
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(stream), 4096); ; {
		var document T
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents
		}
		require.NoError(t, err)
		documents = append(documents, &document)
	}
}

// Import runs `tender schema import` and returns what it printed.
func Import(t *testing.T, args ...string) []*apisv1alpha1.APIResourceSchema {
	t.Helper()
	return Decode[apisv1alpha1.APIResourceSchema](t, framework.Tender(t, append([]string{"schema", "import"}, args...)...).Succeeds(t))
}

// Tenant is a workspace that is bound to some schemas.
type Tenant struct {
	client  dynamic.Interface
	schemas map[kubeschema.GroupKind]*apisv1alpha1.APIResourceSchema
}

// Bind exports the schemas from a new workspace, and binds them in another.
func Bind(t *testing.T, schemas ...*apisv1alpha1.APIResourceSchema) *Tenant {
	t.Helper()
	provider, workspace := framework.NewWorkspace(t), framework.NewWorkspace(t)
	config := rest.CopyConfig(workspace.Config)
	config.QPS = -1
	tenant := &Tenant{client: dynamic.NewForConfigOrDie(config), schemas: map[kubeschema.GroupKind]*apisv1alpha1.APIResourceSchema{}}
	export := &apisv1alpha1.APIExport{ObjectMeta: metav1.ObjectMeta{Name: exportName}}
	for _, s := range schemas {
		stored := s.DeepCopy()
		require.NoError(t, provider.Client.Create(t.Context(), stored))
		require.True(t, schema.Equal(s, stored), "kcp changed %s", s.Name)
		export.Spec.LatestResourceSchemas = append(export.Spec.LatestResourceSchemas, s.Name)
		tenant.schemas[kubeschema.GroupKind{Group: s.Spec.Group, Kind: s.Spec.Names.Kind}] = s
	}
	require.NoError(t, provider.Client.Create(t.Context(), export))
	ctx, cancel := context.WithTimeout(t.Context(), framework.Patience)
	defer cancel()
	require.NoError(t, kcp.Bind(ctx, workspace.Config, binding.Reference{Path: provider.Path, Export: exportName}))
	for kind, s := range tenant.schemas {
		framework.Eventually(t, s.Name+" is served", func(ctx context.Context) error {
			_, err := tenant.resource(kind.WithVersion(schema.StorageVersion(s))).List(ctx, metav1.ListOptions{})
			return err
		})
	}
	return tenant
}

func (w *Tenant) resource(kind kubeschema.GroupVersionKind) dynamic.ResourceInterface {
	s := w.schemas[kind.GroupKind()]
	resource := w.client.Resource(kind.GroupVersion().WithResource(s.Spec.Names.Plural))
	if s.Spec.Scope == "Cluster" {
		return resource
	}
	return resource.Namespace(metav1.NamespaceDefault)
}

// Create creates an object as kubectl does, refusing unknown fields.
func (w *Tenant) Create(t *testing.T, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return w.resource(object.GroupVersionKind()).Create(t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
}

// Apply writes an object by server-side apply.
func (w *Tenant) Apply(t *testing.T, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return w.resource(object.GroupVersionKind()).Apply(t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "test"})
}

// RequireStoredWhole writes an object and its status, reads it back, and requires every value to be there.
func (w *Tenant) RequireStoredWhole(t *testing.T, sent *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	resource := w.resource(sent.GroupVersionKind())
	stored, err := w.Create(t, sent)
	require.NoError(t, err, "%s", schematest.JSON(t, sent))
	if status, ok := sent.Object["status"]; ok {
		stored.Object["status"] = status
		_, err = resource.UpdateStatus(t.Context(), stored, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
		require.NoError(t, err)
	}
	stored, err = resource.Get(t.Context(), stored.GetName(), metav1.GetOptions{})
	require.NoError(t, err)
	require.Empty(t, schematest.Missing(sent.Object, stored.Object, ""), "sent %s\nstored %s", schematest.JSON(t, sent), schematest.JSON(t, stored))
	return stored
}
