package bundle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kcp-tender/tender/internal/text"
)

// maxMistakes is how many mistakes, and how many warnings, are kept for one bundle.
const maxMistakes = 20

// Mistake is something wrong at one place. Its texts are safe to print.
type Mistake struct {
	// File is counted from the repository's root.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// Error has the form file:line: field: message.
func (m Mistake) Error() string {
	var parts []string
	if m.Line > 0 {
		parts = append(parts, fmt.Sprintf("%s:%d", m.File, m.Line))
	} else if m.File != "" {
		parts = append(parts, m.File)
	}
	if m.Field != "" {
		parts = append(parts, m.Field)
	}
	return strings.Join(append(parts, m.Message), ": ")
}

// Mistakes are in the order in which they were found.
type Mistakes []Mistake

func (ms Mistakes) Error() string {
	lines := make([]string, len(ms))
	for i, m := range ms {
		lines[i] = m.Error()
	}
	return strings.Join(lines, "; ")
}

func (ms *Mistakes) add(m Mistake) {
	if len(*ms) >= maxMistakes {
		return
	}
	m.File, m.Field, m.Message = text.Message(m.File), text.Message(m.Field), text.Message(m.Message)
	if !slices.Contains(*ms, m) {
		*ms = append(*ms, m)
	}
}

// report collects what is wrong with one file, and knows the line of each of its fields.
type report struct {
	file               string
	lines              map[string]int
	mistakes, warnings Mistakes
}

func newReport(file string) *report { return &report{file: file, lines: map[string]int{}} }

func (r *report) fail(field, format string, args ...any) {
	r.mistakes.add(r.at(field, format, args...))
}

func (r *report) warn(field, format string, args ...any) {
	r.warnings.add(r.at(field, format, args...))
}

// at places a message at a field or, if the field is absent, at the nearest one around it.
func (r *report) at(field, format string, args ...any) Mistake {
	known := field
	for known != "" && r.lines[known] == 0 {
		known = known[:max(0, strings.LastIndexAny(known, ".["))]
	}
	return Mistake{File: r.file, Line: r.lines[known], Field: field, Message: fmt.Sprintf(format, args...)}
}

func child(field, name string) string {
	if field == "" {
		return name
	}
	return field + "." + name
}

func item(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// include takes over what was found in another file.
func (r *report) include(other *report) {
	for _, m := range other.mistakes {
		r.mistakes.add(m)
	}
	for _, m := range other.warnings {
		r.warnings.add(m)
	}
}
