package gitserver

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/storage/memory"
)

const uploadPack, receivePack = "git-upload-pack", "git-receive-pack"

// go-git's own server knows no shallow fetches and no annotated tags, and lets a push overwrite another.
var capabilities = map[string]string{
	uploadPack:  "multi_ack_detailed shallow allow-reachable-sha1-in-want symref=HEAD:refs/heads/" + defaultBranch,
	receivePack: "report-status delete-refs no-thin",
}

func (r *Repo) advertise(w io.Writer, service string, prefix ...[]byte) error {
	advertised, err := r.list(service)
	if err != nil {
		return err
	}
	advertised.Prefix = prefix
	return advertised.Encode(w)
}

func (r *Repo) list(service string) (*packp.AdvRefs, error) {
	r.storing.Lock()
	defer r.storing.Unlock()
	advertised := packp.NewAdvRefs()
	if err := advertised.Capabilities.Decode([]byte(capabilities[service])); err != nil {
		return nil, err
	}
	if head := r.tip(plumbing.NewBranchReferenceName(defaultBranch)); service == uploadPack && !head.IsZero() {
		advertised.Head = &head
	}
	refs, err := r.storage.IterReferences()
	if err != nil {
		return nil, err
	}
	return advertised, refs.ForEach(func(ref *plumbing.Reference) error {
		advertised.References[ref.Name().String()] = ref.Hash()
		if target, tags := r.peel(ref.Hash()); service == uploadPack && len(tags) > 0 {
			advertised.Peeled[ref.Name().String()] = target
		}
		return nil
	})
}

// serve answers what a client says after the advertisement.
func (r *Repo) serve(service string, in io.Reader, out io.Writer) error {
	message := bufio.NewReader(in)
	if start, _ := message.Peek(len(pktline.FlushPkt)); len(start) == 0 || bytes.Equal(start, pktline.FlushPkt) {
		return nil // The client wanted only the refs.
	}
	if service == receivePack {
		return r.receive(message, out)
	}
	return r.upload(message, out)
}

// upload sends all that is wanted, whatever the client has.
func (r *Repo) upload(in io.Reader, out io.Writer) error {
	lines, say := pktline.NewScanner(in), pktline.NewEncoder(out)
	var wants, shallows []plumbing.Hash
	depth := 0
	for lines.Scan() && len(lines.Bytes()) > 0 {
		switch words := append(strings.Fields(string(lines.Bytes())), "", ""); words[0] {
		case "want":
			wants = append(wants, plumbing.NewHash(words[1]))
		case "shallow":
			shallows = append(shallows, plumbing.NewHash(words[1]))
		case "deepen":
			depth, _ = strconv.Atoi(words[1])
		}
	}
	chosen, err := r.choose(wants, depth)
	if err != nil {
		return say.Encodef("ERR %s\n", err)
	}
	if depth > 0 {
		whole := slices.DeleteFunc(shallows, func(h plumbing.Hash) bool { return !chosen.objects[h] || slices.Contains(chosen.cut, h) })
		if err := (&packp.ShallowUpdate{Shallows: chosen.cut, Unshallows: whole}).Encode(out); err != nil {
			return err
		}
	}
	for lines.Scan() {
		line := string(bytes.TrimSpace(lines.Bytes()))
		if line != "" && line != "done" {
			continue
		}
		if err := say.EncodeString("NAK\n"); err != nil {
			return err
		}
		if line == "done" {
			r.count(&r.requests.Fetches)
			return r.sendPack(out, slices.Collect(maps.Keys(chosen.objects)))
		}
	}
	return lines.Err()
}

func (r *Repo) sendPack(out io.Writer, objects []plumbing.Hash) error {
	var pack bytes.Buffer
	r.storing.Lock()
	_, err := packfile.NewEncoder(&pack, r.storage, false).Encode(objects, 0)
	r.storing.Unlock()
	if err == nil {
		_, err = pack.WriteTo(out)
	}
	return err
}

// selection is the content of a pack.
type selection struct {
	objects map[plumbing.Hash]bool
	// cut has the commits whose parents are left out.
	cut []plumbing.Hash
}

func (r *Repo) choose(wants []plumbing.Hash, depth int) (selection, error) {
	r.storing.Lock()
	defer r.storing.Unlock()
	chosen := selection{objects: map[plumbing.Hash]bool{}}
	var generation []plumbing.Hash
	for _, want := range wants {
		commit, tags := r.peel(want)
		generation = append(generation, commit)
		for _, tag := range tags {
			chosen.objects[tag] = true
		}
	}
	for level := 1; len(generation) > 0; level++ {
		var parents []plumbing.Hash
		for _, hash := range generation {
			if chosen.objects[hash] {
				continue
			}
			commit, err := object.GetCommit(r.storage, hash)
			if err != nil {
				return chosen, fmt.Errorf("upload-pack: not our ref %s", hash)
			}
			chosen.objects[hash] = true
			if err := r.chooseTree(commit.TreeHash, chosen.objects); err != nil {
				return chosen, err
			}
			if level != depth {
				parents = append(parents, commit.ParentHashes...)
			} else if len(commit.ParentHashes) > 0 {
				chosen.cut = append(chosen.cut, hash)
			}
		}
		generation = parents
	}
	return chosen, nil
}

func (r *Repo) chooseTree(hash plumbing.Hash, chosen map[plumbing.Hash]bool) error {
	if chosen[hash] {
		return nil
	}
	chosen[hash] = true
	tree, err := object.GetTree(r.storage, hash)
	if err != nil {
		return err
	}
	for _, entry := range tree.Entries {
		if entry.Mode == filemode.Dir {
			if err := r.chooseTree(entry.Hash, chosen); err != nil {
				return err
			}
		} else if entry.Mode != filemode.Submodule {
			chosen[entry.Hash] = true
		}
	}
	return nil
}

// receive takes a push. A ref moves only from where the client saw it.
func (r *Repo) receive(in io.Reader, out io.Writer) error {
	r.count(&r.requests.Pushes)
	request := packp.NewReferenceUpdateRequest()
	if err := request.Decode(in); err != nil {
		return err
	}
	received := memory.NewStorage()
	if slices.ContainsFunc(request.Commands, func(c *packp.Command) bool { return !c.New.IsZero() }) {
		if err := packfile.UpdateObjectStorage(received, request.Packfile); err != nil {
			return err
		}
	}

	r.storing.Lock()
	defer r.storing.Unlock()
	for _, encoded := range received.Objects {
		if _, err := r.storage.SetEncodedObject(encoded); err != nil {
			return err
		}
	}
	report := &packp.ReportStatus{UnpackStatus: "ok"}
	for _, command := range request.Commands {
		status := &packp.CommandStatus{ReferenceName: command.Name, Status: "ok"}
		if err := r.move(command); err != nil {
			status.Status = err.Error()
		}
		report.CommandStatuses = append(report.CommandStatuses, status)
	}
	return report.Encode(out)
}

func (r *Repo) move(command *packp.Command) error {
	switch {
	case !strings.HasPrefix(command.Name.String(), "refs/") || command.Name.Validate() != nil:
		return errors.New("not a ref's name")
	case r.tip(command.Name) != command.Old:
		return errors.New("failed to update ref")
	case command.New.IsZero():
		return r.storage.RemoveReference(command.Name)
	case r.storage.HasEncodedObject(command.New) != nil:
		return errors.New("missing necessary objects")
	}
	return r.point(command.Name, command.New)
}
