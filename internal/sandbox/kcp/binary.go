package kcp

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	// Version is the kcp release that is built when no other is at hand.
	Version = "v0.26.0"
	// BinaryVariable is the environment variable that names a kcp binary.
	BinaryVariable = "TENDER_KCP"

	serverProgram = "kcp"
	proxyProgram  = "kcp-front-proxy"

	// kubectl refuses a server whose version does not parse.
	linkerFlags = "-s -w -X k8s.io/component-base/version.gitVersion=v1.31.0+kcp-" + Version +
		" -X k8s.io/component-base/version.gitMajor=1 -X k8s.io/component-base/version.gitMinor=31"

	progressInterval = 15 * time.Second
)

// kcp builds only with its own replacements of the Kubernetes modules, so it has a module
// of its own. The files have other names here because a go.mod cannot be embedded.
var (
	//go:embed pinned.mod
	pinnedMod []byte
	//go:embed pinned.sum
	pinnedSum []byte
)

// Binary returns the path of a kcp: the one named, else TENDER_KCP, else the one on PATH,
// else the one in the user's cache folder, which it builds if need be.
func Binary(ctx context.Context, named string, progress io.Writer) (string, error) {
	if named = cmp.Or(named, os.Getenv(BinaryVariable)); named != "" {
		path, err := exec.LookPath(named)
		if err != nil {
			return "", fmt.Errorf("the kcp that --kcp or %s names cannot be run: %w", BinaryVariable, err)
		}
		return filepath.Abs(path)
	}
	if path, err := exec.LookPath(serverProgram); err == nil {
		return path, nil
	}
	return cached(ctx, serverProgram, progress)
}

// proxyBinary prefers the front proxy that came with the given kcp.
func proxyBinary(ctx context.Context, server string, progress io.Writer) (string, error) {
	for _, candidate := range []string{filepath.Join(filepath.Dir(server), proxyProgram), proxyProgram} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return cached(ctx, proxyProgram, progress)
}

func cached(ctx context.Context, program string, progress io.Writer) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder to build %s in (%w): set %s to a kcp binary", program, err, BinaryVariable)
	}
	dir := filepath.Join(cache, "tender", "kcp-"+Version)
	path := filepath.Join(dir, program)
	if _, err := exec.LookPath(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}

	lock := flock.New(filepath.Join(dir, "lock"))
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintf(progress, "Waiting for another process that is building kcp in %s\n", dir)
		_, err = lock.TryLockContext(ctx, time.Second)
	}
	if err != nil {
		return "", fmt.Errorf("locking %s: %w", dir, err)
	}
	if _, err := exec.LookPath(path); err == nil {
		return path, nil
	}

	fmt.Fprintf(progress, "Building %s %s into %s. This happens once, and takes up to 15 CPU-minutes.\n", program, Version, dir)
	fmt.Fprintf(progress, "To skip the wait, get a release from https://github.com/kcp-dev/kcp/releases and set %s to its kcp.\n", BinaryVariable)
	if err := build(ctx, program, path, progress); err != nil {
		return "", fmt.Errorf("building %s: %w\nMend that and try again, or set %s to a kcp binary", program, err, BinaryVariable)
	}
	return path, nil
}

// build compiles program in a folder beside path and then moves it there, so that
// an interrupted build leaves nothing that looks finished.
func build(ctx context.Context, program, path string, progress io.Writer) error {
	module := filepath.Join(filepath.Dir(path), "build")
	if err := os.MkdirAll(module, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(module)
	if err := errors.Join(
		os.WriteFile(filepath.Join(module, "go.mod"), pinnedMod, 0o644),
		os.WriteFile(filepath.Join(module, "go.sum"), pinnedSum, 0o644),
	); err != nil {
		return err
	}

	built := filepath.Join(module, program)
	cmd := exec.CommandContext(ctx, "go", "build", "-v", "-trimpath", "-ldflags", linkerFlags,
		"-o", built, "github.com/kcp-dev/kcp/cmd/"+program)
	cmd.Dir = module
	// An empty GOFLAGS would fall back on what `go env -w` stored.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-buildvcs=false", "GOOS=", "GOARCH=")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	output, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	complaints := followBuild(output, progress)
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", cmp.Or(ctx.Err(), err), complaints)
	}
	return os.Rename(built, path)
}

// followBuild reports on the output of `go build -v` now and then, and returns the lines that are not progress.
func followBuild(output io.Reader, progress io.Writer) string {
	var modules, packages int
	var complaints []string
	start := time.Now()
	reported := start
	for lines := bufio.NewScanner(output); lines.Scan(); {
		switch line := lines.Text(); {
		case strings.HasPrefix(line, "go: downloading "):
			modules++
		case !strings.ContainsAny(line, " :"):
			packages++
		default:
			complaints = append(complaints, line)
		}
		if time.Since(reported) >= progressInterval {
			reported = time.Now()
			fmt.Fprintf(progress, "  %s: %d modules fetched, %d packages compiled\n", time.Since(start).Round(time.Second), modules, packages)
		}
	}
	return strings.Join(complaints, "\n")
}
