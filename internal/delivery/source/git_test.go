package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func TestEveryKindOfRevisionOverHTTPAndSSH(t *testing.T) {
	server := newServer(t, gitserver.Options{SSH: true})
	repo := server.Repo("app")
	commits := map[string]string{}
	for _, name := range []string{"old", "light", "annotated", "tip"} {
		commits[name] = must(repo.Commit(files{"dir/which": name}))
	}
	commits["side"] = must(repo.Apply(gitserver.Change{Branch: "feature/x", Files: files{"dir/which": "side"}}))
	require.NoError(t, repo.Tag("v1.2.0", commits["light"]))
	require.NoError(t, repo.AnnotatedTag("v1.10.0", commits["annotated"]))
	require.NoError(t, repo.Tag("main", commits["light"]))

	for _, from := range []Repository{
		alice(repo.URL()),
		alice(repo.SSHURL()).using(Credentials{SSHKey: server.SSHKey(), KnownHosts: server.KnownHosts()}),
	} {
		store := newStore(t)
		for revision, want := range map[string]string{
			"": "tip", "HEAD": "tip", "main": "tip", "refs/heads/main": "tip", " main\n": "tip", "tags/main": "light",
			"feature/x": "side", "v1.2.0": "light", "v1.10.0": "annotated", "1.*": "annotated", "<1.10": "light",
			commits["old"]: "old", strings.ToUpper(commits["old"][:8]): "old", commits["side"][:7]: "side",
		} {
			require.Equal(t, commits[want], must(store.Resolve(t.Context(), from.at(revision))), revision)
			require.Equal(t, files{"dir/which": want}, contentOf(store.Git(t.Context(), from.at(revision))), revision)
		}
		for revision, words := range map[string]string{
			"master": `no branch or tag "master"; its default branch is main`, "2.*": "the greatest is v1.10.0",
			"1.2": "no branch or tag", strings.Repeat("a", 40): "holds a commit", "abcdef012": "holds a commit",
		} {
			requireFails(t, errorOf(store.Git(t.Context(), from.at(revision))), ErrNotFound, words)
		}
	}
}

func TestAShortCommitIsFoundFarBackAndOnlyOnce(t *testing.T) {
	repo, store := newRepo(t, files{"n": "first"}), newStore(t)
	first := must(repo.Head(""))
	for n := range recentCommits + 1 {
		must(repo.Commit(files{"n": strconv.Itoa(n)}))
	}
	for range 2 {
		require.Equal(t, first, must(store.Resolve(t.Context(), alice(repo.URL()).at(first[:10]))))
		require.Equal(t, 2, repo.Requests().Fetches)
	}
	requireTidy(t, store)
}

func TestManyCallersCostOneListingAndOneFetch(t *testing.T) {
	repo, store := newRepo(t, files{"a": "1"}), newStore(t)
	counted := func() [2]float64 {
		var listed, fetched dto.Metric
		require.NoError(t, errors.Join(listings.WithLabelValues(kindGit, "ok").Write(&listed), fetches.WithLabelValues(kindGit, "ok").Write(&fetched)))
		return [2]float64{listed.GetCounter().GetValue(), fetched.GetCounter().GetValue()}
	}
	before := counted()
	poll := func(want string) {
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				assert.Equal(t, files{"a": want}, contentOf(store.Git(t.Context(), alice(repo.URL()).cached())))
			})
		}
		callers.Wait()
	}
	poll("1")
	require.Equal(t, gitserver.Requests{Listings: 2, Fetches: 1}, repo.Requests(), "a fetch begins with a listing of its own")

	contentOf(store.Git(t.Context(), alice(repo.URL()).at("")))
	require.Equal(t, gitserver.Requests{Listings: 3, Fetches: 1}, repo.Requests(), "nothing changed")

	second := must(repo.Commit(files{"a": "2"}))
	poll("1")
	require.Equal(t, second, must(store.Resolve(t.Context(), alice(repo.URL()).at(""))))
	poll("2")
	require.Equal(t, gitserver.Requests{Listings: 5, Fetches: 2}, repo.Requests())
	require.Equal(t, [2]float64{before[0] + 3, before[1] + 2}, counted())

	repo.SetFault(gitserver.Down)
	require.Equal(t, files{"a": "2"}, contentOf(store.Git(t.Context(), alice(repo.URL()).at(second))))
}

