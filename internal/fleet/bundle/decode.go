package bundle

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// The bounds on one file, with its aliases written out.
const (
	maxDepth    = 64
	maxExpanded = 8 << 20
)

// decode reads a file into a struct or map, and reports each field that does not fit it.
// It returns a measure of the work beyond parsing, in bytes, which aliases can make large.
func (r *report) decode(data []byte, into any) (work int) {
	root := r.parse(data)
	if root == nil {
		return 0
	}
	r.lines[""] = root.Line
	d := decoder{report: r, left: maxExpanded, fields: map[reflect.Type]map[string]reflect.Type{}}
	tree := d.value(root, reflect.TypeOf(into), "", 0)
	encoded, err := json.Marshal(tree)
	if err == nil {
		err = kjson.Unmarshal(encoded, into)
	}
	if err != nil {
		r.fail("", "%v", err)
	}
	return (maxExpanded - d.left) / (maxExpanded / MaxFileBytes)
}

// decoder turns YAML into the JSON that a Go type takes. What does not fit becomes null.
type decoder struct {
	*report
	left int
	// fields remembers fieldsOf, which costs more than reading a small map.
	fields map[reflect.Type]map[string]reflect.Type
}

// spend counts a node against the bounds. Its field counts too, since the field's line is kept.
func (d *decoder) spend(node *yaml.Node, field string, depth int) bool {
	if d.left < 0 || len(d.mistakes) >= maxMistakes {
		return false
	}
	if d.left -= 16 + len(node.Value) + len(field); depth > maxDepth {
		d.left = -1
	}
	if d.left < 0 {
		d.fail(field, "with its aliases written out, the file is over the limit of %d MiB or %d levels", maxExpanded>>20, maxDepth)
	}
	return d.left >= 0
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (d *decoder) value(node *yaml.Node, t reflect.Type, field string, depth int) any {
	node = resolve(node)
	if !d.spend(node, field, depth) || isNull(node) {
		return nil
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == reflect.TypeFor[runtime.RawExtension](), t.Kind() == reflect.Interface && node.Kind == yaml.MappingNode:
		t = reflect.TypeFor[map[string]any]()
	case t.Kind() == reflect.Interface && node.Kind == yaml.SequenceNode:
		t = reflect.TypeFor[[]any]()
	}
	switch {
	case t == reflect.TypeFor[intstr.IntOrString](), t == reflect.TypeFor[metav1.Duration]():
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		return d.mapping(node, t, field, depth)
	case t.Kind() == reflect.Slice:
		return d.list(node, t, field, depth)
	}
	value, wanted := scalar(node, t)
	if value == nil {
		return d.mismatch(node, field, wanted)
	}
	return value
}

func (d *decoder) mismatch(node *yaml.Node, field, wanted string) any {
	switch node.Kind {
	case yaml.MappingNode:
		d.fail(field, "must be %s, not a map", wanted)
	case yaml.SequenceNode:
		d.fail(field, "must be %s, not a list", wanted)
	default:
		d.fail(field, "must be %s, not %.60q", wanted, node.Value)
	}
	return nil
}

func (d *decoder) list(node *yaml.Node, t reflect.Type, field string, depth int) any {
	if node.Kind != yaml.SequenceNode {
		return d.mismatch(node, field, `a list, with "- " before each item`)
	}
	list := make([]any, len(node.Content))
	for i := 0; i < len(list) && d.left >= 0; i++ {
		d.lines[item(field, i)] = node.Content[i].Line
		list[i] = d.value(node.Content[i], t.Elem(), item(field, i), depth+1)
	}
	return list
}

func (d *decoder) mapping(node *yaml.Node, t reflect.Type, field string, depth int) any {
	if node.Kind != yaml.MappingNode {
		return d.mismatch(node, field, `a map of "name: value" lines`)
	}
	if t.Kind() == reflect.Struct && d.fields[t] == nil {
		d.fields[t] = fieldsOf(t)
	}
	fields := d.fields[t]
	tree := d.merged(node, t, field, depth)
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolve(pair[0])
		name := child(field, key.Value)
		if key.ShortTag() == "!!merge" || !d.spend(key, name, depth) {
			continue
		}
		d.lines[name] = pair[0].Line
		switch {
		case key.Kind != yaml.ScalarNode:
			d.fail(name, "a name must be text; templates are written ${ }, not {{ }}")
		case fields == nil:
			if seen[key.Value] > 0 {
				d.warn(name, "already set on line %d; this one wins", seen[key.Value])
			}
			tree[key.Value] = d.value(pair[1], t.Elem(), name, depth+1)
		case fields[key.Value] == nil:
			d.fail(name, "unknown field; %s", suggest(key.Value, fields))
		case seen[key.Value] > 0:
			d.fail(name, "already set on line %d; remove one", seen[key.Value])
		default:
			if tree[key.Value] = d.value(pair[1], fields[key.Value], name, depth+1); tree[key.Value] == nil {
				delete(tree, key.Value) // Not every type reads null as absent.
			}
		}
		seen[key.Value] = pair[0].Line
	}
	return tree
}

// merged returns what a map takes from others through <<. The first of them wins.
func (d *decoder) merged(node *yaml.Node, t reflect.Type, field string, depth int) map[string]any {
	tree := map[string]any{}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].ShortTag() != "!!merge" {
			continue
		}
		bases := pair[1:]
		if list := resolve(pair[1]); list.Kind == yaml.SequenceNode {
			bases = list.Content
		}
		for _, base := range bases {
			inherited, _ := d.value(base, t, field, depth+1).(map[string]any)
			for key, value := range inherited {
				if _, set := tree[key]; !set {
					tree[key] = value
				}
			}
		}
	}
	return tree
}

// scalar returns a node's value as the type takes it, or else nil and what the type wants.
func scalar(node *yaml.Node, t reflect.Type) (value any, wanted string) {
	natural := naturalValue(node)
	number, isNumber := natural.(int)
	_, isBool := natural.(bool)
	fits := node.Kind == yaml.ScalarNode
	value = natural
	switch {
	case t == reflect.TypeFor[metav1.Duration]():
		_, err := time.ParseDuration(node.Value)
		value, fits, wanted = node.Value, err == nil, "a duration such as 15m"
	case t == reflect.TypeFor[intstr.IntOrString]():
		if wanted = "a number or a percentage"; !isNumber || number != int(int32(number)) {
			value = node.Value
		}
	case t.Kind() == reflect.String:
		// As written, so that the version 1.10 does not become 1.1.
		value, wanted = node.Value, "text"
	case t.Kind() == reflect.Bool:
		fits, wanted = isBool, "true or false, without quotes"
	case t.Kind() == reflect.Interface:
		wanted = "a value that JSON can hold"
	default:
		fits, wanted = isNumber, "a whole number, without quotes"
	}
	if !fits {
		return nil, wanted
	}
	return value, wanted
}

// naturalValue reads a scalar as Helm and kubectl do, for which an unquoted yes or off is a boolean.
func naturalValue(node *yaml.Node) any {
	switch node.ShortTag() {
	case "!!bool", "!!int", "!!float":
		var value any
		err := node.Decode(&value)
		if number, ok := value.(float64); err != nil || ok && (math.IsInf(number, 0) || math.IsNaN(number)) {
			return nil
		}
		return value
	case "!!str":
		var flag bool
		if node.Style == 0 && len(node.Value) <= len("yes") && node.Decode(&flag) == nil {
			return flag
		}
	}
	return node.Value
}
