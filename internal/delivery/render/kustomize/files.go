package kustomize

import (
	"fmt"
	"path"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// fileSystem is all that Kustomize sees: each checkout in a directory of its
// own, and some files replaced. A build only resolves paths and reads files;
// every other call goes to an empty file system in memory.
type fileSystem struct {
	filesys.FileSystem
	mounts   []*mount
	replaced map[string][]byte
	// text holds the files that are known to be YAML. The others may be a generator's data, and are left as they are.
	text map[string]bool
}

type mount struct {
	tree *tree.Tree
	// at is where Kustomize finds it, and label is what precedes its paths in messages.
	at, label string
}

func newFileSystem() *fileSystem {
	return &fileSystem{FileSystem: filesys.MakeFsInMemory(), replaced: map[string][]byte{}, text: map[string]bool{}}
}

func (f *fileSystem) mount(t *tree.Tree, label string) *mount {
	for _, m := range f.mounts {
		if m.tree == t {
			return m
		}
	}
	m := &mount{tree: t, at: fmt.Sprintf("/checkout-%d-root", len(f.mounts)), label: label}
	f.mounts = append(f.mounts, m)
	return m
}

// unmount gives the paths in a message as their authors know them.
func (f *fileSystem) unmount(message string) string {
	for _, m := range f.mounts {
		message = strings.NewReplacer(m.at+"/", m.label, m.at, m.label+".").Replace(message)
	}
	return message
}

func (f *fileSystem) locate(place string) (*mount, string, error) {
	for _, m := range f.mounts {
		if name, ok := strings.CutPrefix(path.Clean(place)+"/", m.at+"/"); ok {
			return m, name, nil
		}
	}
	return nil, "", fmt.Errorf("%s %w", place, tree.ErrOutside)
}

func (f *fileSystem) ReadFile(place string) ([]byte, error) {
	if data, ok := f.replaced[place]; ok {
		return data, nil
	}
	m, name, err := f.locate(place)
	if err != nil {
		return nil, err
	}
	data, err := m.tree.Read(name)
	if f.text[place] {
		data = manifest.Text(data)
	}
	return data, err
}

func (f *fileSystem) CleanedAbs(place string) (filesys.ConfirmedDir, string, error) {
	m, name, err := f.locate(place)
	if err != nil {
		return "", "", err
	}
	if name, err = m.tree.Real(name); err != nil {
		return "", "", err
	}
	if m.tree.IsFile(name) {
		return filesys.ConfirmedDir(path.Join(m.at, path.Dir(name))), path.Base(name), nil
	}
	return filesys.ConfirmedDir(path.Join(m.at, name)), "", nil
}
