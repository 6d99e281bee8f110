package sandbox

import (
	"net"
	"os"
	"path/filepath"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/sandbox/process"
)

// Route lets a command that fetches by itself reach the sample Git server by the name that the samples use.
// It is zero unless the kubeconfig, or else $KUBECONFIG, lies in a sandbox's folder.
func Route(kubeconfig string) egress.Options {
	if kubeconfig == "" {
		kubeconfig = os.Getenv("KUBECONFIG")
	}
	for _, file := range filepath.SplitList(kubeconfig) {
		if s, err := readState(filepath.Dir(file)); err == nil && s.Ports["git"] != 0 {
			route := gitRoute{process.Address(s.Ports["git"]), net.DefaultResolver, &net.Dialer{}}
			return egress.Options{Resolver: route, Dialer: route}
		}
	}
	return egress.Options{}
}
