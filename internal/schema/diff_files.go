package schema

import (
	"cmp"
	"errors"
	"io"
)

// The names under which two schemas are compared when neither has any.
const (
	unnamedGroup = "unnamed.example"
	unnamedKind  = "Object"
)

// DiffFiles imports two files or folders and compares the results. A schema
// that names no group or kind takes the names of the other one.
func DiffFiles(fromPath, toPath string, stdin io.Reader, options Options) ([]Change, error) {
	if fromPath == "-" && toPath == "-" {
		return nil, errors.New("only one of the two schemas can come from standard input")
	}
	var sources [2][]Source
	var results [2]*Result
	for i, path := range []string{fromPath, toPath} {
		var err error
		if sources[i], err = ReadSources([]string{path}, stdin); err != nil {
			return nil, err
		}
		if results[i], err = Import(sources[i], options); err != nil && !errors.As(err, new(unnamedError)) {
			return nil, err
		}
	}
	options.fallback = names{group: unnamedGroup, kind: unnamedKind}
	if named := cmp.Or(results[0], results[1]); named != nil && len(named.Schemas) == 1 {
		s := named.Schemas[0]
		options.fallback = names{
			group: s.Spec.Group, version: StorageVersion(s), kind: s.Spec.Names.Kind, plural: s.Spec.Names.Plural, scope: string(s.Spec.Scope),
		}
	}
	for i := range results {
		if results[i] == nil {
			var err error
			if results[i], err = Import(sources[i], options); err != nil {
				return nil, err
			}
		}
	}
	return DiffAll(results[0].Schemas, results[1].Schemas), nil
}
