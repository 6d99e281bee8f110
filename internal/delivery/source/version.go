package source

import (
	"cmp"
	"slices"

	"github.com/Masterminds/semver/v3"
)

// isRange reports whether text is a range of versions, and not one version.
func isRange(text string) bool {
	_, notVersion := semver.NewVersion(text)
	_, notRange := semver.NewConstraint(text)
	return notVersion != nil && notRange == nil
}

// newest returns wanted if it is among versions, or else the greatest that it admits as a range.
func newest(versions []string, wanted string) (string, error) {
	if wanted != "" && slices.Contains(versions, wanted) {
		return wanted, nil
	}
	wanted = cmp.Or(wanted, "*")
	within, err := semver.NewConstraint(wanted)
	if err != nil {
		return "", fail(ErrInvalid, "%q is neither a version nor a range such as 1.x or >=1.2.0", wanted)
	}
	var best, greatest *semver.Version
	// Of two spellings of one version, the same always wins.
	for _, text := range slices.Sorted(slices.Values(versions)) {
		version, err := semver.NewVersion(text)
		if err != nil {
			continue
		}
		if greatest == nil || version.GreaterThan(greatest) {
			greatest = version
		}
		if (best == nil || version.GreaterThan(best)) && within.Check(version) {
			best = version
		}
	}
	switch {
	case greatest == nil:
		return "", fail(ErrNotFound, "it has no versions to match %q", wanted)
	case best == nil:
		return "", fail(ErrNotFound, "no version matches %q; the greatest is %s", wanted, greatest.Original())
	}
	return best.Original(), nil
}
