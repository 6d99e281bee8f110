package schema

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// node is a value in a document, with its place there.
type node struct {
	document *document
	pointer  string
	value    any
	// base is the nearest enclosing schema with an $id of its own; nil stands for the document.
	base *node
}

func (d *document) node() node { return node{document: d, value: d.root} }

func (n node) String() string {
	if n.pointer == "" {
		return n.document.String()
	}
	return line(n.document.file + "#" + n.pointer)
}

func (n node) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", n, fmt.Errorf(format, args...))
}

// child returns a field or, by its index, an item. Its value is nil if there is none.
func (n node) child(key string) node {
	child := node{document: n.document, pointer: n.pointer + "/" + pointerEscaper.Replace(key), base: n.base}
	if id := n.id(); id != "" && id[0] != '#' {
		child.base = new(n)
	}
	switch value := n.value.(type) {
	case object:
		child.value = value[key]
	case []any:
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(value) {
			child.value = value[i]
		}
	}
	return child
}

// keys returns the names of an object's fields in order, or the indexes of a list's items.
func (n node) keys() []string {
	list, isList := n.value.([]any)
	if !isList {
		fields, _ := n.value.(object)
		return slices.Sorted(maps.Keys(fields))
	}
	keys := make([]string, len(list))
	for i := range list {
		keys[i] = strconv.Itoa(i)
	}
	return keys
}

func (n node) id() string {
	if at(n.value, "$ref") != nil && n.pointer != "" && !appliesBesideRef(n.document) {
		return ""
	}
	if id := textAt(n.value, "$id"); id != "" {
		return id
	}
	return textAt(n.value, "id")
}

// resource returns the schema in which "#" references from n are looked up.
func (n node) resource() node {
	if id := n.id(); id != "" && id[0] != '#' {
		return n
	}
	if n.base != nil {
		return *n.base
	}
	return n.document.node()
}

// address returns the URI that the $ids at and above n give it.
func (n node) address() *url.URL {
	base := &url.URL{}
	if n.base != nil {
		base = n.base.address()
	}
	if id, err := base.Parse(n.id()); err == nil {
		base = id
	}
	base.Fragment = ""
	return base
}

// library holds the documents that a $ref can reach.
type library struct {
	given   []*document
	byPath  map[string]*document
	byID    map[string]node
	anchors map[anchor]node
	// referenced holds the documents that another one refers to.
	referenced map[*document]bool
	read       quota
}

type anchor struct {
	document       *document
	resource, name string
}

func newLibrary(sources []Source) (*library, error) {
	l := &library{byPath: map[string]*document{}, byID: map[string]node{}, anchors: map[anchor]node{}, referenced: map[*document]bool{}}
	var outward []node
	for _, source := range sources {
		if err := l.read.count(source); err != nil {
			return nil, err
		}
		documents, refs, err := l.load(source)
		if err != nil {
			return nil, err
		}
		l.given, outward = append(l.given, documents...), append(outward, refs...)
	}
	for _, from := range outward {
		file, _, _ := strings.Cut(textAt(from.value, "$ref"), "#")
		// A broken reference is reported when it is followed.
		if to, err := l.locate(from, file); err == nil && to.document != from.document {
			l.referenced[to.document] = true
		}
	}
	return l, nil
}

// load adds the documents of a source, and returns them with their references to other files.
func (l *library) load(source Source) (documents []*document, outward []node, err error) {
	if documents, err = decode(source); err != nil {
		return nil, nil, err
	}
	path := absolute(source.Name)
	for _, d := range documents {
		if d.isManifest() {
			continue
		}
		if l.byPath[path] == nil {
			l.byPath[path] = d
		}
		outward = l.index(d.node(), outward)
	}
	return documents, outward, nil
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

// index records the $ids and anchors at and below n.
func (l *library) index(n node, outward []node) []node {
	id, isAnchor := strings.CutPrefix(n.id(), "#")
	if id != "" && !isAnchor {
		l.byID[n.address().String()], id = n, ""
	}
	for _, name := range []string{id, textAt(n.value, "$anchor"), textAt(n.value, "$dynamicAnchor")} {
		if name != "" {
			l.anchors[anchor{n.document, n.resource().pointer, name}] = n
		}
	}
	if ref := textAt(n.value, "$ref"); ref != "" && ref[0] != '#' {
		outward = append(outward, n)
	}
	for _, key := range n.keys() {
		// No schema lies at so long a path, and building more of them would be slow.
		if len(n.pointer)+len(key) > maxPathLength {
			continue
		}
		switch child := n.child(key); child.value.(type) {
		case object, []any:
			outward = l.index(child, outward)
		}
	}
	return outward
}

// resolve returns the schema that the reference ref in from points to.
func (l *library) resolve(from node, ref string) (node, error) {
	file, fragment, _ := strings.Cut(ref, "#")
	target := from.resource()
	if file != "" {
		var err error
		if target, err = l.locate(from, file); err != nil {
			return node{}, err
		}
	}
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	found, ok := l.within(target, fragment)
	if !ok && file == "" {
		// Generators often put an $id on a definition and still point from the top of the file.
		found, ok = l.within(from.document.node(), fragment)
	}
	if !ok {
		return node{}, fmt.Errorf("%s has nothing there", target.document.file)
	}
	return found, nil
}

func (l *library) within(resource node, fragment string) (node, bool) {
	if fragment != "" && fragment[0] != '/' {
		found, ok := l.anchors[anchor{resource.document, resource.pointer, fragment}]
		return found, ok
	}
	for _, key := range strings.Split(fragment, "/")[1:] {
		if resource = resource.child(pointerUnescaper.Replace(key)); resource.value == nil {
			return node{}, false
		}
	}
	return resource, true
}

// locate finds another schema: beside the file that refers to it, or by its $id.
func (l *library) locate(from node, file string) (node, error) {
	reference, err := url.Parse(file)
	if err != nil {
		return node{}, err
	}
	relative := !reference.IsAbs() && reference.Host == "" && !filepath.IsAbs(reference.Path)
	path := filepath.Join(filepath.Dir(from.document.file), filepath.FromSlash(reference.Path))
	if d := l.byPath[absolute(path)]; relative && d != nil {
		return d.node(), nil
	}
	if found, ok := l.byID[from.resource().address().ResolveReference(reference).String()]; ok {
		return found, nil
	}
	switch {
	case !relative:
		return node{}, errors.New("only relative paths and the $ids of the given files are followed, never the network; save that schema and name it too")
	case !hasSchemaExtension(path) || !isRegular(path):
		return node{}, fmt.Errorf("there is no .json, .yaml or .yml file %q", path)
	}
	source, err := l.read.file(path)
	if err != nil {
		return node{}, err
	}
	if _, _, err := l.load(source); err != nil {
		return node{}, err
	}
	if d := l.byPath[absolute(path)]; d != nil {
		return d.node(), nil
	}
	return node{}, fmt.Errorf("%q holds no schema", path)
}
