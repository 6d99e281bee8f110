// Package agent tests `tender agent` and the ImageList controller. The container
// runtime and QEMU are stand-ins here; test/interop/agent has the real ones.
package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
	"github.com/kcp-tender/tender/internal/sandbox/cri"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos"
)

func TestMain(m *testing.M) {
	qemutest.Main()
	framework.Main(m)
}

var onlyEraser = []framework.Option{framework.WithExports(eraserv1.GroupName), framework.WithScheme(eraserv1.AddToScheme)}

var eraserProvider = sync.OnceValues(func() (*framework.Provider, error) {
	provider, err := framework.CreateProvider(context.Background(), onlyEraser...)
	if err == nil {
		_, err = provider.Serve(context.Background())
	}
	return provider, err
})

// marketProvider runs no controllers: tests make the ComputeVMs.
var marketProvider = sync.OnceValues(func() (*framework.Provider, error) {
	return framework.CreateProvider(context.Background(), framework.WithExports(socialweb.GroupName))
})

// A tenant is bound to one export only.
type tenant struct {
	*framework.Workspace
	t *testing.T
}

func newTenant(t *testing.T, provider func() (*framework.Provider, error)) tenant {
	t.Parallel()
	p, err := provider()
	require.NoError(t, err)
	return tenant{p.NewTenant(t), t}
}

// account returns the path of a host's kubeconfig.
func (w tenant) account(name string, jobs ...string) string {
	kubeconfig := w.Tender(w.t, append([]string{"agent", "account", name}, jobs...)...).Succeeds(w.t)
	path := filepath.Join(w.t.TempDir(), "kubeconfig")
	require.NoError(w.t, os.WriteFile(path, []byte(kubeconfig), 0o600))
	return path
}

// line is an account whose traffic can be counted and disturbed.
func (w tenant) line(name string, jobs ...string) *chaos.Line {
	return chaos.NewProxy(w.t, &framework.Provider{ControllerKubeconfig: w.account(name, jobs...)}).NewLine(w.t)
}

func (w tenant) agent(name, kubeconfig string, flags ...string) *framework.Process {
	return framework.NewProcess(w.t, framework.Command{Args: append([]string{"agent", "--name", name}, flags...), Kubeconfig: kubeconfig})
}

func newRuntime(t *testing.T, state cri.State) *cri.Runtime {
	runtime, err := cri.Start(filepath.Join(qemutest.ShortDir(t), "cri.sock"), state)
	require.NoError(t, err)
	t.Cleanup(runtime.Close)
	return runtime
}

func (w tenant) until(what string, holds func() bool) {
	w.t.Helper()
	framework.Eventually(w.t, what, func(context.Context) error {
		if !holds() {
			return errors.New("it is not so")
		}
		return nil
	})
}
