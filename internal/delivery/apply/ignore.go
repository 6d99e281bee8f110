package apply

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// maxIgnored bounds the pointers and jq expressions of all rules together.
const maxIgnored = 1000

// An IgnoreRule names fields whose differences do not count.
type IgnoreRule struct {
	// Group and Kind are globs. The empty group is the core one.
	Group, Kind string
	// Namespace and Name match any object if empty.
	Namespace, Name string

	// JSONPointers are as in RFC 6901. The empty one is the whole object.
	JSONPointers []string
	// JQPaths are jq expressions that select fields.
	JQPaths []string
	// Managers are field managers whose fields are ignored.
	Managers []string
}

// An Ignorer holds rules that were checked. A nil one ignores nothing. It is safe for concurrent use.
type Ignorer struct {
	rules []rule
	enter func() (leave func(), err error)
}

type rule struct {
	IgnoreRule
	pointers [][]string
	queries  []*jqPath
}

// NewIgnorer checks and compiles rules.
func NewIgnorer(written []IgnoreRule) (*Ignorer, error) {
	ignorer, count := &Ignorer{}, 0
	for _, w := range written {
		if count += max(1, len(w.JSONPointers)+len(w.JQPaths)); count > maxIgnored {
			return nil, fmt.Errorf("there are more than the limit of %d paths to ignore", maxIgnored)
		}
		for _, pattern := range []string{w.Group, w.Kind} {
			if _, err := path.Match(pattern, ""); err != nil {
				return nil, fmt.Errorf("%q is not a group, a kind or a glob", pattern)
			}
		}
		r := rule{IgnoreRule: w}
		for _, pointer := range w.JSONPointers {
			if pointer != "" && !strings.HasPrefix(pointer, "/") {
				return nil, fmt.Errorf("%q is not a JSON pointer: write it like /spec/replicas", pointer)
			}
			steps := strings.Split(pointer, "/")[1:]
			for i, step := range steps {
				steps[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
			}
			r.pointers = append(r.pointers, steps)
		}
		for _, expression := range w.JQPaths {
			query, err := compileJQ(expression)
			if err != nil {
				return nil, err
			}
			r.queries = append(r.queries, query)
		}
		ignorer.rules = append(ignorer.rules, r)
	}
	return ignorer, nil
}

// Throttle has enter called before the jq expressions run on an object. Call it before any use.
func (i *Ignorer) Throttle(enter func() (leave func(), err error)) { i.enter = enter }

// narrowedTo returns an Ignorer with only the rules that match obj.
func (i *Ignorer) narrowedTo(obj *unstructured.Unstructured) *Ignorer {
	if i == nil {
		return &Ignorer{}
	}
	narrowed := &Ignorer{enter: i.enter}
	gvk := obj.GroupVersionKind()
	for _, r := range i.rules {
		isGroup, _ := path.Match(r.Group, gvk.Group)
		isKind, _ := path.Match(r.Kind, gvk.Kind)
		if isGroup && isKind && (r.Namespace == "" || r.Namespace == obj.GetNamespace()) && (r.Name == "" || r.Name == obj.GetName()) {
			narrowed.rules = append(narrowed.rules, r)
		}
	}
	return narrowed
}

func (i *Ignorer) managers() (managers []string) {
	for _, r := range i.rules {
		managers = append(managers, r.Managers...)
	}
	return managers
}

// paths returns the fields of obj that the rules' pointers and jq expressions name, or nil.
func (i *Ignorer) paths(obj *unstructured.Unstructured) (*pathTree, error) {
	tree := &pathTree{}
	var queries []*jqPath
	for _, r := range i.rules {
		for _, pointer := range r.pointers {
			tree.add(obj.Object, pointer)
		}
		queries = append(queries, r.queries...)
	}
	if len(queries) > 0 && i.enter != nil {
		leave, err := i.enter()
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	if err := runJQ(queries, obj, func(steps []string) { tree.add(obj.Object, steps) }); err != nil {
		return nil, err
	}
	if !tree.end && len(tree.next) == 0 {
		return nil, nil
	}
	return tree, nil
}

// A pathTree is a set of paths that exist in one object. A step is a field's name or a list's index.
type pathTree struct {
	end  bool
	next map[any]*pathTree
}

// add adds a path, if value has it.
func (t *pathTree) add(value any, written []string) {
	steps := make([]any, len(written))
	for i, step := range written {
		switch parent := value.(type) {
		case map[string]any:
			steps[i], value = step, parent[step]
		case []any:
			index, err := strconv.Atoi(step)
			if index < 0 {
				index += len(parent)
			}
			if err != nil || index < 0 || index >= len(parent) {
				return
			}
			steps[i], value = index, parent[index]
		default:
			return
		}
	}
	if value == nil {
		return
	}
	for _, step := range steps {
		if t.next == nil {
			t.next = map[any]*pathTree{}
		}
		if t.next[step] == nil {
			t.next[step] = &pathTree{}
		}
		t = t.next[step]
	}
	t.end = true
}

func (t *pathTree) at(step any) *pathTree {
	if t == nil {
		return nil
	}
	return t.next[step]
}

func (t *pathTree) isEnd() bool { return t != nil && t.end }

// removeFrom takes the paths out of value, with the fields that this leaves empty. It changes maps in place.
func (t *pathTree) removeFrom(value any) any {
	if t == nil {
		return value
	}
	switch parent := value.(type) {
	case map[string]any:
		for name, field := range parent {
			if inner := t.at(name); inner != nil {
				if parent[name] = inner.removeFrom(field); inner.end || isEmpty(parent[name]) {
					delete(parent, name)
				}
			}
		}
	case []any:
		left := slices.Clone(parent[:0])
		for i, item := range parent {
			if !t.at(i).isEnd() {
				left = append(left, t.at(i).removeFrom(item))
			}
		}
		return left
	}
	return value
}
