package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/url"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// DrainTimeout is how long calls in flight may take to finish. Requesters wait ten seconds.
const DrainTimeout = 12 * time.Second

// servers are the listeners of a process.
type servers struct {
	listeners []net.Listener
	serving   []*http.Server
}

func (s *servers) open(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		s.listeners = append(s.listeners, listener)
	}
	return listener, err
}

func (s *servers) serve(ctx context.Context, listener net.Listener, server *http.Server, failed chan<- error) {
	server.ReadHeaderTimeout = 5 * time.Second
	server.IdleTimeout = 2 * time.Minute
	server.MaxHeaderBytes = 16 << 10
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	// Strangers' broken connections are no fault of ours.
	server.ErrorLog = slog.NewLogLogger(logr.ToSlogHandler(log.FromContext(ctx)), slog.LevelDebug)
	s.serving = append(s.serving, server)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed <- fmt.Errorf("serving on %s: %w", listener.Addr(), err)
		}
	}()
}

func (s *servers) servePublic(ctx context.Context, listener net.Listener, env *Env, failed chan<- error) error {
	if env.TLSCertFile != "" {
		certificate, err := certwatcher.New(env.TLSCertFile, env.TLSKeyFile)
		if err != nil {
			return fmt.Errorf("--tls-cert-file: %w", err)
		}
		go func() {
			if err := certificate.Start(ctx); err != nil {
				log.FromContext(ctx).Error(err, "Cannot follow the certificate; restart after each renewal")
			}
		}()
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: certificate.GetCertificate, MinVersion: tls.VersionTLS12})
	}
	log.FromContext(ctx).Info("Answering calls", "address", listener.Addr().String(), "publicURL", env.PublicURL)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if env.isStopping() {
			// A caller that kept the connection would lose the call that crosses our closing it.
			w.Header().Set("Connection", "close")
		}
		env.public.ServeHTTP(w, r)
	})
	s.serve(ctx, listener, &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}, failed)
	return nil
}

func (s *servers) serveOps(ctx context.Context, env *Env, healthy func() error, failed chan<- error) error {
	if env.OpsListen == "" {
		return nil
	}
	listener, err := s.open(env.OpsListen)
	if err != nil {
		return fmt.Errorf("--ops-listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(healthy))
	mux.Handle("GET /readyz", probe(env.ready))
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	if env.Pprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	s.serve(ctx, listener, &http.Server{Handler: mux}, failed)
	return nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// shutDown lets calls in flight finish, then closes everything.
func (s *servers) shutDown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, DrainTimeout)
	defer cancel()
	for _, server := range s.serving {
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
}

// publicURL returns the URL that callers use, which by default is that of the listener itself.
func publicURL(options Options, listening net.Addr) (string, error) {
	if options.PublicURL == "" {
		if tcp, ok := listening.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
			return "", fmt.Errorf("it is needed, since %s is no address that callers can use", options.Listen)
		}
		if options.TLSCertFile != "" {
			return "https://" + listening.String(), nil
		}
		return "http://" + listening.String(), nil
	}
	trimmed := strings.TrimRight(options.PublicURL, "/")
	u, err := url.Parse(trimmed)
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Host == "" || trimmed != u.Scheme+"://"+u.Host {
		return "", fmt.Errorf("%q is not a scheme and a host alone, such as https://tender.example.com", options.PublicURL)
	}
	return trimmed, nil
}
