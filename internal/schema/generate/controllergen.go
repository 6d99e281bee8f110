package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// runControllerGen returns the CRDs of all types, and the deep-copy files of all packages end to end.
func runControllerGen() ([]*apiextensionsv1.CustomResourceDefinition, []byte, error) {
	dir, err := os.MkdirTemp("", "tender-crds-")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)

	command := exec.Command("go", "tool", "controller-gen", "crd:generateEmbeddedObjectMeta=true", "object", "paths=./apis/...",
		fmt.Sprintf("output:crd:dir=%q", dir), "output:object:stdout")
	command.Stderr = os.Stderr
	deepCopies, err := command.Output()
	if err != nil {
		return nil, nil, fmt.Errorf("controller-gen: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	crds := make([]*apiextensionsv1.CustomResourceDefinition, len(entries))
	for i, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, nil, err
		}
		if err := yaml.Unmarshal(data, &crds[i]); err != nil {
			return nil, nil, fmt.Errorf("%s from controller-gen: %w", entry.Name(), err)
		}
	}
	return crds, deepCopies, nil
}

// staleDeepCopies names the deep-copy files that are not what controller-gen writes now.
func staleDeepCopies(tree fs.FS, generated []byte) ([]string, error) {
	const pattern = "apis/*/*/zz_generated.deepcopy.go"
	paths, err := fs.Glob(tree, pattern)
	if err != nil {
		return nil, err
	}
	var stale []string
	for _, path := range paths {
		data, err := fs.ReadFile(tree, path)
		if err != nil {
			return nil, err
		}
		before, after, found := bytes.Cut(generated, data)
		if !found {
			stale = append(stale, path)
		}
		generated = bytes.Join([][]byte{before, after}, nil)
	}
	if len(stale) == 0 && len(generated) > 0 {
		stale = append(stale, pattern+" (one is missing or cut short)")
	}
	return stale, nil
}
