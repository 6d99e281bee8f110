package schema

import (
	"fmt"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

var widgetOptions = Options{Group: "example.com", Version: "v1", Kind: "Widget"}

// widgetCRD returns a CRD whose spec has the given schema, in YAML's flow style.
func widgetCRD(spec string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: %s
`, spec)
}

func importText(text string, options Options) (*Result, error) {
	return Import([]Source{{Name: "in.yaml", Data: []byte(text)}}, options)
}

func mustImport(t *testing.T, text string, options Options) *Result {
	t.Helper()
	result, err := importText(text, options)
	require.NoError(t, err)
	for _, s := range result.Schemas {
		require.NoError(t, Validate(s))
	}
	return result
}

func widgetSchema(t *testing.T, spec string) *apisv1alpha1.APIResourceSchema {
	t.Helper()
	result := mustImport(t, widgetCRD(spec), Options{})
	require.Empty(t, result.Notes)
	return result.Schemas[0]
}

func checkerFor(t *testing.T, s *apisv1alpha1.APIResourceSchema) *Checker {
	t.Helper()
	checker, err := NewChecker(s)
	require.NoError(t, err)
	return checker
}

func widget(spec any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: object{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": object{"name": "w"}, "spec": spec}}
}

func parse(t *testing.T, text string) any {
	t.Helper()
	var value any
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func storedRoot(t *testing.T, s *apisv1alpha1.APIResourceSchema) *props {
	t.Helper()
	version, _ := versionNamed(s, StorageVersion(s))
	root, err := rootOf(version)
	require.NoError(t, err)
	return root
}

func schemaNames(result *Result) []string {
	var list []string
	for _, s := range result.Schemas {
		list = append(list, s.Name)
	}
	return list
}
