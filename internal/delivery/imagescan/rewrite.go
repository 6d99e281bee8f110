package imagescan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// MaxFileBytes bounds a file that has a marker.
const MaxFileBytes = 1 << 20

const (
	byteOrderMark = "\uFEFF"
	// word is what every marker holds.
	word, wordInUTF16 = "$imagescan", "$\x00i\x00m\x00a\x00g\x00e\x00s\x00c\x00a\x00n"
)

var (
	markerPattern = regexp.MustCompile(`#[ \t]*(\{[ \t]*"\$imagescan"[ \t]*:[ \t]*"[^"\n]*"[ \t]*\})`)
	// lineBreak has all that the YAML parser counts as one.
	lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)
	// properties are the anchor and the tag that may stand before a value.
	properties = regexp.MustCompile(`^([&!]\S*[ \t]+)*`)
	quoted     = regexp.MustCompile(`^("([^"\\]|\\.)*"|'([^']|'')*')`)
)

// marker is a comment that names a scan, and the part of its image that is wanted.
type marker struct{ scan, part string }

// findMarker returns the first marker in text that names one of images.
func findMarker(text string, images map[string]Latest) (_ marker, found bool) {
	for _, match := range markerPattern.FindAllStringSubmatch(text, -1) {
		var comment struct {
			Name string `json:"$imagescan"`
		}
		if json.Unmarshal([]byte(match[1]), &comment) != nil {
			continue
		}
		if _, known := images[comment.Name]; known {
			return marker{scan: comment.Name}, true
		}
		if colon := strings.LastIndex(comment.Name, ":"); colon >= 0 {
			if _, known := images[comment.Name[:colon]]; known {
				return marker{comment.Name[:colon], comment.Name[colon+1:]}, true
			}
		}
	}
	return marker{}, false
}

func (m marker) value(latest Latest) (string, error) {
	switch m.part {
	case "":
		return latest.Image + ":" + latest.Tag, nil
	case "name":
		return latest.Image, nil
	case "tag":
		return latest.Tag, nil
	case "digest":
		if latest.Digest == "" {
			return "", fmt.Errorf("the marker asks for a digest, and the registry told none for %s:%s", latest.Image, latest.Tag)
		}
		return latest.Image + ":" + latest.Tag + "@" + latest.Digest, nil
	}
	return "", fmt.Errorf("the marker ends in %.20q; write :name, :tag, :digest or nothing", ":"+m.part)
}

// edit replaces a span of the file.
type edit struct {
	start, end int
	text       string
}

// rewriter finds the edits for one file.
type rewriter struct {
	text   string
	images map[string]Latest
	breaks [][]int
	edits  []edit
}

// Rewrite returns a YAML file with its marked values set, and every other byte as it was.
// images has the scans by their tagName. Markers that name others are left alone.
func Rewrite(content []byte, images map[string]Latest) ([]byte, error) {
	if bytes.Contains(content, []byte(wordInUTF16)) {
		return nil, errors.New("it has a marker but is saved as UTF-16; save it as UTF-8")
	}
	if !bytes.Contains(content, []byte(word)) {
		return content, nil
	}
	if len(content) > MaxFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB for a file with markers", MaxFileBytes>>20)
	}
	text, marked := strings.CutPrefix(string(content), byteOrderMark)
	if _, found := findMarker(text, images); !found {
		return content, nil
	}
	r := &rewriter{text: text, images: images, breaks: lineBreak.FindAllStringIndex(text, -1)}
	// The parser misplaces comments that end in CRLF.
	documents := yaml.NewDecoder(strings.NewReader(lineBreak.ReplaceAllString(text, "\n")))
	for {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("it has a marker but is not YAML; in a chart, mark the values and not the template: %w", err)
		}
		if err := r.visit(&document, false); err != nil {
			return nil, err
		}
	}

	var rewritten bytes.Buffer
	if marked {
		rewritten.WriteString(byteOrderMark)
	}
	slices.SortFunc(r.edits, func(a, b edit) int { return a.start - b.start })
	done := 0
	for _, e := range r.edits {
		rewritten.WriteString(text[done:e.start] + e.text)
		done = e.end
	}
	rewritten.WriteString(text[done:])
	return rewritten.Bytes(), nil
}

func (r *rewriter) visit(node *yaml.Node, isKey bool) error {
	if m, found := findMarker(node.LineComment, r.images); found {
		value, err := m.value(r.images[m.scan])
		if err == nil {
			err = r.set(node, isKey, value)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", node.Line, err)
		}
	}
	for i, child := range node.Content {
		if err := r.visit(child, node.Kind == yaml.MappingNode && i%2 == 0); err != nil {
			return err
		}
	}
	return nil
}

// set keeps the value's quotes, and adds some only where it would otherwise not be read as text.
func (r *rewriter) set(node *yaml.Node, isKey bool, value string) error {
	start, rest := r.restOfLine(node)
	old, text := quoted.FindString(rest), strconv.Quote(value)
	switch style := node.Style &^ yaml.TaggedStyle; {
	case isKey || node.Kind != yaml.ScalarNode || style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		old = ""
	case style == yaml.SingleQuotedStyle:
		text = "'" + strings.ReplaceAll(value, "'", "''") + "'"
	case style == 0:
		old = node.Value
		if plain, _ := yaml.Marshal(value); string(plain) == value+"\n" {
			text = value
		}
	}
	if old == "" || !strings.HasPrefix(rest, old) {
		return errors.New("a marker must follow a single value that stands on one line")
	}
	if node.Value != value {
		r.edits = append(r.edits, edit{start, start + len(old), text})
	}
	return nil
}

// restOfLine returns where a node's value starts, and its line from there on.
func (r *rewriter) restOfLine(node *yaml.Node) (start int, rest string) {
	if node.Line > len(r.breaks)+1 {
		return 0, ""
	}
	end := len(r.text)
	if node.Line > 1 {
		start = r.breaks[node.Line-2][1]
	}
	if node.Line <= len(r.breaks) {
		end = r.breaks[node.Line-1][0]
	}
	for range node.Column - 1 {
		_, width := utf8.DecodeRuneInString(r.text[start:end])
		start += width
	}
	start += len(properties.FindString(r.text[start:end]))
	return start, r.text[start:end]
}
