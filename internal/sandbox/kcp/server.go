// Package kcp finds or builds a real kcp, and runs it on loopback: as one
// process, or as several shards behind kcp's front proxy.
package kcp

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/sandbox/process"
)

const (
	adminUser  = "kcp-admin"
	adminGroup = "system:kcp:admin"
	// mastersGroup passes every check on a shard. The front proxy strips it.
	mastersGroup = "system:masters"
)

// Options say which kcp to run, and where.
type Options struct {
	// Binary is the kcp to run. When empty, the function Binary finds one.
	Binary string
	// Dir holds the data, the keys and the logs.
	Dir string
	// Ports come from FreePorts, and decide the number of shards. kcp stores its URLs, so
	// a folder must keep its ports. The zero value means one shard on free ports.
	Ports Ports
	// Progress is told about a build. It may be nil.
	Progress io.Writer
}

// Ports are the loopback ports of one kcp.
type Ports struct {
	// Proxy is the front proxy's port. A single shard has no proxy.
	Proxy  int          `json:"proxy,omitempty"`
	Shards []ShardPorts `json:"shards"`
}

// ShardPorts are the ports of one shard and its embedded etcd.
type ShardPorts struct {
	API        int `json:"api"`
	EtcdClient int `json:"etcdClient"`
	EtcdPeer   int `json:"etcdPeer"`
}

// FreePorts chooses the ports for a kcp with the given number of shards.
func FreePorts(shards int) (Ports, error) {
	ports := Ports{Shards: make([]ShardPorts, shards)}
	err := process.FillPorts(ports.fields()...)
	return ports, err
}

// All lists every port.
func (p Ports) All() []int {
	var all []int
	for _, port := range p.fields() {
		all = append(all, *port)
	}
	return all
}

func (p *Ports) fields() []*int {
	var fields []*int
	if p.sharded() {
		fields = append(fields, &p.Proxy)
	}
	for i := range p.Shards {
		fields = append(fields, &p.Shards[i].API, &p.Shards[i].EtcdClient, &p.Shards[i].EtcdPeer)
	}
	return fields
}

func (p Ports) sharded() bool { return len(p.Shards) > 1 }

// A Server is a kcp on this machine.
type Server struct {
	// Shards are the shards, the root shard first.
	Shards []*Component
	// Proxy is the front proxy, or nil if there is one shard.
	Proxy *Component

	dir     string
	ports   Ports
	ca      *authority
	admin   *rest.Config
	crashes chan error
}

// Start runs kcp and waits until workspaces can be made in it. A folder that
// was used before keeps its objects, and credentials issued for it stay good.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s, err := prepare(ctx, opts)
	if err != nil {
		return nil, err
	}
	if err := s.Start(ctx); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

func prepare(ctx context.Context, opts Options) (*Server, error) {
	if opts.Progress == nil {
		opts.Progress = io.Discard
	}
	binary, err := Binary(ctx, opts.Binary, opts.Progress)
	if err != nil {
		return nil, err
	}
	s := &Server{ports: opts.Ports, crashes: make(chan error, 1)}
	if len(s.ports.Shards) == 0 {
		if s.ports, err = FreePorts(1); err != nil {
			return nil, err
		}
	}
	if s.dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	if err := s.writeCredentials(); err != nil {
		return nil, fmt.Errorf("preparing kcp's credentials: %w", err)
	}
	for i := range s.ports.Shards {
		s.Shards = append(s.Shards, s.newShard(binary, i))
	}
	if s.ports.sharded() {
		proxy, err := proxyBinary(ctx, binary, opts.Progress)
		if err != nil {
			return nil, err
		}
		s.Proxy = s.newProxy(proxy)
	}
	return s, nil
}

// Start starts whatever is not running, as after Stop or Kill, and waits until all of it is ready.
func (s *Server) Start(ctx context.Context) error {
	// The others wait for the root shard by themselves.
	group, ctx := errgroup.WithContext(ctx)
	for _, component := range s.components() {
		group.Go(func() error { return component.Start(ctx) })
	}
	return group.Wait()
}

// Stop ends every process in good order, and waits for them.
func (s *Server) Stop() {
	var stopping sync.WaitGroup
	for _, component := range s.components() {
		stopping.Go(component.Stop)
	}
	stopping.Wait()
}

// Kill ends every process at once. Nothing that kcp had stored is lost.
func (s *Server) Kill() {
	for _, component := range s.components() {
		component.Kill()
	}
}

// Crashes reports a process that ended without being asked to.
func (s *Server) Crashes() <-chan error { return s.crashes }

// Admin returns an administrator's configuration for the root workspace.
func (s *Server) Admin() *rest.Config { return rest.CopyConfig(s.admin) }

// User returns a configuration for the root workspace as someone who has only the rights that RBAC grants.
func (s *Server) User(name string, groups ...string) (*rest.Config, error) {
	return s.config(s.frontURL()+"/clusters/root", name, groups...)
}

func (s *Server) config(host, user string, groups ...string) (*rest.Config, error) {
	pair, err := s.ca.client(user, groups...)
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host: host, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: s.ca.pem, CertData: pair.cert, KeyData: pair.key},
	}, nil
}

func (s *Server) components() []*Component {
	if s.Proxy == nil {
		return s.Shards
	}
	return append(slices.Clone(s.Shards), s.Proxy)
}

// frontURL is where clients reach every workspace.
func (s *Server) frontURL() string {
	if s.ports.sharded() {
		return url(s.ports.Proxy)
	}
	return s.rootShardURL()
}

func (s *Server) rootShardURL() string { return url(s.ports.Shards[0].API) }

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func url(port int) string { return "https://" + process.Address(port) }
