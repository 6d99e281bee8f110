package imagescan

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// tries is how often a commit is made anew after another push has won.
	tries = 8
	// maxChangedBytes bounds the files of one commit, which are held in memory.
	maxChangedBytes = 16 << 20
)

// Update says what to write where.
type Update struct {
	source.Repository
	// Branch is the repository's default if empty.
	Branch string
	// Paths are the folders to look in. None means the whole repository.
	Paths []string
	// Images has the scans by their tagName.
	Images map[string]Latest
	// These have defaults.
	AuthorName, AuthorEmail, Message string
	// MaxAge is how old the first listing of refs may be.
	MaxAge time.Duration
}

// Result is what Commit did. It is empty if the files were up to date.
type Result struct {
	Commit string
	Files  []string
}

// Commit rewrites the marked values of a branch and pushes them. If another push wins, it starts again from that.
func Commit(ctx context.Context, store *source.Store, update Update) (result Result, err error) {
	for range tries {
		if result, err = commitOnce(ctx, store, update); !errors.Is(err, source.ErrMoved) {
			return result, err
		}
		update.MaxAge = 0
	}
	return Result{}, fmt.Errorf("other pushes came first %d times in a row: %w", tries, err)
}

func commitOnce(ctx context.Context, store *source.Store, update Update) (Result, error) {
	request := source.GitRequest{Repository: update.Repository, MaxAge: update.MaxAge}
	if update.Branch != "" {
		request.Revision = "refs/heads/" + update.Branch
	}
	checkout, err := store.Git(ctx, request)
	if err != nil {
		return Result{}, err
	}
	changed, err := rewriteAll(ctx, checkout, update)
	checkout.Release()
	if err != nil || len(changed) == 0 {
		return Result{}, err
	}
	commit, err := store.Push(ctx, source.Change{
		Repository: update.Repository, Branch: update.Branch, Parent: checkout.Revision, Files: changed,
		AuthorName:  cmp.Or(update.AuthorName, "Tender"),
		AuthorEmail: cmp.Or(update.AuthorEmail, "tender@localhost"),
		Message:     cmp.Or(update.Message, defaultMessage(update.Images)),
	})
	if err != nil {
		return Result{}, err
	}
	return Result{commit, slices.Sorted(maps.Keys(changed))}, nil
}

// rewriteAll returns the files that change. It follows no link, and leaves submodules to their own repositories.
func rewriteAll(ctx context.Context, checkout *source.Checkout, update Update) (map[string][]byte, error) {
	files, changed, total := os.DirFS(checkout.Dir), map[string][]byte{}, 0
	return changed, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch extension := strings.ToLower(path.Ext(name)); {
		case err != nil || ctx.Err() != nil:
			return cmp.Or(err, ctx.Err())
		case entry.IsDir() && slices.Contains(checkout.Submodules, name):
			return fs.SkipDir
		case !entry.Type().IsRegular() || extension != ".yaml" && extension != ".yml" || !update.covers(name):
			return nil
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		rewritten, err := Rewrite(content, update.Images)
		if err != nil {
			return errors.New(text.Message(name + ": " + err.Error()))
		}
		if !bytes.Equal(content, rewritten) {
			changed[name], total = rewritten, total+len(rewritten)
		}
		if total > maxChangedBytes {
			return fmt.Errorf("the files to change take more than the limit of %d MiB", maxChangedBytes>>20)
		}
		return nil
	})
}

func (u Update) covers(name string) bool {
	return len(u.Paths) == 0 || slices.ContainsFunc(u.Paths, func(folder string) bool {
		return strings.HasPrefix("/"+name, strings.TrimSuffix(path.Join("/", folder), "/")+"/")
	})
}

func defaultMessage(images map[string]Latest) string {
	const most = 20
	lines := make([]string, 0, len(images))
	for _, latest := range images {
		lines = append(lines, latest.Image+":"+latest.Tag)
	}
	slices.Sort(lines)
	lines = slices.Compact(lines)
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return "Update images\n\n" + strings.Join(lines, "\n")
}
