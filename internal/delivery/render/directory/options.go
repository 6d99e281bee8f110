// Package directory renders plain YAML, JSON and Jsonnet files.
package directory

// Options says which files of a directory to read. By default those are the
// .yaml, .yml, .json and .jsonnet files at its top level.
type Options struct {
	// Recurse reads subdirectories too.
	Recurse bool
	// Include and Exclude are globs over paths relative to the directory. They allow
	// {a,b}, and * crosses slashes. An empty Include takes all; Exclude wins.
	Include, Exclude string
	// Files, if not nil, are the only files to consider, relative to the directory and at
	// any depth. Overlays' files must be among them. The other options still filter them.
	Files []string
	// SkipHidden leaves out files and directories whose names start with a dot.
	SkipHidden bool
	// SkipMarker, if set, leaves out each file that contains this text.
	SkipMarker string

	// SkipJsonnet leaves out .jsonnet files.
	SkipJsonnet bool
	Jsonnet     Jsonnet

	// OverlayDir is the subdirectory that holds overlays. It is never rendered itself.
	OverlayDir string
	// Overlays are directories in OverlayDir, applied in order. A file in one replaces or adds
	// the file at the same path, and x_patch.yaml patches x.yaml: a list is a JSON Patch,
	// an object a strategic merge patch or, for a kind that is not built in, a JSON merge patch.
	Overlays []string
}

// Jsonnet says how to evaluate .jsonnet files.
type Jsonnet struct {
	// ExtVars are read with std.extVar, and TLAs are passed to a top-level function.
	ExtVars, TLAs []Variable
	// Libs are directories to search for imports, counted from the checkout's root.
	Libs []string
}

// Variable is an input of Jsonnet.
type Variable struct {
	Name, Value string
	// Code makes Value Jsonnet to evaluate, and not a string.
	Code bool
}
