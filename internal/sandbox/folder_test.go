package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func newFolder(t *testing.T, dir string, shards int) *folder {
	t.Helper()
	f, err := openFolder(dir, shards)
	require.NoError(t, err)
	t.Cleanup(f.close)
	return f
}

func TestAFolderKeepsItsPortsAndShards(t *testing.T) {
	first := newFolder(t, filepath.Join(t.TempDir(), "new"), 2)
	address, err := first.address("market")
	require.NoError(t, err)
	first.close()

	_, err = openFolder(first.dir, 1)
	require.ErrorContains(t, err, "was made with --shards 2")

	second := newFolder(t, first.dir, 0)
	require.Len(t, second.KCP.Shards, 2)
	require.Equal(t, first.KCP, second.KCP)
	again, err := second.address("market")
	require.NoError(t, err)
	require.Equal(t, address, again)
}

func TestAFolderHasOneUser(t *testing.T) {
	f := newFolder(t, t.TempDir(), 0)
	_, err := openFolder(f.dir, 0)
	require.ErrorContains(t, err, "already running")
}

func TestATakenPortIsNamed(t *testing.T) {
	f := newFolder(t, t.TempDir(), 0)
	squatter, err := f.listen("market")
	require.NoError(t, err)
	defer squatter.Close()
	f.close()

	_, err = openFolder(f.dir, 0)
	require.ErrorContains(t, err, "needs port "+strconv.Itoa(f.Ports["market"]))
}

func TestAFolderThatIsNotOursIsLeftAlone(t *testing.T) {
	for name, tc := range map[string]struct{ file, content, want string }{
		"someone's files": {"admin.kubeconfig", "precious", "is not a sandbox"},
		"a later format":  {stateFile, `{"kcp": "changed", "format": 2}`, "has format 2"},
		"cut short":       {stateFile, `{"format": 1, "kcp"`, "is damaged"},
		"no ports":        {stateFile, `{"format": 1}`, "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), tc.file)
			require.NoError(t, os.WriteFile(path, []byte(tc.content), 0o600))
			_, err := openFolder(filepath.Dir(path), 0)
			require.ErrorContains(t, err, tc.want)
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, tc.content, string(content))
		})
	}
}

func TestSeedingIsRepeatedOnlyUntilItSucceeds(t *testing.T) {
	f := newFolder(t, t.TempDir(), 0)
	require.Error(t, f.once("objects", func() error { return errors.New("interrupted") }))
	runs := 0
	seed := func() error { runs++; return nil }
	require.NoError(t, f.once("objects", seed))
	f.close()
	require.NoError(t, newFolder(t, f.dir, 0).once("objects", seed))
	require.Equal(t, 1, runs)
}

func TestSuggestedPathsStayOneWord(t *testing.T) {
	require.Equal(t, ".tender/alice.kubeconfig", shellWord(".tender/alice.kubeconfig"))
	require.Equal(t, `'it'\''s $HOME; here'`, shellWord("it's $HOME; here"))
}
