package schema

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/internal/schema/schematest"
	"github.com/kcp-tender/tender/test/e2e/schema/served"
	"github.com/kcp-tender/tender/test/framework"
)

func TestMain(m *testing.M) { framework.Main(m) }

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestEachFormBindsAndStoresObjectsWhole(t *testing.T) {
	t.Parallel()
	schemas := append(
		served.Import(t, "testdata/kiln.crd.yaml", "testdata/glaze.apiresourceschema.yaml", "testdata/studio.swagger.yaml", "testdata/order.openapi.yaml"),
		served.Import(t, "testdata/recipe.schema.json", "--group", "pottery.example", "--kind", "Recipe")...)
	require.Len(t, schemas, 5)
	tenant := served.Bind(t, schemas...)
	checkers := map[string]*schema.Checker{}
	for _, s := range schemas {
		var err error
		checkers[s.Spec.Names.Kind], err = schema.NewChecker(s)
		require.NoError(t, err)
	}

	for _, object := range served.Decode[unstructured.Unstructured](t, read(t, "valid.yaml")) {
		stored := tenant.RequireStoredWhole(t, object)
		require.Zero(t, checkers[object.GetKind()].Check(stored))

		object.SetName("applied")
		applied, err := tenant.Apply(t, object)
		require.NoError(t, err)
		require.Equal(t, stored.Object["spec"], applied.Object["spec"])
	}

	// What was not loosened still holds, and the checker agrees with kcp about it.
	for _, c := range []struct{ kind, version, spec, cause string }{
		{"Kiln", "v1", "{celsius: 1500}", "spec.celsius"},
		{"Kiln", "v1", "{celsius: 1350, fuel: wood}", "failed rule"},
		{"Kiln", "v1", "{celsius: 1, shelves: [a, a]}", "spec.shelves[1]"},
		{"Studio", "v1", "{}", "spec.door"},
		{"Studio", "v1", "{door: 1, kilns: {matchLabels: {a: 1}}}", "spec.kilns.matchLabels.a"},
		{"Order", "v2", "{card: visa, cash: 1}", "oneOf"},
		{"Order", "v2", "{cash: 1, wrapping: silk}", "spec.wrapping"},
		{"Recipe", "v1alpha1", "{format: 3}", "spec.format"},
		{"Recipe", "v1alpha1", "{clay: {grams: 0}}", "spec.clay.grams"},
		{"Recipe", "v1alpha1", "{stepps: []}", "spec.stepps"},
	} {
		object := served.Decode[unstructured.Unstructured](t, fmt.Sprintf(
			"apiVersion: pottery.example/%s\nkind: %s\nmetadata: {name: bad}\nspec: %s", c.version, c.kind, c.spec))[0]
		_, err := tenant.Create(t, object)
		require.ErrorContains(t, err, c.cause)
		require.Contains(t, fmt.Sprint(checkers[c.kind].Check(object)), c.cause)
	}
}

// kcp links its own release of Kubernetes' validation, so the property is tried there too.
func TestRandomSchemasStoreTheirValidDocumentsWhole(t *testing.T) {
	t.Parallel()
	const sources = 60
	fields := schematest.Object{}
	var files []schema.Source
	var specs []schematest.Object
	for seed := range uint64(sources) {
		g := schematest.New(seed)
		source, name := g.Schema(), fmt.Sprint("seed", seed)
		files = append(files, schema.Source{Name: name + ".json", Data: schematest.JSON(t, source)})
		fields[name] = schematest.Object{"$ref": name + ".json"}
		for i, document := range g.Valid(t, source, 25) {
			if i == len(specs) {
				specs = append(specs, schematest.Object{})
			}
			specs[i][name] = document
		}
	}
	files = append(files, schema.Source{Name: "all.json", Data: schematest.JSON(t, schematest.Object{"type": "object", "properties": fields})})
	result, err := schema.Import(files, schema.Options{Group: "random.example", Version: "v1", Kind: "Sample"})
	require.NoError(t, err)

	tenant := served.Bind(t, result.Schemas...)
	require.Greater(t, len(specs), 10)
	for _, spec := range specs {
		tenant.RequireStoredWhole(t, &unstructured.Unstructured{Object: schematest.Object{
			"apiVersion": "random.example/v1", "kind": "Sample", "metadata": schematest.Object{"generateName": "sample-"}, "spec": spec,
		}})
	}
}

func TestLargestSchemaBinds(t *testing.T) {
	t.Parallel()
	crd := func(description int) []schema.Source {
		text := strings.Replace(read(t, "glaze.apiresourceschema.yaml"), "{type: number}", "{type: number, description: "+strings.Repeat("x", description)+"}", 1)
		return []schema.Source{{Name: "large.yaml", Data: []byte(text)}}
	}
	_, err := schema.Import(crd(schema.MaxSchemaSize), schema.Options{})
	require.ErrorContains(t, err, "large.yaml:1: Glaze is too large for kcp")

	result, err := schema.Import(crd(schema.MaxSchemaSize-1024), schema.Options{})
	require.NoError(t, err)
	served.Bind(t, result.Schemas...).RequireStoredWhole(t, served.Decode[unstructured.Unstructured](t, read(t, "valid.yaml"))[1])
}

func TestImportCommand(t *testing.T) {
	t.Parallel()
	result := framework.Command{Args: []string{"schema", "import", "-", "-o", "json"}, Stdin: read(t, "order.openapi.yaml")}.Run(t)
	var printed apisv1alpha1.APIResourceSchema
	require.NoError(t, json.Unmarshal([]byte(result.Succeeds(t)), &printed))
	require.Equal(t, "v2-1.orders.pottery.example", printed.Name)
	require.Contains(t, result.Stderr, "note: Order v2 .spec.cash: multipleOf 0.01 is not checked")

	result = framework.Tender(t, "schema", "import", "testdata/kiln.crd.yaml", "testdata/recipe.schema.json")
	result.Fails(t, "testdata/recipe.schema.json:1", "--group", "--kind")
	require.Empty(t, result.Stdout)
	framework.Tender(t, "schema", "import").Fails(t, "name at least one file")
}

func TestDiffCommand(t *testing.T) {
	t.Parallel()
	diff := func(old, replacement string, flags ...string) framework.Result {
		return framework.Command{
			Args:  append([]string{"schema", "diff", "testdata/kiln.crd.yaml", "-"}, flags...),
			Stdin: strings.Replace(read(t, "kiln.crd.yaml"), old, replacement, 1),
		}.Run(t)
	}
	require.Equal(t, "No changes.\n", diff("", "").Succeeds(t))
	require.JSONEq(t, "[]", diff("", "", "-o", "json").Succeeds(t))
	require.Regexp(t, `safe +Kiln +v1 +\.spec\.celsius +maximum widened from 1400 to 1500`, diff("1400", "1500").Succeeds(t))
	require.Regexp(t, `warning +Kiln +v1 +\.spec\.fuel +default changed`, diff("default: gas", "default: wood").Succeeds(t))

	narrowed := diff("[gas, wood]", "[gas]", "-o", "json")
	require.Equal(t, 1, narrowed.ExitCode)
	var changes []schema.Change
	require.NoError(t, json.Unmarshal([]byte(narrowed.Stdout), &changes))
	require.Contains(t, changes, schema.Change{Class: schema.Breaking, Kind: "Kiln", Version: "v1", Path: ".spec.fuel", Reason: `enum narrowed: "wood" removed`})
}
