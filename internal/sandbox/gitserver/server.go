// Package gitserver serves Git repositories and Helm charts on loopback, for
// the sandbox, tests and benchmarks. It runs no git program.
package gitserver

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kcp-tender/tender/internal/sandbox/registry"
)

// Options configure a Server. With none it speaks plain HTTP on a free port, and keeps everything in memory.
type Options struct {
	// Dir keeps repositories, charts and SSH keys over a restart.
	Dir string
	// Port and SSHPort are chosen freely if they are zero.
	Port, SSHPort int
	// TLS serves HTTPS, with a certificate that is new on each start.
	TLS bool
	// SSH serves the repositories over SSH too.
	SSH bool
}

// Server is a running server.
type Server struct {
	options     Options
	url         string
	http        *http.Server
	ssh         *sshServer
	served      chan struct{}
	own, client registry.Certificate

	mu     sync.Mutex
	repos  map[string]*Repo
	charts map[string]*Charts
}

// Start starts a server.
func Start(options Options) (*Server, error) {
	s := &Server{options: options, repos: map[string]*Repo{}, charts: map[string]*Charts{}}
	if err := s.load(); err != nil {
		return nil, fmt.Errorf("reading %s: %w", options.Dir, err)
	}
	config, err := s.tlsConfig()
	if err != nil {
		return nil, err
	}
	listener, err := listen(options.Port)
	if err != nil {
		return nil, err
	}
	s.url = "http://" + listener.Addr().String()
	if config != nil {
		listener, s.url = tls.NewListener(listener, config), "https://"+listener.Addr().String()
	}
	if options.SSH {
		if s.ssh, err = startSSH(s); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	// Clients of registries try HTTPS and plain HTTP in turn, so failed handshakes are no news.
	s.http = &http.Server{Handler: http.HandlerFunc(s.route), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	s.served = make(chan struct{})
	go func() {
		defer close(s.served)
		_ = s.http.Serve(listener)
	}()
	return s, nil
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

func (s *Server) tlsConfig() (*tls.Config, error) {
	if !s.options.TLS {
		return nil, nil
	}
	for _, certificate := range []*registry.Certificate{&s.own, &s.client} {
		made, err := registry.NewCertificate()
		if err != nil {
			return nil, err
		}
		*certificate = *made
	}
	pair, err := tls.X509KeyPair(s.own.PEM, s.own.KeyPEM)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AppendCertsFromPEM(s.client.PEM)
	return config, err
}

// Close stops the server and breaks its connections. Its ports are free when it returns.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.served
	if s.ssh != nil {
		err = errors.Join(err, s.ssh.close())
	}
	return err
}

// URL returns the server's scheme, host and port.
func (s *Server) URL() string { return s.url }

// CA returns the authority of the server's certificate, in PEM. It needs Options.TLS.
func (s *Server) CA() []byte { return s.own.PEM }

// ClientCertificate returns the PEM certificate and key that RequireCertificate accepts. It needs Options.TLS.
func (s *Server) ClientCertificate() (cert, key []byte) { return s.client.PEM, s.client.KeyPEM }

// Repo returns a repository, which is made empty on first use. Its name may hold slashes.
func (s *Server) Repo(name string) *Repo {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.repos[name] == nil {
		s.repos[name] = newRepo(s, name)
	}
	return s.repos[name]
}

// Charts returns a Helm repository, which is made empty on first use.
func (s *Server) Charts(name string) *Charts {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.charts[name] == nil {
		s.charts[name] = &Charts{server: s, name: name}
	}
	return s.charts[name]
}

// findRepo returns the repository at a URL's path, or nil.
func (s *Server) findRepo(path string) *Repo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.repos[strings.TrimSuffix(strings.Trim(path, "/"), ".git")]
}

func (s *Server) findCharts(name string) *Charts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.charts[name]
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	if match := gitPath.FindStringSubmatch(r.URL.Path); match != nil {
		if repo := s.findRepo(match[1]); repo != nil {
			repo.serveHTTP(w, r, match[2])
			return
		}
	} else if match := chartPath.FindStringSubmatch(r.URL.Path); match != nil {
		if charts := s.findCharts(match[1]); charts != nil {
			charts.serveRepository(w, r, match[2])
			return
		}
	} else if match := registryPath.FindStringSubmatch(r.URL.Path); match != nil {
		if charts := s.findCharts(match[1]); charts != nil {
			charts.serveRegistry(w, r, match[2], match[3], match[4])
			return
		}
	} else if r.URL.Path == "/v2/" {
		return
	}
	http.NotFound(w, r)
}

// folder returns where something of a kind is kept, or "" if nothing is.
func (s *Server) folder(kind, name string) string {
	if s.options.Dir == "" {
		return ""
	}
	return filepath.Join(s.options.Dir, kind, url.PathEscape(name))
}

// load finds what an earlier run kept.
func (s *Server) load() error {
	if s.options.Dir == "" {
		return nil
	}
	for kind, open := range map[string]func(name string) error{
		"git":    func(name string) error { s.Repo(name); return nil },
		"charts": func(name string) error { return s.Charts(name).load() },
	} {
		entries, err := os.ReadDir(s.folder(kind, ""))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			name, err := url.PathUnescape(entry.Name())
			if err == nil && entry.IsDir() {
				err = open(name)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// keep writes a file whole or not at all.
func keep(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(name+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}
