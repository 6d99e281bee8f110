package source

import (
	"cmp"
	"fmt"
	"io"
	"time"
)

// Limits bound what a stranger's server can cost. A field left zero takes its default.
type Limits struct {
	// DownloadBytes bounds one pack, chart archive or index.
	DownloadBytes int64
	// UnpackedBytes bounds one pack's objects, and one checkout's files.
	UnpackedBytes int64
	// FileBytes bounds one file.
	FileBytes int64
	// Files bounds one checkout's files, folders and links together.
	Files int
	// ListTimeout bounds a listing, and FetchTimeout a checkout or a push. Neither counts the wait for a turn.
	ListTimeout, FetchTimeout time.Duration
	// DiskBytes bounds all checkouts and downloads together, and TenantDiskBytes one tenant's.
	DiskBytes, TenantDiskBytes int64
}

func (l Limits) withDefaults() Limits {
	disk := cmp.Or(l.DiskBytes, 4<<30)
	return Limits{
		DownloadBytes:   cmp.Or(l.DownloadBytes, 128<<20),
		UnpackedBytes:   cmp.Or(l.UnpackedBytes, 256<<20),
		FileBytes:       cmp.Or(l.FileBytes, 32<<20),
		Files:           cmp.Or(l.Files, 50_000),
		ListTimeout:     cmp.Or(l.ListTimeout, time.Minute),
		FetchTimeout:    cmp.Or(l.FetchTimeout, 3*time.Minute),
		DiskBytes:       disk,
		TenantDiskBytes: cmp.Or(l.TenantDiskBytes, disk/4),
	}
}

const (
	maxURLBytes      = 2048
	maxRevisionBytes = 255
	maxRefsBytes     = 8 << 20
	maxPathBytes     = 1024
	maxPathDepth     = 64
	// maxDocumentBytes bounds the small texts that are read whole, such as a manifest or Chart.yaml.
	maxDocumentBytes = 1 << 20

	// Listings are remembered in this much memory.
	memoryBytes, tenantMemoryBytes = 128 << 20, 32 << 20

	// Waiting for a server takes only a turn of the tenant's own.
	tenantListings, tenantFetches = 8, 4
	// Unpacking needs memory and a core but no network, so tenants share these turns.
	unpackers = 2
)

// size writes a number of bytes for people.
func size(bytes int64) string {
	for shift, unit := range []string{"GiB", "MiB", "KiB"} {
		if one := int64(1) << (30 - 10*shift); bytes >= one && bytes%one == 0 {
			return fmt.Sprintf("%d %s", bytes/one, unit)
		}
	}
	return fmt.Sprintf("%d bytes", bytes)
}

func tooLarge(what string, limit int64) error {
	return fail(ErrLimit, "%s is larger than the limit of %s", what, size(limit))
}

// bounded fails past a limit, so that a cut text never passes for a whole one.
func bounded(r io.Reader, what string, limit int64) io.Reader {
	return &boundedReader{r, limit, tooLarge(what, limit)}
}

type boundedReader struct {
	r      io.Reader
	left   int64
	beyond error
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, b.beyond
	}
	// At the limit, one more byte tells whether the text goes on.
	n, err := b.r.Read(p[:min(int64(len(p)), max(b.left, 1))])
	if b.left -= int64(n); b.left < 0 {
		return 0, b.beyond
	}
	return n, err
}
