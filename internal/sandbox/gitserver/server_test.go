package gitserver_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func get(t *testing.T, url string) string {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	return string(body)
}

func TestEverythingInAFolderSurvivesARestart(t *testing.T) {
	options := gitserver.Options{Dir: t.TempDir(), SSH: true}
	first, err := gitserver.Start(options)
	require.NoError(t, err)
	_, err = first.Repo("team/app").Commit(gitserver.Files{"a/b": "gone", "ab": "kept"})
	require.NoError(t, err)
	commit, err := first.Repo("team/app").Remove("a")
	require.NoError(t, err)
	require.NoError(t, first.Repo("team/app").AnnotatedTag("v1", ""))
	require.NoError(t, first.Charts("team/charts").Add(gitserver.Files{"Chart.yaml": "name: app\nversion: 1.0.0\n"}))
	index := get(t, first.Charts("team/charts").URL()+"/index.yaml")
	require.NoError(t, first.Close())

	second, err := gitserver.Start(options)
	require.NoError(t, err)
	defer second.Close()
	require.Contains(t, get(t, second.URL()+"/team/app.git/info/refs?service=git-upload-pack"), commit+" refs/tags/v1^{}")
	require.Equal(t, index, get(t, second.URL()+"/charts/team/charts/index.yaml"))
	require.Equal(t, first.SSHKey(), second.SSHKey())
	content, err := second.Repo("team/app").File("v1", "ab")
	require.NoError(t, err)
	require.Equal(t, "kept", content)
	_, err = second.Repo("team/app").File("", "a/b")
	require.ErrorContains(t, err, "not found")
}
