package source

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// recentCommits is how much of each branch and tag is searched for a commit before the whole history is.
const recentCommits = 64

// fullCommit is what a short commit stands for.
type fullCommit struct{ hash plumbing.Hash }

func (fullCommit) bytes() int64 { return 0 }

// Resolve returns the full commit that a revision names. It costs at most a listing, but for
// a short commit that is no tip, which is searched for once. A full commit is taken on trust.
func (s *Store) Resolve(ctx context.Context, request GitRequest) (string, error) {
	_, commit, err := s.resolve(ctx, request)
	if err != nil {
		return "", err
	}
	return commit.String(), nil
}

// Git returns the files of a revision, with those of its submodules. A full commit that is here costs no request.
func (s *Store) Git(ctx context.Context, request GitRequest) (*Checkout, error) {
	e, commit, err := s.resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	return s.checkout(ctx, e.key.with(kindGit, commit.String()), request.MaxAge, visit(s, e, s.toFetch(kindGit), func(ctx context.Context) (*stored, error) {
		return s.fill(ctx, e.key.tenant, func(f *folder) (Checkout, error) {
			w := &worktree{store: s, folder: f}
			described, err := w.add(ctx, e, commit, ".")
			return Checkout{Revision: commit.String(), ID: commit.String(), Commit: described, Submodules: w.submodules}, err
		})
	}))
}

func (s *Store) resolve(ctx context.Context, request GitRequest) (endpoint, plumbing.Hash, error) {
	e, err := gitEndpoint(request.Repository)
	revision := cmp.Or(strings.TrimSpace(request.Revision), head)
	switch {
	case err != nil:
		return e, plumbing.ZeroHash, err
	case len(revision) > maxRevisionBytes:
		return e, plumbing.ZeroHash, fail(ErrInvalid, "the revision is longer than the limit of %d bytes", maxRevisionBytes)
	case plumbing.IsHash(revision):
		return e, plumbing.NewHash(revision), nil
	}
	listed, err := s.listRefs(ctx, e, request.MaxAge)
	if err != nil {
		return e, plumbing.ZeroHash, err
	}
	commit, err := listed.find(revision)
	if err != nil {
		return e, commit, s.explain(e, err)
	}
	if !commit.IsZero() {
		return e, commit, nil
	}
	found, err := s.commits.get(ctx, e.key.with(revision), request.MaxAge, visit(s, e, s.toFetch(kindGit), func(ctx context.Context) (fullCommit, error) {
		history, commit, err := s.search(ctx, e, revision, true)
		if err == nil {
			history.discard()
		}
		return fullCommit{commit}, err
	}))
	return e, found.hash, err
}

// fetch downloads the objects that choose wishes for, once it has seen the refs.
func (s *Store) fetch(ctx context.Context, e endpoint, choose func(*conversation) (wish, error)) (*objects, error) {
	var pack *scratch
	err := s.converse(ctx, e, uploadPack, func(c *conversation) error {
		w, err := choose(c)
		if err == nil {
			pack, err = s.download(e.key.tenant, c, w)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.inflate(ctx, e.key.tenant, pack)
}

// fetchCommit downloads a commit's objects, and no history unless the server leaves no other way.
func (s *Store) fetchCommit(ctx context.Context, e endpoint, commit plumbing.Hash) (*objects, error) {
	// Many servers hand out a commit that is no tip without having said that they would.
	var gamble bool
	fetched, err := s.fetch(ctx, e, func(c *conversation) (wish, error) {
		want, isTip := wantFor(c.advertised, commit)
		gamble = !isTip && !c.advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant)
		return wish{wants: []plumbing.Hash{want}, depth: 1}, nil
	})
	if err != nil && gamble && !errors.Is(err, ErrLimit) {
		fetched, _, err = s.search(ctx, e, commit.String(), false)
	}
	if said, ok := errors.AsType[*pktline.ErrorLine](err); ok && strings.Contains(said.Text, "not our ref") {
		return nil, noSuchCommit(commit.String())
	}
	return fetched, err
}

// search downloads history until it holds a commit that starts with prefix.
func (s *Store) search(ctx context.Context, e endpoint, prefix string, commitsOnly bool) (*objects, plumbing.Hash, error) {
	for _, depth := range []int{recentCommits, 0} {
		history, err := s.fetch(ctx, e, func(c *conversation) (wish, error) {
			wants := tips(c.advertised)
			if len(wants) == 0 {
				return wish{}, noSuchCommit(prefix)
			}
			return wish{wants, depth, commitsOnly}, nil
		})
		if errors.Is(err, ErrLimit) {
			return nil, plumbing.ZeroHash, fail(ErrLimit, "searching the history for %s: %v; name a branch or a tag instead", prefix, err)
		} else if err != nil {
			return nil, plumbing.ZeroHash, err
		}
		commits := history.commits()
		commit, err := matchCommit(prefix, commits)
		if !commit.IsZero() {
			return history, commit, nil
		}
		history.discard()
		if err != nil {
			return nil, plumbing.ZeroHash, err
		}
		if len(commits) < recentCommits {
			break // Nothing was cut off.
		}
	}
	return nil, plumbing.ZeroHash, noSuchCommit(prefix)
}

func noSuchCommit(prefix string) error {
	return fail(ErrNotFound, "none of its branches and tags holds a commit %s", prefix)
}
