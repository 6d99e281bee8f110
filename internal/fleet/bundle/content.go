package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/chart"
)

// OverlayDir is the directory, in a bundle, that holds its overlays.
const OverlayDir = "overlays"

// Content is what a bundle's directory holds. Its paths are counted from there.
type Content struct {
	// Files are the bundle's own.
	Files []string
	// Nested are the files of the bundles and charts below it. They are not its
	// manifests, though its chart or kustomization may use them.
	Nested []string
	// Ignored are the files and directories that count as absent.
	Ignored []string
}

// Style is how a bundle is rendered with one set of options. With neither a chart nor Kustomize, it is plain manifests.
type Style struct {
	Chart     chart.Address
	Kustomize bool
}

// Inspect returns a bundle's content, and its style under the options.
func Inspect(checkoutDir, dir string, options *v1alpha1.BundleDeploymentOptions) (Content, Style, error) {
	c, err := open(checkoutDir)
	if err != nil {
		return Content{}, Style{}, err
	}
	defer c.close()
	dir = fromRoot(dir)
	content, err := c.content(dir)
	if err != nil {
		return Content{}, Style{}, err
	}
	style, err := content.style(options)
	return content, style, err
}

func (c Content) style(options *v1alpha1.BundleDeploymentOptions) (Style, error) {
	address, err := chart.Locate(options.Helm)
	if err != nil {
		return Style{}, fmt.Errorf("helm.chart: %w", err)
	}
	has := func(name string) bool { return slices.Contains(c.Files, name) }
	if address.Origin == chart.None && has("Chart.yaml") {
		address = chart.Address{Origin: chart.Local, Path: "."}
	}
	return Style{Chart: address, Kustomize: kustomizeDir(options) != "." || slices.ContainsFunc(kustomizationNames(), has)}, nil
}

func kustomizeDir(options *v1alpha1.BundleDeploymentOptions) string {
	if options.Kustomize == nil {
		return "."
	}
	return path.Join(".", options.Kustomize.Dir)
}

func isOptionsName(name string) bool { return name == "fleet.yaml" || name == "fleet.yml" }

// fromRoot cleans a path, in which a leading slash is the repository's root.
func fromRoot(name string) string { return path.Join(".", name) }

func (c *checkout) content(dir string) (Content, error) {
	w := walk{checkout: c, base: dir, filter: true}
	err := w.visit(nil, nil, false)
	return w.Content, err
}

// walk lists the files below a directory. It follows links, as rendering does.
type walk struct {
	*checkout
	Content
	base string
	// filter leaves out what is hidden or ignored.
	filter bool
	seen   int
}

func (w *walk) visit(at []string, patterns []gitignore.Pattern, nested bool) error {
	dir := path.Join(w.base, path.Join(at...))
	entries, err := w.list(dir)
	if err != nil {
		return err
	}
	if w.seen += len(entries); w.seen > MaxFiles {
		return fmt.Errorf("%s has more than the limit of %d files and directories; list some in a .fleetignore", w.base, MaxFiles)
	}
	has := func(is func(string) bool) bool {
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return is(entry.Name()) })
	}
	nested = nested || len(at) > 0 && has(func(name string) bool { return isOptionsName(name) || name == "Chart.yaml" })
	if w.filter && has(func(name string) bool { return name == ".fleetignore" }) {
		if patterns, err = w.readIgnore(dir, at, patterns); err != nil {
			return err
		}
	}
	w.visits += int64(len(entries) * len(patterns) / patternsPerVisit)
	ignored := gitignore.NewMatcher(patterns)
	for _, entry := range entries {
		below := append(slices.Clip(at), entry.Name())
		name := path.Join(below...)
		mode, err := w.modeOf(path.Join(dir, entry.Name()), entry)
		switch {
		case entry.Name() == ".git", w.filter && (hidden(entry.Name()) || isOptionsName(name) || ignored.Match(below, mode.IsDir())):
			w.Ignored = append(w.Ignored, name)
		case err != nil:
			return err
		case mode.IsDir():
			if err := w.visit(below, patterns, nested); err != nil {
				return err
			}
		case !mode.IsRegular():
			w.Ignored = append(w.Ignored, name)
		case nested:
			w.Nested = append(w.Nested, name)
		default:
			w.Files = append(w.Files, name)
		}
	}
	return nil
}

func (w *walk) modeOf(name string, entry fs.DirEntry) (fs.FileMode, error) {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.Type(), nil
	}
	info, err := w.root.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("%s is a link to nothing", name)
	} else if err != nil {
		return 0, explain(name, err)
	}
	return info.Mode(), nil
}

func (w *walk) readIgnore(dir string, at []string, patterns []gitignore.Pattern) ([]gitignore.Pattern, error) {
	file := path.Join(dir, ".fleetignore")
	data, err := w.read(file)
	if err != nil {
		return nil, err
	}
	if data, err = Text(data); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	patterns = slices.Clip(patterns)
	for line := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimRight(line, "\t"); strings.TrimSpace(line) == "" || strings.HasPrefix(line, "#") {
			continue
		}
		if len(patterns) == MaxEntries || len(line) > maxPatternLength {
			return nil, fmt.Errorf("%s is over the limit of %d patterns, or %d characters in one", file, MaxEntries, maxPatternLength)
		}
		// To Fleet, name/* is a directory of that name at any depth.
		if name, all := strings.CutSuffix(strings.TrimRight(line, " "), "/*"); all && name != "" && !strings.Contains(name, "/") {
			line = name + "/"
		}
		patterns = append(patterns, gitignore.ParsePattern(line, at))
	}
	return patterns, nil
}
