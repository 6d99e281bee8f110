package schema

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/kcp-tender/tender/internal/text"
)

// Note reports a place where the imported schema says less than its source.
type Note struct {
	Kind    string `json:"kind"`
	Version string `json:"version,omitempty"`
	// Path is the field, such as .spec.ports[*].name; it is empty for the API as a whole.
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

// String returns the note as one line that is safe to print.
func (n Note) String() string {
	return line(n.Kind, n.Version, n.Path) + ": " + text.Message(n.Message)
}

// line joins the parts that are not empty into text that is safe to print.
func line(parts ...string) string {
	return text.Message(strings.Join(strings.Fields(strings.Join(parts, " ")), " "))
}

// anyItem stands in a path for each item of a list and each value of a map.
const anyItem = "[*]"

// fieldPath returns the path of a field of the object at parent.
func fieldPath(parent, name string) string {
	if name == "" || strings.ContainsAny(name, ".[] ") {
		return parent + "[" + strconv.Quote(name) + "]"
	}
	return parent + "." + name
}

// displayPath writes the path of the whole object as a dot.
func displayPath(path string) string { return cmp.Or(path, ".") }
