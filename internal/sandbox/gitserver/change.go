package gitserver

import (
	"cmp"
	"maps"
	"sort"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Files maps slash-separated paths to content.
type Files = map[string]string

// Change is one commit. Its paths are not checked, so that it can hold what Git would refuse.
type Change struct {
	// Branch is main by default. A new one starts from main.
	Branch  string
	Message string
	// Files are added or replaced.
	Files Files
	// Links maps the paths of symbolic links to their targets.
	Links map[string]string
	// Submodules maps paths to commits. Their addresses go into .gitmodules, among Files.
	Submodules map[string]string
	// Remove names files or folders.
	Remove []string
	// Replace starts from an empty tree.
	Replace bool
	Signer  *Signer
}

// leaves maps whole paths to everything in a tree but its folders.
type leaves map[string]object.TreeEntry

func author() object.Signature {
	return object.Signature{Name: "Sandbox", Email: "sandbox@example.com", When: time.Now().UTC()}
}

// Commit adds or replaces files on main.
func (r *Repo) Commit(files Files) (commit string, err error) { return r.Apply(Change{Files: files}) }

// Remove removes files or folders from main.
func (r *Repo) Remove(paths ...string) (commit string, err error) {
	return r.Apply(Change{Remove: paths})
}

// Apply makes a commit.
func (r *Repo) Apply(change Change) (commit string, err error) {
	r.storing.Lock()
	defer r.storing.Unlock()
	branch := plumbing.NewBranchReferenceName(cmp.Or(change.Branch, defaultBranch))
	made := &object.Commit{Author: author(), Committer: author(), Message: cmp.Or(change.Message, "Change files\n")}
	files := leaves{}
	if tip := cmp.Or(r.tip(branch), r.tip(plumbing.NewBranchReferenceName(defaultBranch))); !tip.IsZero() {
		made.ParentHashes = []plumbing.Hash{tip}
		parent, err := object.GetCommit(r.storage, tip)
		if err == nil && !change.Replace {
			err = r.readTree(parent.TreeHash, "", files)
		}
		if err != nil {
			return "", err
		}
	}
	if err := r.edit(files, change); err != nil {
		return "", err
	}
	if made.TreeHash, err = r.writeTree(files); err != nil {
		return "", err
	}
	if change.Signer != nil {
		if made.PGPSignature, err = change.Signer.sign(made); err != nil {
			return "", err
		}
	}
	hash, err := r.store(made.Encode)
	if err != nil {
		return "", err
	}
	return hash.String(), r.point(branch, hash)
}

func (r *Repo) edit(files leaves, change Change) error {
	for _, removed := range change.Remove {
		maps.DeleteFunc(files, func(path string, _ object.TreeEntry) bool {
			return strings.HasPrefix(path+"/", strings.TrimSuffix(removed, "/")+"/")
		})
	}
	for mode, contents := range map[filemode.FileMode]Files{filemode.Regular: change.Files, filemode.Symlink: change.Links} {
		for path, content := range contents {
			hash, err := r.storeBlob(content)
			if err != nil {
				return err
			}
			files[path] = object.TreeEntry{Mode: mode, Hash: hash}
		}
	}
	for path, commit := range change.Submodules {
		files[path] = object.TreeEntry{Mode: filemode.Submodule, Hash: plumbing.NewHash(commit)}
	}
	return nil
}

func (r *Repo) readTree(hash plumbing.Hash, prefix string, into leaves) error {
	tree, err := object.GetTree(r.storage, hash)
	if err != nil {
		return err
	}
	for _, entry := range tree.Entries {
		if entry.Mode != filemode.Dir {
			into[prefix+entry.Name] = entry
		} else if err := r.readTree(entry.Hash, prefix+entry.Name+"/", into); err != nil {
			return err
		}
	}
	return nil
}

func (r *Repo) writeTree(files leaves) (plumbing.Hash, error) {
	var tree object.Tree
	folders := map[string]leaves{}
	for path, entry := range files {
		name, rest, inFolder := strings.Cut(path, "/")
		if !inFolder {
			entry.Name = name
			tree.Entries = append(tree.Entries, entry)
			continue
		}
		if folders[name] == nil {
			folders[name] = leaves{}
		}
		folders[name][rest] = entry
	}
	for name, content := range folders {
		hash, err := r.writeTree(content)
		if err != nil {
			return plumbing.ZeroHash, err
		}
		tree.Entries = append(tree.Entries, object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: hash})
	}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	return r.store(tree.Encode)
}
