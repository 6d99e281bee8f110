package schema

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const definitionsFile = `
swagger: "2.0"
paths:
  /apis/example.com/v1/geese:
    post: {x-kubernetes-group-version-kind: {group: example.com, version: v1, kind: Goose}}
definitions:
  com.example.v1.Goose: &goose
    type: object
    x-kubernetes-group-version-kind: [{group: example.com, version: v1, kind: Goose}]
    properties: &fields
      apiVersion: {type: string}
      kind: {type: string}
      metadata: {$ref: "#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta", default: {}}
      spec: {$ref: "#/definitions/com.example.v1.Flight", default: {}}
  com.example.v1beta1.Goose:
    <<: *goose
    x-kubernetes-group-version-kind: [{group: example.com, version: v1beta1, kind: Goose}]
  com.example.v1.WishList:
    <<: *goose
    x-kubernetes-group-version-kind: [{group: example.com, version: v1, kind: WishList}]
  com.example.v1.GooseList:
    x-kubernetes-group-version-kind: [{group: example.com, version: v1, kind: GooseList}]
    properties: {apiVersion: {}, kind: {}, metadata: {}, items: {type: array}}
  com.example.v1.Flight:
    type: object
    x-kubernetes-group-version-kind: [{group: example.com, version: v1, kind: Flight}]
    properties: {to: {type: string, default: ""}, height: {type: integer, default: 100}}
  com.example.v1.Unused: {$ref: "#/definitions/Gone"}
  io.k8s.api.autoscaling.v1.Scale:
    <<: *goose
    x-kubernetes-group-version-kind: [{group: autoscaling, version: v1, kind: Scale}]
`

func TestOpenAPIGivesOnlyRealKinds(t *testing.T) {
	result := mustImport(t, definitionsFile, Options{})
	require.Equal(t, []string{"v1-1.geese.example.com", "v1-1.wishlists.example.com"}, schemaNames(result))
	goose := result.Schemas[0]
	require.Equal(t, apiextensionsv1.ClusterScoped, goose.Spec.Scope)
	require.Len(t, goose.Spec.Versions, 2)
	require.Equal(t, conversionNone, goose.Spec.Conversion.Strategy)
	require.JSONEq(t, `{"type": "object", "x-kubernetes-preserve-unknown-fields": true,
		"properties": {"to": {"type": "string"}, "height": {"type": "integer", "default": 100}}}`, jsonText(storedRoot(t, goose).Properties["spec"]))
}

func TestKindPicks(t *testing.T) {
	require.Equal(t, []string{"v1-1.wishlists.example.com"}, schemaNames(mustImport(t, definitionsFile, Options{Kind: "wishlist"})))

	flight := mustImport(t, definitionsFile, Options{Kind: "Flight"})
	require.Contains(t, storedRoot(t, flight.Schemas[0]).Properties["spec"].Properties, "height")

	two := widgetCRD("{type: object}") + "---\n" + strings.NewReplacer("Widget", "Gadget", "widget", "gadget").Replace(widgetCRD("{type: object}"))
	require.Len(t, mustImport(t, two, Options{}).Schemas, 2)
	require.Equal(t, []string{"v1-1.gadgets.example.com"}, schemaNames(mustImport(t, two, Options{Kind: "Gadget"})))
	_, err := importText(two, Options{Kind: "Gizmo"})
	require.EqualError(t, err, "in.yaml: found no Gizmo; give --kind one of: Gadget, Widget")
}

func TestOpenAPIv3(t *testing.T) {
	result := mustImport(t, `
openapi: 3.0.3
components:
  schemas:
    Base: {type: object, properties: {apiVersion: {type: string}, kind: {type: string}}}
    Policy:
      allOf:
      - $ref: "#/components/schemas/Base"
      - properties: {metadata: {type: object}, spec: {type: integer}}`, Options{Group: "example.com", Scope: "cluster"})
	require.Equal(t, []string{"v1alpha1-1.policies.example.com"}, schemaNames(result))
	require.Equal(t, apiextensionsv1.ClusterScoped, result.Schemas[0].Spec.Scope)
	require.Equal(t, "integer", storedRoot(t, result.Schemas[0]).Properties["spec"].Type)
}

func TestFileWinsOverFlags(t *testing.T) {
	result := mustImport(t, widgetCRD("{type: object}"), Options{Group: "other.example"})
	require.Equal(t, []string{"v1-1.widgets.example.com"}, schemaNames(result))
	require.Equal(t, []Note{{Kind: "Widget", Message: `--group other.example is not used: the file says "example.com"`}}, result.Notes)
}

