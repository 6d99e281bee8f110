package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/provider"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
)

// tenantGroup may bind the provider's exports.
const tenantGroup = "tenants"

var (
	rootPath     = logicalcluster.NewPath("root")
	providerPath = rootPath.Join("provider")
	tenantNames  = []string{"alice", "bob"}
)

// A tenant is a user who has every right in the workspace of the same name, and none elsewhere.
type tenant struct {
	name   string
	config *rest.Config
}

func (s *sandbox) kubeconfig(user string) string { return s.folder.path(user + ".kubeconfig") }

// install sets up the provider's workspace, and returns the controller's credentials.
func (s *sandbox) install(ctx context.Context) (*rest.Config, error) {
	admin := s.kcp.Admin()
	if err := kcp.WriteKubeconfig(s.kubeconfig("admin"), "admin", admin); err != nil {
		return nil, err
	}
	if _, err := kcp.EnsureWorkspace(ctx, admin, kcp.WorkspaceOptions{Name: providerPath.Base(), Shard: kcp.ShardName(0)}); err != nil {
		return nil, err
	}
	installed, err := provider.Install(ctx, connect.In(admin, providerPath), provider.InstallOptions{AllowBind: []string{tenantGroup}})
	if err != nil {
		return nil, fmt.Errorf("installing in %s: %w", providerPath, err)
	}
	return installed.Controller.Config()
}

// addTenant sets up the tenant with the given index. Tenants take the shards in turn.
func (s *sandbox) addTenant(ctx context.Context, name string, index int) error {
	admin, path := s.kcp.Admin(), rootPath.Join(name)
	cluster, err := kcp.EnsureWorkspace(ctx, admin, kcp.WorkspaceOptions{Name: name, Shard: kcp.ShardName(index % len(s.kcp.Shards))})
	if err != nil {
		return err
	}
	asAdmin, err := connect.Client(connect.In(admin, path))
	if err != nil {
		return err
	}
	user, err := s.kcp.User(name, tenantGroup)
	if err != nil {
		return err
	}
	t := &tenant{name: name, config: connect.In(user, path)}
	if err := errors.Join(kcp.GrantWorkspace(ctx, asAdmin, name), kcp.WriteKubeconfig(s.kubeconfig(name), name, t.config)); err != nil {
		return err
	}

	catalog, err := provider.BuiltIn()
	if err != nil {
		return err
	}
	// The names hold the logical cluster, so a workspace that was deleted and made again starts anew.
	for _, export := range catalog.Names() {
		if err := s.folder.once(cluster+"/binding/"+export, func() error {
			return kcp.Bind(ctx, t.config, binding.Reference{Path: providerPath, Export: export})
		}); err != nil {
			return err
		}
	}
	for _, peer := range s.peers {
		if err := s.folder.once(cluster+"/objects/"+peer.export(), func() error { return peer.seed(ctx, t) }); err != nil {
			return err
		}
	}
	s.tenants = append(s.tenants, t)
	return nil
}

// createAll makes those of the objects that do not exist.
func createAll(ctx context.Context, c client.Client, objects ...client.Object) error {
	for _, obj := range objects {
		if err := client.IgnoreAlreadyExists(c.Create(ctx, obj)); err != nil {
			return err
		}
	}
	return nil
}
