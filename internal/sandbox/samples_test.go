package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheSuggestedSamplesExistWithOrWithoutACheckout(t *testing.T) {
	s := &sandbox{folder: &folder{dir: t.TempDir()}}
	t.Chdir("../..")
	require.NoError(t, s.provideSamples())
	require.Equal(t, "kubectl apply -f config/samples/argo", s.applySamples("argo"))
	require.NoDirExists(t, s.folder.path(samplesFolder))
	want, err := os.ReadFile("config/samples/argo/application.yaml")
	require.NoError(t, err)

	t.Chdir(t.TempDir())
	require.NoError(t, s.provideSamples())
	require.Contains(t, s.applySamples("argo"), s.folder.path("samples/argo"))
	copied := filepath.Join(s.samples, "argo", "application.yaml")
	got, err := os.ReadFile(copied)
	require.NoError(t, err)
	require.Equal(t, want, got)

	require.NoError(t, os.WriteFile(copied, []byte("edited"), 0o600))
	require.NoError(t, s.provideSamples())
	got, err = os.ReadFile(copied)
	require.NoError(t, err)
	require.Equal(t, "edited", string(got))
}
