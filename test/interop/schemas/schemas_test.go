//go:build interop

package schemas

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/apiresourceschemas"
	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/test/e2e/schema/served"
	"github.com/kcp-tender/tender/test/framework"
)

const (
	bidFile  = "bid.apiresourceschema.yaml"
	fluxFile = "flux-image-reflector.crds.yaml"
	argoFile = "argocd.definitions.json"
)

func TestMain(m *testing.M) { framework.Main(m) }

func reference(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.FromSlash("../../../../shared/schemas")
	if _, err := os.Stat(dir); os.IsNotExist(err) {
		t.Skip("the reference schemas are not in ../shared/schemas")
	}
	return filepath.Join(dir, name)
}

func kindsOf(schemas []*apisv1alpha1.APIResourceSchema) []string {
	var kinds []string
	for _, s := range schemas {
		kinds = append(kinds, s.Spec.Names.Kind)
	}
	return kinds
}

func TestReferenceSchemasImportBindAndStoreObjects(t *testing.T) {
	argo := served.Import(t, reference(t, argoFile))
	require.ElementsMatch(t, []string{"Application", "ApplicationSet", "AppProject"}, kindsOf(argo))
	schemas := slices.Concat(argo,
		served.Import(t, reference(t, bidFile), reference(t, fluxFile)),
		served.Import(t, reference(t, "fleet-yaml.schema.json"), "--group", "fleet.cattle.io", "--kind", "FleetYAML"),
		served.Import(t, reference(t, "eraser-imagelist.schema.json"), "--group", "eraser.sh", "--version", "v1", "--kind", "ImageList", "--scope", "Cluster"))
	tenant := served.Bind(t, schemas...)

	objects, err := os.ReadFile("testdata/objects.yaml")
	require.NoError(t, err)
	var stored []string
	for _, object := range served.Decode[unstructured.Unstructured](t, string(objects)) {
		stored = append(stored, tenant.RequireStoredWhole(t, object).GetKind())
	}
	require.ElementsMatch(t, kindsOf(schemas), stored)
}

// intendedWarnings are the ways in which our schemas behave unlike the reference, by kind and path.
var intendedWarnings = map[string]string{
	"Bid .spec.rfp":       "transition rule added",
	"Bid .spec.requester": "transition rule added",
	// Otherwise those two could be changed by removing the spec and adding it again.
	"Bid .":       "transition rule added",
	"Bid .status": `default {"phase":"Deciding"} added`,
}

func TestOurSchemasCoverTheReferences(t *testing.T) {
	references, err := schema.ImportFiles([]string{reference(t, bidFile), reference(t, fluxFile)}, nil, schema.Options{})
	require.NoError(t, err)
	ours, err := apiresourceschemas.All()
	require.NoError(t, err)
	for _, theirs := range references.Schemas {
		t.Run(theirs.Spec.Names.Kind, func(t *testing.T) {
			require.Contains(t, kindsOf(ours), theirs.Spec.Names.Kind)
			for _, s := range ours {
				if s.Spec.Names.Kind == theirs.Spec.Names.Kind {
					require.Empty(t, unintended(schema.Diff(theirs, s)), s.Name)
				}
			}
		})
	}
}

func unintended(changes []schema.Change) []schema.Change {
	return slices.DeleteFunc(changes, func(change schema.Change) bool {
		if change.Class == schema.Safe {
			// Losing an enum refuses nothing, but the API would say less than its reference.
			return change.Reason != "enum removed"
		}
		reason, ok := intendedWarnings[change.Kind+" "+change.Path]
		return ok && change.Class == schema.Warning && strings.HasPrefix(change.Reason, reason)
	})
}

// BenchmarkImportArgoCD does all that `tender schema import` does: read, convert, validate and print.
func BenchmarkImportArgoCD(b *testing.B) {
	path := reference(b, argoFile)
	b.ReportAllocs()
	for b.Loop() {
		result, err := schema.ImportFiles([]string{path}, nil, schema.Options{})
		require.NoError(b, err)
		result.WriteNotes(io.Discard)
		require.NoError(b, schema.WriteYAML(io.Discard, result.Schemas...))
	}
}