func TestFaultsAreErrorsAndNeverAnEmptyCheckout(t *testing.T) {
	server, store := newServer(t, gitserver.Options{SSH: true}), newStore(t)
	repo := server.Repo("app")
	overSSH := alice(repo.SSHURL()).using(Credentials{SSHKey: server.SSHKey(), Insecure: true})
	for _, from := range []Repository{alice(repo.URL()), overSSH} {
		requireFails(t, errorOf(store.Git(t.Context(), from.at(""))), ErrNotFound, "the repository is empty")
	}
	must(repo.Commit(files{"a": "1"}))
	for fault, words := range map[gitserver.Fault][2]string{
		gitserver.Down:        {"503 Service Unavailable", "rights: down"},
		gitserver.Maintenance: {`answered with "text/html"`, "reading the refs"},
	} {
		repo.SetFault(fault)
		require.ErrorContains(t, errorOf(store.Git(t.Context(), alice(repo.URL()).at(""))), words[0])
		require.ErrorContains(t, errorOf(store.Git(t.Context(), overSSH.at(""))), words[1])
	}
	requireFails(t, errorOf(store.Git(t.Context(), alice(server.URL()+"/other").at(""))), ErrNotFound, "404")
	requireTidy(t, store)
	repo.SetFault(gitserver.None)
	require.Equal(t, files{"a": "1"}, contentOf(store.Git(t.Context(), alice(repo.URL()).at(""))))
}

func TestUnsafeAndOversizedTreesAreRefused(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	require.NoError(t, os.WriteFile(outside, nil, 0o600))
	many, copies := files{}, files{}
	for n := range 21 {
		many[strconv.Itoa(n)] = ""
	}
	for n := range 9 {
		copies[strconv.Itoa(n)] = strings.Repeat("x", 1000)
	}
	server := newServer(t, gitserver.Options{})
	store := storeWith(t, loopback(), Limits{Files: 20, FileBytes: 1024, UnpackedBytes: 8 << 10})
	for n, test := range []struct {
		words  string
		change gitserver.Change
	}{
		{"named .git", gitserver.Change{Files: files{"a/.GiT/config": ""}}},
		{`the name ".."`, gitserver.Change{Files: files{"../a": ""}}},
		{"path a twice", gitserver.Change{Files: files{"a/b": ""}, Links: files{"a": "c"}}},
		{"link a leads out", gitserver.Change{Links: files{"a": outside}}},
		{"link a/b leads out", gitserver.Change{Links: files{"a/b": "../../c"}}},
		{"link out leads out", gitserver.Change{Links: files{"d/up": "..", "out": "d/up/.."}}},
		{"in a circle", gitserver.Change{Links: files{"a": "b", "b": "a"}}},
		{"limit of 20 files", gitserver.Change{Files: many}},
		{"a file is larger than the limit of 1 KiB", gitserver.Change{Files: files{"a": strings.Repeat("x", 1025)}}},
		{"the sum of its files is larger than the limit of 8 KiB", gitserver.Change{Files: copies}},
		{"past the limit of 1024 bytes", gitserver.Change{Files: files{strings.Repeat(strings.Repeat("d", 200)+"/", 6) + "a": ""}}},
	} {
		repo := server.Repo(strconv.Itoa(n))
		must(repo.Apply(test.change))
		requireFails(t, errorOf(store.Git(t.Context(), alice(repo.URL()).at(""))), ErrLimit, test.words)
		requireTidy(t, store)
	}

	small := storeWith(t, loopback(), Limits{DownloadBytes: 100})
	requireFails(t, errorOf(small.Git(t.Context(), alice(server.Repo("0").URL()).at(""))), ErrLimit, "download is larger than the limit of 100 bytes")
	requireTidy(t, small)
}

