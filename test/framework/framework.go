// Package framework runs tests against a real kcp and the real tender binary.
//
// A test package calls Main from TestMain. Its tests share one kcp, each in
// workspaces of its own:
//
//	func TestMain(m *testing.M) { framework.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		t.Parallel()
//		ws := framework.NewWorkspace(t)
//		ws.Tender(t, "install").Succeeds(t)
//	}
//
// Functions named New... take a test and clean up after it. Their Create...
// twins are for TestMain and benchmarks, and last until Close.
package framework

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
)

const (
	// KubeconfigVariable names an administrator's kubeconfig for the kcp that tests share.
	// They make their workspaces inside the one that it points at.
	KubeconfigVariable = "TENDER_TEST_KUBECONFIG"
	// ImpersonatorVariable names a kubeconfig in system:masters for the same kcp. Newer kcp confines
	// a user whom anyone else impersonates to one workspace, from which nothing can be bound.
	ImpersonatorVariable = "TENDER_TEST_IMPERSONATOR"
	// BinaryVariable names the tender binary under test.
	BinaryVariable = "TENDER_TEST_BINARY"
)

// Main runs a package's tests, then Close. A kcp or a binary that the
// environment does not name is started or built when a test first needs it.
func Main(m *testing.M) {
	log.SetLogger(logr.Discard())
	code := m.Run()
	if code != 0 {
		showSharedLogs()
	}
	if err := Close(); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		code = 1
	}
	os.Exit(code)
}

var closers struct {
	sync.Mutex
	list []func() error
}

// OnClose has Close call f, before whatever was registered earlier.
func OnClose(f func() error) {
	closers.Lock()
	defer closers.Unlock()
	closers.list = append(closers.list, f)
}

// Close ends and removes all that no single test owns.
func Close() (first error) {
	closers.Lock()
	list := closers.list
	closers.list = nil
	closers.Unlock()
	for _, f := range slices.Backward(list) {
		if err := f(); first == nil {
			first = err
		}
	}
	return first
}

var scratch = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "tender-test-")
	if err == nil {
		OnClose(func() error { return os.RemoveAll(dir) })
	}
	return dir, err
})

// tempDir returns a new folder that lasts until Close.
func tempDir(prefix string) (string, error) {
	dir, err := scratch()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(dir, prefix+"-")
}

// Admin returns an administrator's configuration for the shared kcp.
func Admin() (*rest.Config, error) {
	cfg, err := sharedKCP()
	if err != nil {
		return nil, err
	}
	return rest.CopyConfig(cfg), nil
}

var sharedKCP = sync.OnceValues(func() (*rest.Config, error) {
	if path := os.Getenv(KubeconfigVariable); path != "" {
		return connect.Flags{Kubeconfig: path}.Config()
	}
	return CreateSharedKCP(context.Background())
})

// CreateSharedKCP starts the kcp that tests share, sets ImpersonatorVariable, and returns its administrator.
func CreateSharedKCP(ctx context.Context) (*rest.Config, error) {
	server, err := CreateKCP(ctx, 1)
	if err != nil {
		return nil, err
	}
	impersonator, err := server.User("impersonator", "system:masters")
	if err != nil {
		return nil, err
	}
	path, err := WriteKubeconfig(impersonator)
	if err != nil {
		return nil, err
	}
	return server.Admin(), os.Setenv(ImpersonatorVariable, path)
}

// NewKCP starts a kcp for one test, which may stop, freeze and start its shards.
// With several shards it has a front proxy. It is costly: use the shared one if you can.
func NewKCP(t testing.TB, shards int) *kcp.Server {
	t.Helper()
	server, err := CreateKCP(t.Context(), shards)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	return server
}

// CreateKCP is NewKCP for a kcp that lasts until Close.
func CreateKCP(ctx context.Context, shards int) (*kcp.Server, error) {
	dir, err := tempDir("kcp")
	if err != nil {
		return nil, err
	}
	ports, err := kcp.FreePorts(shards)
	if err != nil {
		return nil, err
	}
	server, err := kcp.Start(ctx, kcp.Options{Dir: dir, Ports: ports, Progress: os.Stderr})
	if err != nil {
		return nil, err
	}
	OnClose(func() error { server.Kill(); return nil })
	return server, nil
}

// Binary returns the path of the tender binary under test.
func Binary() (string, error) { return binary() }

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		return path, nil
	}
	info, ok := debug.ReadBuildInfo()
	return Build(context.Background(), ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
})

// Build compiles tender into a file that lasts until Close.
func Build(ctx context.Context, race bool) (string, error) {
	dir, err := tempDir("bin")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "tender")
	// Leaving out the debugger's tables halves the time to link. Stack traces do not need them.
	cmd := exec.CommandContext(ctx, "go", "build", fmt.Sprintf("-race=%t", race), "-ldflags=-w",
		"-o", path, "github.com/kcp-tender/tender/cmd/tender")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building tender: %w\n%s", err, output)
	}
	return path, nil
}
