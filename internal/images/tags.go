package images

import (
	"context"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unique"
)

const (
	// MaxPatternBytes bounds a regular expression, a range and an extract template.
	MaxPatternBytes = 512
	// maxPatternSteps bounds a compiled expression, which counted repeats can make far larger than its text.
	maxPatternSteps = 2000
)

// Tags is an immutable set of tags. It is one string, which the garbage
// collector need not walk and which costs one byte for each tag beyond its text.
type Tags struct {
	// lines holds the tags in byte order, each followed by a line break.
	lines string
	count int
	// interned keeps lines canonical for as long as somebody holds them.
	interned unique.Handle[string]
}

// NewTags returns the set of tags, none of which may hold a line break. It sorts its argument.
func NewTags(tags []string) Tags {
	if len(tags) == 0 {
		return Tags{}
	}
	slices.Sort(tags)
	tags = slices.Compact(tags)
	return Tags{lines: strings.Join(tags, "\n") + "\n", count: len(tags)}
}

// Len returns the number of tags.
func (t Tags) Len() int { return t.count }

// Bytes returns the memory that the tags take.
func (t Tags) Bytes() int { return len(t.lines) }

// Equal reports whether both sets have the same tags.
func (t Tags) Equal(other Tags) bool { return t.lines == other.lines }

// All yields the tags in byte order. Clone one to keep it, or it keeps the whole set in memory.
func (t Tags) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(t.lines) {
			if !yield(line[:len(line)-1]) {
				return
			}
		}
	}
}

// Greatest returns the first n tags in descending byte order.
func (t Tags) Greatest(n int) []string {
	var greatest []string
	for rest := t.lines; rest != "" && len(greatest) < n; {
		start := strings.LastIndexByte(rest[:len(rest)-1], '\n') + 1
		greatest = append(greatest, strings.Clone(rest[start:len(rest)-1]))
		rest = rest[:start]
	}
	return greatest
}

// Without returns the tags that match none of the patterns.
func (t Tags) Without(ctx context.Context, patterns []*regexp.Regexp) (Tags, error) {
	var kept []string
	for tag := range t.All() {
		if err := ctx.Err(); err != nil {
			return Tags{}, err
		}
		if !slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(tag) }) {
			kept = append(kept, tag)
		}
	}
	if len(kept) == t.count {
		return t, nil
	}
	return NewTags(kept), nil
}

// intern makes equal sets share their memory.
func (t Tags) intern() Tags {
	t.interned = unique.Make(t.lines)
	t.lines = t.interned.Value()
	return t
}

// CompilePattern compiles a tenant's regular expression, within limits on what it costs to match.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	if err := checkLength(pattern); err != nil {
		return nil, err
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxPatternSteps {
		return nil, fmt.Errorf("it compiles to more than the limit of %d steps; use smaller repeat counts", maxPatternSteps)
	}
	return regexp.Compile(pattern)
}

func checkLength(text string) error {
	if len(text) > MaxPatternBytes {
		return fmt.Errorf("it is longer than the limit of %d bytes", MaxPatternBytes)
	}
	return nil
}
