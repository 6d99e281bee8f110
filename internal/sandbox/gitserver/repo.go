package gitserver

import (
	"cmp"
	"fmt"
	"io"
	"sync"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/memory"
)

const defaultBranch = "main"

// Repo is a Git repository, whose default branch is main. Where a method takes
// a revision, that is a full commit, a branch, a tag, or "" for main.
type Repo struct {
	Access
	server *Server
	name   string

	// storing guards storage, which is not safe for concurrent use.
	storing sync.Mutex
	storage storage.Storer
}

func newRepo(s *Server, name string) *Repo {
	r := &Repo{server: s, name: name, storage: memory.NewStorage()}
	if dir := s.folder("git", name); dir != "" {
		r.storage = filesystem.NewStorage(osfs.New(dir), cache.NewObjectLRU(cache.MiByte))
	}
	return r
}

// URL returns the repository's HTTP address. It answers without the .git too.
func (r *Repo) URL() string { return r.server.url + "/" + r.name + ".git" }

// SSHURL returns the repository's SSH address. It needs Options.SSH.
func (r *Repo) SSHURL() string { return "ssh://git@" + r.server.ssh.address + "/" + r.name + ".git" }

// Branch makes a branch, or moves it.
func (r *Repo) Branch(name, revision string) error {
	return r.at(revision, func(commit *object.Commit) error { return r.point(plumbing.NewBranchReferenceName(name), commit.Hash) })
}

// Tag makes a lightweight tag, or moves it.
func (r *Repo) Tag(name, revision string) error {
	return r.at(revision, func(commit *object.Commit) error { return r.point(plumbing.NewTagReferenceName(name), commit.Hash) })
}

// AnnotatedTag makes a tag that is an object of its own.
func (r *Repo) AnnotatedTag(name, revision string) error {
	return r.at(revision, func(commit *object.Commit) error {
		tag, err := r.store((&object.Tag{Name: name, Tagger: author(), Message: name + "\n", TargetType: plumbing.CommitObject, Target: commit.Hash}).Encode)
		if err != nil {
			return err
		}
		return r.point(plumbing.NewTagReferenceName(name), tag)
	})
}

// Head returns the commit that a revision names.
func (r *Repo) Head(revision string) (commit string, _ error) {
	err := r.at(revision, func(found *object.Commit) error {
		commit = found.Hash.String()
		return nil
	})
	return commit, err
}

// Message returns a revision's commit message.
func (r *Repo) Message(revision string) (message string, _ error) {
	err := r.at(revision, func(commit *object.Commit) error {
		message = commit.Message
		return nil
	})
	return message, err
}

// File returns a file's content.
func (r *Repo) File(revision, path string) (content string, _ error) {
	err := r.at(revision, func(commit *object.Commit) error {
		file, err := commit.File(path)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		content, err = file.Contents()
		return err
	})
	return content, err
}

// at runs work on a revision's commit, with the storage locked.
func (r *Repo) at(revision string, work func(*object.Commit) error) error {
	r.storing.Lock()
	defer r.storing.Unlock()
	commit, err := r.find(cmp.Or(revision, defaultBranch))
	if err != nil {
		return fmt.Errorf("the revision %q of %s: %w", revision, r.name, err)
	}
	return work(commit)
}

func (r *Repo) find(revision string) (*object.Commit, error) {
	hash := cmp.Or(r.tip(plumbing.NewBranchReferenceName(revision)), r.tip(plumbing.NewTagReferenceName(revision)), plumbing.NewHash(revision))
	target, _ := r.peel(hash)
	return object.GetCommit(r.storage, target)
}

// tip returns what a ref points at, or zero.
func (r *Repo) tip(name plumbing.ReferenceName) plumbing.Hash {
	ref, err := r.storage.Reference(name)
	if err != nil {
		return plumbing.ZeroHash
	}
	return ref.Hash()
}

// peel follows annotated tags to their end.
func (r *Repo) peel(hash plumbing.Hash) (target plumbing.Hash, tags []plumbing.Hash) {
	for {
		tag, err := object.GetTag(r.storage, hash)
		if err != nil {
			return hash, tags
		}
		hash, tags = tag.Target, append(tags, hash)
	}
}

func (r *Repo) point(name plumbing.ReferenceName, hash plumbing.Hash) error {
	if err := name.Validate(); err != nil {
		return err
	}
	return r.storage.SetReference(plumbing.NewHashReference(name, hash))
}

func (r *Repo) store(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	encoded := r.storage.NewEncodedObject()
	if err := encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	return r.storage.SetEncodedObject(encoded)
}

func (r *Repo) storeBlob(content string) (plumbing.Hash, error) {
	return r.store(func(encoded plumbing.EncodedObject) error {
		encoded.SetType(plumbing.BlobObject)
		w, err := encoded.Writer()
		if err == nil {
			_, err = io.WriteString(w, content)
		}
		return err
	})
}
