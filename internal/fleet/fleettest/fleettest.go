// Package fleettest builds the inputs of the Fleet packages' tests.
package fleettest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// Files maps slash-separated paths to content. Content that starts with "-> " makes a link.
type Files = map[string]string

// Checkout writes files to a new directory.
func Checkout(t testing.TB, files Files) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		file := filepath.Join(dir, filepath.FromSlash(name))
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o750))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			require.NoError(t, os.Symlink(target, file))
		} else {
			require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		}
	}
	return dir
}

// Parse reads YAML that has no field unknown to T.
func Parse[T any](t testing.TB, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

// Repo returns the GitRepo "shop" with a spec in YAML.
func Repo(t testing.TB, spec string) *v1alpha1.GitRepo {
	t.Helper()
	return &v1alpha1.GitRepo{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}, Spec: *Parse[v1alpha1.GitRepoSpec](t, spec)}
}

// Cluster returns a Cluster with labels written as a=b,c=d.
func Cluster(t testing.TB, name, labelList string) *v1alpha1.Cluster {
	t.Helper()
	set, err := labels.ConvertSelectorToLabelsMap(labelList)
	require.NoError(t, err)
	return &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: set}}
}

// ConfigMap returns the manifest of a ConfigMap with data written as "a: b, c: d".
func ConfigMap(name, data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata: { " + data + " }\n"
}
