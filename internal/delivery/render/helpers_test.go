package render

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/delivery/render/confine"
)

// files maps paths to contents. A content that starts with "-> " is a symbolic link.
type files map[string]string

func (f files) checkout(t testing.TB) Checkout {
	t.Helper()
	dir := t.TempDir()
	for name, content := range f {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			require.NoError(t, os.Symlink(target, name))
		} else {
			require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return Checkout{ID: rand.Text(), Dir: dir}
}

func (f files) at(t testing.TB, path string) Location {
	return Location{Checkout: f.checkout(t), Path: path}
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1
  template:
    spec:
      containers:
      - {name: web, image: "nginx:1"}
      - {name: proxy, image: "registry.example:5000/proxy:1"}
`

func utf16LE(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

// unconfined returns a Renderer that does its children's work itself, which keeps the many
// cases of options quick, and shows that they need no help from the kernel. It counts that work.
func unconfined() (*Renderer, *atomic.Int32) {
	r, runs := New(Limits{}), new(atomic.Int32)
	r.run = func(_ context.Context, _ string, job confine.Job) ([]byte, error) {
		runs.Add(1)
		output, err := work(job.Input)
		if err != nil {
			return nil, confine.Refusal(err.Error())
		}
		return output, nil
	}
	return r, runs
}

func rendered(t *testing.T, request Request) *Result {
	t.Helper()
	r, _ := unconfined()
	result, err := r.Render(t.Context(), "alice", request)
	require.NoError(t, err)
	return result
}

func refused(t *testing.T, request Request, message string) {
	t.Helper()
	r, _ := unconfined()
	_, err := r.Render(t.Context(), "alice", request)
	require.ErrorAs(t, err, new(*Error))
	require.ErrorContains(t, err, message)
	require.NotContains(t, err.Error(), request.Source.Checkout.Dir)
}

// names returns the objects' names, in order and with spaces between.
func names(result *Result) string {
	var all []string
	for _, object := range result.Objects {
		all = append(all, object.GetName()+object.GetGenerateName())
	}
	return strings.Join(all, " ")
}

// field returns the value at a dotted path of the object with the name.
func field(t *testing.T, result *Result, name, path string) any {
	t.Helper()
	for _, object := range result.Objects {
		if object.GetName() == name {
			value, _, err := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
			require.NoError(t, err)
			return value
		}
	}
	require.Failf(t, "no such object", "%s is not among %s", name, names(result))
	return nil
}

func images(t *testing.T, result *Result, name string) (all []string) {
	t.Helper()
	for _, container := range field(t, result, name, "spec.template.spec.containers").([]any) {
		all = append(all, container.(map[string]any)["image"].(string))
	}
	return all
}

// shelved is a Fetcher of what it holds, by "URL revision" and "URL chart version".
type shelved struct {
	holds map[string]Checkout
	held  int
}

func (s *shelved) Git(_ context.Context, url, revision string) (Checkout, func(), error) {
	checkout, ok := s.holds[url+" "+revision]
	if !ok {
		return checkout, nil, fmt.Errorf("%s %s: %w", url, revision, os.ErrPermission)
	}
	s.held++
	return checkout, func() { s.held-- }, nil
}

func (s *shelved) Chart(ctx context.Context, url, name, version string) (Location, func(), error) {
	checkout, release, err := s.Git(ctx, url, name+" "+version)
	return Location{Checkout: checkout}, release, err
}
