// Package sandbox is `tender dev`: a real kcp with a provider and two tenants, the
// controllers, and a local peer for each export to talk to, all on loopback.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/kcp-tender/tender/internal/replica"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/service"
)

const (
	// DefaultDir is the sandbox's folder unless the user names another.
	DefaultDir = ".tender"

	logFile = "tender.log"
	// setUpTimeout bounds all that follows kcp's start.
	setUpTimeout = 5 * time.Minute
)

// Options configure a sandbox.
type Options struct {
	// Dir holds all its state.
	Dir string
	// KCP names the kcp binary. When empty, one is found or built.
	KCP string
	// Shards is the number of kcp shards. With 0, a folder keeps its number and a new one gets 1.
	Shards int
	// Demo says whether to show each export at work, once the sandbox is ready.
	Demo bool
	// Serve runs the controllers until its context ends.
	Serve func(context.Context, service.Options) error
	// Out gets the Ready line, the demo and what to try next. Progress gets the rest.
	Out, Progress io.Writer
}

// A peer stands in for the outside system that one export talks to.
type peer interface {
	// export names the APIExport.
	export() string
	// start serves the peer on ports from s.folder, points the controllers at it through
	// options, and may add routes to s.control. It has s.atExit stop what it started.
	start(ctx context.Context, s *sandbox, options *service.Options) error
	// seed gives a new tenant its first objects, and waits until they work.
	seed(ctx context.Context, t *tenant) error
	// demo shows the export at work. It may have run before in these workspaces.
	demo(ctx context.Context, s *sandbox) error
	// suggestions are commands for a user who has the first tenant's kubeconfig.
	suggestions(s *sandbox) []suggestion
}

// newPeers lists every peer. An export that needs one adds it here.
func newPeers() []peer { return []peer{&marketPeer{}, registryPeer{}, &gitPeer{}, &runtimePeer{}} }

type sandbox struct {
	Options
	folder  *folder
	peers   []peer
	kcp     *kcp.Server
	tenants []*tenant
	control *http.ServeMux

	// fail ends the sandbox with an error.
	fail  context.CancelCauseFunc
	exits []func()
	// samples is the folder of the manifests that are suggested.
	samples string
}

// Run runs a sandbox until ctx ends, and leaves no process behind.
func Run(ctx context.Context, opts Options) error {
	folder, err := openFolder(opts.Dir, opts.Shards)
	if err != nil {
		return err
	}
	defer folder.close()

	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &sandbox{Options: opts, folder: folder, peers: newPeers(), control: http.NewServeMux(), fail: fail}
	defer s.exit()

	if err = s.start(running); err == nil {
		s.show(running)
		<-running.Done()
	}
	switch {
	case ctx.Err() != nil:
		fmt.Fprintf(s.Progress, "Stopping. Everything is kept in %s for the next start.\n", s.Dir)
		return nil
	case running.Err() != nil:
		return context.Cause(running)
	}
	return err
}

// atExit has stop called when the sandbox ends, before whatever was started earlier is stopped.
func (s *sandbox) atExit(stop func()) { s.exits = append(s.exits, stop) }

func (s *sandbox) exit() {
	for _, stop := range slices.Backward(s.exits) {
		stop()
	}
}

func (s *sandbox) start(ctx context.Context) error {
	ctx, err := s.logToFile(ctx)
	if err != nil {
		return err
	}
	if err := s.provideSamples(); err != nil {
		return err
	}
	if err := s.startKCP(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()

	options := service.DefaultOptions()
	// A kcp on a busy laptop stalls. No other replica waits for the Lease, and a restart takes it back by its name.
	options.ReplicaName, options.LeaseDuration = "dev", replica.LongestLease
	fmt.Fprintf(s.Progress, "Installing Tender in %s\n", providerPath)
	if options.Config, err = s.install(ctx); err != nil {
		return err
	}
	for _, peer := range s.peers {
		if err := peer.start(ctx, s, &options); err != nil {
			return fmt.Errorf("starting the peer of %s: %w", peer.export(), err)
		}
	}
	fmt.Fprintf(s.Progress, "Starting the controllers, which log to %s\n", s.folder.path(logFile))
	if err := s.startControllers(ctx, &options); err != nil {
		return err
	}
	for i, name := range tenantNames {
		fmt.Fprintf(s.Progress, "Setting up tenant %s\n", name)
		if err := s.addTenant(ctx, name, i); err != nil {
			return fmt.Errorf("setting up tenant %s: %w", name, err)
		}
	}
	if err := awaitReady(ctx, options.OpsListen); err != nil {
		return fmt.Errorf("waiting for the controllers: %w; see %s", err, s.folder.path(logFile))
	}
	return s.serveControl()
}

func (s *sandbox) logToFile(ctx context.Context) (context.Context, error) {
	file, err := os.OpenFile(s.folder.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	s.atExit(func() { file.Close() })
	logger := logr.FromSlogHandler(slog.NewTextHandler(file, nil))
	// client-go would otherwise write into the demo.
	klog.SetLogger(logger)
	return logr.NewContext(ctx, logger), nil
}

func (s *sandbox) startKCP(ctx context.Context) error {
	binary, err := kcp.Binary(ctx, s.KCP, s.Progress)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.Progress, "Starting %s, which takes about half a minute\n", binary)
	s.kcp, err = kcp.Start(ctx, kcp.Options{Binary: binary, Dir: s.folder.path("kcp"), Ports: s.folder.KCP, Progress: s.Progress})
	if err != nil {
		return err
	}
	stopped := make(chan struct{})
	s.atExit(func() { s.kcp.Stop(); close(stopped) })
	go func() {
		select {
		case err := <-s.kcp.Crashes():
			s.fail(err)
		case <-stopped:
		}
	}()
	return nil
}

func (s *sandbox) startControllers(ctx context.Context, options *service.Options) (err error) {
	if options.Listen, err = s.folder.address("provider"); err != nil {
		return err
	}
	if options.OpsListen, err = s.folder.address("ops"); err != nil {
		return err
	}
	options.PublicURL = "http://" + options.Listen
	options.EgressAllow = []string{"loopback"}

	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var serving sync.WaitGroup
	s.atExit(func() { stop(); serving.Wait() })
	serving.Go(func() {
		if err := s.Serve(ctx, *options); err != nil {
			s.fail(fmt.Errorf("running the controllers: %w", err))
		}
	})
	return nil
}

func awaitReady(ctx context.Context, ops string) error {
	return kcp.Retry(ctx, setUpTimeout, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+ops+"/readyz", nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(complaint(response))
		}
		return nil
	})
}
