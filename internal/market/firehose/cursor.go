package firehose

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
)

const (
	// loadTimeout is long, because giving up skips all that happened while no replica listened.
	loadTimeout = 30 * time.Second
	// saveTimeout is short, because the last save holds up a shutdown.
	saveTimeout = 10 * time.Second
)

// CursorStore keeps the place in the stream across restarts. The cursor is one line of text.
type CursorStore interface {
	// Load returns "" if nothing has been saved.
	Load(ctx context.Context) (string, error)
	Save(ctx context.Context, cursor string) error
}

// A cursor names its stream, because a position in one means nothing in another.
func (f *Firehose) cursorSuffix() string { return "@" + f.url.Host + f.url.Path }

// loadCursor falls back on the live end of the stream: hints that are missed cost only time.
func (f *Firehose) loadCursor(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	cursor, err := f.options.Cursors.Load(ctx)
	if err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Cannot load the firehose cursor; starting from now")
		return
	}
	if number, ok := strings.CutSuffix(cursor, f.cursorSuffix()); ok {
		if position, err := strconv.ParseInt(number, 10, 64); err == nil {
			f.position.Store(position)
		}
	}
}

// keepCursor saves the position whenever it has moved from saved, and a last time when stop closes.
func (f *Firehose) keepCursor(ctx context.Context, saved int64, stop <-chan struct{}) {
	ticker := time.NewTicker(f.options.SaveEvery)
	defer ticker.Stop()
	for stopped := false; !stopped; {
		select {
		case <-ticker.C:
		case <-stop:
			stopped = true
		}
		position := f.position.Load()
		if position == saved {
			continue
		}
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
		err := f.options.Cursors.Save(brief, strconv.FormatInt(position, 10)+f.cursorSuffix())
		cancel()
		if err != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Cannot save the firehose cursor")
			continue
		}
		saved = position
	}
}
