package source

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const (
	maxSubmodules      = 32
	maxGitmodulesBytes = 64 << 10
)

// worktree writes a commit and its submodules into one folder, under one set of limits.
type worktree struct {
	store      *Store
	folder     *folder
	submodules []string
	// seen counts the entries of trees as they are decoded, which is before they are written.
	seen int
}

// snapshot is one repository's part of a worktree.
type snapshot struct {
	*worktree
	objects *objects
	dir     string
	// pinned has the commit of each submodule, by its path in the worktree.
	pinned  map[string]plumbing.Hash
	modules config.Config
}

// add fetches a commit and writes its files under dir.
func (w *worktree) add(ctx context.Context, e endpoint, hash plumbing.Hash, dir string) (*Commit, error) {
	s := &snapshot{worktree: w, dir: dir, pinned: map[string]plumbing.Hash{}}
	described, err := s.write(ctx, e, hash)
	if err != nil {
		return nil, err
	}
	for _, module := range s.modules.Section("submodule").Subsections {
		name := path.Join(dir, module.Option("path"))
		commit, pinned := s.pinned[name]
		if !pinned || module.Option("update") == "none" {
			continue
		}
		delete(s.pinned, name)
		if w.submodules = append(w.submodules, name); len(w.submodules) > maxSubmodules {
			return nil, fail(ErrLimit, "it has more than the limit of %d submodules", maxSubmodules)
		}
		from, err := e.submodule(module.Option("url"))
		if err == nil {
			_, err = w.add(ctx, from, commit, name)
		}
		if err != nil {
			return nil, fmt.Errorf("the submodule %s: %w", name, err)
		}
	}
	return described, nil
}

func (s *snapshot) write(ctx context.Context, e endpoint, hash plumbing.Hash) (described *Commit, err error) {
	if s.objects, err = s.store.fetchCommit(ctx, e, hash); err != nil {
		return nil, err
	}
	defer func() {
		s.objects.discard()
		s.objects = nil
	}()
	err = s.store.unpack(ctx, func() (err error) {
		var commit object.Commit
		if err := s.objects.decode(plumbing.CommitObject, hash, &commit); err != nil {
			return err
		}
		if described, err = describe(&commit); err != nil {
			return err
		}
		return s.writeTree(ctx, commit.TreeHash, s.dir)
	})
	return described, err
}

func (s *snapshot) writeTree(ctx context.Context, hash plumbing.Hash, dir string) error {
	var tree object.Tree
	if err := s.objects.decode(plumbing.TreeObject, hash, &tree); err != nil {
		return err
	}
	if s.seen += len(tree.Entries); s.seen > s.folder.limits.Files {
		return s.folder.tooMany()
	}
	for _, entry := range tree.Entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
			return fail(ErrLimit, "the folder %s holds the name %.80q, which Git does not allow", dir, entry.Name)
		}
		if err := s.writeEntry(ctx, entry, path.Join(dir, entry.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshot) writeEntry(ctx context.Context, entry object.TreeEntry, name string) error {
	if entry.Mode == filemode.Dir || entry.Mode == filemode.Submodule {
		if s.folder.made[name] {
			return twice(name)
		}
		if err := s.folder.mkdir(name); err != nil {
			return err
		}
		if entry.Mode == filemode.Dir {
			return s.writeTree(ctx, entry.Hash, name)
		}
		s.pinned[name] = entry.Hash
		return nil
	}
	blob, err := s.objects.find(plumbing.BlobObject, entry.Hash)
	if err != nil {
		return err
	}
	if entry.Mode == filemode.Symlink {
		if blob.size > maxPathBytes {
			return tooLarge("the target of the link "+name, maxPathBytes)
		}
		target, err := s.objects.read(blob)
		if err != nil {
			return err
		}
		return s.folder.link(name, string(target))
	}
	if name == path.Join(s.dir, ".gitmodules") {
		if err := s.readModules(blob); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return s.folder.write(name, entry.Mode == filemode.Executable, blob.size, s.objects.open(blob))
}

func (s *snapshot) readModules(blob extent) error {
	if blob.size > maxGitmodulesBytes {
		return tooLarge("it", maxGitmodulesBytes)
	}
	text, err := s.objects.read(blob)
	if err != nil {
		return err
	}
	return config.NewDecoder(bytes.NewReader(withoutMark(text))).Decode(&s.modules)
}

// submodule returns the endpoint of an address in .gitmodules. Only e's own server gets its credentials.
func (e endpoint) submodule(address string) (endpoint, error) {
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		e.url.Path, e.url.RawPath = path.Join(e.url.Path, address), ""
		return e, e.checkGit()
	}
	bare, err := gitEndpoint(Repository{URL: address})
	if err != nil {
		return endpoint{}, err
	}
	return gitEndpoint(Repository{Tenant: e.key.tenant, URL: address, Credentials: e.credentialsFor(&bare.url)})
}
