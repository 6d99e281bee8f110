package source

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/stretchr/testify/require"
)

// entry is an object as a pack holds it.
func entry(kind plumbing.ObjectType, claimed int, base, content []byte) []byte {
	packed := bytes.NewBuffer(binary.AppendUvarint([]byte{0x80 | byte(kind)<<4 | byte(claimed&0xf)}, uint64(claimed>>4)))
	packed.Write(base)
	compressed := zlib.NewWriter(packed)
	must(compressed.Write(content))
	compressed.Close()
	return packed.Bytes()
}

func blobEntry(content string) []byte {
	return entry(plumbing.BlobObject, len(content), nil, []byte(content))
}

func hashOf(content string) plumbing.Hash {
	return plumbing.ComputeHash(plumbing.BlobObject, []byte(content))
}

func deltaEntry(from string, instructions []byte) []byte {
	hash := hashOf(from)
	return entry(plumbing.REFDeltaObject, len(instructions), hash[:], instructions)
}

func packOf(count int, entries ...[]byte) []byte {
	pack := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(count)), bytes.Join(entries, nil)...)
	sum := sha1.Sum(pack)
	return append(pack, sum[:]...)
}

func inflated(t *testing.T, store *Store, pack []byte) (*objects, error) {
	return store.inflate(t.Context(), "alice", must(store.save("alice", bytes.NewReader(pack))))
}

func TestDeltasResolveInAnyOrder(t *testing.T) {
	first := strings.Repeat("text ", 20)
	second, third := first+"more", first+"more still"
	early := deltaEntry(first, packfile.DiffDelta([]byte(first), []byte(second)))
	onward := packfile.DiffDelta([]byte(second), []byte(third))
	store := newStore(t)
	o := must(inflated(t, store, packOf(3, early, entry(plumbing.OFSDeltaObject, len(onward), []byte{byte(len(early))}, onward), blobEntry(first))))
	for _, want := range []string{first, second, third} {
		require.Equal(t, want, string(must(o.read(must(o.find(plumbing.BlobObject, hashOf(want)))))))
	}
	o.discard()
	requireTidy(t, store)
}

func TestPacksThatLieOrExplodeAreRefused(t *testing.T) {
	store := storeWith(t, loopback(), Limits{FileBytes: 1 << 10, UnpackedBytes: 2 << 10, Files: 10})
	base := strings.Repeat("x", 1000)
	// copies makes a result of n times the base's first bytes.
	copies := func(n, each int) []byte {
		instructions := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(base))), uint64(n*each))
		return deltaEntry(base, append(instructions, bytes.Repeat([]byte{0xb0, byte(each), byte(each >> 8)}, n)...))
	}
	whole := packOf(1, blobEntry("a"))
	for words, pack := range map[string][]byte{
		"limit of 40 objects":          packOf(1 << 30),
		"a file is larger":             packOf(2, blobEntry(base), copies(100, 1000)),
		"limit of 1 KiB":               packOf(1, entry(plumbing.BlobObject, 1<<40, nil, nil)),
		"the sum of its objects":       packOf(3, blobEntry(base), copies(1, 999), copies(1, 998)),
		"the sum of its deltas' bases": packOf(11, blobEntry(base), bytes.Repeat(copies(1, 1), 10)),
		"exceeds declared size":        packOf(1, entry(plumbing.BlobObject, 1, nil, []byte(base))),
		"not of the size":              packOf(1, entry(plumbing.BlobObject, 9, nil, []byte("a"))),
		"base is missing":              packOf(1, copies(1, 1)),
		"checksum mismatch":            append(bytes.Clone(whole[:len(whole)-1]), ^whole[len(whole)-1]),
		"EOF":                          whole[:len(whole)-25],
	} {
		require.ErrorContains(t, errorOf(inflated(t, store, pack)), words)
		requireTidy(t, store)
	}
}
