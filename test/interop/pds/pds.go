//go:build interop

// Package pds runs the official PDS and PLC directory on loopback, for tests.
// It installs them in the user's cache folder on first use.
package pds

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atclient"
)

//go:embed server/start.cjs
var launcher []byte

// Options configure a Server.
type Options struct {
	// RateLimits turns on the limits of a public PDS, which allow 3,000 requests in five minutes.
	RateLimits bool
}

// Server is a running PDS with its directory. The PDS is its own firehose.
type Server struct {
	URL    string `json:"pds"`
	PLCURL string `json:"plc"`
	// JWTSecret signs session tokens. With it a test can make one that has expired.
	JWTSecret string `json:"jwtSecret"`

	dir     string
	process *exec.Cmd
	// lifeline is the process's standard input. It exits when this closes, even if we are killed.
	lifeline io.Closer
}

// Account is an account on the Server.
type Account struct {
	DID    string `json:"did"`
	Handle string `json:"handle"`
	// Password is an app password, which is what a tenant gives Tender.
	Password string `json:"-"`

	owner *atclient.APIClient
}

// Start runs an empty PDS until Close. The context bounds only the start.
func Start(ctx context.Context, opts Options) (*Server, error) {
	packages, err := install(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tender-pds-")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir}
	if err := s.launch(ctx, packages, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the official PDS from %s: %w", packages, err), os.RemoveAll(dir))
	}
	return s, nil
}

func (s *Server) launch(ctx context.Context, packages string, opts Options) error {
	script := filepath.Join(s.dir, "start.cjs")
	if err := os.WriteFile(script, launcher, 0o644); err != nil {
		return err
	}
	var complaints bytes.Buffer
	s.process = exec.Command("node", script, s.dir, fmt.Sprint(opts.RateLimits))
	s.process.Env = []string{"NODE_PATH=" + filepath.Join(packages, "node_modules")}
	s.process.Stderr = &complaints
	output, err := s.process.StdoutPipe()
	if err != nil {
		return err
	}
	if s.lifeline, err = s.process.StdinPipe(); err != nil {
		return err
	}
	if err := s.process.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = s.process.Process.Kill() })()
	if err := json.NewDecoder(output).Decode(s); err != nil {
		_ = s.lifeline.Close()
		exit := s.process.Wait()
		return fmt.Errorf("%w\n%s", errors.Join(ctx.Err(), err, exit), complaints.String())
	}
	return nil
}

// Close stops the server and deletes its data.
func (s *Server) Close() error {
	return errors.Join(s.lifeline.Close(), s.process.Wait(), os.RemoveAll(s.dir))
}

// FirehoseURL is the WebSocket address of com.atproto.sync.subscribeRepos.
func (s *Server) FirehoseURL() string {
	return "ws" + strings.TrimPrefix(s.URL, "http") + "/xrpc/com.atproto.sync.subscribeRepos"
}

// CreateAccount makes an account with a random handle under .test, and an app password for it.
func (s *Server) CreateAccount(ctx context.Context) (*Account, error) {
	name := "u" + strings.ToLower(rand.Text())[:12]
	input := map[string]string{"handle": name + ".test", "email": name + "@example.com", "password": rand.Text()}
	var created struct {
		Account
		AccessJWT string `json:"accessJwt"`
	}
	client := atclient.NewAPIClient(s.URL)
	if err := client.Post(ctx, "com.atproto.server.createAccount", input, &created); err != nil {
		return nil, fmt.Errorf("creating an account: %w", err)
	}
	client.Headers.Set("Authorization", "Bearer "+created.AccessJWT)
	created.owner = client
	return &created.Account, created.newPassword(ctx)
}

// ChangePassword revokes the app password and puts a new one in Password.
func (a *Account) ChangePassword(ctx context.Context) error {
	if err := a.owner.Post(ctx, "com.atproto.server.revokeAppPassword", passwordName, nil); err != nil {
		return fmt.Errorf("revoking the app password: %w", err)
	}
	return a.newPassword(ctx)
}

// Deactivate leaves the account as it is on a PDS that it has moved away from.
func (a *Account) Deactivate(ctx context.Context) error {
	return a.owner.Post(ctx, "com.atproto.server.deactivateAccount", struct{}{}, nil)
}

var passwordName = map[string]string{"name": "tender"}

func (a *Account) newPassword(ctx context.Context) error {
	var created struct {
		Password string `json:"password"`
	}
	if err := a.owner.Post(ctx, "com.atproto.server.createAppPassword", passwordName, &created); err != nil {
		return fmt.Errorf("creating an app password: %w", err)
	}
	a.Password = created.Password
	return nil
}
