package source

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func changeOf(from Repository, parent, file, content string) Change {
	return Change{
		Repository: from, Parent: parent, Files: map[string][]byte{file: []byte(content)},
		AuthorName: "Robot", AuthorEmail: "robot@example.com", Message: "Update",
	}
}

func TestAPushChangesOnlyItsFilesAndNeverOverwritesAnother(t *testing.T) {
	server, store := newServer(t, gitserver.Options{SSH: true}), newStore(t)
	repo := server.Repo("app")
	for _, from := range []Repository{alice(repo.URL()), alice(repo.SSHURL()).using(Credentials{SSHKey: server.SSHKey(), Insecure: true})} {
		parent := must(repo.Apply(gitserver.Change{Files: files{"a/b/c": "old", "a/d": "kept"}, Links: files{"link": "a/d"}}))
		require.Equal(t, parent, must(store.Resolve(t.Context(), from.cached())))
		commit := must(store.Push(t.Context(), changeOf(from, parent, "a/b/c", from.URL)))
		require.Equal(t, commit, must(repo.Head("")))

		checkout := must(store.Git(t.Context(), from.cached()))
		require.Equal(t, "Robot <robot@example.com>", checkout.Commit.Author)
		require.Equal(t, files{"a/b/c": from.URL, "a/d": "kept"}, contentOf(checkout, nil))

		require.ErrorIs(t, errorOf(store.Push(t.Context(), changeOf(from, parent, "a/d", "late"))), ErrMoved)
		for _, file := range []string{"new", "a", "link", "a/d/e"} {
			require.ErrorIs(t, errorOf(store.Push(t.Context(), changeOf(from, commit, file, ""))), ErrInvalid, file)
		}
		forged := changeOf(from, commit, "a/d", "")
		forged.AuthorName = "Robot\ncommitter someone"
		require.ErrorIs(t, errorOf(store.Push(t.Context(), forged)), ErrInvalid)
		require.Equal(t, commit, must(repo.Head("")))
	}
}

func TestAPushThatGoesWrongAtTheLastMoment(t *testing.T) {
	server, store := newServer(t, gitserver.Options{}), newStore(t)
	repo, proxy := server.Repo("app"), httputil.NewSingleHostReverseProxy(must(url.Parse(server.URL())))
	push := func(intercept http.HandlerFunc) (string, error) {
		via := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, receivePack) {
				intercept(w, r)
			} else {
				proxy.ServeHTTP(w, r)
			}
		})
		return store.Push(t.Context(), changeOf(alice(via+"/app"), must(repo.Commit(files{"a": "old"})), "a", "ours"))
	}

	_, err := push(func(w http.ResponseWriter, r *http.Request) {
		must(repo.Commit(files{"a": "theirs"}))
		proxy.ServeHTTP(w, r)
	})
	require.ErrorIs(t, err, ErrMoved)
	require.Equal(t, "theirs", must(repo.File("", "a")))

	_, err = push(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(packetOf("unpack ok\n") + packetOf("ng refs/heads/main protected branch\n") + "0000"))
	})
	require.ErrorContains(t, err, "protected branch")
	require.NotErrorIs(t, err, ErrMoved)

	commit, err := push(func(w http.ResponseWriter, r *http.Request) {
		proxy.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
	})
	require.NoError(t, err, "only the reply was lost")
	require.Equal(t, must(repo.Head("")), commit)
}
