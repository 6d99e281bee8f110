package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const (
	exportPath = "apiexports/example.com.yaml"
	revision7  = "apiresourceschemas/v1-7.widgets.example.com.yaml"
	revision8  = "apiresourceschemas/v1-8.widgets.example.com.yaml"
)

func newTree() fstest.MapFS {
	return fstest.MapFS{
		releasedPath: {Data: []byte("# Released.\n")},
		exportPath:   {Data: []byte("spec:\n  latestResourceSchemas: []\n  # Why.\n  permissionClaims:\n  - resource: events\n")},
		"apis/example/v1/types.go": {Data: []byte(`// +groupName=example.com
package v1

// +tender:firstRevision=7

// Widget is a kind.
type Widget struct {
	Status *Status ` + "`json:\"status\"`" + `
}

type Status struct {
	// +tender:looseItems
	Conditions []Condition ` + "`json:\"conditions,omitempty\"`" + `
}`)},
	}
}

// planFor plans for a Widget whose spec has the given schema.
func planFor(t *testing.T, tree fstest.MapFS, spec string, release bool) (edits, error) {
	t.Helper()
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal([]byte(`
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Cluster
  versions:
  - name: v1
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, properties: {conditions: {type: array, items: {type: object, required: [type]}}}}
          spec: `+spec), &crd))
	kinds, err := readKinds(tree, []*apiextensionsv1.CustomResourceDefinition{&crd})
	require.NoError(t, err)
	return plan(tree, kinds, release)
}

// generate changes the tree and returns the paths that changed.
func generate(t *testing.T, tree fstest.MapFS, spec string, release bool) []string {
	t.Helper()
	changes, err := planFor(t, tree, spec, release)
	require.NoError(t, err)
	for path, content := range changes {
		if tree[path] = (&fstest.MapFile{Data: content}); content == nil {
			delete(tree, path)
		}
	}
	return changes.paths()
}

func TestRevisions(t *testing.T) {
	const narrow, released, wide = "{type: string, maxLength: 1}", "{type: string, maxLength: 2}", "{type: string}"
	tree := newTree()
	require.Equal(t, []string{exportPath, revision7}, generate(t, tree, wide, false))
	require.Equal(t, "spec:\n  latestResourceSchemas:\n    - v1-7.widgets.example.com\n  # Why.\n  permissionClaims:\n  - resource: events\n", string(tree[exportPath].Data))
	require.Contains(t, string(tree[revision7].Data), "x-kubernetes-preserve-unknown-fields: true")
	require.NotContains(t, string(tree[revision7].Data), "required")
	require.Empty(t, generate(t, tree, wide, false))

	require.Equal(t, []string{revision7}, generate(t, tree, released, false), "an unreleased revision is rewritten, even narrower")
	require.Equal(t, []string{releasedPath}, generate(t, tree, released, true))
	require.Empty(t, generate(t, tree, released, true))

	_, err := planFor(t, tree, narrow, false)
	require.ErrorContains(t, err, "maxLength narrowed from 2 to 1")

	require.Equal(t, []string{exportPath, revision8}, generate(t, tree, wide, false))
	require.Contains(t, string(tree[exportPath].Data), "v1-8.")
	require.Equal(t, []string{exportPath, revision8}, generate(t, tree, released, false), "undoing the change removes its revision")
	require.NotContains(t, tree, revision8)
}

func TestReleasedSchemasAreGuarded(t *testing.T) {
	tree := newTree()
	generate(t, tree, "{type: string}", true)

	tree[revision7].Data = append(tree[revision7].Data, "# edited\n"...)
	_, err := planFor(t, tree, "{type: string}", false)
	require.ErrorContains(t, err, "is released and was edited")

	delete(tree, revision7)
	_, err = planFor(t, tree, "{type: string}", false)
	require.ErrorContains(t, err, "a released schema was removed")
}

func TestStaleDeepCopies(t *testing.T) {
	const path = "apis/a/v1/zz_generated.deepcopy.go"
	tree := fstest.MapFS{path: {Data: []byte("package a\n")}, "apis/b/v1/zz_generated.deepcopy.go": {Data: []byte("package b\n")}}
	stale := func(generated string) []string {
		paths, err := staleDeepCopies(tree, []byte(generated))
		require.NoError(t, err)
		return paths
	}
	require.Empty(t, stale("package b\npackage a\n"))
	require.Equal(t, []string{path}, stale("package a // new\npackage b\n"))
	require.Len(t, stale("package a\npackage b\npackage c\n"), 1)
}
