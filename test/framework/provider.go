package framework

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/provider"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/process"
)

// TenantGroup is the group whose members may bind a Provider's exports.
const TenantGroup = "tenants"

// A Provider is a workspace in which Tender is installed. Its controllers run only after Run or Serve.
type Provider struct {
	*Workspace
	// Exports are the names of the installed exports.
	Exports []string
	// ControllerKubeconfig is a file with the credentials of the controller's service account.
	ControllerKubeconfig string
	// PublicURL is every replica's --public-url. A replica listens there unless another is running there.
	PublicURL string

	mu       sync.Mutex
	replicas []*Replica
}

// A Replica is one `tender run`. Start waits until it is ready.
type Replica struct {
	*Process
	// URL is where it takes market calls.
	URL string
	// OpsURL is where it serves /healthz, /readyz and /metrics.
	OpsURL string
}

// WithExports has a Provider install and serve only the named exports.
func WithExports(names ...string) Option { return func(s *settings) { s.exports = names } }

// NewProvider installs Tender in a new workspace.
func NewProvider(t testing.TB, opts ...Option) *Provider {
	t.Helper()
	p, err := install(t.Context(), NewWorkspace(t, opts...))
	require.NoError(t, err)
	return p
}

// CreateProvider is NewProvider for callers without a test.
func CreateProvider(ctx context.Context, opts ...Option) (*Provider, error) {
	ws, err := CreateWorkspace(ctx, opts...)
	if err != nil {
		return nil, err
	}
	return install(ctx, ws)
}

func install(ctx context.Context, ws *Workspace) (*Provider, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	port, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	p := &Provider{
		Workspace: ws, Exports: ws.settings.exports,
		ControllerKubeconfig: ws.Kubeconfig + "-controller", PublicURL: "http://" + process.Address(port),
	}
	if len(p.Exports) == 0 {
		catalog, err := provider.BuiltIn()
		if err != nil {
			return nil, err
		}
		p.Exports = catalog.Names()
	}
	installed, err := provider.Install(ctx, ws.Config, provider.InstallOptions{Exports: p.Exports, AllowBind: []string{TenantGroup}})
	if err != nil {
		return nil, fmt.Errorf("installing in %s: %w", ws.Path, err)
	}
	return p, installed.Controller.WriteKubeconfig(p.ControllerKubeconfig)
}

// Run starts a replica that has only the controller's credentials, waits until it is ready, and
// kills it when the test ends. A flag given here replaces the default: --egress-allow is
// loopback, --plc-url is a loopback port on which nothing listens, and --lease-duration outlasts any stall of kcp.
func (p *Provider) Run(t testing.TB, flags ...string) *Replica {
	t.Helper()
	replica, err := p.startReplica(t.Context(), flags, func(process *Process) { process.endWith(t) })
	require.NoError(t, err)
	return replica
}

// Serve is Run for a replica that lasts until Close.
func (p *Provider) Serve(ctx context.Context, flags ...string) (*Replica, error) {
	return p.startReplica(ctx, flags, (*Process).endWithClose)
}

func (p *Provider) startReplica(ctx context.Context, flags []string, own func(*Process)) (*Replica, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var listen, ops, nothing int
	if err := process.FillPorts(&listen, &ops, &nothing); err != nil {
		return nil, err
	}
	address := strings.TrimPrefix(p.PublicURL, "http://")
	if slices.ContainsFunc(p.replicas, func(r *Replica) bool { return r.URL == p.PublicURL && r.running() }) {
		address = process.Address(listen)
	}

	args := append([]string{"run"}, flags...)
	flag := func(name, fallback string) string {
		if value, given := flagValue(flags, name); given {
			return value
		}
		args = append(args, name+"="+fallback)
		return fallback
	}
	flag("--kubeconfig", p.ControllerKubeconfig)
	flag("--exports", strings.Join(p.Exports, ","))
	flag("--public-url", p.PublicURL)
	flag("--egress-allow", "loopback")
	flag("--lease-duration", Patience.String())
	flag("--plc-url", "http://"+process.Address(nothing))
	replica := &Replica{
		URL:    "http://" + flag("--listen", address),
		OpsURL: "http://" + flag("--ops-listen", process.Address(ops)),
	}

	var err error
	if replica.Process, err = newProcess(Command{Args: args}); err != nil {
		return nil, err
	}
	replica.ready = replica.Ready
	own(replica.Process)
	p.replicas = append(p.replicas, replica)
	return replica, replica.start(ctx)
}

func flagValue(flags []string, name string) (value string, given bool) {
	for i, flag := range flags {
		if value, ok := strings.CutPrefix(flag, name+"="); ok {
			return value, true
		}
		if flag == name && i+1 < len(flags) {
			return flags[i+1], true
		}
	}
	return "", false
}

// Ready returns nil if /readyz says that the replica is ready.
func (r *Replica) Ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.OpsURL+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz says %s: %s", response.Status, body)
	}
	return err
}

// NewTenant makes a workspace beside the provider's that is bound to its exports, with every claim accepted.
func (p *Provider) NewTenant(t testing.TB, opts ...Option) *Workspace {
	t.Helper()
	ws := NewWorkspace(t, p.beside(opts)...)
	require.NoError(t, p.Bind(t.Context(), ws))
	return ws
}

// CreateTenant is NewTenant for callers without a test.
func (p *Provider) CreateTenant(ctx context.Context, opts ...Option) (*Workspace, error) {
	ws, err := CreateWorkspace(ctx, p.beside(opts)...)
	if err != nil {
		return nil, err
	}
	return ws, p.Bind(ctx, ws)
}

func (p *Provider) beside(opts []Option) []Option {
	return append([]Option{func(s *settings) { s.parent, s.schemes = p.settings.parent, slices.Clone(p.settings.schemes) }}, opts...)
}

// Bind binds the provider's exports in a workspace, as that workspace's user, and accepts every claim.
func (p *Provider) Bind(ctx context.Context, ws *Workspace) error {
	for _, export := range p.Exports {
		if err := kcp.Bind(ctx, ws.Config, binding.Reference{Path: p.Path, Export: export}); err != nil {
			return err
		}
	}
	return nil
}
