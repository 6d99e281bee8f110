package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	// objectsPerFile leaves room in a pack for some history.
	objectsPerFile = 4
	// maxStructureBytes bounds a commit, a tag or one folder's tree, which grow severalfold when decoded.
	maxStructureBytes = 4 << 20
	// baseReadsPerByte bounds the work of deltas that each take a little from a large base.
	baseReadsPerByte = 4
)

// objects is a pack's content, inflated into a file. go-git's own parser holds
// objects in memory at whatever size the pack claims, so only its scanner is used.
type objects struct {
	limits Limits
	spool  *scratch
	byHash map[plumbing.Hash]extent
	// The rest serves only while the pack is read.
	byOffset  map[int64]extent
	waiting   map[base][]delta
	baseBytes int64
}

// extent is an object's place in the spool.
type extent struct {
	kind        plumbing.ObjectType
	start, size int64
}

// base is what a delta builds on: a hash, or else an offset in the pack.
type base struct {
	hash   plumbing.Hash
	offset int64
}

type delta struct {
	offset       int64
	instructions extent
}

// inflate reads a saved pack, and discards it.
func (s *Store) inflate(ctx context.Context, tenant string, pack *scratch) (whole *objects, _ error) {
	defer pack.discard()
	spool, err := s.newScratch(tenant)
	if err != nil {
		return nil, err
	}
	defer func() {
		if whole == nil {
			spool.discard()
		}
	}()
	o := &objects{limits: s.limits, spool: spool, byHash: map[plumbing.Hash]extent{}, byOffset: map[int64]extent{}, waiting: map[base][]delta{}}
	if err := s.unpack(ctx, func() error { return o.readPack(ctx, packfile.NewScanner(pack.reader())) }); err != nil {
		return nil, fmt.Errorf("reading the pack: %w", err)
	}
	o.byOffset, o.waiting = nil, nil
	return o, nil
}

func (o *objects) readPack(ctx context.Context, pack *packfile.Scanner) error {
	_, count, err := pack.Header()
	if err != nil {
		return err
	}
	if limit := objectsPerFile * o.limits.Files; int64(count) > int64(limit) {
		return fail(ErrLimit, "it has more than the limit of %d objects", limit)
	}
	for range count {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := o.readObject(ctx, pack); err != nil {
			return err
		}
	}
	if len(o.waiting) > 0 {
		return errors.New("a delta's base is missing")
	}
	_, err = pack.Checksum()
	return err
}

func (o *objects) readObject(ctx context.Context, pack *packfile.Scanner) error {
	header, err := pack.NextObjectHeader()
	if err != nil {
		return err
	}
	place, hash, err := o.append(header.Type, header.Length, func(w io.Writer) error {
		_, _, err := pack.NextObject(w)
		return err
	})
	if err != nil {
		return err
	}
	if !header.Type.IsDelta() {
		return o.resolve(ctx, o.index(place, hash, header.Offset))
	}
	on := base{header.Reference, header.OffsetReference}
	o.waiting[on] = append(o.waiting[on], delta{header.Offset, place})
	return o.resolve(ctx, []base{on})
}

// append checks a size before anything is inflated, and then spools what write gives.
func (o *objects) append(kind plumbing.ObjectType, bytes int64, write func(io.Writer) error) (extent, plumbing.Hash, error) {
	switch {
	case bytes < 0 || bytes > o.limits.FileBytes:
		return extent{}, plumbing.ZeroHash, tooLarge("a file", o.limits.FileBytes)
	case o.spool.size+bytes > o.limits.UnpackedBytes:
		return extent{}, plumbing.ZeroHash, tooLarge("the sum of its objects", o.limits.UnpackedBytes)
	}
	place, hasher := extent{kind, o.spool.size, bytes}, plumbing.NewHasher(kind, bytes)
	err := write(io.MultiWriter(o.spool, hasher))
	if err == nil && o.spool.size != place.start+bytes {
		err = errors.New("an object is not of the size that it claims")
	}
	return place, hasher.Sum(), err
}

// index records a whole object, and returns the names by which deltas may wait for it.
func (o *objects) index(place extent, hash plumbing.Hash, offset int64) []base {
	o.byHash[hash], o.byOffset[offset] = place, place
	return []base{{hash: hash}, {offset: offset}}
}

// resolve applies the deltas that wait for any of bases that is there, and then those that waited for the results.
func (o *objects) resolve(ctx context.Context, bases []base) error {
	for ; len(bases) > 0; bases = bases[1:] {
		from, there := o.byHash[bases[0].hash]
		if bases[0].hash.IsZero() {
			from, there = o.byOffset[bases[0].offset]
		}
		if !there {
			continue
		}
		for _, d := range o.waiting[bases[0]] {
			if err := ctx.Err(); err != nil {
				return err
			}
			place, hash, err := o.apply(from, d.instructions)
			if err != nil {
				return err
			}
			bases = append(bases, o.index(place, hash, d.offset)...)
		}
		delete(o.waiting, bases[0])
	}
	return nil
}

func (o *objects) apply(from, instructions extent) (extent, plumbing.Hash, error) {
	if o.baseBytes += from.size; o.baseBytes > baseReadsPerByte*o.limits.UnpackedBytes {
		return extent{}, plumbing.ZeroHash, tooLarge("the sum of its deltas' bases", baseReadsPerByte*o.limits.UnpackedBytes)
	}
	patch, err := o.read(instructions)
	if err != nil {
		return extent{}, plumbing.ZeroHash, err
	}
	// A delta starts with the sizes of its base and its result.
	sizes := bytes.NewReader(patch)
	_, _ = binary.ReadUvarint(sizes)
	resultBytes, err := binary.ReadUvarint(sizes)
	if err != nil {
		return extent{}, plumbing.ZeroHash, packfile.ErrInvalidDelta
	}
	return o.append(from.kind, int64(resultBytes), func(w io.Writer) error {
		content, err := o.read(from)
		if err == nil {
			content, err = packfile.PatchDelta(content, patch)
		}
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	})
}

func (o *objects) open(place extent) io.Reader {
	return io.NewSectionReader(o.spool.file, place.start, place.size)
}

func (o *objects) read(place extent) ([]byte, error) {
	content := make([]byte, place.size)
	_, err := io.ReadFull(o.open(place), content)
	return content, err
}

func (o *objects) find(kind plumbing.ObjectType, hash plumbing.Hash) (extent, error) {
	if place := o.byHash[hash]; place.kind == kind {
		return place, nil
	}
	return extent{}, fail(ErrNotFound, "it has no %s %s", kind, hash)
}

// decode reads a commit or a tree.
func (o *objects) decode(kind plumbing.ObjectType, hash plumbing.Hash, into interface {
	Decode(plumbing.EncodedObject) error
}) error {
	place, err := o.find(kind, hash)
	if err != nil {
		return err
	}
	if place.size > maxStructureBytes {
		return tooLarge(fmt.Sprintf("the %s %s", kind, hash), maxStructureBytes)
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(kind)
	if _, err := io.Copy(encoded, o.open(place)); err != nil {
		return err
	}
	return into.Decode(encoded)
}

func (o *objects) commits() (hashes []plumbing.Hash) {
	for hash, place := range o.byHash {
		if place.kind == plumbing.CommitObject {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

func (o *objects) discard() { o.spool.discard() }
