package source

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

const branchPrefix, tagPrefix, head = "refs/heads/", "refs/tags/", "HEAD"

var commitPattern = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)

// refs is a listing of a repository.
type refs struct {
	// commits has HEAD and each full name. An annotated tag gives the commit behind it.
	commits map[string]plumbing.Hash
	// headBranch is the full name that HEAD stands for, if the server says.
	headBranch string
}

func newRefs(advertised *packp.AdvRefs) *refs {
	r := &refs{commits: maps.Clone(advertised.References)}
	maps.Copy(r.commits, advertised.Peeled)
	if advertised.Head != nil {
		r.commits[head] = *advertised.Head
	}
	for _, symbolic := range advertised.Capabilities.Get(capability.SymRef) {
		if target, ok := strings.CutPrefix(symbolic, head+":"); ok {
			r.headBranch = target
		}
	}
	return r
}

func (r *refs) bytes() (sum int64) {
	const entryBytes = 64
	for name := range r.commits {
		sum += int64(entryBytes + len(name))
	}
	return sum + int64(len(r.headBranch))
}

// listRefs returns a listing that began within maxAge.
func (s *Store) listRefs(ctx context.Context, e endpoint, maxAge time.Duration) (*refs, error) {
	return s.refs.get(ctx, e.key, maxAge, visit(s, e, s.toList(kindGit), func(ctx context.Context) (listed *refs, _ error) {
		err := s.converse(ctx, e, uploadPack, func(c *conversation) error {
			listed = newRefs(c.advertised)
			return nil
		})
		return listed, err
	}))
}

// find returns the commit that a revision names. It is zero, without an error, for a short commit that is no tip.
func (r *refs) find(revision string) (plumbing.Hash, error) {
	// A branch goes before a tag, so that whoever may push tags cannot stand in for a protected branch.
	for _, prefix := range []string{"", branchPrefix, tagPrefix, "refs/"} {
		if commit, ok := r.commits[prefix+revision]; ok {
			return commit, nil
		}
	}
	switch {
	case len(r.commits) == 0:
		return plumbing.ZeroHash, fail(ErrNotFound, "the repository is empty")
	case revision == head:
		return plumbing.ZeroHash, fail(ErrNotFound, "its default branch does not exist; name a branch")
	case commitPattern.MatchString(revision):
		return matchCommit(revision, slices.Collect(maps.Values(r.commits)))
	case isRange(revision):
		var tags []string
		for name := range r.commits {
			if tag, ok := strings.CutPrefix(name, tagPrefix); ok {
				tags = append(tags, tag)
			}
		}
		tag, err := newest(tags, revision)
		return r.commits[tagPrefix+tag], err
	}
	hint := ""
	if r.headBranch != "" {
		hint = "; its default branch is " + strings.TrimPrefix(r.headBranch, branchPrefix)
	}
	return plumbing.ZeroHash, fail(ErrNotFound, "it has no branch or tag %q%s", revision, hint)
}

// matchCommit returns the one commit that starts with prefix, or zero if none does.
func matchCommit(prefix string, commits []plumbing.Hash) (match plumbing.Hash, _ error) {
	prefix = strings.ToLower(prefix)
	for _, commit := range commits {
		if commit == match || !strings.HasPrefix(commit.String(), prefix) {
			continue
		}
		if !match.IsZero() {
			return plumbing.ZeroHash, fail(ErrInvalid, "several commits start with %s; give more digits", prefix)
		}
		match = commit
	}
	return match, nil
}

// wantFor returns the advertised object that leads to a commit: itself, or an annotated tag.
func wantFor(advertised *packp.AdvRefs, commit plumbing.Hash) (want plumbing.Hash, isTip bool) {
	if advertised.Head != nil && *advertised.Head == commit {
		return commit, true
	}
	for name, object := range advertised.References {
		if object == commit || advertised.Peeled[name] == commit {
			return object, true
		}
	}
	return commit, false
}

// tips returns the objects of all branches and tags.
func tips(advertised *packp.AdvRefs) (wants []plumbing.Hash) {
	for name, object := range advertised.References {
		if strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix) {
			wants = append(wants, object)
		}
	}
	return wants
}
