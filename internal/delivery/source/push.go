package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/storage/memory"
)

const maxMessageBytes = 16 << 10

// Push commits a change and returns the new commit. It fails with ErrMoved if the branch is
// not at the change's Parent, and never forces. Unlike a fetch, it ends when ctx does.
func (s *Store) Push(ctx context.Context, change Change) (string, error) {
	e, err := gitEndpoint(change.Repository)
	if err != nil {
		return "", err
	}
	if err := change.check(); err != nil {
		return "", err
	}
	// Whatever comes of it, the listing that the caller acted on is out of date.
	defer s.refs.forgetIf(e.key, func(*answer[*refs]) bool { return true })
	return visit(s, e, errand{s.fetching, s.limits.FetchTimeout, pushes, kindGit}, func(ctx context.Context) (string, error) {
		return s.push(ctx, e, change)
	})(ctx)
}

func (c Change) check() error {
	author := c.AuthorName + c.AuthorEmail
	switch {
	case !plumbing.IsHash(c.Parent) || len(c.Files) == 0:
		return fail(ErrInvalid, "a change needs a full parent commit and a file")
	case c.AuthorName == "" || len(author) > maxAuthorBytes || strings.ContainsAny(author, "<>") || strings.ContainsFunc(author, unicode.IsControl):
		return fail(ErrInvalid, "the author needs a name, and may have no <, > or line break, nor over %d bytes", maxAuthorBytes)
	case strings.TrimSpace(c.Message) == "" || len(c.Message) > maxMessageBytes || strings.Contains(c.Message, "\x00"):
		return fail(ErrInvalid, "the commit needs a message, which is text of at most %s", size(maxMessageBytes))
	}
	return nil
}

func (s *Store) push(ctx context.Context, e endpoint, change Change) (string, error) {
	command := &packp.Command{Old: plumbing.NewHash(change.Parent)}
	parent, err := s.fetch(ctx, e, func(c *conversation) (_ wish, err error) {
		command.Name, err = branchAtParent(newRefs(c.advertised), change)
		return wish{wants: []plumbing.Hash{command.Old}, depth: 1}, err
	})
	if err != nil {
		return "", err
	}
	defer parent.discard()
	var pack bytes.Buffer
	err = s.unpack(ctx, func() (err error) {
		command.New, err = (&draft{parent, memory.NewStorage()}).commit(change, &pack)
		return err
	})
	if err != nil {
		return "", err
	}

	err = s.converse(ctx, e, receivePack, func(c *conversation) error { return update(c, command, pack.Bytes()) })
	if err != nil && !errors.Is(err, ErrMoved) && !errors.Is(err, ErrDenied) {
		// Servers word a lost race in many ways, and a reply can be lost. The branch tells.
		_ = s.converse(ctx, e, uploadPack, func(c *conversation) error {
			if now := c.advertised.References[command.Name.String()]; now == command.New {
				err = nil
			} else if now != command.Old {
				err = ErrMoved
			}
			return nil
		})
	}
	if err != nil {
		return "", err
	}
	return command.New.String(), nil
}

func branchAtParent(listed *refs, change Change) (plumbing.ReferenceName, error) {
	name := listed.headBranch
	if change.Branch != "" {
		name = branchPrefix + change.Branch
	}
	switch tip, exists := listed.commits[name]; {
	case !exists && change.Branch == "":
		return "", fail(ErrNotFound, "the server does not say which branch is its default; name one")
	case !exists:
		return "", fail(ErrNotFound, "it has no branch %q", change.Branch)
	case tip != plumbing.NewHash(change.Parent):
		return "", ErrMoved
	}
	return plumbing.ReferenceName(name), nil
}

