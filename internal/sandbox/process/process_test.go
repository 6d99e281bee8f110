//go:build unix

package process

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// shell starts a script, and waits until it has written "up".
func shell(t *testing.T, script string) *Process {
	t.Helper()
	p, err := Start(exec.Command("sh", "-c", script), filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	require.NoError(t, p.Await(t.Context(), func(context.Context) error {
		if !strings.Contains(Tail(p.log, 1), "up") {
			return errors.New("not up")
		}
		return nil
	}))
	return p
}

func TestStopAsksFirstEvenIfFrozen(t *testing.T) {
	p := shell(t, "echo up; exec sleep 600")
	require.NoError(t, p.Freeze())
	require.EqualError(t, p.Stop(time.Minute), "signal: terminated")
}

func TestStopKillsWhatDoesNotListen(t *testing.T) {
	p := shell(t, "trap '' TERM; echo up; exec sleep 600")
	require.EqualError(t, p.Stop(time.Millisecond), "signal: killed")
}

func TestAwaitShowsTheLogOfAProcessThatEnds(t *testing.T) {
	p, err := Start(exec.Command("sh", "-c", "echo no such flag >&2; exit 3"), filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	err = p.Await(t.Context(), func(context.Context) error { return errors.New("not ready") })
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "no such flag")
}

func TestAFreePortIsReservedAndUsable(t *testing.T) {
	port, err := FreePort()
	require.NoError(t, err)
	require.False(t, Reserve(port))
	listener, err := net.Listen("tcp", Address(port))
	require.NoError(t, err)
	defer listener.Close()
	require.Error(t, CheckPort(port))
}
