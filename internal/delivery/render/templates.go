package render

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kcp-dev/logicalcluster/v3"

	"github.com/kcp-tender/tender/internal/delivery/render/confine"
	"github.com/kcp-tender/tender/internal/delivery/render/gotemplate"
)

type (
	// Syntax says how templates are read.
	Syntax = gotemplate.Syntax
	// Template is some templates that share their data.
	Template = gotemplate.Item
)

// Evaluated is the outcome of one Template.
type Evaluated struct {
	// Texts are the results, in the order of the Template's; nil if Err is set.
	Texts []string
	// Err is an *Error for the first text that failed.
	Err error
}

// Evaluate runs Go templates, with Sprig (less env, expandenv and getHostByName), normalize,
// slugify, toYaml, fromYaml and fromYamlArray. It returns one outcome for each template, and an
// error only if the whole batch failed, as it does when it passes a limit. Each Template is cached by
// itself; those that are not cached share one process, and texts without the left delimiter need none.
func (r *Renderer) Evaluate(ctx context.Context, tenant logicalcluster.Name, syntax Syntax, templates []Template) ([]Evaluated, error) {
	if err := syntax.Check(); err != nil {
		return nil, confine.Refusal(err.Error())
	}
	prefix := fmt.Appendf(nil, "%q %q %q ", syntax.Left, syntax.Right, syntax.Options)
	results := make([]Evaluated, len(templates))
	// Equal templates are evaluated once, so that they agree now as they will when cached.
	wanted := map[key][]int{}
	var keys []key
	batch := templatesJob{Syntax: syntax}
	for i, template := range templates {
		if !slices.ContainsFunc(template.Texts, syntax.IsTemplate) {
			results[i].Texts = slices.Clone(template.Texts)
			continue
		}
		item, err := template.Encode()
		if err != nil {
			return nil, fmt.Errorf("encoding a template's data: %w", err)
		}
		k := keyOf(prefix, item)
		if outcome, ok := r.cache.get(tenant, k); ok {
			results[i] = evaluated(outcome)
			continue
		}
		if wanted[k] == nil {
			keys, batch.Items = append(keys, k), append(batch.Items, item)
		}
		wanted[k] = append(wanted[k], i)
	}
	if len(keys) == 0 {
		return results, nil
	}

	outcomes, err := r.evaluate(ctx, tenant, batch)
	if err != nil {
		return nil, err
	}
	for n, k := range keys {
		r.cache.put(tenant, k, outcomes[n])
		for _, i := range wanted[k] {
			results[i] = evaluated(outcomes[n])
		}
	}
	return results, nil
}

// evaluate returns a gotemplate.Outcome for each of the batch's items.
func (r *Renderer) evaluate(ctx context.Context, tenant logicalcluster.Name, batch templatesJob) ([]json.RawMessage, error) {
	input, err := json.Marshal(job{Templates: &batch})
	if err != nil {
		return nil, err
	}
	t := task{kind: kindTemplates, input: input, key: keyOf(input)}
	output, err := r.cache.do(ctx, tenant, t.key, func() ([]byte, error) { return r.spawn(ctx, tenant, t) })
	if err != nil {
		return nil, err
	}
	var outcomes []json.RawMessage
	if err := json.Unmarshal(output, &outcomes); err != nil {
		return nil, fmt.Errorf("reading the evaluated templates: %w", err)
	}
	if len(outcomes) != len(batch.Items) {
		return nil, fmt.Errorf("%d templates gave %d results", len(batch.Items), len(outcomes))
	}
	return outcomes, nil
}

func evaluated(encoded []byte) Evaluated {
	var outcome gotemplate.Outcome
	if err := json.Unmarshal(encoded, &outcome); err != nil {
		outcome.Error = err.Error()
	}
	if outcome.Error != "" {
		return Evaluated{Err: confine.Refusal(outcome.Error)}
	}
	return Evaluated{Texts: outcome.Texts}
}
