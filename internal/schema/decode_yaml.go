package schema

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxAliasSize is how many bytes YAML aliases may add to one file.
const MaxAliasSize = 4 << 20

// aliasedValueSize is what each value that an alias repeats counts for, besides its text.
const aliasedValueSize = 16

// oldBooleans are the words that kubectl reads as booleans, following YAML 1.1.
var oldBooleans = map[string]bool{
	"yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func decodeYAML(file string, data []byte) ([]*document, error) {
	var documents []*document
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	reader := yamlReader{file: file}
	for {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, explainYAML(file, data, err)
		}
		for _, root := range node.Content {
			reader.likeKubectl = slices.ContainsFunc(root.Content, func(key *yaml.Node) bool { return key.Value == "apiVersion" })
			value, err := reader.value(root, 0, nil)
			if err != nil {
				return nil, err
			}
			if documents, err = appendDocuments(documents, file, root.Line, value); err != nil {
				return nil, err
			}
		}
	}
}

// explainYAML adds the likely fix to a parser's error.
func explainYAML(file string, data []byte, err error) error {
	// The parser names no line when it is the first, or for an unknown alias.
	place, number, cause := file+":1", 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, scanErr := fmt.Sscanf(cause, "line %d:", &number); scanErr == nil {
		_, cause, _ = strings.Cut(cause, ": ")
		place = fmt.Sprintf("%s:%d", file, number)
	} else if strings.Contains(cause, "anchor") {
		place = file
	}
	hint := textAboveHint
	switch {
	case bytes.Contains(data, []byte("\n\t")) && !bytes.Contains(data, []byte("{\n\t")):
		hint = "indent with spaces, not tabs"
	case bytes.Contains(data, []byte(":\u00a0")):
		hint = "replace the no-break spaces after colons with plain ones"
	}
	return fmt.Errorf("%s: not valid YAML or JSON (%s); %s", place, line(cause), hint)
}

// yamlReader turns YAML nodes into JSON values, and bounds what aliases expand to.
type yamlReader struct {
	file        string
	likeKubectl bool
	aliased     int
}

func (r *yamlReader) errorAt(node *yaml.Node, err error) error {
	return fmt.Errorf("%s:%d: %w", r.file, node.Line, err)
}

// value converts node, which was reached through alias unless that is nil.
func (r *yamlReader) value(node *yaml.Node, depth int, alias *yaml.Node) (any, error) {
	if depth > MaxNesting {
		return nil, r.errorAt(node, errNesting)
	}
	if err := r.countAliased(node, alias); err != nil {
		return nil, err
	}
	switch node.Kind {
	case yaml.AliasNode:
		if alias == nil {
			alias = node
		}
		return r.value(node.Alias, depth, alias)
	case yaml.MappingNode:
		return r.mapping(node, depth, alias)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if list[i], err = r.value(item, depth+1, alias); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return r.scalar(node)
}

func (r *yamlReader) countAliased(node, alias *yaml.Node) error {
	if alias == nil {
		return nil
	}
	if r.aliased += aliasedValueSize + len(node.Value); r.aliased > MaxAliasSize {
		return r.errorAt(alias, fmt.Errorf("aliases expand to more than the limit of %d MiB; use fewer of them", MaxAliasSize>>20))
	}
	return nil
}

func (r *yamlReader) mapping(node *yaml.Node, depth int, alias *yaml.Node) (object, error) {
	result := make(object, len(node.Content)/2)
	var merged []any
	for pair := range slices.Chunk(node.Content, 2) {
		key, keyAlias := pair[0], alias
		if key.Kind == yaml.AliasNode {
			key, keyAlias = key.Alias, key
		}
		if key.Kind != yaml.ScalarNode {
			return nil, r.errorAt(key, errors.New("a key must be text; if this is a template, render it first"))
		}
		if err := r.countAliased(key, keyAlias); err != nil {
			return nil, err
		}
		value, err := r.value(pair[1], depth+1, alias)
		if err != nil {
			return nil, err
		}
		_, duplicate := result[key.Value]
		list, isList := value.([]any)
		switch {
		case key.Tag == "!!merge" && isList:
			merged = append(merged, list...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case duplicate:
			return nil, r.errorAt(key, fmt.Errorf("the key %q appears twice; remove one, or put --- between documents", key.Value))
		default:
			result[key.Value] = value
		}
	}
	for _, base := range merged {
		fields, ok := base.(object)
		if !ok {
			return nil, r.errorAt(node, errors.New("<< merges only mappings"))
		}
		for key, value := range fields {
			if _, overridden := result[key]; !overridden {
				result[key] = value
			}
		}
	}
	return result, nil
}

func (r *yamlReader) scalar(node *yaml.Node) (any, error) {
	if value, ok := oldBooleans[node.Value]; ok && r.likeKubectl && node.Style == 0 {
		return value, nil
	}
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float"}, node.ShortTag()) {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, r.errorAt(node, err)
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, r.errorAt(node, fmt.Errorf("%s is not a number that JSON has; quote it", node.Value))
		}
	}
	return value, nil
}
