package gotemplate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/kcp-tender/tender/internal/text"
)

// quoteLimit is how much of a template an error repeats.
const quoteLimit = 60

// Outcome is what became of one Item.
type Outcome struct {
	Texts []string `json:",omitempty"`
	Error string   `json:",omitempty"`
}

// Check returns an error if text/template does not know an option.
func (s Syntax) Check() error {
	known := []string{"missingkey=default", "missingkey=invalid", "missingkey=zero", "missingkey=error"}
	for _, option := range s.Options {
		if !slices.Contains(known, option) {
			return fmt.Errorf("the template option %q is not one of %s", option, strings.Join(known, ", "))
		}
	}
	return nil
}

// IsTemplate reports whether evaluating the text could change it.
func (s Syntax) IsTemplate(text string) bool { return strings.Contains(text, cmp.Or(s.Left, "{{")) }

// Evaluate returns an outcome for each item. Nothing here bounds its time or memory.
func Evaluate(syntax Syntax, items []Encoded) []Outcome {
	e := &evaluator{syntax: syntax, functions: functions(), parsed: map[string]*template.Template{}}
	outcomes := make([]Outcome, len(items))
	for i, item := range items {
		texts, err := e.item(item)
		if outcomes[i].Texts = texts; err != nil {
			outcomes[i].Error = err.Error()
		}
	}
	return outcomes
}

type evaluator struct {
	syntax    Syntax
	functions template.FuncMap
	parsed    map[string]*template.Template
}

func (e *evaluator) item(item Encoded) ([]string, error) {
	data, err := item.Data.decode()
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(item.Texts))
	for i, source := range item.Texts {
		if texts[i], err = e.text(source, data); err != nil {
			return nil, fmt.Errorf("in %q: %w", text.Clean(source, quoteLimit), err)
		}
	}
	return texts, nil
}

func (e *evaluator) text(source string, data any) (_ string, err error) {
	if !e.syntax.IsTemplate(source) {
		return source, nil
	}
	parsed := e.parsed[source]
	if parsed == nil {
		parsed, err = template.New("text").Delims(e.syntax.Left, e.syntax.Right).Option(e.syntax.Options...).Funcs(e.functions).Parse(source)
		if err != nil {
			return "", err
		}
		e.parsed[source] = parsed
	}
	var result strings.Builder
	err = parsed.Execute(&result, data)
	return result.String(), err
}
