package sandbox

import (
	"cmp"
	"context"
	"io/fs"
	"net"
	"net/netip"
	"path"
	"strings"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/config/samples"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/deployer"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/internal/service"
)

// gitHost is the name by which the samples know the sandbox's Git server, whatever its port.
const gitHost = "git.tender.localhost"

// gitPeer serves the sample repositories of both delivery exports. Users may clone them and push to them.
type gitPeer struct{ server *gitserver.Server }

func (*gitPeer) export() string { return argov1.GroupName }

func (g *gitPeer) start(_ context.Context, s *sandbox, options *service.Options) error {
	address, err := s.folder.address("git")
	if err != nil {
		return err
	}
	if g.server, err = gitserver.Start(gitserver.Options{Dir: s.folder.path("repositories"), Port: s.folder.Ports["git"]}); err != nil {
		return err
	}
	s.atExit(func() { _ = g.server.Close() })
	route := gitRoute{address, cmp.Or[egress.Resolver](options.EgressResolver, net.DefaultResolver), cmp.Or[egress.Dialer](options.EgressDialer, &net.Dialer{})}
	options.EgressResolver, options.EgressDialer = route, route

	folders, err := fs.Glob(samples.Repositories, "*/repo")
	if err != nil {
		return err
	}
	for _, folder := range folders {
		if err := commitSample(g.server.Repo(path.Dir(folder)), folder); err != nil {
			return err
		}
	}
	return nil
}

// commitSample fills a repository that is still empty. From then on it is the user's.
func commitSample(repo *gitserver.Repo, folder string) error {
	if _, err := repo.Head(""); err == nil {
		return nil
	}
	files := gitserver.Files{}
	err := fs.WalkDir(samples.Repositories, folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := samples.Repositories.ReadFile(name)
		files[strings.TrimPrefix(name, folder+"/")] = string(content)
		return err
	})
	if err == nil {
		_, err = repo.Apply(gitserver.Change{Message: "Add the sample\n", Files: files})
	}
	return err
}

func (*gitPeer) seed(ctx context.Context, t *tenant) error {
	c, err := connect.Client(t.config)
	if err != nil {
		return err
	}
	token, err := deployer.Ensure(ctx, c)
	if err != nil {
		return err
	}
	return deployer.AwaitRights(ctx, t.config, token)
}

func (g *gitPeer) suggestions(s *sandbox) []suggestion {
	return []suggestion{
		{s.applySamples("argo"), "deploy from a sample repository"},
		{"kubectl get applications", "their sync and health"},
		{"git clone " + g.server.Repo("argo").URL(), "that repository, which takes your pushes"},
	}
}

// gitStandIn is what gitHost resolves to. It is never dialled.
var gitStandIn = netip.MustParseAddr("127.80.0.2")

// A gitRoute leads any port of gitHost to the Git server, and leaves other hosts to the resolver and dialer before it.
type gitRoute struct {
	address  string
	resolver egress.Resolver
	dialer   egress.Dialer
}

func (r gitRoute) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	if strings.EqualFold(host, gitHost) {
		return []netip.Addr{gitStandIn}, nil
	}
	return r.resolver.LookupNetIP(ctx, network, host)
}

func (r gitRoute) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err == nil && to.Addr() == gitStandIn {
		address = r.address
	}
	return r.dialer.DialContext(ctx, network, address)
}
