package confine

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	seccomp "github.com/elastic/go-seccomp-bpf"
	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"github.com/stretchr/testify/require"
)

func TestKernelKeepsTheChildToReadingItsDirectories(t *testing.T) {
	if _, err := landlock.LandlockGetABIVersion(); err != nil {
		t.Skip("this kernel has no Landlock")
	}
	own, other := t.TempDir(), t.TempDir()
	for _, dir := range []string{own, other} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "file"), []byte("content"), 0o600))
	}
	content, err := run(t, "read", filepath.Join(own, "file"), own)
	require.NoError(t, err)
	require.Equal(t, "content", content)
	_, err = run(t, "read", filepath.Join(other, "file"), own)
	require.ErrorContains(t, err, "permission denied")
	_, err = run(t, "write", filepath.Join(own, "file"), own)
	require.ErrorContains(t, err, "permission denied")
}

func TestKernelGivesTheChildNoSockets(t *testing.T) {
	if !seccomp.Supported() {
		t.Skip("this kernel has no seccomp")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	_, err = run(t, "dial", listener.Addr().String())
	require.ErrorContains(t, err, "socket: operation not permitted")
}
