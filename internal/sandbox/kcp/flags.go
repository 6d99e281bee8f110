package kcp

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"k8s.io/client-go/discovery"
)

const probeTimeout = 10 * time.Second

// ShardName returns the name of the shard with the given index.
func ShardName(index int) string {
	if index == 0 {
		return "root"
	}
	return "shard-" + strconv.Itoa(index)
}

func (s *Server) newShard(binary string, index int) *Component {
	ports := s.ports.Shards[index]
	c := s.newComponent(ShardName(index), binary, ports.API, ports.EtcdClient, ports.EtcdPeer)
	c.args = append([]string{"start"}, c.args...)
	c.args = append(c.args,
		"--external-hostname=127.0.0.1",
		"--embedded-etcd-client-port="+strconv.Itoa(ports.EtcdClient),
		"--embedded-etcd-peer-port="+strconv.Itoa(ports.EtcdPeer),
		"--service-account-private-key-file="+s.path(serviceAccountKey),
	)
	if s.ports.sharded() {
		c.args = append(c.args, s.shardingFlags(c, index)...)
	}
	c.ready = s.probe(
		c.URL+"/readyz",
		s.rootShardURL()+"/clusters/root/apis/core.kcp.io/v1alpha1/shards/"+c.Name,
		s.rootShardURL()+"/clusters/root/apis/tenancy.kcp.io/v1alpha1/workspacetypes/universal",
	)
	return c
}

func (s *Server) shardingFlags(c *Component, index int) []string {
	flags := []string{
		"--shard-name=" + c.Name,
		"--shard-base-url=" + c.URL,
		"--shard-virtual-workspace-url=" + c.URL,
		"--shard-external-url=" + s.frontURL(),
		"--shard-virtual-workspace-ca-file=" + s.path(caFiles+".crt"),
		"--shard-client-cert-file=" + s.path(shardClientFiles+".crt"),
		"--shard-client-key-file=" + s.path(shardClientFiles+".key"),
		"--logical-cluster-admin-kubeconfig=" + s.path(clusterAdminKubeconfig),
		"--external-logical-cluster-admin-kubeconfig=" + s.path(frontAdminKubeconfig),
		"--requestheader-client-ca-file=" + s.path(proxyCAFiles+".crt"),
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		noTokenLookup,
	}
	if index == 0 {
		return flags
	}
	// The cache server that the root shard embeds serves all shards.
	return append(flags,
		"--root-shard-kubeconfig-file="+s.path(rootShardKubeconfig),
		"--cache-kubeconfig="+s.path(rootShardKubeconfig),
	)
}

// noTokenLookup lets a process accept the token of a service account that lives on another
// shard. Otherwise it looks for the token's Secret in its own store, and refuses.
const noTokenLookup = "--service-account-lookup=false"

func (s *Server) newProxy(binary string) *Component {
	c := s.newComponent("front-proxy", binary, s.ports.Proxy)
	c.args = append(c.args,
		"--mapping-file="+s.path(proxyMapping),
		"--root-kubeconfig="+s.path(rootShardKubeconfig),
		"--shards-kubeconfig="+s.path(rootShardKubeconfig),
		noTokenLookup,
	)
	c.ready = s.probe(c.URL+"/readyz", c.URL+"/clusters/root/apis/core.kcp.io/v1alpha1/shards")
	return c
}

// newComponent sets what shards and the proxy have in common. The first port is the one it serves on.
func (s *Server) newComponent(name, binary string, ports ...int) *Component {
	return &Component{
		Name: name, URL: url(ports[0]), Log: s.path(name + ".log"),
		binary: binary, dir: s.path(name), ports: ports, crashes: s.crashes,
		args: []string{
			"--root-directory=" + s.path(name),
			"--bind-address=127.0.0.1",
			// By default kcp logs megabytes a minute.
			"--v=0",
			"--secure-port=" + strconv.Itoa(ports[0]),
			"--tls-cert-file=" + s.path(servingFiles+".crt"),
			"--tls-private-key-file=" + s.path(servingFiles+".key"),
			"--client-ca-file=" + s.path(caFiles+".crt"),
			"--service-account-key-file=" + s.path(serviceAccountKey),
		},
	}
}

// probe returns a check that the administrator can get every one of the URLs.
func (s *Server) probe(urls ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, url := range urls {
			cfg := s.Admin()
			cfg.Host, cfg.Timeout = url, probeTimeout
			client, err := discovery.NewDiscoveryClientForConfig(cfg)
			if err != nil {
				return err
			}
			if err := client.RESTClient().Get().MaxRetries(0).Do(ctx).Error(); err != nil {
				return fmt.Errorf("%s: %w", url, err)
			}
		}
		return nil
	}
}
