// Package gotemplate evaluates Go templates that tenants wrote.
package gotemplate

// Syntax says how a batch's templates are read.
type Syntax struct {
	// Left and Right are the delimiters; empty means {{ and }}.
	Left, Right string
	// Options are those of text/template, such as "missingkey=error". An unknown one is an error.
	Options []string
}

// Item is some templates that share their data.
type Item struct {
	Texts []string
	// Data is anything that encodes as JSON. Templates see maps, lists, strings, booleans,
	// int64 and float64; within maps and lists, a map[string]string or []string stays one.
	Data any
}
