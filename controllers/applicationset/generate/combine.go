package generate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// maxDepth is how many of matrix and merge may enclose a generator.
const maxDepth = 2

// child is rows for the generator at one place in a matrix or merge.
func (r *run) child(ctx context.Context, kind string, children []argov1.ApplicationSetNestedGenerator, i int, contexts []Params, depth int) ([][]Params, error) {
	where := fmt.Sprintf("%s.generators[%d]", kind, i)
	if depth >= maxDepth {
		return nil, fmt.Errorf("%s: matrix and merge can be nested only once", kind)
	}
	g, err := lift(children[i].DeepCopy())
	if err != nil {
		return nil, wrap(where, err)
	}
	if template := templateOf(g); !reflect.ValueOf(*template).IsZero() {
		r.note("the template of a generator inside a matrix or merge has no effect")
		*template = argov1.ApplicationSetTemplate{}
	}
	rows, err := r.rows(ctx, g, contexts, depth+1)
	return rows, wrap(where, err)
}

// lift turns a nested generator into an ordinary one.
func lift(nested *argov1.ApplicationSetNestedGenerator) (generator, error) {
	data, err := json.Marshal(nested)
	if err != nil {
		return generator{}, err
	}
	var entry argov1.ApplicationSetGenerator
	if err := decodeJSON(data, &entry); err != nil {
		return generator{}, err
	}
	generators, err := split(entry)
	if err != nil {
		return generator{}, err
	}
	if len(generators) > 1 {
		return generator{}, errors.New("it must have only one of list, clusters, git, matrix and merge")
	}
	return generators[0], nil
}

func (r *run) matrix(ctx context.Context, g *argov1.MatrixGenerator, contexts []Params, depth int) ([][]Params, error) {
	if len(g.Generators) != 2 {
		return nil, fmt.Errorf("a matrix needs exactly two generators, and has %d", len(g.Generators))
	}
	firsts, err := r.child(ctx, "matrix", g.Generators, 0, contexts, depth)
	if err != nil {
		return nil, err
	}
	inner, err := r.within(contexts, firsts)
	if err != nil {
		return nil, err
	}
	seconds, err := r.child(ctx, "matrix", g.Generators, 1, inner, depth)
	if err != nil {
		return nil, err
	}
	rows := make([][]Params, len(contexts))
	for i := range contexts {
		for _, first := range firsts[i] {
			for _, second := range seconds[0] {
				row, err := r.pair(first, second)
				if err != nil {
					return nil, err
				}
				rows[i] = append(rows[i], row)
			}
			seconds = seconds[1:]
		}
	}
	return rows, nil
}

func (r *run) pair(first, second Params) (Params, error) {
	if !r.set.Spec.GoTemplate {
		for _, key := range slices.Sorted(maps.Keys(second)) {
			if value, shared := first[key]; shared && value != second[key] {
				return nil, fmt.Errorf("matrix: both generators give the parameter %s, with different values: rename one, or set pathParamPrefix", key)
			}
		}
	}
	return overlay(second, first), r.work.spend(sizeOf(first))
}

func (r *run) merge(ctx context.Context, g *argov1.MergeGenerator, contexts []Params, depth int) ([][]Params, error) {
	if len(g.Generators) < 2 || len(g.MergeKeys) == 0 {
		return nil, errors.New("a merge needs at least two generators, and at least one of mergeKeys")
	}
	var base [][]Params
	places := make([]map[string]int, len(contexts))
	for n := range g.Generators {
		rows, err := r.child(ctx, "merge", g.Generators, n, contexts, depth)
		if err != nil {
			return nil, err
		}
		if n == 0 {
			base = rows
		}
		for i := range contexts {
			found, err := r.byKey(rows[i], g.MergeKeys)
			if err != nil {
				return nil, fmt.Errorf("merge.generators[%d]: %w", n, err)
			}
			if n == 0 {
				places[i] = found
				continue
			}
			for key, from := range found {
				if to, matched := places[i][key]; matched {
					base[i][to] = overlay(base[i][to], rows[i][from])
				}
			}
		}
	}
	return base, nil
}

// byKey returns the place of each row by its values for keys, which are dotted paths in both styles.
func (r *run) byKey(rows []Params, keys []string) (map[string]int, error) {
	places := make(map[string]int, len(rows))
	for place, row := range rows {
		flat, err := r.flatten(row)
		if err != nil {
			return nil, err
		}
		values := map[string]any{}
		for _, key := range keys {
			if text, found := flat[key]; found {
				values[key] = text
			} else {
				values[key] = row[key]
			}
		}
		identity, err := json.Marshal(values)
		if err != nil {
			return nil, err
		}
		if err := r.work.spend(len(identity) + len(keys)); err != nil {
			return nil, err
		}
		if _, repeated := places[string(identity)]; repeated {
			return nil, fmt.Errorf("duplicate key: two sets of parameters have %s, so add to mergeKeys what tells them apart", identity)
		}
		places[string(identity)] = place
	}
	return places, nil
}
