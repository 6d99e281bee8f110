//go:build interop

package schemas

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/apiresourceschemas"
	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/internal/schema/schematest"
	"github.com/kcp-tender/tender/test/e2e/schema/served"
)

// argoSchemas returns each reference schema with ours.
func argoSchemas(t *testing.T) map[*apisv1alpha1.APIResourceSchema]*apisv1alpha1.APIResourceSchema {
	t.Helper()
	references, err := schema.ImportFiles([]string{reference(t, argoFile)}, nil, schema.Options{})
	require.NoError(t, err)
	all, err := apiresourceschemas.All()
	require.NoError(t, err)
	pairs := map[*apisv1alpha1.APIResourceSchema]*apisv1alpha1.APIResourceSchema{}
	for _, theirs := range references.Schemas {
		for _, ours := range all {
			if schema.Resource(ours) == schema.Resource(theirs) {
				pairs[theirs] = ours
			}
		}
	}
	require.Len(t, pairs, 3)
	return pairs
}

func TestOurArgoSchemasCoverTheReference(t *testing.T) {
	intended := regexp.MustCompile(strings.Join([]string{
		// The importer keeps fields that the reference does not name. Like Argo CD, we refuse them, which catches misspellings.
		`: unknown fields are no longer kept$`,
		`: field added where unknown fields were kept`,
		// The importer gives one to every kind with a status. Argo CD's clients write these two as one object.
		`(Application|AppProject) v1alpha1: status subresource removed$`,
		// The reference leaves these types to Kubernetes, and ours are Kubernetes' own.
		`[sS]elector(\.matchExpressions\[\*\]\.(key|operator): now required$|: merging in server-side apply)`,
		`\.(elements\[\*\]|matrix|merge): null is no longer allowed$`,
		// A generator's template keeps whatever it is given, which the next test shows.
		` \.spec\.generators\[\*\]\..*\.template\.(metadata|spec): field is now free-form:`,
	}, "|"))
	for theirs, ours := range argoSchemas(t) {
		require.Empty(t, slices.DeleteFunc(unintended(schema.Diff(theirs, ours)), func(change schema.Change) bool {
			return intended.MatchString(change.String())
		}), ours.Name)
	}
}

func TestEveryFieldOfTheArgoReferenceSurvivesKCPAndOurTypes(t *testing.T) {
	pairs := argoSchemas(t)
	var published []*apisv1alpha1.APIResourceSchema
	for _, ours := range pairs {
		published = append(published, ours)
	}
	tenant := served.Bind(t, published...)
	for theirs, ours := range pairs {
		root, err := theirs.Spec.Versions[0].GetSchema()
		require.NoError(t, err)
		kind := argov1.GroupVersion.WithKind(ours.Spec.Names.Kind)
		delete(root.Properties, "metadata")
		sent := &unstructured.Unstructured{}
		sent.Object, _ = withEveryField(root).(map[string]any)
		sent.SetGroupVersionKind(kind)
		sent.SetName("full")

		typed, err := connect.Scheme(argov1.AddToScheme).New(kind)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(schematest.JSON(t, sent), typed))
		var again unstructured.Unstructured
		require.NoError(t, again.UnmarshalJSON(schematest.JSON(t, typed)))
		require.Empty(t, schematest.Missing(sent.Object, again.Object, ""), kind.Kind)

		if ours.Spec.Versions[0].Subresources.Status != nil {
			tenant.RequireStoredWhole(t, sent)
			continue
		}
		stored, err := tenant.Create(t, sent)
		require.NoError(t, err)
		require.Empty(t, schematest.Missing(sent.Object, stored.Object, ""), kind.Kind)
	}
}

// withEveryField returns a value of a schema in which nothing is absent or empty.
func withEveryField(props *apiextensionsv1.JSONSchemaProps) any {
	switch {
	case props.Type == "array":
		return []any{withEveryField(props.Items.Schema)}
	case props.Type == "boolean":
		return true
	case props.Type == "integer", props.XIntOrString:
		return int64(7)
	case strings.HasPrefix(props.Format, "date"):
		return "2030-01-01T00:00:00Z"
	case props.Type == "string":
		return "text"
	case props.AdditionalProperties != nil && props.AdditionalProperties.Schema != nil:
		return map[string]any{"key": withEveryField(props.AdditionalProperties.Schema)}
	case len(props.Properties) == 0:
		return map[string]any{"any": "text"}
	}
	object := map[string]any{}
	for name, field := range props.Properties {
		object[name] = withEveryField(&field)
	}
	return object
}
