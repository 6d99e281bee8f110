package imagescan

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func loopback(t *testing.T) *egress.Guard {
	allow, err := egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	return egress.New(egress.Options{Allow: allow})
}

func TestPolicies(t *testing.T) {
	tags := images.NewTags([]string{"latest", "1.2", "1.2.0", "1.9.0", "v1.10", "2.0.0-rc.1", "0.1.0"})
	choose := func(p Policy) (string, error) {
		ranking, err := p.ranking()
		if err != nil {
			return "", err
		}
		return p.choose(t.Context(), tags, ranking)
	}
	for policy, want := range map[Policy]string{
		{}: "v1.10", {SemVerRange: "1.2.x"}: "1.2.0", {SemVerRange: ">=1.0.0-0"}: "2.0.0-rc.1",
		{Alphabetical: true}: "v1.10", {Alphabetical: true, Order: "asc"}: "v1.10", {Alphabetical: true, Order: "DESC"}: "0.1.0",
	} {
		got, err := choose(policy)
		require.NoError(t, err)
		require.Equal(t, want, got, policy)
	}
	for policy, words := range map[Policy]string{
		{SemVerRange: "3.x"}: `1 are not semantic versions, 6 are outside the range "3.x"`, {SemVerRange: "newest"}: "policy.semver.range",
		{Alphabetical: true, Order: "up"}: "asc or desc", {Alphabetical: true, SemVerRange: "*"}: "not both",
	} {
		_, err := choose(policy)
		require.ErrorContains(t, err, words)
	}
}

func TestAScanGivesTheTagAndItsDigest(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "secret":
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/v2/app/tags/list":
			_, _ = io.WriteString(w, `{"tags": ["1.0.0", "2.0.0"]}`)
		case r.URL.Path == "/v2/app/manifests/2.0.0":
			w.Header().Set("Docker-Content-Digest", digest)
		default:
			http.NotFound(w, r)
		}
	}))
	defer registry.Close()
	image, scanner := registry.Listener.Addr().String()+"/app", NewScanner(loopback(t))
	scan := func(versions string) (Latest, error) {
		login := images.Credentials{Login: &authn.AuthConfig{Username: "user", Password: "secret"}}
		return scanner.Latest(t.Context(), Scan{Tenant: "alice", Image: image, Policy: Policy{SemVerRange: versions}, Credentials: login})
	}
	for versions, want := range map[string]Latest{"": {image, "2.0.0", digest}, "1.x": {image, "1.0.0", ""}} {
		got, err := scan(versions)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := scan("3.x")
	_, noTag := errors.AsType[*images.NoTagError](err)
	require.True(t, noTag, err)
}

func TestACommitSurvivesARaceAndIsNotRepeated(t *testing.T) {
	server, err := gitserver.Start(gitserver.Options{})
	require.NoError(t, err)
	defer server.Close()
	store, err := source.New(source.Options{Dir: t.TempDir(), Guard: loopback(t)})
	require.NoError(t, err)
	defer store.Close()
	repo, old := server.Repo("app"), marked("tag: old ¦app:tag¦\n")
	_, err = repo.Apply(gitserver.Change{
		Branch: "live", Files: gitserver.Files{"app/values.yml": old, "app/notes.txt": old, "apple/values.yaml": old},
		Links: map[string]string{"app/link.yaml": "../apple/values.yaml"},
	})
	require.NoError(t, err)

	// Another push wins as many times as rivals says.
	var rivals atomic.Int32
	backend, err := url.Parse(server.URL())
	require.NoError(t, err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "git-receive-pack") && rivals.Add(-1) >= 0 {
			_, err := repo.Apply(gitserver.Change{Branch: "live", Files: gitserver.Files{"app/values.yml": old + "theirs: 1\n"}})
			assert.NoError(t, err)
		}
		httputil.NewSingleHostReverseProxy(backend).ServeHTTP(w, r)
	}))
	defer front.Close()
	update := Update{Repository: source.Repository{Tenant: "alice", URL: front.URL + "/app"}, Branch: "live", Paths: []string{"./app/"}, Images: latest}

	rivals.Store(tries + 1)
	_, err = Commit(t.Context(), store, update)
	require.ErrorIs(t, err, source.ErrMoved)
	result, err := Commit(t.Context(), store, update)
	require.NoError(t, err)
	head, err := repo.Head("live")
	require.NoError(t, err)
	require.Equal(t, Result{head, []string{"app/values.yml"}}, result)
	content, err := repo.File("live", "app/values.yml")
	require.NoError(t, err)
	require.Equal(t, marked("tag: v2.0.0 ¦app:tag¦\ntheirs: 1\n"), content)

	pushes := repo.Requests().Pushes
	result, err = Commit(t.Context(), store, update)
	require.NoError(t, err)
	require.Zero(t, result)
	require.Equal(t, pushes, repo.Requests().Pushes)
}
