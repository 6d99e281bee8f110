package target

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fair"
)

// How many writes all tenants together send to the home kcp at once, and how many of them one may make.
const (
	homeWrites          = 32
	homeWritesPerTenant = 8
)

// home is the kcp that the provider runs on. The provider chose its address, so the
// workspaces there may be reached whatever range it lies in.
type home struct {
	// config holds no credentials.
	config *rest.Config
	guard  *egress.Guard
	writes *fair.Gate[string]
}

func newHome(config *rest.Config) *home {
	if config == nil {
		config = &rest.Config{}
	}
	anywhere := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	return &home{
		config: rest.AnonymousClientConfig(config),
		guard:  egress.New(egress.Options{Allow: anywhere}),
		writes: fair.NewGate[string](homeWrites, homeWritesPerTenant),
	}
}

func (h *home) workspace(path string) string {
	return connect.In(h.config, logicalcluster.NewPath(path)).Host
}

// holds reports whether server is one workspace of this kcp, and nothing else on its host.
// Plain HTTP never counts: it could be a local proxy that adds the provider's credentials.
func (h *home) holds(server *url.URL) bool {
	base, _, _ := strings.Cut(h.config.Host, "/clusters/")
	path, found := strings.CutPrefix(server.String(), strings.TrimRight(base, "/")+"/clusters/")
	if !found || server.Scheme != "https" {
		return false
	}
	_, err := connect.ParsePath(path)
	return err == nil
}
