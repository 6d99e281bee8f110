package framework

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// crash matches what the Go runtime and controller-runtime print about a race or a panic.
var crash = regexp.MustCompile(`(?m)WARNING: DATA RACE|^panic: |^fatal error: |Observed a panic|http: panic serving`)

// A Command is a way to run tender.
type Command struct {
	Args []string
	// Kubeconfig becomes KUBECONFIG. The user's own is never read.
	Kubeconfig string
	Stdin      string
	// Dir is the working directory.
	Dir string
	// Env holds more variables, as NAME=value.
	Env []string
}

// A Result is what a command did.
type Result struct {
	Stdout, Stderr string
	ExitCode       int

	args []string
}

// Tender runs tender with no kubeconfig.
func Tender(t testing.TB, args ...string) Result {
	t.Helper()
	return Command{Args: args}.Run(t)
}

// Tender runs tender in the workspace.
func (w *Workspace) Tender(t testing.TB, args ...string) Result {
	t.Helper()
	return Command{Args: args, Kubeconfig: w.Kubeconfig}.Run(t)
}

// Run runs the command to its end. The test fails if it hangs, panics or races, but not for its exit code.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	path, err := Binary()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()
	cmd := c.command(ctx, path)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err = cmd.Run()
	result := Result{Stdout: stdout.String(), Stderr: stderr.String(), args: c.Args}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		result.ExitCode, err = exit.ExitCode(), ctx.Err()
	}
	require.NoError(t, err, result)
	require.NotRegexp(t, crash, result.Stderr)
	return result
}

func (c Command) command(ctx context.Context, path string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, c.Args...)
	cmd.Dir = c.Dir
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	if c.Kubeconfig == "" {
		c.Kubeconfig = os.DevNull
	}
	// By default a program built with -race sleeps for a second before it exits.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "GORACE=atexit_sleep_ms=0")
	cmd.Env = append(cmd.Env, c.Env...)
	return cmd
}

// Succeeds requires exit code 0, and returns standard output.
func (r Result) Succeeds(t testing.TB) string {
	t.Helper()
	require.Zero(t, r.ExitCode, r)
	return r.Stdout
}

// Fails requires another exit code than 0, and each of the texts on standard error.
func (r Result) Fails(t testing.TB, texts ...string) {
	t.Helper()
	require.NotZero(t, r.ExitCode, r)
	for _, text := range texts {
		require.Contains(t, r.Stderr, text)
	}
}

func (r Result) String() string {
	return fmt.Sprintf("tender %s: exit code %d\nstdout:\n%s\nstderr:\n%s", strings.Join(r.args, " "), r.ExitCode, r.Stdout, r.Stderr)
}