func TestOutputImportsAsItself(t *testing.T) {
	first := mustImport(t, definitionsFile, Options{})
	first.Schemas[0].Name = RevisionName(first.Schemas[0], 7)
	var asYAML, asJSON bytes.Buffer
	require.NoError(t, WriteYAML(&asYAML, first.Schemas...))
	require.NoError(t, WriteJSON(&asJSON, first.Schemas...))
	for _, text := range []string{asYAML.String(), asJSON.String()} {
		again := mustImport(t, text, Options{})
		require.Equal(t, schemaNames(first), schemaNames(again))
		require.True(t, Equal(first.Schemas[0], again.Schemas[0]))
		require.Empty(t, DiffAll(first.Schemas, again.Schemas))
	}
}

func TestCRDThatKcpWouldRefuseIsMended(t *testing.T) {
	result := mustImport(t, widgetCRD(`{type: object, properties: {size: {type: integer, default: big, readOnly: true}, site: {type: string, format: uri}}}`), Options{})
	require.JSONEq(t, `{"type": "object", "properties": {"size": {"type": "integer"}, "site": {"type": "string", "format": "uri"}}}`,
		jsonText(storedRoot(t, result.Schemas[0]).Properties["spec"]))
	require.Len(t, result.Notes, 1)
	require.Equal(t, ".spec.size", result.Notes[0].Path)
}

func TestOldCRDKeepsUnknownFields(t *testing.T) {
	result := mustImport(t, `
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
spec:
  group: example.com
  version: v1
  names: {kind: Widget, plural: widgets}
  additionalPrinterColumns: [{name: Size, type: integer, JSONPath: .spec.size}]
  validation:
    openAPIV3Schema: {properties: {spec: {properties: {size: {type: integer}}}}}`, Options{})
	require.Equal(t, ".spec.size", result.Schemas[0].Spec.Versions[0].AdditionalPrinterColumns[0].JSONPath)
	checker := checkerFor(t, result.Schemas[0])
	require.Zero(t, checker.Check(widget(parse(t, "{size: 1, color: red}"))))
	require.NotEmpty(t, checker.Check(widget(parse(t, "{size: big}"))).Refused)
}

func TestConversionWebhooks(t *testing.T) {
	with := func(client string) *Result {
		return mustImport(t, widgetCRD("{type: object}")+`  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: `+client+"}}", Options{})
	}
	byURL := with(`{url: "https://hooks.example/convert"}`)
	require.Equal(t, "https://hooks.example/convert", byURL.Schemas[0].Spec.Conversion.Webhook.ClientConfig.URL)
	require.Empty(t, byURL.Notes)

	byService := with("{service: {namespace: a, name: b}}")
	require.Equal(t, conversionNone, byService.Schemas[0].Spec.Conversion.Strategy)
	require.Contains(t, byService.Notes[0].Message, "by URL only")
}

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

func TestSiblingFilesAreParts(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"main.json":          `{"$id": "https://schemas.example/main.json", "properties": {"port": {"$ref": "parts/port.yaml"}}}`,
		"parts/port.yaml":    `$ref: ../common.json#/definitions/small`,
		"common.json":        `{"type": "object", "definitions": {"small": {"type": "integer", "maximum": 9}}}`,
		"README.md":          "Not a schema.",
		"kustomization.yaml": "resources: [main.json]",
		".git/broken.json":   "{",
	})
	for _, path := range []string{dir, filepath.Join(dir, "main.json")} {
		result, err := ImportFiles([]string{path}, nil, widgetOptions)
		require.NoError(t, err)
		require.Len(t, result.Schemas, 1)
		require.JSONEq(t, `{"type": "integer", "maximum": 9}`, jsonText(storedRoot(t, result.Schemas[0]).Properties["spec"].Properties["port"]))
	}
}

func TestRevisionNames(t *testing.T) {
	s := widgetSchema(t, "{type: object}")
	require.Equal(t, "v1-12.widgets.example.com", RevisionName(s, 12))
	for name, want := range map[string]int{"v1alpha1-10.bids.example.com": 10, "today.bids.example.com": 0, "v1.a-1.example.com": 0, "v240101-0a1b.bids.example.com": 0} {
		revision, ok := ParseRevision(name)
		require.Equal(t, want, revision, name)
		require.Equal(t, want > 0, ok, name)
	}
}

func TestEqualIgnoresOnlyNameAndSpelling(t *testing.T) {
	s := widgetSchema(t, "{type: object}")
	served := s.DeepCopy()
	served.Name, served.Spec.NameValidation = RevisionName(s, 2), defaultNameValidation
	served.Spec.Versions[0].Schema.Raw = []byte(`{"properties": {"spec": {"type": "object"}}, "type": "object"}`)
	require.True(t, Equal(s, served))
	require.False(t, Equal(s, widgetSchema(t, "{type: object, description: New.}")))
}

func TestPlurals(t *testing.T) {
	for kind, want := range map[string]string{"Policy": "policies", "Gateway": "gateways", "Ingress": "ingresses", "Box": "boxes", "Settings": "settings", "Status": "statuses"} {
		require.Equal(t, want, pluralOf(kind))
	}
}
