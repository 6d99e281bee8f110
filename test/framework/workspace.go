package framework

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
)

// A Workspace is a kcp workspace, as one user sees it: the administrator, unless it came from As or Owner.
type Workspace struct {
	Path    logicalcluster.Path
	Cluster logicalcluster.Name
	Config  *rest.Config
	// Client knows kcp's types, Tender's, and those of WithScheme.
	Client client.WithWatch
	// Kubeconfig is a file that holds Config.
	Kubeconfig string

	settings settings
}

type settings struct {
	kcp.WorkspaceOptions
	parent  *rest.Config
	schemes []connect.AddToScheme
	exports []string
}

// An Option changes how a workspace is made.
type Option func(*settings)

// On makes the workspace in a kcp from NewKCP instead of the shared one.
func On(server *kcp.Server) Option { return func(s *settings) { s.parent = server.Admin() } }

// Under makes the workspace inside another, as that one's user.
func Under(parent *Workspace) Option { return func(s *settings) { s.parent = parent.Config } }

// OnShard pins the workspace to the shard with the given index. The root shard's is 0.
func OnShard(index int) Option { return func(s *settings) { s.Shard = kcp.ShardName(index) } }

// Named gives the workspace a name instead of a random one.
func Named(name string) Option { return func(s *settings) { s.Name = name } }

// OfType makes a workspace of the WorkspaceType with the given name, in the workspace at path.
func OfType(path logicalcluster.Path, name string) Option {
	return func(s *settings) {
		s.Type = &tenancyv1alpha1.WorkspaceTypeReference{Path: path.String(), Name: tenancyv1alpha1.WorkspaceTypeName(name)}
	}
}

// WithScheme teaches the workspace's Client more types.
func WithScheme(add ...connect.AddToScheme) Option {
	return func(s *settings) { s.schemes = append(s.schemes, add...) }
}

// NewWorkspace makes a workspace that is ready for use. It goes only with its kcp: deleting
// one costs more than making it, and kcp retries for ever once the controllers have stopped.
func NewWorkspace(t testing.TB, opts ...Option) *Workspace {
	t.Helper()
	ws, err := CreateWorkspace(t.Context(), opts...)
	require.NoError(t, err)
	return ws
}

// CreateWorkspace is NewWorkspace for callers without a test.
func CreateWorkspace(ctx context.Context, opts ...Option) (_ *Workspace, err error) {
	s := settings{schemes: []connect.AddToScheme{socialweb.AddToScheme}}
	s.Name = "test-" + strings.ToLower(rand.Text()[:10])
	for _, opt := range opts {
		opt(&s)
	}
	if s.parent == nil {
		if s.parent, err = Admin(); err != nil {
			return nil, err
		}
	}
	parentPath, err := connect.Path(s.parent)
	if err != nil {
		return nil, err
	}
	cluster, err := kcp.EnsureWorkspace(ctx, s.parent, s.WorkspaceOptions)
	if err != nil {
		return nil, err
	}
	ws := Workspace{Path: parentPath.Join(s.Name), Cluster: logicalcluster.Name(cluster), settings: s}
	return ws.through(connect.In(s.parent, ws.Path))
}

// through returns a copy of the workspace that is reached through cfg.
func (w Workspace) through(cfg *rest.Config) (_ *Workspace, err error) {
	w.Config = cfg
	if w.Kubeconfig, err = WriteKubeconfig(cfg); err != nil {
		return nil, err
	}
	w.Client, err = connect.Client(cfg, w.settings.schemes...)
	return &w, err
}

// WriteKubeconfig stores cfg in a file that lasts until Close, and returns its path.
func WriteKubeconfig(cfg *rest.Config) (string, error) {
	dir, err := tempDir("kubeconfig")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "kubeconfig")
	return path, kcp.WriteKubeconfig(path, "test", cfg)
}

// As returns the workspace as a user sees it who has only the rights that RBAC grants, at first none.
func (w *Workspace) As(t testing.TB, user string, groups ...string) *Workspace {
	t.Helper()
	cfg := rest.CopyConfig(w.Config)
	if path := os.Getenv(ImpersonatorVariable); path != "" {
		impersonator, err := connect.Flags{Kubeconfig: path, Workspace: w.Path.String()}.Config()
		require.NoError(t, err)
		if impersonator.Host == cfg.Host {
			cfg = impersonator
		}
	}
	cfg.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	view, err := w.through(cfg)
	require.NoError(t, err)
	return view
}

// Owner is As for a user who is first given every right in this workspace, and none elsewhere.
func (w *Workspace) Owner(t testing.TB, user string, groups ...string) *Workspace {
	t.Helper()
	require.NoError(t, kcp.GrantWorkspace(t.Context(), w.Client, user))
	view := w.As(t, user, groups...)
	Eventually(t, user+" may enter "+w.Path.String(), func(ctx context.Context) error {
		return view.Client.List(ctx, &corev1.NamespaceList{})
	})
	return view
}

// Delete asks kcp to delete the workspace, and does not wait.
func (w *Workspace) Delete(ctx context.Context) error {
	parent, err := connect.Client(w.settings.parent)
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(parent.Delete(ctx, w.object()))
}

// WaitGone waits until kcp has finished deleting the workspace.
func (w *Workspace) WaitGone(t testing.TB) {
	t.Helper()
	parent, err := connect.Client(w.settings.parent)
	require.NoError(t, err)
	WaitGone(t, parent, w.object())
}

func (w *Workspace) object() *tenancyv1alpha1.Workspace {
	return &tenancyv1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: w.settings.Name}}
}
