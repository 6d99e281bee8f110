package schema

import (
	"fmt"
	"regexp/syntax"
)

// Limits on what a schema may grow to once every $ref is replaced by its target.
const (
	// MaxDepth is how deep fields may be nested.
	MaxDepth = 64
	// MaxRefDepth is how deep schemas may be nested, counting each $ref and each allOf, anyOf and oneOf.
	MaxRefDepth = 512
	// MaxSteps bounds the work of one import. A step reads, merges or writes one field or one enum value.
	MaxSteps = 500_000

	maxPathLength = 4096
	// bytesPerStep is the length of text that costs as much as a field.
	bytesPerStep = 256
	// defaultCost is the number of steps, for each field below a default, that checking it counts for.
	defaultCost = 4
	// ruleCost is the number of steps that compiling a CEL rule counts for.
	ruleCost = 200
)

var errExpansion = fmt.Errorf("the schemas expand to more than the limit of %d steps, of about a field each; pick one kind or a smaller definition with --kind", MaxSteps)

// budget stops schemas that are built to explode.
type budget struct{ spent int }

// spend reports whether the work may go on.
func (b *budget) spend(steps int) bool {
	b.spent += steps
	return !b.exhausted()
}

func (b *budget) exhausted() bool { return b.spent > MaxSteps }

// spendOnPattern counts a pattern by its compiled size, which a short one such as .{1000} can make large.
func (b *budget) spendOnPattern(pattern string) bool {
	if !b.spend(len(pattern) / 4) {
		return false
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	return err != nil || b.spend(patternSize(parsed)/4)
}

func patternSize(parsed *syntax.Regexp) int {
	size := 1 + len(parsed.Rune)/16
	for _, part := range parsed.Sub {
		size += patternSize(part)
	}
	return size * max(1, parsed.Min, parsed.Max)
}

// cost is the number of steps that it takes to merge or write s, without what is below it.
func (s *shape) cost() int {
	steps := 1 + len(s.properties)
	for _, texts := range [][]string{s.enum, s.patterns, s.required, s.loosened} {
		for _, text := range texts {
			steps += 1 + len(text)/bytesPerStep
		}
	}
	for _, choice := range s.choices {
		for _, branch := range choice.branches {
			steps += 1 + len(branch)
		}
	}
	return steps + len(s.rules)
}
