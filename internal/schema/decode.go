package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kjson "sigs.k8s.io/json"
)

// MaxNesting is how deep the objects and lists in a file may be nested.
const MaxNesting = 256

const textAboveHint = "if there is text above the document, remove it or start its lines with #"

var errNesting = fmt.Errorf("nested deeper than the limit of %d levels", MaxNesting)

// object is a JSON object whose shape is not known yet.
type object = map[string]any

// document is one JSON or YAML document of a file.
type document struct {
	file string
	line int
	root object
}

func (d *document) String() string { return fmt.Sprintf("%s:%d", d.file, d.line) }

// decode returns the documents in a source, without the empty ones.
func decode(source Source) ([]*document, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), source.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.Name, err)
	}
	if bad := firstNonText(data); bad >= 0 {
		return nil, fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8, or as UTF-16 with a byte-order mark", source.Name, lineAt(data, bad))
	}
	if !looksLikeJSON(data) {
		return decodeYAML(source.Name, data)
	}
	documents, err := decodeJSON(source.Name, blankJSONExtras(data))
	if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
		// YAML may start with a brace too.
		if documents, yamlErr := decodeYAML(source.Name, data); yamlErr == nil {
			return documents, nil
		}
	}
	return documents, err
}

func firstNonText(data []byte) int {
	for offset := 0; offset < len(data); {
		r, size := utf8.DecodeRune(data[offset:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return offset
		}
		offset += size
	}
	return -1
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}

func looksLikeJSON(data []byte) bool {
	data = bytes.TrimSpace(data)
	return len(data) > 0 && (data[0] == '{' || data[0] == '[' || data[0] == '/')
}

// decodeJSON is separate from decodeYAML because YAML refuses some JSON, such
// as escaped slashes and surrogate pairs, and is much slower to parse.
func decodeJSON(file string, data []byte) ([]*document, error) {
	var documents []*document
	decoder := json.NewDecoder(bytes.NewReader(data))
	line, counted := 1, 0
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return documents, nil
		} else if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
			return nil, fmt.Errorf("%s:%d: not valid JSON: %w", file, lineAt(data, max(int(syntax.Offset)-1, 0)), err)
		} else if err != nil {
			return nil, fmt.Errorf("%s:%d: not valid JSON, the file is cut short: %w", file, lineAt(data, len(data)), err)
		}
		start := int(decoder.InputOffset()) - len(raw)
		line, counted = line+bytes.Count(data[counted:start], []byte("\n")), start

		var value any
		duplicates, err := kjson.UnmarshalStrict(raw, &value, kjson.DisallowDuplicateFields)
		if err == nil && len(duplicates) > 0 {
			err = duplicates[0]
		}
		if err == nil && tooDeep(value, 0) {
			err = errNesting
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, line, err)
		}
		if documents, err = appendDocuments(documents, file, line, value); err != nil {
			return nil, err
		}
	}
}

// appendDocuments adds value or, if it is a list or a Kubernetes List, its items.
func appendDocuments(documents []*document, file string, line int, value any) ([]*document, error) {
	switch value := value.(type) {
	case nil:
		return documents, nil
	case object:
		items, isList := value["items"].([]any)
		if _, hasKind := value["kind"].(string); !isList || !hasKind {
			return append(documents, &document{file: file, line: line, root: value}), nil
		}
		inheritType(value, items)
		return appendDocuments(documents, file, line, items)
	case []any:
		for _, item := range value {
			if _, ok := item.(object); !ok {
				continue
			}
			var err error
			if documents, err = appendDocuments(documents, file, line, item); err != nil {
				return nil, err
			}
		}
		return documents, nil
	}
	return nil, fmt.Errorf("%s:%d: found text where a schema should start; %s", file, line, textAboveHint)
}

// inheritType fills in the kind that an API server leaves out of a typed list's items.
func inheritType(list object, items []any) {
	for _, item := range items {
		if item, ok := item.(object); ok && item["kind"] == nil && list["kind"] == kindCRD+"List" {
			item["apiVersion"], item["kind"] = list["apiVersion"], kindCRD
		}
	}
}

func tooDeep(value any, depth int) bool {
	switch value := value.(type) {
	case object:
		for _, child := range value {
			if tooDeep(child, depth+1) {
				return true
			}
		}
	case []any:
		for _, child := range value {
			if tooDeep(child, depth+1) {
				return true
			}
		}
	}
	return depth > MaxNesting
}

// blankJSONExtras overwrites the comments and trailing commas that editors allow
// in JSON with spaces, so that line numbers stay right.
func blankJSONExtras(data []byte) []byte {
	data = bytes.Clone(data)
	comma := -1
	blankUntil := func(start int, end string) int {
		stop := len(data)
		if length := bytes.Index(data[start+1:], []byte(end)); length >= 0 {
			stop = start + 1 + length + len(end)
		}
		for i := start; i < stop; i++ {
			if data[i] != '\n' {
				data[i] = ' '
			}
		}
		return stop - 1
	}
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
		case c == '#' || bytes.HasPrefix(data[i:], []byte("//")):
			i = blankUntil(i, "\n")
		case bytes.HasPrefix(data[i:], []byte("/*")):
			i = blankUntil(i, "*/")
		case c == ',':
			comma = i
		case (c == '}' || c == ']') && comma >= 0:
			data[comma], comma = ' ', -1
		case c == '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
			comma = -1
		default:
			comma = -1
		}
	}
	return data
}
