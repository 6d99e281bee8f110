package schema

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Limits on what one import reads.
const (
	MaxFileSize  = 16 << 20
	MaxTotalSize = 64 << 20
	MaxFiles     = 2000
)

// StdinName is the name of the source that "-" gives.
const StdinName = "<stdin>"

// Extensions are the endings of the files that are read from a folder or through a $ref.
var Extensions = []string{"json", "yaml", "yml"}

// Source is the content of one file.
type Source struct {
	// Name is the file's path. Messages show it, and a $ref to a sibling file starts from it.
	Name string
	Data []byte
}

// ReadSources reads files, the schema files in and below folders, and stdin for "-".
func ReadSources(paths []string, stdin io.Reader) ([]Source, error) {
	var sources []Source
	var read quota
	for _, path := range paths {
		if path == "-" {
			source, err := read.from(StdinName, stdin)
			if err != nil {
				return nil, err
			}
			sources = append(sources, source)
			continue
		}
		files, err := filesAt(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			source, err := read.file(file)
			if err != nil {
				return nil, err
			}
			sources = append(sources, source)
		}
	}
	return sources, nil
}

func filesAt(root string) ([]string, error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{root}, nil
	}
	var files []string
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && err == nil && strings.HasPrefix(entry.Name(), ".")
		path := filepath.Join(root, name)
		switch {
		case err != nil:
			return fmt.Errorf("reading the folder %s: %w", root, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && hasSchemaExtension(name) && isRegular(path):
			files = append(files, path)
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("the folder %s has no .json, .yaml or .yml file", root)
	}
	return files, err
}

func hasSchemaExtension(name string) bool {
	return slices.Contains(Extensions, strings.TrimPrefix(strings.ToLower(filepath.Ext(name)), "."))
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// quota counts what has been read against the limits.
type quota struct{ files, bytes int }

func (q *quota) file(path string) (Source, error) {
	file, err := os.Open(path)
	if err != nil {
		return Source{}, err
	}
	defer file.Close()
	return q.from(path, file)
}

func (q *quota) from(name string, r io.Reader) (Source, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if err != nil {
		return Source{}, fmt.Errorf("reading %s: %w", name, err)
	}
	source := Source{Name: name, Data: data}
	return source, q.count(source)
}

func (q *quota) count(source Source) error {
	q.files++
	q.bytes += len(source.Data)
	switch {
	case len(source.Data) > MaxFileSize:
		return fmt.Errorf("%s is larger than the limit of %d MiB; split it", source.Name, MaxFileSize>>20)
	case q.files > MaxFiles || q.bytes > MaxTotalSize:
		return fmt.Errorf("%s: one import reads at most %d files and %d MiB; name fewer files", source.Name, MaxFiles, MaxTotalSize>>20)
	}
	return nil
}
