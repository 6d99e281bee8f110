// Package manifest reads Kubernetes objects from YAML and JSON, as kubectl
// would, with errors that name the file and line.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is a parsed file.
type File struct {
	Name string
	// Documents are as encoding/json would decode them, but for the types of numbers. An empty one is nil.
	Documents []any

	text []byte
	// lines are where the documents start. For YAML they are found only when a message needs one.
	lines []int
}

// Text returns data as UTF-8 without a byte-order mark.
func Text(data []byte) []byte {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return data
	}
	return text
}

// Parse reads a stream of YAML documents or of JSON values.
func Parse(name string, data []byte) (*File, error) {
	f := &File{Name: name, text: Text(data)}
	start := bytes.TrimSpace(f.text)
	if !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return f, f.parseYAML()
	}
	notJSON := f.parseJSON()
	if notJSON == nil {
		return f, nil
	}
	f.Documents, f.lines = nil, nil
	err := f.parseYAML()
	if err != nil && path.Ext(name) == ".json" {
		err = notJSON
	}
	return f, err
}

func (f *File) parseJSON() error {
	decoder := json.NewDecoder(bytes.NewReader(f.text))
	decoder.UseNumber()
	line, counted := 1, 0
	lineAt := func(offset int) int {
		line += bytes.Count(f.text[counted:offset], []byte("\n"))
		counted = offset
		return line
	}
	for {
		start := len(f.text) - len(bytes.TrimLeft(f.text[decoder.InputOffset():], " \t\r\n"))
		if start == len(f.text) {
			return nil
		}
		var document any
		if err := decoder.Decode(&document); err != nil {
			// Unlike a decoder's, Unmarshal's offset counts from a known place.
			if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(f.text[start:], &document)); ok {
				start += max(int(syntax.Offset)-1, 0)
			}
			return fmt.Errorf("%s:%d: not valid JSON: %w", f.Name, lineAt(start), err)
		}
		f.Documents, f.lines = append(f.Documents, document), append(f.lines, lineAt(start))
	}
}

// parseYAML reads YAML 1.1, in which yes and 0644 mean what they do to kubectl.
func (f *File) parseYAML() error {
	// The library names no line for a fault in the first, so it is given one more.
	decoder := yamlv2.NewDecoder(io.MultiReader(strings.NewReader("\n"), bytes.NewReader(f.text)))
	for {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			document, err = jsonValue(document)
		}
		if err != nil {
			return f.locate(err)
		}
		f.Documents = append(f.Documents, document)
	}
}

// locate gives the file and line to an error in the next YAML document.
func (f *File) locate(err error) error {
	at := regexp.MustCompile(`^yaml: line (\d+): (.*)`).FindStringSubmatch(err.Error())
	if at == nil {
		return fmt.Errorf("%s: %w", f.Place(len(f.Documents)), err)
	}
	line, _ := strconv.Atoi(at[1])
	// The library's parser, whose faults these are, counts from 0, and its scanner from 1.
	if !regexp.MustCompile(`^did not find expected (key|node|<|'[-,]')`).MatchString(at[2]) {
		line--
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", f.Name, line, at[2])
}

// Place returns the file and line at which a document starts.
func (f *File) Place(document int) string {
	if f.lines == nil {
		decoder := yamlv3.NewDecoder(bytes.NewReader(f.text))
		for node := new(yamlv3.Node); decoder.Decode(node) == nil && len(node.Content) > 0; node = new(yamlv3.Node) {
			f.lines = append(f.lines, node.Content[0].Line)
		}
	}
	if document >= len(f.lines) {
		return f.Name
	}
	return fmt.Sprintf("%s:%d", f.Name, f.lines[document])
}

// jsonValue gives every map in a YAML value string keys.
func jsonValue(value any) (_ any, err error) {
	switch value := value.(type) {
	case map[any]any:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			if key == nil {
				return nil, errors.New("a key is empty or null; put it in quotes")
			}
			if fields[fmt.Sprint(key)], err = jsonValue(field); err != nil {
				return nil, err
			}
		}
		return fields, nil
	case []any:
		for i := range value {
			if value[i], err = jsonValue(value[i]); err != nil {
				return nil, err
			}
		}
	case int:
		return int64(value), nil
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, fmt.Errorf("%v is not a number that Kubernetes can store; put it in quotes", value)
		}
	}
	return value, nil
}
