package stored

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func TestDependenciesAndBasesComeFromTheStore(t *testing.T) {
	server, err := gitserver.Start(gitserver.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	loopback, err := egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	store, err := source.New(source.Options{Dir: t.TempDir(), Guard: egress.New(egress.Options{Allow: loopback})})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })

	const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: "
	charts, base, app := server.Charts("stable"), server.Repo("team/base"), server.Repo("team/app")
	require.NoError(t, charts.Add(gitserver.Files{"Chart.yaml": "apiVersion: v2\nname: db\nversion: 1.2.0", "templates/a.yaml": configMap + "db"}))
	_, err = base.Commit(gitserver.Files{"deploy/kustomization.yaml": "resources: [a.yaml]", "deploy/a.yaml": configMap + "base"})
	require.NoError(t, err)
	base.RequireLogin("alice", "password")
	_, err = app.Commit(gitserver.Files{
		"Chart.yaml":         "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: db, version: 1.x, repository: '" + charts.URL() + "'}]",
		"kustomization.yaml": "resources: ['" + base.URL() + "//deploy']",
	})
	require.NoError(t, err)
	checkout, err := store.Git(t.Context(), source.GitRequest{Repository: source.Repository{Tenant: "alice", URL: app.URL()}})
	require.NoError(t, err)
	defer checkout.Release()

	renderer := render.New(render.Limits{})
	renderWith := func(credentials source.Credentials, refusal error) (*render.Result, error) {
		return renderer.Render(t.Context(), "alice", render.Request{
			Source: At(checkout, ""), Helm: &render.Helm{}, Kustomize: &render.Kustomize{},
			Fetcher: Fetcher{Store: store, Tenant: "alice", Authorize: func(_ context.Context, url string) (source.Credentials, error) {
				if url == base.URL() {
					return credentials, refusal
				}
				return source.Credentials{}, nil
			}},
		})
	}
	result, err := renderWith(source.Credentials{Username: "alice", Password: "password"}, nil)
	require.NoError(t, err)
	require.Len(t, result.Objects, 2)
	require.Equal(t, []string{"base", "db"}, []string{result.Objects[0].GetName(), result.Objects[1].GetName()})

	// The cached answer is not for a caller who could not have fetched it.
	_, err = renderWith(source.Credentials{}, nil)
	require.ErrorIs(t, err, source.ErrDenied)
	forbidden := errors.New("not on the list")
	_, err = renderWith(source.Credentials{}, forbidden)
	require.ErrorIs(t, err, forbidden)
}
