package generate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

var errRows = fmt.Errorf("a generator gives more than the limit of %d sets of parameters", maxRows)

// rows returns what a generator gives in each of several contexts. A context holds the parameters that the
// generator may use, as the second of a matrix does those of the first; it is nil outside a matrix. All
// contexts go together so that their Go templates share one process.
func (r *run) rows(ctx context.Context, g generator, contexts []Params, depth int) ([][]Params, error) {
	if r.generators++; r.generators > maxGenerators {
		return nil, fmt.Errorf("the set has more than the limit of %d generators", maxGenerators)
	}
	specs, err := r.specsIn(ctx, g, contexts)
	if err != nil {
		return nil, err
	}
	var rows [][]Params
	switch {
	case g.Matrix != nil:
		rows, err = r.matrix(ctx, g.Matrix, contexts, depth)
	case g.Merge != nil:
		rows, err = r.merge(ctx, g.Merge, contexts, depth)
	default:
		if rows, err = r.leaves(ctx, specs); err == nil {
			err = r.addValues(ctx, valuesOf(g), contexts, rows)
		}
	}
	if err != nil {
		return nil, err
	}
	for i, spec := range specs {
		if rows[i], err = r.selected(rows[i], spec.Selector); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// specsIn fills a generator's own strings in from each context. It leaves out what is
// filled in elsewhere, because a second pass would run a parameter's text as a template.
func (r *run) specsIn(ctx context.Context, g generator, contexts []Params) ([]generator, error) {
	if len(contexts) == 1 && contexts[0] == nil {
		return []generator{g}, nil
	}
	own := (&generator{List: g.List, Clusters: g.Clusters, Git: g.Git, Selector: g.Selector}).DeepCopy()
	if own.Clusters != nil {
		own.Clusters.Values = nil
	}
	if own.Git != nil {
		own.Git.Values = nil
	}
	return expand[generator](ctx, r, own, contexts)
}

func (r *run) leaves(ctx context.Context, specs []generator) (rows [][]Params, err error) {
	rows = make([][]Params, len(specs))
	total := 0
	for i, spec := range specs {
		keep := func(row Params) error {
			if total++; total > maxRows {
				return errRows
			}
			rows[i] = append(rows[i], row)
			return r.work.spend(sizeOf(row))
		}
		switch {
		case spec.List != nil:
			err = wrap("list", r.list(spec.List, keep))
		case spec.Clusters != nil:
			err = wrap("clusters", r.clusters(ctx, spec.Clusters, keep))
		default:
			err = wrap("git", r.git(ctx, spec.Git, keep))
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func wrap(where string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", where, err)
}

func valuesOf(g generator) map[string]string {
	switch {
	case g.Clusters != nil:
		return g.Clusters.Values
	case g.Git != nil:
		return g.Git.Values
	}
	return nil
}

// addValues gives each row the generator's values, which may use the row and its context but not each other.
func (r *run) addValues(ctx context.Context, values map[string]string, contexts []Params, rows [][]Params) error {
	if len(values) == 0 {
		return nil
	}
	data, err := r.within(contexts, rows)
	if err != nil {
		return err
	}
	filled, err := expand[map[string]string](ctx, r, values, data)
	if err != nil {
		return wrap("values", err)
	}
	for i, row := range slices.Concat(rows...) {
		if r.set.Spec.GoTemplate {
			row["values"] = filled[i]
			continue
		}
		for key, value := range filled[i] {
			row["values."+key] = value
		}
	}
	return nil
}

// within returns each row together with its context, which wins where they differ.
func (r *run) within(contexts []Params, rows [][]Params) (joined []Params, err error) {
	for i, outer := range contexts {
		if err := r.work.spend(sizeOf(outer) * len(rows[i])); err != nil {
			return nil, err
		}
		for _, row := range rows[i] {
			joined = append(joined, overlay(row, outer))
		}
	}
	return joined, nil
}

func (r *run) list(g *argov1.ListGenerator, keep func(Params) error) error {
	elements := make([]any, len(g.Elements))
	for i, element := range g.Elements {
		if err := decodeJSON(element.Raw, &elements[i]); err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	more, err := r.decodeYAML([]byte(g.ElementsYaml))
	if err != nil {
		return wrap("elementsYaml", err)
	}
	list, isList := more.([]any)
	if !isList && more != nil {
		return fmt.Errorf("elementsYaml must be a list of objects, and is %.60q", g.ElementsYaml)
	}
	for i, element := range append(elements, list...) {
		row, isObject := element.(Params)
		if !isObject {
			return fmt.Errorf("element %d must be an object", i)
		}
		if !r.set.Spec.GoTemplate {
			if row, err = flatElement(row); err != nil {
				return fmt.Errorf("element %d: %w", i, err)
			}
		}
		if err := keep(row); err != nil {
			return err
		}
	}
	return nil
}

func flatElement(element Params) (Params, error) {
	row := maps.Clone(element)
	if values, isMap := row["values"].(Params); isMap {
		delete(row, "values")
		for key, value := range values {
			row["values."+key] = value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(row)) {
		if _, isText := row[key].(string); !isText {
			return nil, fmt.Errorf("%s must be a string: quote it, or set goTemplate", key)
		}
	}
	return row, nil
}

func (r *run) clusters(ctx context.Context, g *argov1.ClusterGenerator, keep func(Params) error) error {
	if err := checkSelector(&g.Selector); err != nil {
		return err
	}
	clusters, err := r.world.Clusters(ctx)
	if err != nil {
		return err
	}
	if err := r.work.spend(len(clusters) * (1 + g.Selector.Size())); err != nil {
		return err
	}
	selective := len(g.Selector.MatchLabels)+len(g.Selector.MatchExpressions) > 0
	for _, cluster := range clusters {
		if hasSecret := cluster.Labels != nil; selective && (!hasSecret || !selects(&g.Selector, cluster.Labels)) {
			continue
		}
		row := Params{
			"name": cluster.Name, "nameNormalized": normalize(cluster.Name), "server": cluster.Server, "project": cluster.Project,
			"metadata": Params{"labels": orEmpty(cluster.Labels), "annotations": orEmpty(cluster.Annotations)},
		}
		if row, err = r.styled(row); err != nil {
			return err
		}
		if err := keep(row); err != nil {
			return err
		}
	}
	return nil
}

func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}
