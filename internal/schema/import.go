package schema

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
)

// Result is what an import gives.
type Result struct {
	// Schemas are sorted by resource. Each is named as revision 1, unless its
	// source was an APIResourceSchema, which keeps its name.
	Schemas []*apisv1alpha1.APIResourceSchema
	// Notes report the constraints that had to be loosened.
	Notes []Note
}

// WriteNotes writes each note on a line of its own.
func (r *Result) WriteNotes(w io.Writer) {
	for _, note := range r.Notes {
		fmt.Fprintln(w, "note:", note)
	}
}

// ImportFiles is ReadSources and then Import.
func ImportFiles(paths []string, stdin io.Reader, options Options) (*Result, error) {
	sources, err := ReadSources(paths, stdin)
	if err != nil {
		return nil, err
	}
	return Import(sources, options)
}

// Import returns an APIResourceSchema that kcp accepts for each kind in the
// sources: CRDs, APIResourceSchemas, OpenAPI definitions and JSON Schemas.
// Documents of other kinds are passed over.
func Import(sources []Source, options Options) (*Result, error) {
	options, err := options.checked()
	if err != nil {
		return nil, err
	}
	files, err := newLibrary(sources)
	if err != nil {
		return nil, err
	}
	run := importer{options: options, files: files, found: map[string]imported{}}
	var definitions []definition
	for _, document := range files.given {
		if !document.isManifest() {
			definitions = append(definitions, run.definitionsIn(document)...)
		} else if err := run.addManifest(document); err != nil {
			return nil, err
		}
	}
	if err := run.addDefinitions(definitions); err != nil {
		return nil, err
	}
	if len(run.found) == 0 {
		return nil, run.nothingFound(sources)
	}
	return run.result(), nil
}

// importer is the state of one import.
type importer struct {
	options Options
	files   *library
	budget  budget
	found   map[string]imported // by resource
	// passedOver are the kinds and definitions that --kind could pick.
	passedOver []string
}

type imported struct {
	schema *apisv1alpha1.APIResourceSchema
	notes  []Note
	from   *document
}

func (m *importer) add(next imported) error {
	resource := Resource(next.schema)
	earlier, taken := m.found[resource]
	switch {
	case !taken:
		next.notes = append(m.unusedOptions(next.schema), next.notes...)
		m.found[resource] = next
	case earlier.schema.Spec.Names.Kind != next.schema.Spec.Names.Kind:
		return fmt.Errorf("%s: %s and %s would both be %s; pick one with --kind when you give --plural",
			next.from, earlier.schema.Spec.Names.Kind, next.schema.Spec.Names.Kind, resource)
	case !Equal(earlier.schema, next.schema):
		return fmt.Errorf("%s and %s define %s differently; give only one of them", earlier.from, next.from, resource)
	}
	return nil
}

// unusedOptions says where the file won over a flag.
func (m *importer) unusedOptions(s *apisv1alpha1.APIResourceSchema) []Note {
	var notes []Note
	check := func(flag, given string, actual ...string) {
		if given != "" && !slices.Contains(actual, given) {
			notes = append(notes, Note{Kind: s.Spec.Names.Kind,
				Message: fmt.Sprintf("%s %s is not used: the file says %q", flag, given, strings.Join(actual, ", "))})
		}
	}
	var versions []string
	for _, version := range s.Spec.Versions {
		versions = append(versions, version.Name)
	}
	check("--group", m.options.Group, s.Spec.Group)
	check("--version", m.options.Version, versions...)
	check("--plural", m.options.Plural, s.Spec.Names.Plural)
	check("--scope", m.options.Scope, string(s.Spec.Scope))
	return notes
}

func (m *importer) result() *Result {
	var result Result
	for _, resource := range slices.Sorted(maps.Keys(m.found)) {
		found := m.found[resource]
		slices.SortStableFunc(found.notes, func(a, b Note) int {
			return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Path, b.Path))
		})
		result.Schemas = append(result.Schemas, found.schema)
		result.Notes = append(result.Notes, found.notes...)
	}
	return &result
}

func (m *importer) nothingFound(sources []Source) error {
	if len(sources) == 0 {
		return errors.New("no files to import")
	}
	where := sources[0].Name
	if len(sources) > 1 {
		where += fmt.Sprintf(" and %d more", len(sources)-1)
	}
	slices.Sort(m.passedOver)
	choices := line(strings.Join(slices.Compact(m.passedOver), ", "))
	switch {
	case choices == "":
		return fmt.Errorf("%s: found no CRD, APIResourceSchema, OpenAPI definition or JSON Schema", where)
	case m.options.Kind != "":
		return fmt.Errorf("%s: found no %s; give --kind one of: %s", where, m.options.Kind, choices)
	}
	return fmt.Errorf("%s: no definition has apiVersion, kind and metadata; pick one to be a kind's spec with --kind: %s", where, choices)
}
