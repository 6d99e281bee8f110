package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// The limits on a repository.
const (
	// MaxBundles is how many bundles one GitRepo may have.
	MaxBundles = 500
	// MaxFiles is how many files and directories one bundle may have.
	MaxFiles = 20_000
	// MaxFileBytes bounds a fleet.yaml, a file of values and a .fleetignore.
	MaxFileBytes = 1 << 20
	// MaxSettingsBytes bounds a bundle's options and values as JSON, which must fit into a Bundle.
	MaxSettingsBytes = 512 << 10
	// MaxEntries bounds each list of targets, customizations, partitions and compare patches, and a bundle's ignore patterns.
	MaxEntries = 1000
	// MaxDependencies bounds dependsOn.
	MaxDependencies = 100
	// MaxReferences bounds each list of valuesFiles, valuesFrom and downstreamResources.
	MaxReferences = 50
	// MaxImageScans bounds imageScans.
	MaxImageScans = 50

	maxPatternLength = 1024

	// Links and nested bundles can make the same files count many times, so the whole reading is bounded too.
	maxVisits      = 500_000
	maxParsedBytes = 32 << 20
	maxHashedBytes = 2 << 30
	// Trying this many ignore patterns on a file costs about as much as finding it.
	patternsPerVisit = 50
)

// checkout reads a repository's files, and nothing outside it. Paths are counted from its root.
type checkout struct {
	root *os.Root

	visits, parsed, hashed int64
	sums                   map[string]string
}

func open(dir string) (*checkout, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &checkout{root: root, sums: map[string]string{}}, nil
}

func (c *checkout) close() { _ = c.root.Close() }

// exhausted fails once the reading as a whole has passed a limit.
func (c *checkout) exhausted() error {
	const advice = "; narrow the GitRepo's paths"
	switch {
	case c.visits > maxVisits:
		return fmt.Errorf("the bundles have more than the limit of %d files and directories in all"+advice, maxVisits)
	case c.parsed > maxParsedBytes:
		return fmt.Errorf("the bundles have more than the limit of %d MiB of options and values in all"+advice, maxParsedBytes>>20)
	case c.hashed > maxHashedBytes:
		return fmt.Errorf("the bundles have more than the limit of %d GiB of files in all"+advice, maxHashedBytes>>30)
	}
	return nil
}

func (c *checkout) list(dir string) ([]fs.DirEntry, error) {
	if err := c.exhausted(); err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(c.root.FS(), dir)
	c.visits += int64(len(entries)) + 1
	return entries, explain(dir, err)
}

func (c *checkout) isDir(name string) bool {
	info, err := c.root.Stat(name)
	return err == nil && info.IsDir()
}

// exists is true of a broken link too, so that it is reported rather than passed over.
func (c *checkout) exists(name string) bool {
	c.visits++
	_, err := c.root.Lstat(name)
	return err == nil
}

// read returns a file that is to be parsed.
func (c *checkout) read(name string) ([]byte, error) {
	info, err := c.root.Stat(name)
	switch {
	case err != nil:
		return nil, explain(name, err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file", name)
	case info.Size() > MaxFileBytes:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, MaxFileBytes>>20)
	}
	c.parsed += info.Size()
	if err := c.exhausted(); err != nil {
		return nil, err
	}
	file, err := c.root.Open(name)
	if err != nil {
		return nil, explain(name, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes))
	return data, explain(name, err)
}

// explain words an error without the checkout's place on this machine.
func explain(name string, err error) error {
	var cause *fs.PathError
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist", name)
	case !errors.As(err, &cause):
		return err
	case strings.Contains(cause.Err.Error(), "escapes"): // os does not export this error.
		return fmt.Errorf("%s leads outside the repository", name)
	}
	return fmt.Errorf("%s: %w", name, cause.Err)
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") }

// optionsFile returns a directory's fleet.yaml or fleet.yml, or "".
func (c *checkout) optionsFile(dir string) string {
	for _, name := range []string{"fleet.yaml", "fleet.yml"} {
		if file := path.Join(dir, name); c.exists(file) {
			return file
		}
	}
	return ""
}

func (c *checkout) isChart(dir string) bool { return c.exists(path.Join(dir, "Chart.yaml")) }

func kustomizationNames() []string {
	return []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
}

func (c *checkout) isKustomization(dir string) bool {
	for _, name := range kustomizationNames() {
		if c.exists(path.Join(dir, name)) {
			return true
		}
	}
	return false
}
