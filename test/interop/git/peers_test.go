//go:build interop

// Package git_test has the source package speak to the real git program, and that to the sandbox's server.
package git_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"net"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gliderlabs/ssh"
	"github.com/stretchr/testify/require"
	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/egress"
)

// environment keeps the user's own settings away from git.
func environment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
}

// clone is a folder in which git is run.
type clone struct {
	t   *testing.T
	dir string
}

func (c clone) git(args ...string) string {
	c.t.Helper()
	command := exec.CommandContext(c.t.Context(), "git", args...)
	var complaint strings.Builder
	command.Dir, command.Env, command.Stderr = c.dir, environment(), &complaint
	output, err := command.Output()
	require.NoError(c.t, err, "git %v: %s", args, &complaint)
	return strings.TrimSpace(string(output))
}

func (c clone) commit(files map[string]string) string {
	for name, content := range files {
		require.NoError(c.t, os.MkdirAll(filepath.Join(c.dir, filepath.Dir(name)), 0o755))
		require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o644))
	}
	c.git("add", "--all")
	c.git("commit", "--message", "Change")
	return c.git("rev-parse", "HEAD")
}

// newOrigin returns a bare repository named app.git, and a clone that pushes to it.
func newOrigin(t *testing.T) (origin, work clone) {
	root := clone{t, t.TempDir()}
	root.git("init", "--bare", "--initial-branch", "trunk", "app.git")
	origin, work = clone{t, filepath.Join(root.dir, "app.git")}, clone{t, t.TempDir()}
	origin.git("config", "http.receivepack", "true")
	origin.git("config", "receive.fsckObjects", "true")
	work.git("init", "--initial-branch", "trunk")
	work.git("remote", "add", "origin", origin.dir)
	return origin, work
}

var transports = map[string]func(*testing.T, clone) source.Repository{"HTTPS": overHTTPS, "SSH": overSSH}

func overHTTPS(t *testing.T, origin clone) source.Repository {
	server := httptest.NewTLSServer(&cgi.Handler{
		Path: filepath.Join(origin.git("--exec-path"), "git-http-backend"), Stderr: io.Discard,
		Env: append(environment(), "GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT="+filepath.Dir(origin.dir)),
	})
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return source.Repository{Tenant: "alice", URL: server.URL + "/app.git", Credentials: source.Credentials{CA: authority}}
}

func newKey(t *testing.T) (gossh.Signer, []byte) {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signer, err := gossh.NewSignerFromKey(key)
	require.NoError(t, err)
	block, err := gossh.MarshalPrivateKey(key, "")
	require.NoError(t, err)
	return signer, pem.EncodeToMemory(block)
}

// overSSH hands each command to git-shell, as a Git host's sshd does.
func overSSH(t *testing.T, origin clone) source.Repository {
	host, _ := newKey(t)
	client, clientKey := newKey(t)
	server := &ssh.Server{
		HostSigners:      []ssh.Signer{host},
		PublicKeyHandler: func(_ ssh.Context, key ssh.PublicKey) bool { return ssh.KeysEqual(key, client.PublicKey()) },
		Handler: func(session ssh.Session) {
			command := exec.Command("git", "shell", "-c", session.RawCommand())
			command.Env, command.Stdout, command.Stderr = environment(), session, session.Stderr()
			input, _ := command.StdinPipe()
			go func() {
				_, _ = io.Copy(input, session)
				input.Close()
			}()
			if command.Run() != nil {
				_ = session.Exit(1)
			}
		},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	address := listener.Addr().String()
	return source.Repository{Tenant: "alice", URL: "ssh://git@" + address + origin.dir, Credentials: source.Credentials{
		SSHKey: clientKey, KnownHosts: []byte(knownhosts.Line([]string{knownhosts.HashHostname(knownhosts.Normalize(address))}, host.PublicKey())),
	}}
}

func newStore(t *testing.T) *source.Store {
	allow, err := egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	store, err := source.New(source.Options{Dir: t.TempDir(), Guard: egress.New(egress.Options{Allow: allow})})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}
