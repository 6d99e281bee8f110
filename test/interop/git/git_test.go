//go:build interop

package git_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/delivery/imagescan"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

// alike returns files so similar that git packs them as deltas.
func alike(version string) map[string]string {
	files := map[string]string{}
	for n := range 10 {
		files[fmt.Sprintf("apps/%d/größe.yaml", n)] = fmt.Sprintf("%sn: %d\nversion: %s\n", strings.Repeat("# common text\n", 200), n, version)
	}
	return files
}

func TestFetchingFromGit(t *testing.T) {
	origin, work := newOrigin(t)
	commits := map[string]string{}
	for _, version := range []string{"oldest", "old", "light", "annotated", "tip"} {
		commits[version] = work.commit(alike(version))
	}
	work.git("tag", "v1.0.0", commits["light"])
	work.git("tag", "--annotate", "--message", "Release", "v1.1.0", commits["annotated"])
	work.git("switch", "--create", "feature/x")
	commits["side"] = work.commit(alike("side"))
	work.git("push", "--mirror", "origin")
	origin.git("gc", "--aggressive")

	// Git's defaults hand out only tips, and hosts such as GitHub any commit.
	for _, generous := range []string{"false", "true"} {
		origin.git("config", "uploadpack.allowReachableSHA1InWant", generous)
		origin.git("config", "uploadpack.allowFilter", generous)
		for name, serve := range transports {
			t.Run(name+"/generous="+generous, func(t *testing.T) {
				store, from := newStore(t), serve(t, origin)
				for revision, want := range map[string]string{
					"": "tip", "trunk": "tip", "feature/x": "side", "v1.0.0": "light", "v1.1.0": "annotated",
					commits["old"]: "old", commits["oldest"][:8]: "oldest",
				} {
					checkout, err := store.Git(t.Context(), source.GitRequest{Repository: from, Revision: revision})
					require.NoError(t, err, revision)
					require.Equal(t, commits[want], checkout.Revision)
					for name, content := range alike(want) {
						got, err := os.ReadFile(filepath.Join(checkout.Dir, name))
						require.NoError(t, err)
						require.Equal(t, content, string(got))
					}
				}
				_, err := store.Git(t.Context(), source.GitRequest{Repository: from, Revision: strings.Repeat("a", 40)})
				require.ErrorIs(t, err, source.ErrNotFound)
				from.URL += "-absent"
				_, err = store.Git(t.Context(), source.GitRequest{Repository: from})
				require.ErrorIs(t, err, source.ErrNotFound)
			})
		}
	}
}

func TestPushingToGit(t *testing.T) {
	const marker = ` # {"$imagescan": "app:tag"}`
	for name, serve := range transports {
		t.Run(name, func(t *testing.T) {
			origin, work := newOrigin(t)
			store, to := newStore(t), serve(t, origin)
			_, err := store.Git(t.Context(), source.GitRequest{Repository: to})
			require.ErrorContains(t, err, "the repository is empty")

			work.commit(alike("first"))
			require.NoError(t, os.WriteFile(filepath.Join(work.dir, "run.sh"), nil, 0o755))
			require.NoError(t, os.Symlink("apps", filepath.Join(work.dir, "link")))
			parent := work.commit(map[string]string{"apps/values.yaml": "tag: v1" + marker, "apps.yaml": ""})
			work.git("push", "origin", "trunk")
			update := imagescan.Update{Repository: to, Images: map[string]imagescan.Latest{"app": {Image: "app", Tag: "v2"}}}
			result, err := imagescan.Commit(t.Context(), store, update)
			require.NoError(t, err)
			require.Equal(t, result.Commit+" "+parent+" Update images", origin.git("log", "-1", "--format=%H %P %s", "trunk"))
			require.Equal(t, "M\tapps/values.yaml", origin.git("diff", "--name-status", parent, "trunk"))
			require.Equal(t, "tag: v2"+marker, origin.git("show", "trunk:apps/values.yaml"))
			origin.git("fsck", "--strict")

			require.NoError(t, os.WriteFile(filepath.Join(origin.dir, "hooks", "pre-receive"), []byte("#!/bin/sh\nexit 1\n"), 0o755))
			update.Images["app"] = imagescan.Latest{Image: "app", Tag: "v3"}
			_, err = imagescan.Commit(t.Context(), store, update)
			require.ErrorContains(t, err, "pre-receive hook declined")
			require.Equal(t, result.Commit, origin.git("rev-parse", "trunk"))
		})
	}
}

func TestGitWorksWithTheSandboxsServer(t *testing.T) {
	server, err := gitserver.Start(gitserver.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	defer server.Close()
	repo := server.Repo("team/app")
	for _, version := range []string{"first", "second"} {
		_, err = repo.Commit(alike(version))
		require.NoError(t, err)
	}
	require.NoError(t, repo.AnnotatedTag("v1", ""))

	work := clone{t, t.TempDir()}
	work.git("clone", "--depth", "1", repo.URL(), ".")
	require.Equal(t, "1", work.git("rev-list", "--count", "HEAD"))
	work.git("fetch", "--unshallow")
	require.Equal(t, "2", work.git("rev-list", "--count", "v1"))
	_, err = repo.Commit(gitserver.Files{"theirs": "1"})
	require.NoError(t, err)
	work.git("pull", "--ff-only")
	pushed := work.commit(alike("pushed"))
	work.git("push")
	work.git("fsck", "--strict")

	checkout, err := newStore(t).Git(t.Context(), source.GitRequest{Repository: source.Repository{Tenant: "alice", URL: repo.URL()}})
	require.NoError(t, err)
	require.Equal(t, pushed, checkout.Revision)
	require.FileExists(t, filepath.Join(checkout.Dir, "theirs"))
}
