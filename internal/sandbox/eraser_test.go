package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/agent/prune"
	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
)

func TestTheSampleRuntimeReplacesAStaleSocketAndIsNeverRequired(t *testing.T) {
	var progress strings.Builder
	s := &sandbox{Options: Options{Progress: &progress}, folder: &folder{dir: qemutest.ShortDir(t)}}
	defer s.exit()
	socket := s.folder.path(runtimeSocket)
	require.NoError(t, os.WriteFile(socket, nil, 0o600))
	peer := &runtimePeer{}
	require.NoError(t, peer.start(t.Context(), s, nil))
	require.Contains(t, peer.suggestions(s)[0].command, "--cri-socket "+socket)
	report := prune.Host{Socket: socket}.Run(t.Context(), &eraserv1.Order{Images: []string{"alpine:3.7"}}, prune.Exclusions{})
	require.EqualValues(t, 1, report.RemovedCount, report.Message)

	s.folder.dir, peer = filepath.Join(s.folder.dir, strings.Repeat("x", 120)), &runtimePeer{}
	require.NoError(t, os.Mkdir(s.folder.dir, 0o700))
	require.NoError(t, peer.start(t.Context(), s, nil))
	require.Contains(t, progress.String(), "a shorter --dir")
	require.Empty(t, peer.suggestions(s))
}
