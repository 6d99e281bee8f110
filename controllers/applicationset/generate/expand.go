package generate

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/kcp-tender/tender/internal/delivery/render"
)

const openTag, closeTag = "{{", "}}"

// expand returns value once for each row, with the row's parameters in its strings and map keys.
// Each string is filled in by itself and once, so a parameter can be nothing but text.
func expand[T any](ctx context.Context, r *run, value any, rows []Params) ([]T, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	if err := r.work.spend(len(data) * (1 + len(rows))); err != nil {
		return nil, err
	}
	var tree any
	if err := decodeJSON(data, &tree); err != nil {
		return nil, err
	}
	var texts []string
	rewrite(tree, func(text string) string {
		texts = append(texts, text)
		return text
	})
	filled, err := r.fill(ctx, texts, rows)
	if err != nil {
		return nil, err
	}
	results := make([]T, len(rows))
	for i, next := range filled {
		data, err := json.Marshal(rewrite(tree, func(string) (text string) {
			text, next = next[0], next[1:]
			return text
		}))
		if err != nil {
			return nil, err
		}
		if err := decodeJSON(data, &results[i]); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// rewrite copies a JSON value, passing each string and key that has a tag through replace, always in the same order.
func rewrite(value any, replace func(string) string) any {
	switch value := value.(type) {
	case string:
		if strings.Contains(value, openTag) {
			return replace(value)
		}
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = rewrite(item, replace)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name, _ := rewrite(key, replace).(string)
			object[name] = rewrite(value[key], replace)
		}
		return object
	}
	return value
}

// fill returns texts as each row fills them in.
func (r *run) fill(ctx context.Context, texts []string, rows []Params) (filled [][]string, err error) {
	filled = make([][]string, len(rows))
	if len(texts) == 0 || len(rows) == 0 {
		return filled, nil
	}
	if r.set.Spec.GoTemplate {
		return r.evaluate(ctx, texts, rows)
	}
	for i, row := range rows {
		for _, text := range texts {
			if text, err = r.substitute(text, row); err != nil {
				return nil, err
			}
			filled[i] = append(filled[i], text)
		}
	}
	return filled, nil
}

// substitute replaces each {{ key }} that the row has, and leaves the others as they are written.
func (r *run) substitute(text string, row Params) (string, error) {
	var out strings.Builder
	for {
		before, rest, opened := strings.Cut(text, openTag)
		key, after, closed := strings.Cut(rest, closeTag)
		if !opened || !closed {
			return out.String() + text, nil
		}
		value, known := row[strings.TrimSpace(key)].(string)
		if !known {
			value = openTag + key + closeTag
		}
		if err := r.work.spend(len(value)); err != nil {
			return "", err
		}
		out.WriteString(before)
		out.WriteString(value)
		text = after
	}
}

func (r *run) evaluate(ctx context.Context, texts []string, rows []Params) ([][]string, error) {
	templates := make([]render.Template, len(rows))
	for i, row := range rows {
		templates[i] = render.Template{Texts: texts, Data: row}
	}
	outcomes, err := r.world.Evaluate(ctx, render.Syntax{Options: r.set.Spec.GoTemplateOptions}, templates)
	if err != nil {
		return nil, err
	}
	filled := make([][]string, len(rows))
	for i, outcome := range outcomes {
		if outcome.Err != nil {
			return nil, outcome.Err
		}
		if err := r.work.spend(sizeOf(outcome.Texts)); err != nil {
			return nil, err
		}
		filled[i] = outcome.Texts
	}
	return filled, nil
}
