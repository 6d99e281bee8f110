//go:build unix

package kcp

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// isolate hides the machine's kcp and go, and returns the only folder on PATH.
func isolate(t *testing.T) string {
	t.Helper()
	bin, home := t.TempDir(), t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	t.Setenv(BinaryVariable, "")
	return bin
}

func script(t *testing.T, dir, name, body string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o755))
	return path
}

// compile is the part of a stand-in for `go build` that writes the file after -o.
const compile = `while [ "$1" != -o ]; do shift; done; /bin/cp "$0" "$2"; `

func TestBinaryPrefersTheFlagThenTheVariableThenPath(t *testing.T) {
	bin := isolate(t)
	find := func(named string) string {
		path, err := Binary(t.Context(), named, io.Discard)
		require.NoError(t, err)
		return path
	}
	onPath, inVariable, inFlag := script(t, bin, "kcp", ""), script(t, bin, "variable", ""), script(t, bin, "flag", "")
	require.Equal(t, onPath, find(""))
	t.Setenv(BinaryVariable, inVariable)
	require.Equal(t, inVariable, find(""))
	require.Equal(t, inFlag, find(inFlag))

	_, err := Binary(t.Context(), filepath.Join(bin, "missing"), io.Discard)
	require.ErrorContains(t, err, "--kcp or TENDER_KCP")
}

func TestBinaryIsBuiltOnceWhateverTheEnvironment(t *testing.T) {
	bin := isolate(t)
	t.Setenv("GOFLAGS", "-mod=vendor")
	t.Setenv("GOWORK", "/elsewhere/go.work")
	script(t, bin, "go", `test -s go.mod -a -s go.sum || exit 1; echo "$GOFLAGS $GOWORK $CGO_ENABLED" >> "$0.runs"; `+compile)

	var callers errgroup.Group
	for range 3 {
		callers.Go(func() error {
			path, err := Binary(t.Context(), "", io.Discard)
			if err == nil {
				_, err = os.Stat(path)
			}
			return err
		})
	}
	require.NoError(t, callers.Wait())
	runs, err := os.ReadFile(filepath.Join(bin, "go.runs"))
	require.NoError(t, err)
	require.Equal(t, "-buildvcs=false off 0\n", string(runs))
}

func TestAFailedBuildLeavesNothingThatLooksFinished(t *testing.T) {
	script(t, isolate(t), "go", compile+"echo k8s.io/api >&2; echo 'link: no space left' >&2; exit 1")
	for range 2 {
		var progress strings.Builder
		_, err := Binary(t.Context(), "", &progress)
		require.ErrorContains(t, err, "link: no space left")
		require.NotContains(t, err.Error(), "k8s.io/api")
		require.Contains(t, progress.String(), "To skip the wait")
	}
}
