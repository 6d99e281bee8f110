package schema

import (
	"flag"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/schema/schematest"
)

var seeds = flag.Uint64("seeds", 200, "how many random schemas each property test tries")

func importRandom(t *testing.T, source object) (*apisv1alpha1.APIResourceSchema, error) {
	result, err := Import([]Source{{Name: "random.json", Data: schematest.JSON(t, source)}}, widgetOptions)
	if err != nil {
		return nil, err
	}
	return result.Schemas[0], nil
}

func TestValidDocumentsStayValidAndWhole(t *testing.T) {
	t.Parallel()
	var tried uint64
	for seed := range *seeds {
		g := schematest.New(seed)
		source := g.Schema()
		imported, err := importRandom(t, source)
		require.NoError(t, err, "seed %d: %s", seed, jsonText(source))
		checker := checkerFor(t, imported)
		for _, document := range g.Valid(t, source, 25) {
			tried++
			stored := widget(document)
			verdict := checker.Check(stored)
			// Nulls are dropped or replaced without a word, so the verdict alone would not show it.
			missing := schematest.Missing(stored.Object, checker.storage.withDefaults(deepCopy(stored.Object)), "")
			if !verdict.OK() || missing != "" {
				t.Fatalf("seed %d: %+v, changed %q\nsource: %s\ndocument: %s\nimported: %s",
					seed, verdict, missing, jsonText(source), jsonText(document), imported.Spec.Versions[0].Schema.Raw)
			}
		}
	}
	require.Greater(t, tried, 5**seeds, "too few documents were valid for the test to mean much")
}

func TestSafeChangesRefuseNoStoredObject(t *testing.T) {
	t.Parallel()
	var safe, harmful uint64
	for seed := range *seeds {
		g := schematest.New(seed)
		source := g.Schema()
		before, err := importRandom(t, source)
		require.NoError(t, err)
		// What counts is what the old schema lets tenants store, which is more than its source allows.
		var stored []any
		for checker, i := checkerFor(t, before), 0; i < 25; i++ {
			if candidate := widget(g.Document(source)); checker.Check(candidate).OK() {
				stored = append(stored, at(checker.storage.withDefaults(deepCopy(candidate.Object)), "spec"))
			}
		}
		for range 3 {
			after, err := importRandom(t, g.Mutate(source))
			if err != nil {
				require.ErrorContains(t, err, "a value of the schema's type", "seed %d", seed)
				continue
			}
			changes := Diff(before, after)
			calledSafe := len(Only(Safe, changes)) == len(changes)
			if calledSafe && len(changes) > 0 {
				safe++
			}
			checker := checkerFor(t, after)
			for _, spec := range stored {
				verdict := checker.Check(widget(spec))
				if verdict.OK() {
					continue
				}
				harmful++
				require.False(t, calledSafe, "seed %d: %+v\nchanges: %v\nspec: %s\nbefore: %s\nafter: %s",
					seed, verdict, changes, jsonText(spec), before.Spec.Versions[0].Schema.Raw, after.Spec.Versions[0].Schema.Raw)
				break
			}
		}
	}
	require.Greater(t, safe, *seeds/20, "too few changes were safe for the test to mean much")
	require.Greater(t, harmful, *seeds/20, "too few changes did harm for the test to mean much")
}
