// Package registry is a small container registry on loopback, for the sandbox
// and for tests. It lists tags and holds no images.
package registry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Options configure a Registry. With none it speaks plain HTTP and takes passwords by basic authentication.
type Options struct {
	// Tokens has every caller fetch a bearer token first, as Docker Hub does.
	Tokens bool
	// PageSize is the most tags on one page. 0 leaves that to the caller.
	PageSize int
	// Certificate makes the registry speak HTTPS.
	Certificate *Certificate
	// ClientCertificate is the one that callers must show.
	ClientCertificate *Certificate
}

// Registry is a running registry.
type Registry struct {
	options Options
	server  *http.Server
	host    string

	mu        sync.Mutex
	tags      map[view][]string // Sorted, and replaced rather than changed.
	passwords map[string]string
	tokens    map[string]string // The user behind each token.
	faults    map[string]Fault
	listings  map[string]int
}

// view is an image as one user sees it. The user is empty for a public image.
type view struct{ image, user string }

// Start starts a registry on a free port.
func Start(options Options) (*Registry, error) {
	config, err := options.tlsConfig()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Registry{
		options: options, host: listener.Addr().String(),
		tags: map[view][]string{}, passwords: map[string]string{}, tokens: map[string]string{},
		faults: map[string]Fault{}, listings: map[string]int{},
	}
	// Clients try HTTPS and plain HTTP in turn, so failed handshakes are no news.
	r.server = &http.Server{Handler: r.routes(), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	go func() { _ = r.server.Serve(listener) }()
	return r, nil
}

func (o Options) tlsConfig() (*tls.Config, error) {
	if o.Certificate == nil {
		if o.ClientCertificate != nil {
			return nil, errors.New("a registry that asks for a client certificate needs its own")
		}
		return nil, nil
	}
	pair, err := tls.X509KeyPair(o.Certificate.PEM, o.Certificate.KeyPEM)
	config := &tls.Config{Certificates: []tls.Certificate{pair}}
	if o.ClientCertificate != nil {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		config.ClientCAs.AppendCertsFromPEM(o.ClientCertificate.PEM)
	}
	return config, err
}

// Close stops the registry and breaks its connections.
func (r *Registry) Close() error { return r.server.Close() }

// Host returns the registry's HOST:PORT.
func (r *Registry) Host() string { return r.host }

// Push adds tags to a public image, and returns the image's full name.
func (r *Registry) Push(image string, tags ...string) string { return r.PushFor("", image, tags...) }

// PushFor adds tags that only one user sees, and returns the image's full name.
func (r *Registry) PushFor(user, image string, tags ...string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.Concat(r.tags[view{image, user}], tags)
	slices.Sort(all)
	r.tags[view{image, user}] = slices.Compact(all)
	return r.host + "/" + image
}

// Untag removes a tag from a public image.
func (r *Registry) Untag(image, tag string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := view{image: image}
	r.tags[key] = slices.DeleteFunc(slices.Clone(r.tags[key]), func(held string) bool { return held == tag })
}

// SetPassword adds a user, or changes a user's password.
func (r *Registry) SetPassword(user, password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passwords[user] = password
}

// Listings returns how often the first page of an image's tags was asked for.
func (r *Registry) Listings(image string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.listings[image]
}
