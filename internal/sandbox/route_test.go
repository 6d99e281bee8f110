package sandbox

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func TestASandboxsKubeconfigLeadsToItsGitServer(t *testing.T) {
	f, err := openFolder(t.TempDir(), 0)
	require.NoError(t, err)
	defer f.close()
	_, err = f.address("git")
	require.NoError(t, err)
	server, err := gitserver.Start(gitserver.Options{Port: f.Ports["git"]})
	require.NoError(t, err)
	defer server.Close()
	want, err := server.Repo("argo").Commit(gitserver.Files{"a": "b"})
	require.NoError(t, err)

	require.Zero(t, Route(filepath.Join(t.TempDir(), "config")))
	route := Route(f.path("alice.kubeconfig"))
	require.NotZero(t, route)
	route.Allow, err = egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	store, err := source.New(source.Options{Dir: t.TempDir(), Guard: egress.New(route)})
	require.NoError(t, err)
	defer store.Close()
	got, err := store.Resolve(t.Context(), source.GitRequest{Repository: source.Repository{URL: "http://" + gitHost + "/argo.git"}})
	require.NoError(t, err)
	require.Equal(t, want, got)
}
