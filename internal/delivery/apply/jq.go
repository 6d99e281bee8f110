package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/itchyny/gojq"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/delivery/target"
)

// The expressions of all rules share the steps and the time for one object.
const (
	maxJQBytes = 1 << 10
	maxJQSteps = 200_000
	maxJQTime  = 15 * time.Second
)

// Expressions run in the controller's own process. So they may select and test, but not
// define functions, loop, or build values, which could take any amount of memory.
var (
	jqFunctions = []string{"select", "not", "has", "startswith", "endswith", "contains", "test", "length", "type", "any", "all", "empty", "true", "false", "null"}
	jqOperators = []gojq.Operator{
		gojq.OpPipe, gojq.OpComma, gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe, gojq.OpAnd, gojq.OpOr, gojq.OpAlt,
	}
)

type jqPath struct {
	expression string
	code       *gojq.Code
}

func compileJQ(expression string) (*jqPath, error) {
	if len(expression) > maxJQBytes {
		return nil, fmt.Errorf("a jq path expression is longer than the limit of %d bytes", maxJQBytes)
	}
	query, err := gojq.Parse(expression)
	if err != nil {
		return nil, fmt.Errorf("%q is not a jq path expression: %w", expression, err)
	}
	if !onlySelects(query) {
		return nil, fmt.Errorf("the jq path expression %q is not supported: use paths, comparisons and the functions %v", expression, jqFunctions)
	}
	paths := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: "path", Args: []*gojq.Query{query}}}}
	code, err := gojq.Compile(paths)
	if err != nil {
		return nil, fmt.Errorf("%q is not a jq path expression: %w", expression, err)
	}
	return &jqPath{expression, code}, nil
}

func onlySelects(q *gojq.Query) bool {
	switch {
	case q == nil:
		return true
	case q.Meta != nil || len(q.Imports) > 0 || len(q.FuncDefs) > 0 || q.Func != "":
		return false
	case q.Term == nil:
		return slices.Contains(jqOperators, q.Op) && onlySelects(q.Left) && onlySelects(q.Right)
	}
	term := q.Term
	for _, suffix := range term.SuffixList {
		if suffix.Bind != nil || !isPlainIndex(suffix.Index) {
			return false
		}
	}
	switch term.Type {
	case gojq.TermTypeIdentity, gojq.TermTypeRecurse, gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return true
	case gojq.TermTypeIndex:
		return isPlainIndex(term.Index)
	case gojq.TermTypeString:
		return len(term.Str.Queries) == 0
	case gojq.TermTypeUnary:
		return onlySelects(&gojq.Query{Term: term.Unary.Term})
	case gojq.TermTypeQuery:
		return onlySelects(term.Query)
	case gojq.TermTypeFunc:
		name := term.Func.Name
		return slices.Contains(jqFunctions, name) && !slices.ContainsFunc(term.Func.Args, func(arg *gojq.Query) bool {
			// One search for a pattern that came from the object could take minutes.
			return !onlySelects(arg) || (name == "test" || name == "contains") && !isText(arg)
		})
	}
	return false
}

func isText(q *gojq.Query) bool { return q.Term != nil && q.Term.Type == gojq.TermTypeString }

func isPlainIndex(index *gojq.Index) bool {
	return index == nil || !index.IsSlice && onlySelects(index.Start) && (index.Str == nil || len(index.Str.Queries) == 0)
}

// runJQ calls found with each path that the queries select in obj.
func runJQ(queries []*jqPath, obj *unstructured.Unstructured, found func(steps []string)) error {
	if len(queries) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxJQTime)
	defer cancel()
	budget := &stepBudget{Context: ctx, cancel: cancel, left: maxJQSteps}
	// gojq rewrites the numbers in its input.
	input := obj.DeepCopy().Object
	for _, query := range queries {
		results := query.code.RunWithContext(budget, input)
		for result, more := results.Next(); more; result, more = results.Next() {
			if err, failed := result.(error); failed && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
				return fmt.Errorf("the jq path expression %q takes more than the limit of %d steps or %s on %s: make it more specific",
					query.expression, maxJQSteps, maxJQTime, target.KeyOf(obj))
			}
			// Any other error says that the object has no such path, as when a list to go through is absent.
			if path, ok := result.([]any); ok {
				steps := make([]string, len(path))
				for i, step := range path {
					steps[i] = fmt.Sprint(step)
				}
				found(steps)
			}
		}
	}
	return nil
}

// stepBudget ends its context after a number of steps, which unlike time does not depend on the machine's load.
// gojq asks for Done once in each step.
type stepBudget struct {
	context.Context
	cancel context.CancelFunc
	left   int
}

func (b *stepBudget) Done() <-chan struct{} {
	if b.left--; b.left < 0 {
		b.cancel()
	}
	return b.Context.Done()
}