func update(c *conversation, command *packp.Command, pack []byte) error {
	if c.advertised.References[command.Name.String()] != command.Old {
		return ErrMoved
	}
	request := packp.NewReferenceUpdateRequest()
	request.Commands = []*packp.Command{command}
	var message bytes.Buffer
	if err := errors.Join(request.Capabilities.Set(capability.ReportStatus), request.Encode(&message)); err != nil {
		return err
	}
	reply, err := c.send(append(message.Bytes(), pack...))
	if err != nil {
		return err
	}
	report := packp.NewReportStatus()
	if err := report.Decode(bounded(reply, "the reply", maxDocumentBytes)); err != nil {
		return fmt.Errorf("reading the reply to the push: %w", err)
	}
	if err := report.Error(); err != nil {
		return fmt.Errorf("the server refused the push: %w", err)
	}
	if len(report.CommandStatuses) == 0 {
		return errors.New("the server did not say whether it took the push")
	}
	return nil
}

// draft collects the objects that a change adds to its parent's.
type draft struct {
	parent *objects
	added  *memory.Storage
}

// commit makes the change's commit, and writes what the server lacks as a pack.
func (d *draft) commit(change Change, pack *bytes.Buffer) (plumbing.Hash, error) {
	var parent object.Commit
	if err := d.parent.decode(plumbing.CommitObject, plumbing.NewHash(change.Parent), &parent); err != nil {
		return plumbing.ZeroHash, err
	}
	for _, name := range slices.Sorted(maps.Keys(change.Files)) {
		if err := checkPath(name); err != nil {
			return plumbing.ZeroHash, err
		}
	}
	tree, err := d.replace(parent.TreeHash, "", change.Files)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	author := object.Signature{Name: change.AuthorName, Email: change.AuthorEmail, When: time.Now().UTC()}
	commit, err := d.add((&object.Commit{
		Author: author, Committer: author, Message: strings.TrimSpace(change.Message) + "\n",
		TreeHash: tree, ParentHashes: []plumbing.Hash{parent.Hash},
	}).Encode)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	_, err = packfile.NewEncoder(pack, d.added, false).Encode(slices.Collect(maps.Keys(d.added.Objects)), 0)
	return commit, err
}

// replace returns the tree of dir with new content for files, whose paths start there.
func (d *draft) replace(hash plumbing.Hash, dir string, files map[string][]byte) (plumbing.Hash, error) {
	var tree object.Tree
	if err := d.parent.decode(plumbing.TreeObject, hash, &tree); err != nil {
		return plumbing.ZeroHash, err
	}
	// An entry's own content is under the empty path.
	byEntry := map[string]map[string][]byte{}
	for name, content := range files {
		first, rest, _ := strings.Cut(name, "/")
		if byEntry[first] == nil {
			byEntry[first] = map[string][]byte{}
		}
		byEntry[first][rest] = content
	}
	for _, name := range slices.Sorted(maps.Keys(byEntry)) {
		i := slices.IndexFunc(tree.Entries, func(entry object.TreeEntry) bool { return entry.Name == name })
		content, isFile := byEntry[name][""]
		var err error
		switch {
		case i >= 0 && !isFile && tree.Entries[i].Mode == filemode.Dir:
			tree.Entries[i].Hash, err = d.replace(tree.Entries[i].Hash, dir+name+"/", byEntry[name])
		case i >= 0 && isFile && len(byEntry[name]) == 1 && (tree.Entries[i].Mode == filemode.Regular || tree.Entries[i].Mode == filemode.Executable):
			tree.Entries[i].Hash, err = d.add(blob(content))
		default:
			err = fail(ErrInvalid, "only files that the repository itself holds can be changed, and %s is not the way to one", dir+name)
		}
		if err != nil {
			return plumbing.ZeroHash, err
		}
	}
	return d.add(tree.Encode)
}

func (d *draft) add(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	encoded := d.added.NewEncodedObject()
	if err := encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	return d.added.SetEncodedObject(encoded)
}

func blob(content []byte) func(plumbing.EncodedObject) error {
	return func(encoded plumbing.EncodedObject) error {
		encoded.SetType(plumbing.BlobObject)
		w, err := encoded.Writer()
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	}
}
