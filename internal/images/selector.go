package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Filter narrows tags down, and says which part of each is ranked. The zero Filter keeps every tag whole.
type Filter struct {
	Pattern *regexp.Regexp
	// Extract is a template over the pattern's groups. Empty means the whole tag.
	Extract string
}

// NewFilter returns a filter, unless extract is too long.
func NewFilter(pattern *regexp.Regexp, extract string) (Filter, error) {
	return Filter{pattern, extract}, checkLength(extract)
}

func (f Filter) value(tag string) (value string, kept bool) {
	switch {
	case f.Pattern == nil:
		return tag, true
	case f.Extract == "":
		return tag, f.Pattern.MatchString(tag)
	}
	groups := f.Pattern.FindStringSubmatchIndex(tag)
	if groups == nil {
		return "", false
	}
	return string(f.Pattern.ExpandString(nil, f.Extract, tag, groups)), true
}

// Ranking says which of two values is the newer.
type Ranking interface {
	// newContest starts one pass over the tags.
	newContest(*NoTagError) contest
}

// contest is shown each value in the byte order of its tag, and says whether it
// now leads. That order settles ties, so equal sets of tags give equal results.
type contest func(value string) (leads bool, err error)

// NoTagError says how many tags each step removed, when none was left.
type NoTagError struct {
	Total, Filtered, NotVersions, OutOfRange int
	// PreReleases is how many of OutOfRange are pre-releases.
	PreReleases int
	// Range is empty unless versions were ranked.
	Range string
}

func (e *NoTagError) Error() string {
	message := fmt.Sprintf("none of %d tags qualifies: the filter removed %d", e.Total, e.Filtered)
	if e.Range != "" {
		message += fmt.Sprintf(", %d are not semantic versions, %d are outside the range %q", e.NotVersions, e.OutOfRange, e.Range)
	}
	if e.PreReleases > 0 {
		message += fmt.Sprintf(" (%d of them pre-releases, which only a range such as >=1.0.0-0 admits)", e.PreReleases)
	}
	return message
}

// Select returns the newest tag, in one pass over them.
func Select(ctx context.Context, tags Tags, filter Filter, ranking Ranking) (string, error) {
	removed := &NoTagError{Total: tags.Len()}
	enter := ranking.newContest(removed)
	var newest string
	for tag := range tags.All() {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		value, kept := filter.value(tag)
		if !kept {
			removed.Filtered++
			continue
		}
		leads, err := enter(value)
		if err != nil {
			return "", fmt.Errorf("tag %q: %w", tag, err)
		}
		if leads {
			newest = tag
		}
	}
	if newest == "" {
		return "", removed
	}
	return strings.Clone(newest), nil
}

// SemVer ranks strict semantic versions, with or without a leading v, that lie within a range.
func SemVer(versionRange string) (Ranking, error) {
	if strings.TrimSpace(versionRange) == "" {
		return nil, errors.New("it is empty; write a range such as 1.x or >=1.2.0")
	}
	if err := checkLength(versionRange); err != nil {
		return nil, err
	}
	within, err := semver.NewConstraint(versionRange)
	if err != nil {
		return nil, fmt.Errorf("%w; write a range such as 1.x or >=1.2.0", err)
	}
	return versions{versionRange, within}, nil
}

type versions struct {
	text   string
	within *semver.Constraints
}

func (v versions) newContest(removed *NoTagError) contest {
	removed.Range = v.text
	var best *semver.Version
	var bestValue string
	return func(value string) (bool, error) {
		version, err := semver.StrictNewVersion(strings.TrimPrefix(value, "v"))
		switch {
		case err != nil:
			removed.NotVersions++
		case best != nil && value != bestValue && !version.GreaterThan(best):
			// Of two spellings of one version the first stays. The tallies no longer matter.
		case !v.within.Check(version):
			removed.OutOfRange++
			if version.Prerelease() != "" {
				removed.PreReleases++
			}
		default:
			best, bestValue = version, value
			return true, nil
		}
		return false, nil
	}
}

// Alphabetical ranks by byte order: the greatest value is the newest, or with descending the smallest.
func Alphabetical(descending bool) Ranking {
	return ordered[string]{descending, func(value string) (string, error) { return value, nil }}
}

// Numerical ranks 64-bit floats: the largest is the newest, or with descending the smallest.
func Numerical(descending bool) Ranking {
	return ordered[float64]{descending, func(value string) (float64, error) {
		number, err := strconv.ParseFloat(value, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return 0, fmt.Errorf("the value %q is not a number; filter such tags out, or extract their number", value)
		}
		return number, nil
	}}
}

type ordered[T cmp.Ordered] struct {
	descending bool
	parse      func(string) (T, error)
}

func (o ordered[T]) newContest(*NoTagError) contest {
	var best T
	var started bool
	return func(value string) (bool, error) {
		parsed, err := o.parse(value)
		if err != nil {
			return false, err
		}
		leads := !started || parsed == best || (parsed < best) == o.descending
		if leads {
			best, started = parsed, true
		}
		return leads, nil
	}
}
