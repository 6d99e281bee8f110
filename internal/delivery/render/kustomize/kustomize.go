package kustomize

import (
	"errors"
	"fmt"
	"path"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// inputFile is the resource under which the kustomization is given the caller's objects.
const inputFile = "(the chart's objects)"

// IsKustomization reports whether dir holds a kustomization.
func IsKustomization(t *tree.Tree, dir string) bool { return fileIn(t, dir) != "" }

func fileIn(t *tree.Tree, dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if t.IsFile(tree.Join(dir, name)) {
			return tree.Join(dir, name)
		}
	}
	return ""
}

// Render builds the kustomization of the source at dir, with input among its
// resources. It returns tree.ErrIncomplete if the forest lacks a remote base.
func Render(forest *tree.Forest, t *tree.Tree, dir string, options Options, input []manifest.Object) ([]manifest.Object, error) {
	files := newFileSystem()
	source := files.mount(t, "")
	dir, err := t.Dir(tree.Join(dir, options.Dir))
	if err != nil {
		return nil, err
	}
	named, unnamed, err := split(input)
	if err != nil {
		return nil, err
	}
	s := &survey{forest: forest, files: files, seen: map[string]bool{}}
	err = s.visit(source, dir, func(k *types.Kustomization) error {
		if input != nil {
			files.replaced[path.Join(source.at, dir, inputFile)] = named
			k.Resources = append([]string{inputFile}, k.Resources...)
		}
		return options.edit(k)
	})
	if err != nil {
		return nil, err
	}
	if len(forest.Missing) > 0 {
		return nil, tree.ErrIncomplete
	}
	objects, err := build(files, path.Join(source.at, dir))
	if err != nil {
		return nil, s.explain(err)
	}
	return append(objects, unnamed...), nil
}

// split sets aside the objects that have only a generateName, which Kustomize refuses, and returns the rest as YAML.
func split(objects []manifest.Object) (named []byte, unnamed []manifest.Object, err error) {
	for _, object := range objects {
		if manifest.Name(object) == "" {
			unnamed = append(unnamed, object)
			continue
		}
		document, err := yaml.Marshal(object)
		if err != nil {
			return nil, nil, err
		}
		named = append(append(named, "---\n"...), document...)
	}
	return named, unnamed, nil
}

func build(files *fileSystem, dir string) ([]manifest.Object, error) {
	settings := krusty.MakeDefaultOptions() // without plugins
	settings.Reorder = krusty.ReorderOptionUnspecified
	// The checkout is the boundary, and the file system keeps it.
	settings.LoadRestrictions = types.LoadRestrictionsNone
	resources, err := krusty.MakeKustomizer(settings).Run(files, dir)
	if err != nil {
		return nil, errors.New("kustomize: " + files.unmount(err.Error()))
	}
	var objects []manifest.Object
	for _, resource := range resources.Resources() {
		data, err := resource.MarshalJSON()
		if err != nil {
			return nil, fmt.Errorf("kustomize: %s %s: %w", resource.GetKind(), resource.GetName(), err)
		}
		found, err := manifest.Read("Kustomize's output", data)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
