package schema

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChecker(t *testing.T) {
	checker := checkerFor(t, widgetSchema(t, `{type: object, required: [size], properties: {
            size: {type: integer, default: 1, maximum: 9},
            id: {type: string, x-kubernetes-validations: [{rule: self != oldSelf}, {rule: self != 'root', message: is taken}]},
            tags: {type: array, x-kubernetes-list-type: set, items: {type: string}},
            parts: {type: array, items: {type: object, properties: {name: {type: string}}}},
            child: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}}}`))
	for spec, want := range map[string]Verdict{
		`{id: a}`:                            {},
		`{size: null}`:                       {},
		`{size: 10}`:                         {Refused: []string{".spec.size: Invalid value: 10: spec.size in body should be less than or equal to 9"}},
		`{id: root}`:                         {Refused: []string{`.spec.id: Invalid value: "root": is taken`}},
		`{tags: [a, a]}`:                     {Refused: []string{`.spec.tags[1]: Duplicate value: "a"`}},
		`{child: {apiVersion: v1}}`:          {Refused: []string{".spec.child.kind: Required value"}},
		`{color: red, parts: [{weight: 1}]}`: {Lost: []string{".spec.color", ".spec.parts[0].weight"}},
	} {
		stored := widget(parse(t, spec))
		require.Equal(t, want, checker.Check(stored), spec)
		require.Equal(t, widget(parse(t, spec)), stored, "the object itself must not change")
	}

	old := widget(object{})
	old.SetAPIVersion("example.com/v0")
	require.Equal(t, []string{`.apiVersion: the version "v0" is not served`}, checker.Check(old).Refused)
}

func TestCheckerPrunesAsTheStorageVersionDoes(t *testing.T) {
	s := withNewStorageVersion(widgetSchema(t, "{type: object, properties: {a: {type: string}}}"), widgetSchema(t, "{type: object}"))
	require.Equal(t, Verdict{Lost: []string{".spec.a"}}, checkerFor(t, s).Check(widget(object{"a": "x"})))
}