func TestLinksWithinTheRepositoryWorkAndFilesAreReadOnly(t *testing.T) {
	repo := newRepo(t, files{"base/a": "1"})
	must(repo.Apply(gitserver.Change{Links: files{"env/base": "../base", "dangling": "nothing"}}))
	checkout := must(newStore(t).Git(t.Context(), alice(repo.URL()).at("")))
	require.Equal(t, "1", string(must(os.ReadFile(filepath.Join(checkout.Dir, "env/base/a")))))
	require.Zero(t, must(os.Stat(filepath.Join(checkout.Dir, "base/a"))).Mode()&0o222)
}

func module(path, url string) string {
	return fmt.Sprintf("[submodule %q]\n\tpath = %s\n\turl = %s\n", path, path, url)
}

func TestSubmodulesGetCredentialsOnlyOnTheSameServer(t *testing.T) {
	server, store := newServer(t, gitserver.Options{}), newStore(t)
	parent, sibling, foreign := server.Repo("team/parent"), server.Repo("team/sibling"), newRepo(t, files{"f": "foreign"})
	parent.RequireLogin("user", "secret")
	sibling.RequireLogin("user", "secret")
	pinned := must(sibling.Apply(gitserver.Change{
		Files: files{"s": "pinned", ".gitmodules": module("deep", foreign.URL())}, Submodules: files{"deep": must(foreign.Head(""))},
	}))
	must(sibling.Commit(files{"s": "later"}))
	must(parent.Apply(gitserver.Change{
		Files:      files{".gitmodules": module("lib/s", "../sibling.git") + module("off", "../absent") + "\tupdate = none\n"},
		Submodules: files{"lib/s": pinned, "off": pinned},
	}))
	login := Credentials{Username: "user", Password: "secret"}
	checkout := must(store.Git(t.Context(), alice(parent.URL()).using(login).at("")))
	require.Equal(t, []string{"lib/s", "lib/s/deep"}, checkout.Submodules)
	content := contentOf(checkout, nil)
	require.Equal(t, []string{"pinned", "foreign"}, []string{content["lib/s/s"], content["lib/s/deep/f"]})

	foreign.RequireLogin("user", "secret")
	requireFails(t, errorOf(newStore(t).Git(t.Context(), alice(parent.URL()).using(login).at(""))), ErrDenied, "the submodule lib/s/deep")

	must(parent.Commit(files{".gitmodules": module("lib/s", "file://"+t.TempDir())}))
	requireFails(t, errorOf(store.Git(t.Context(), alice(parent.URL()).using(login).at(""))), ErrInvalid, "the submodule lib/s: the URL is not")
}

func TestACommitIsDescribedAndItsSignatureChecked(t *testing.T) {
	repo, store := newRepo(t, files{"a": "1"}), newStore(t)
	signer, other := must(gitserver.NewSigner()), must(gitserver.NewSigner())
	unsigned := must(store.Git(t.Context(), alice(repo.URL()).at(""))).Commit
	require.ErrorIs(t, errorOf(unsigned.Verify(signer.PublicKey())), ErrUnsigned)

	hash := must(repo.Apply(gitserver.Change{Message: "Ship \x1b[2Jit\n", Signer: signer}))
	commit := must(store.Git(t.Context(), alice(repo.URL()).at(""))).Commit
	require.Equal(t, []string{hash, "Sandbox <sandbox@example.com>", "Ship [2Jit"}, []string{commit.Hash, commit.Author, commit.Message})
	for _, keys := range [][]string{
		{signer.PublicKey()}, {"rubbish", signer.PublicKey()}, {other.PublicKey() + signer.PublicKey()},
		{strings.ReplaceAll(signer.PublicKey(), "\n", "\r\n")},
	} {
		require.Equal(t, signer.KeyID(), must(commit.Verify(keys...)))
	}
	require.ErrorContains(t, errorOf(commit.Verify(other.PublicKey())), signer.KeyID()+", which is not among the given keys")
	require.ErrorContains(t, errorOf(commit.Verify()), "not among the given keys")

	forged := *commit
	forged.signed = append([]byte("x"), commit.signed...)
	require.ErrorContains(t, errorOf(forged.Verify(signer.PublicKey())), "does not hold")
}
