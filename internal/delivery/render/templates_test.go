package render

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTemplateFunctionsAndData(t *testing.T) {
	data := map[string]any{
		"name": "_Feat/Crème brûlée.", "count": 1000000, "none": nil, "empty": []any{},
		"labels": map[string]string{"env": "prod"}, "segments": []string{"a", "b"},
		"nested": map[string]any{"list": []any{1.5, struct{ A bool }{true}}},
	}
	r, _ := unconfined()
	for text, want := range map[string]string{
		"{{ .name | normalize }}":                            "feat-cr-me-br-l-e",
		`{{ repeat 300 "a" | normalize | len }}`:             "253",
		"{{ slugify .name }}":                                "feat-creme-brulee",
		"{{ slugify 13 .name }} {{ slugify 7 false .name }}": "feat-creme feat-cr",
		"{{ .count }} {{ eq .count 1000000 }}":               "1000000 true",
		`[{{ index .labels "zone" }}]{{ .labels.env }}`:      "[]prod",
		`{{ join "/" .segments | upper }}`:                   "A/B",
		"{{ toYaml .nested }}":                               "list:\n- 1.5\n- A: true",
		`{{ (fromYaml "a: 7").a }}{{ fromYamlArray "[b]" }}`: "7[b]",
		"{{ toJson .none }}{{ toJson .empty }}":              "null[]",
		"{{ .missing }}":                                     "<no value>",
	} {
		results, err := r.Evaluate(t.Context(), "alice", Syntax{}, []Template{{Texts: []string{text}, Data: data}})
		require.NoError(t, err)
		require.Equal(t, []Evaluated{{Texts: []string{want}}}, results, text)
	}
}

func TestEachTemplateFailsAlone(t *testing.T) {
	var templates []Template
	for _, text := range []string{"${ .a }{{ .a }}", "${ .b }", "${ if }", `${ env "HOME" }`, `${ expandenv "$HOME" }`, `${ getHostByName "localhost" }`} {
		templates = append(templates, Template{Texts: []string{"plain", text}, Data: map[string]any{"a": "x"}})
	}
	results, err := New(Limits{}).Evaluate(t.Context(), "alice", Syntax{Left: "${", Right: "}", Options: []string{"missingkey=error"}}, templates)
	require.NoError(t, err)
	require.Equal(t, Evaluated{Texts: []string{"plain", "x{{ .a }}"}}, results[0])
	for i, want := range []string{`no entry for key "b"`, `in "${ if }"`, `"env" not defined`, `"expandenv" not defined`, `"getHostByName" not defined`} {
		require.ErrorContains(t, results[i+1].Err, want)
		require.Nil(t, results[i+1].Texts)
	}

	_, err = New(Limits{}).Evaluate(t.Context(), "alice", Syntax{Options: []string{"missingkey=panic"}}, nil)
	require.ErrorContains(t, err, `the template option "missingkey=panic"`)
}

func TestTemplatesAreEvaluatedOnlyWhenTheyMustBe(t *testing.T) {
	r, runs := unconfined()
	evaluate := func(syntax Syntax, text string, data ...any) (texts []string) {
		var templates []Template
		for _, d := range data {
			templates = append(templates, Template{Texts: []string{text}, Data: d})
		}
		results, err := r.Evaluate(t.Context(), "alice", syntax, templates)
		require.NoError(t, err)
		for _, result := range results {
			texts = append(texts, result.Texts...)
		}
		return texts
	}
	require.Equal(t, []string{"${ . }"}, evaluate(Syntax{}, "${ . }", 1))
	require.Zero(t, runs.Load())

	const random = "{{ . }}{{ uuidv4 }}"
	first := evaluate(Syntax{}, random, 1, 2, 1)
	require.Equal(t, first[0], first[2])
	require.Equal(t, first[1:2], evaluate(Syntax{}, random, 2))
	require.EqualValues(t, 1, runs.Load())
	require.Equal(t, first[:2], evaluate(Syntax{}, random, 3, 1, 2)[1:])
	require.NotEqual(t, first[:1], evaluate(Syntax{Options: []string{"missingkey=zero"}}, random, 1))
	require.EqualValues(t, 3, runs.Load())
}
