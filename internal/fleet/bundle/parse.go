package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a file's content as UTF-8 with no byte-order mark.
func Text(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("this is not UTF-8 text; save the file as UTF-8, or as UTF-16 with a byte-order mark")
	}
	return data, nil
}

// parse returns the one document of a file, or nil if it is empty or wrong.
func (r *report) parse(data []byte) *yaml.Node {
	data, err := Text(data)
	if err != nil {
		r.fail("", "%v", err)
		return nil
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			r.mistakes.add(syntaxMistake(r.file, data, err))
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			r.mistakes.add(Mistake{File: r.file, Line: document.Line, Message: "a second document starts here; the file may hold only one"})
			return nil
		default:
			root = document.Content[0]
		}
	}
}

func syntaxMistake(file string, data []byte, err error) Mistake {
	m := Mistake{File: file, Message: strings.TrimPrefix(err.Error(), "yaml: ")}
	// The parser names no line when it is the first, or for an unknown alias.
	if _, err := fmt.Sscanf(m.Message, "line %d:", &m.Line); err == nil {
		_, m.Message, _ = strings.Cut(m.Message, ": ")
	} else if alias, found := strings.CutPrefix(m.Message, "unknown anchor '"); found {
		alias, _, _ = strings.Cut(alias, "'")
		above, _, _ := bytes.Cut(data, []byte("*"+alias))
		m.Line = 1 + bytes.Count(above, []byte("\n"))
	} else {
		m.Line = 1
	}
	m.Message = "not valid YAML: " + m.Message
	switch {
	case bytes.Contains(data, []byte("\n\t")):
		m.Message += "; indent with spaces, not tabs"
	case bytes.Contains(data, []byte("\n<<<<<<< ")) || bytes.HasPrefix(data, []byte("<<<<<<< ")):
		m.Message += "; resolve the merge conflict"
	case bytes.Contains(data, []byte("\u00a0")):
		m.Message += "; replace the no-break spaces with plain ones"
	}
	return m
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
