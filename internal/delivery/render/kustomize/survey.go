package kustomize

import (
	"bytes"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// survey reads every kustomization before Kustomize does. It points remote
// bases at their checkouts, and finds the faults that Kustomize explains badly.
type survey struct {
	forest *tree.Forest
	files  *fileSystem
	seen   map[string]bool
	// resources are the files that the kustomizations list.
	resources []string
}

// visit surveys the kustomization in the real directory dir, and lets edit, if any, change it.
func (s *survey) visit(m *mount, dir string, edit func(*types.Kustomization) error) error {
	name := fileIn(m.tree, dir)
	if name == "" {
		return fmt.Errorf("%s%s has no kustomization.yaml", m.label, dir)
	}
	place := path.Join(m.at, name)
	if s.seen[place] {
		return nil
	}
	s.seen[place], s.files.text[place] = true, true
	data, err := s.files.ReadFile(place)
	if err != nil {
		return err
	}
	if _, err := manifest.Parse(m.label+name, data); err != nil {
		return err
	}
	var k types.Kustomization
	if err := k.Unmarshal(data); err != nil {
		return fmt.Errorf("%s%s: %w", m.label, name, err)
	}
	k.FixKustomization()
	if len(k.HelmCharts) > 0 {
		return fmt.Errorf("%s%s: helmCharts is not supported; use the chart as a Helm source", m.label, name)
	}
	before, err := yaml.Marshal(k)
	if err != nil {
		return err
	}

	if edit != nil {
		if err := edit(&k); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, entries := range [][]string{k.Resources, k.Components, k.Generators, k.Transformers, k.Validators} {
		for i := range entries {
			if entries[i], err = s.follow(m, dir, entries[i]); err != nil {
				return fmt.Errorf("%s%s: %w", m.label, name, err)
			}
		}
	}
	after, err := yaml.Marshal(k)
	// Writing it out would lose the empty list that makes an empty kustomization valid.
	if !bytes.Equal(before, after) {
		s.files.replaced[place] = after
	}
	return err
}

// follow surveys what an entry of the kustomization in dir leads to, and returns the entry that Kustomize is to see.
func (s *survey) follow(m *mount, dir, entry string) (string, error) {
	name := tree.Join(dir, entry)
	switch {
	case strings.Contains(entry, "\n") || strings.HasPrefix(entry, "{"):
		return entry, nil // a built-in plugin's settings, inline
	case entry == inputFile:
		return entry, nil
	case path.IsAbs(entry):
		return "", fmt.Errorf("%s %w", entry, tree.ErrOutside)
	case m.tree.IsFile(name):
		s.files.text[path.Join(m.at, name)] = true
		s.resources = append(s.resources, path.Join(m.at, name))
		return entry, nil
	case !isRemote(entry):
		return entry, s.enter(m, name)
	}

	remote, sub, err := parseRemote(entry)
	if err != nil {
		return "", err
	}
	location, ok := s.forest.Find(remote)
	if !ok {
		return entry, nil
	}
	t, err := s.forest.Open(location.Checkout)
	if err != nil {
		return "", err
	}
	base := s.files.mount(t, remote.URL+"//")
	if err := s.enter(base, sub); err != nil {
		return "", fmt.Errorf("%s: %w", remote.URL, err)
	}
	return filepath.Rel(path.Join(m.at, dir), path.Join(base.at, sub))
}

func (s *survey) enter(m *mount, name string) error {
	dir, err := m.tree.Dir(name)
	if err != nil {
		return err
	}
	return s.visit(m, dir, nil)
}

// explain returns the file and line of a resource that cannot be parsed, if there is one, and else err.
func (s *survey) explain(err error) error {
	for _, place := range s.resources {
		data, unreadable := s.files.ReadFile(place)
		if unreadable != nil {
			return unreadable
		}
		if _, malformed := manifest.Parse(s.files.unmount(place), data); malformed != nil {
			return malformed
		}
	}
	if strings.Contains(err.Error(), "external plugins disabled") {
		return fmt.Errorf("plugins and functions are not supported, only those that are built in: %w", err)
	}
	return err
}
