package kcp

import (
	"encoding/json"
	"errors"
	"os"

	"k8s.io/client-go/util/keyutil"
)

// The files that kcp's processes share. A name without an ending has a .crt and a .key.
const (
	caFiles           = "ca"
	servingFiles      = "serving"
	serviceAccountKey = "service-account.key"

	// The front proxy vouches for users in headers. Shards believe those from any certificate
	// of this authority, so it must not be the one that users' certificates come from.
	proxyCAFiles     = "proxy-ca"
	proxyClientFiles = "proxy-client"
	proxyMapping     = "proxy-mapping.json"

	shardClientFiles       = "shard-client"
	rootShardKubeconfig    = "root-shard.kubeconfig"
	clusterAdminKubeconfig = "logical-cluster-admin.kubeconfig"
	frontAdminKubeconfig   = "external-logical-cluster-admin.kubeconfig"
)

func (s *Server) writeCredentials() (err error) {
	if s.ca, err = loadAuthority(s.path(caFiles), "tender-sandbox"); err != nil {
		return err
	}
	if s.admin, err = s.User(adminUser, adminGroup); err != nil {
		return err
	}
	// One key for all shards, so that each accepts the others' service account tokens.
	if _, _, err := keyutil.LoadOrGenerateKeyFile(s.path(serviceAccountKey)); err != nil {
		return err
	}
	serving, err := s.ca.server()
	if err != nil {
		return err
	}
	if err := serving.write(s.path(servingFiles)); err != nil || !s.ports.sharded() {
		return err
	}

	proxyCA, err := loadAuthority(s.path(proxyCAFiles), "tender-sandbox-proxy")
	if err != nil {
		return err
	}
	return errors.Join(
		s.writeClient(proxyClientFiles, proxyCA, proxyProgram),
		s.writeClient(shardClientFiles, s.ca, "shard", mastersGroup),
		s.writeKubeconfig(rootShardKubeconfig, s.rootShardURL(), "shard-admin", mastersGroup),
		s.writeKubeconfig(clusterAdminKubeconfig, s.frontURL(), "logical-cluster-admin", "system:kcp:logical-cluster-admin"),
		s.writeKubeconfig(frontAdminKubeconfig, s.frontURL(), "external-logical-cluster-admin", "system:kcp:external-logical-cluster-admin"),
		s.writeProxyMapping(),
	)
}

func (s *Server) writeClient(name string, issuer *authority, user string, groups ...string) error {
	pair, err := issuer.client(user, groups...)
	if err != nil {
		return err
	}
	return pair.write(s.path(name))
}

func (s *Server) writeKubeconfig(name, host, user, group string) error {
	cfg, err := s.config(host, user, group)
	if err != nil {
		return err
	}
	// kcp looks for a context of this name in the root shard's kubeconfig.
	return WriteKubeconfig(s.path(name), "shard-base", cfg)
}

func (s *Server) writeProxyMapping() error {
	type route struct {
		Path       string `json:"path"`
		Backend    string `json:"backend"`
		ServerCA   string `json:"backend_server_ca"`
		ClientCert string `json:"proxy_client_cert"`
		ClientKey  string `json:"proxy_client_key"`
	}
	var routes []route
	// Under /clusters/ the proxy ignores the backend and looks up the workspace's shard.
	for _, path := range []string{"/clusters/", "/services/"} {
		routes = append(routes, route{
			Path: path, Backend: s.rootShardURL(), ServerCA: s.path(caFiles + ".crt"),
			ClientCert: s.path(proxyClientFiles + ".crt"), ClientKey: s.path(proxyClientFiles + ".key"),
		})
	}
	data, err := json.Marshal(routes)
	if err != nil {
		return err
	}
	return os.WriteFile(s.path(proxyMapping), data, 0o600)
}
