package bundle

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// inputs gathers every file that rendering a bundle can read.
type inputs struct {
	*checkout
	dir            string
	files, visited map[string]bool
}

// digest hashes a bundle's files, apart from its options. The roots are the charts and
// kustomizations that it builds: those bring in what is nested, and what they name outside it.
func (c *checkout) digest(b *Bundle, content Content, roots []string) (string, error) {
	in := inputs{checkout: c, dir: b.Dir, files: map[string]bool{}, visited: map[string]bool{}}
	own := content.Files
	if len(roots) > 0 {
		own = slices.Concat(own, content.Nested)
	}
	for _, name := range own {
		if err := in.addFile(path.Join(b.Dir, name), len(roots) > 0); err != nil {
			return "", err
		}
	}
	for _, root := range roots {
		if err := in.addOutside(root); err != nil {
			return "", err
		}
	}
	delete(in.files, b.File)
	hash := sha256.New()
	fmt.Fprintf(hash, "%q\n", b.Dir)
	for _, name := range slices.Sorted(maps.Keys(in.files)) {
		sum, err := c.sum(name)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(hash, "%q %x\n", name, sum)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func (in *inputs) addFile(name string, follow bool) error {
	if in.files[name] {
		return nil
	}
	in.files[name] = true
	if !follow || !slices.Contains(append(kustomizationNames(), "Chart.yaml", "requirements.yaml"), path.Base(name)) {
		return nil
	}
	for _, reference := range in.upwardPaths(name) {
		if err := in.addOutside(reference); err != nil {
			return err
		}
	}
	return nil
}

// addOutside adds a file or directory, unless it is the bundle's own or is not there.
func (in *inputs) addOutside(name string) error {
	if in.visited[name] || in.dir == "." || name == in.dir || strings.HasPrefix(name, in.dir+"/") || !fs.ValidPath(name) {
		return nil
	}
	in.visited[name] = true
	info, err := in.root.Stat(name)
	if err == nil && info.Mode().IsRegular() {
		return in.addFile(name, true)
	} else if !in.isDir(name) {
		return nil
	}
	w := walk{checkout: in.checkout, base: name}
	if err := w.visit(nil, nil, false); err != nil {
		return err
	}
	for _, file := range slices.Concat(w.Files, w.Nested) {
		if err := in.addFile(path.Join(name, file), true); err != nil {
			return err
		}
	}
	return nil
}

// upwardPaths returns where each text with ".." in a kustomization or Chart.yaml leads. Taking
// one that is no path only makes the digest cover more. Rendering reports a file that is unreadable.
func (in *inputs) upwardPaths(file string) []string {
	data, err := in.read(file)
	var document yaml.Node
	if err != nil || yaml.Unmarshal(data, &document) != nil {
		return nil
	}
	dirs := []string{path.Dir(file), in.withoutLinks(path.Dir(file))}
	var paths []string
	for nodes := []*yaml.Node{&document}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		if text := nodes[0].Value; strings.Contains(text, "..") {
			_, afterKey, _ := strings.Cut(text, "=")
			for _, dir := range dirs {
				paths = append(paths, path.Join(dir, strings.TrimPrefix(text, "file://")), path.Join(dir, afterKey))
			}
		}
	}
	return paths
}

// withoutLinks returns the true path of a directory, from which ".." counts.
func (c *checkout) withoutLinks(dir string) string {
	root, _ := filepath.EvalSymlinks(c.root.Name())
	resolved, _ := filepath.EvalSymlinks(filepath.Join(root, filepath.FromSlash(dir)))
	if relative, err := filepath.Rel(root, resolved); err == nil {
		return filepath.ToSlash(relative)
	}
	return dir
}

func (c *checkout) sum(name string) (string, error) {
	if sum, known := c.sums[name]; known {
		return sum, nil
	}
	file, err := c.root.Open(name)
	if err != nil {
		return "", explain(name, err)
	}
	defer file.Close()
	hash := sha256.New()
	// One more byte than is left, so that passing the limit shows.
	size, err := io.Copy(hash, io.LimitReader(file, maxHashedBytes-c.hashed+1))
	if c.hashed += size; err != nil {
		return "", explain(name, err)
	}
	c.sums[name] = string(hash.Sum(nil))
	return c.sums[name], c.exhausted()
}
