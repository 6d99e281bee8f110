//go:build interop

package pds

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var (
	//go:embed server/package.json
	manifest []byte
	//go:embed server/package-lock.json
	lockFile []byte
)

// install puts the pinned packages in the user's cache folder, unless they are there, and returns their folder.
func install(ctx context.Context) (string, error) {
	for _, program := range []string{"node", "npm"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("the official PDS needs %s: install Node.js 20 with npm and its headers, and put them on PATH", program)
		}
	}
	// The compiled module suits only one ABI and platform.
	about, err := exec.CommandContext(ctx, "node", "-p",
		`[process.versions.modules, process.platform, process.arch].join("-") + " " + process.execPath`).Output()
	if err != nil {
		return "", fmt.Errorf("running node: %w", err)
	}
	abi, node, _ := strings.Cut(strings.TrimSpace(string(about)), " ")
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(slices.Concat(manifest, lockFile))
	dir := filepath.Join(cache, "tender", fmt.Sprintf("pds-%x-%s", sum[:6], abi))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}

	lock, err := os.Create(filepath.Join(dir, "lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	done := filepath.Join(dir, "installed")
	if _, err := os.Stat(done); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "Installing the official PDS in %s. This takes a few minutes, once.\n", dir)
	if err := build(ctx, dir, filepath.Dir(filepath.Dir(node))); err != nil {
		return "", err
	}
	return dir, os.WriteFile(done, nil, 0o644)
}

func build(ctx context.Context, dir, nodePrefix string) error {
	headers := filepath.Join(nodePrefix, "include", "node")
	if _, err := os.Stat(filepath.Join(headers, "node.h")); err != nil {
		return fmt.Errorf("compiling better-sqlite3 needs Node's headers in %s: install your Node.js's development package", headers)
	}
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "package.json"), manifest, 0o644),
		os.WriteFile(filepath.Join(dir, "package-lock.json"), lockFile, 0o644),
	); err != nil {
		return err
	}
	// No package's install script runs. The one native module is compiled by
	// the node-gyp that comes with npm, against the local headers.
	for _, args := range [][]string{
		{"ci", "--ignore-scripts", "--no-audit", "--no-fund"},
		{"run", "compile", "--", "--nodedir=" + nodePrefix},
	} {
		cmd := exec.CommandContext(ctx, "npm", args...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("npm %s in %s: %w\n%s", strings.Join(args, " "), dir, err, output)
		}
	}
	return nil
}
