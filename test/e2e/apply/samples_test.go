package apply_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
)

const samplesFolder = "../../../config/samples/argo"

func serveSampleRepository(t *testing.T) (url string) {
	server, err := gitserver.Start(gitserver.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })
	folder, files := os.DirFS(filepath.Join(samplesFolder, "repo")), gitserver.Files{}
	require.NoError(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, name)
		files[name] = string(content)
		return err
	}))
	_, err = server.Repo("argo").Commit(files)
	require.NoError(t, err)
	return server.Repo("argo").URL()
}

func TestTheSamplesDeployAfterOneBind(t *testing.T) {
	t.Parallel()
	provider, err := sharedProvider()
	require.NoError(t, err)
	ws, url := framework.NewWorkspace(t), serveSampleRepository(t)
	require.Contains(t, ws.Tender(t, "bind", "--yes", "--deployer", provider.Path.Join(binding.DeployerExport).String()).Succeeds(t), "Created")
	provider.Run(t)

	manifests, err := filepath.Glob(filepath.Join(samplesFolder, "*.yaml"))
	require.NoError(t, err)
	for _, manifest := range manifests {
		content, err := os.ReadFile(manifest)
		require.NoError(t, err)
		for document := range strings.SplitSeq(strings.ReplaceAll(string(content), "http://git.tender.localhost/argo.git", url), "\n---\n") {
			obj := &unstructured.Unstructured{}
			require.NoError(t, yaml.Unmarshal([]byte(document), obj))
			require.NoError(t, ws.Client.Create(t.Context(), obj, client.FieldValidation(metav1.FieldValidationStrict)))
		}
	}
	for _, want := range []struct{ namespace, name, key, value string }{
		{"kiosk", "kiosk", "payments", "real"}, {"default", "greeter-en", "greeting", "Hello"}, {"default", "greeter-fr", "greeting", "Bonjour"},
	} {
		deployed := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: want.namespace, Name: want.name}}
		framework.WaitFor(t, ws.Client, deployed, "has "+want.value, func(c *corev1.ConfigMap) bool { return c.Data[want.key] == want.value })
	}
}
