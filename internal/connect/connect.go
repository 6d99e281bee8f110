// Package connect turns kubectl's connection flags into clients for kcp workspaces.
package connect

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const clustersPrefix = "/clusters/"

// Flags choose a kcp, a user and a workspace.
type Flags struct {
	Kubeconfig string
	Context    string
	// Workspace is an absolute path such as root:alice. When empty, the
	// workspace is the one that the kubeconfig points at, as `kubectl ws` left it.
	Workspace string
}

// Config returns the configuration for the chosen workspace.
func (f Flags) Config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	raw, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*raw, f.Context, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig found: pass --kubeconfig or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// kcp's own priority and fairness paces clients better than a fixed rate here.
	cfg.QPS = -1
	if f.Workspace == "" {
		return cfg, nil
	}
	path, err := ParsePath(f.Workspace)
	if err != nil {
		return nil, fmt.Errorf("--workspace: %w", err)
	}
	return In(cfg, path), nil
}

// ParsePath reads an absolute workspace path, with or without the leading colon of `kubectl ws`.
func ParsePath(s string) (logicalcluster.Path, error) {
	path, ok := logicalcluster.NewValidatedPath(strings.TrimPrefix(s, ":"))
	if !ok || path == logicalcluster.Wildcard {
		return logicalcluster.Path{}, fmt.Errorf("%q is not a workspace path: write it like root:team:dev", s)
	}
	return path, nil
}

// In returns a copy of cfg that points at another workspace of the same kcp.
func In(cfg *rest.Config, path logicalcluster.Path) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	base, _, _ := strings.Cut(cfg.Host, clustersPrefix)
	cfg.Host = strings.TrimRight(base, "/") + path.RequestPath()
	return cfg
}

// Path returns the workspace that cfg points at.
func Path(cfg *rest.Config) (logicalcluster.Path, error) {
	_, path, found := strings.Cut(cfg.Host, clustersPrefix)
	if !found {
		return logicalcluster.Path{}, fmt.Errorf("the server %s names no workspace: choose one with `kubectl ws` or --workspace", cfg.Host)
	}
	return ParsePath(strings.TrimRight(path, "/"))
}

// Client returns a client for the workspace that cfg points at. It knows the
// types of Scheme, and those that a caller adds to it.
func Client(cfg *rest.Config, add ...AddToScheme) (client.WithWatch, error) {
	return client.NewWithWatch(cfg, client.Options{Scheme: Scheme(add...)})
}
