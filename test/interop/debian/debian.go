//go:build interop

// Package debian gives tests the programs and files of Debian's packages.
//
// Packages are unpacked into the user's cache folder, never installed:
// installing one would start its service, which may listen on every address.
package debian

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// launcher runs an unpacked program with the libraries and programs that were unpacked beside it.
const launcher = `#!/bin/sh
root=${0%/*/*}
for dir in "$root"/lib/*-linux-gnu* "$root"/usr/lib/*-linux-gnu*; do
  export LD_LIBRARY_PATH="$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
export PATH="$root/usr/bin:$root/usr/sbin:$PATH"
exec "$root/usr/bin/${0##*/}" "$@"
`

const launchers = "launchers"

var wouldInstall = regexp.MustCompile(`(?m)^Inst (\S+)`)

// Program returns the path of a program: the one on PATH, or else that of the first of the packages that apt knows.
func Program(t testing.TB, program string, alternatives ...string) string {
	t.Helper()
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	path := filepath.Join(Unpack(t, alternatives...), launchers, program)
	require.FileExists(t, path)
	return path
}

// Unpack returns a folder that holds the first of the packages that apt knows,
// with whatever it depends on and this machine lacks. Do not write to it.
func Unpack(t testing.TB, alternatives ...string) string {
	t.Helper()
	root, err := cached(t.Context(), alternatives)
	require.NoError(t, err, "getting Debian's package %s", strings.Join(alternatives, " or "))
	return root
}

func cached(ctx context.Context, alternatives []string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(cache, "tender", "debian", alternatives[0])
	if err := os.MkdirAll(filepath.Dir(root), 0o755); err != nil {
		return "", err
	}
	// One lock serves every package, since two runs of apt-get update would refuse each other.
	lock := flock.New(filepath.Join(filepath.Dir(root), ".lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "", errors.New("this machine has no apt-get: put the package's programs on PATH")
	}
	err = fetch(ctx, root, alternatives)
	if err != nil && os.Geteuid() == 0 {
		// The lists of packages may be missing or stale. An update also fails for a source that is not needed.
		_, stale := run(ctx, "", "apt-get", "update")
		if err = fetch(ctx, root, alternatives); err != nil {
			err = errors.Join(err, stale)
		}
	}
	return root, err
}

// fetch creates root in one step, so that an interrupted run leaves no half of it.
func fetch(ctx context.Context, root string, alternatives []string) error {
	names, err := resolve(ctx, alternatives)
	if err != nil {
		return err
	}
	work := root + ".partial"
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(filepath.Join(work, "root", launchers), 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if _, err := run(ctx, work, "apt-get", append([]string{"download"}, names...)...); err != nil {
		return err
	}
	files, err := os.ReadDir(work)
	if err != nil {
		return err
	}
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".deb" {
			continue
		}
		if _, err := run(ctx, work, "dpkg-deb", "--extract", file.Name(), "root"); err != nil {
			return err
		}
	}
	programs, _ := os.ReadDir(filepath.Join(work, "root", "usr", "bin")) // Not every package has any.
	for _, program := range programs {
		if err := os.WriteFile(filepath.Join(work, "root", launchers, program.Name()), []byte(launcher), 0o755); err != nil {
			return err
		}
	}
	return os.Rename(filepath.Join(work, "root"), root)
}

// resolve names the first package that apt could install, and what it would install with it.
func resolve(ctx context.Context, alternatives []string) ([]string, error) {
	var failures []error
	for _, name := range alternatives {
		plan, err := run(ctx, "", "apt-get", "--simulate", "--no-install-recommends", "--reinstall", "install", name)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		var names []string
		for _, match := range wouldInstall.FindAllStringSubmatch(plan, -1) {
			names = append(names, match[1])
		}
		slices.Sort(names)
		return slices.Compact(names), nil
	}
	return nil, errors.Join(failures...)
}

func run(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return string(output), nil
}
