package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/agent"
	"github.com/kcp-tender/tender/internal/agent/account"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/cri"
	"github.com/kcp-tender/tender/test/framework"
)

var (
	idleAgent     = figure{"kcp writes of an idle agent", "at most 1 a minute"}
	writesPerHost = figure{"kcp writes in an ImageList's run", "at most 3 a host"}
)

func agentGroup(flags *flag.FlagSet) group {
	hosts := count(flags, "agent-hosts", 100, "hosts in an ImageList's run")
	idle := flags.Duration("agent-idle", 150*time.Second, "how long idle agents are watched")
	return group{name: "agent", figures: []figure{writesPerHost, idleAgent}, limit: 15 * time.Minute, run: func(ctx context.Context, b *bench) error {
		if *idle < 70*time.Second {
			return errors.New("-agent-idle must be at least 70s, or it may hold no heartbeat")
		}
		r := &rack{hosts: make([]*rackHost, *hosts)}
		defer r.stop()
		if err := r.start(ctx, b); err != nil {
			return err
		}
		if err := r.measureRun(ctx, b); err != nil {
			return err
		}
		return r.measureIdle(ctx, b, *idle)
	}}
}

// A rack is one tenant's agents. They run in this process, each under its own account and with its own made-up runtime.
type rack struct {
	hosts   []*rackHost
	kube    client.Client
	tender  *subject
	dir     string
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// A rackHost notes when its agent sent each write, whatever kcp answered.
type rackHost struct {
	runtime *cri.Runtime
	mu      sync.Mutex
	writes  []time.Time
}

func (h *rackHost) writesSince(start time.Time) []time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.writes), start.After)
}

type notedWrites struct {
	host *rackHost
	next http.RoundTripper
}

func (n notedWrites) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		n.host.mu.Lock()
		n.host.writes = append(n.host.writes, time.Now())
		n.host.mu.Unlock()
	}
	return n.next.RoundTrip(request)
}

func (r *rack) start(ctx context.Context, b *bench) error {
	ctx, r.cancel = context.WithCancel(ctx)
	tenants, err := b.tenants(ctx, eraserv1.GroupName, 1)
	if err != nil {
		return err
	}
	if r.kube, err = connect.Client(tenants[0].Config, eraserv1.AddToScheme); err != nil {
		return err
	}
	if r.tender, err = b.serve(ctx, "agent", eraserv1.GroupName); err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp("", "rack"); err != nil {
		return err
	}
	if err := each(ctx, "agents", len(r.hosts), parallel, func(_ context.Context, n int) error { return r.startHost(ctx, tenants[0], n) }); err != nil {
		return err
	}
	return await(ctx, time.Second, func() error {
		var list eraserv1.ImageHostList
		if err := r.kube.List(ctx, &list); err != nil {
			return err
		}
		if n := len(slices.DeleteFunc(list.Items, func(h eraserv1.ImageHost) bool { return h.Status.Heartbeat == nil })); n < len(r.hosts) {
			return fmt.Errorf("%d hosts have sent a heartbeat", n)
		}
		return nil
	})
}

func (r *rack) startHost(ctx context.Context, tenant *framework.Workspace, n int) error {
	options := agent.Options{Name: fmt.Sprint("host-", n)}
	options.Images.Socket = filepath.Join(r.dir, fmt.Sprint(n))
	kubeconfig, err := account.Account{Name: options.Name, Images: true}.Ensure(ctx, tenant.Config)
	if err != nil {
		return err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return err
	}
	host := &rackHost{}
	if host.runtime, err = cri.Start(options.Images.Socket, cri.Samples()); err != nil {
		return err
	}
	r.hosts[n], config.QPS = host, -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return notedWrites{host, next} })
	r.running.Go(func() {
		if err := agent.Run(ctx, config, options); err != nil {
			progress("%s: %v", options.Name, err)
		}
	})
	return nil
}

func (r *rack) stop() {
	r.cancel()
	r.running.Wait()
	for _, host := range r.hosts {
		if host != nil {
			host.runtime.Close()
		}
	}
	if r.tender != nil {
		r.tender.stop()
	}
	_ = os.RemoveAll(r.dir)
}

// providerWritesDuring counts the controller's writes while work runs.
func (r *rack) providerWritesDuring(ctx context.Context, work func() error) (int, error) {
	before, err := r.tender.metrics(ctx)
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := r.tender.metrics(ctx)
	return int(after.writes() + after.events() - before.writes() - before.events()), err
}

func (r *rack) measureRun(ctx context.Context, b *bench) error {
	list := &eraserv1.ImageList{ObjectMeta: metav1.ObjectMeta{Name: eraserv1.ListName}, Spec: eraserv1.ImageListSpec{Images: []string{eraserv1.Everything}}}
	start := time.Now()
	byProvider, err := r.providerWritesDuring(ctx, func() error {
		if err := r.kube.Create(ctx, list); err != nil {
			return err
		}
		return await(ctx, 100*time.Millisecond, func() error {
			if err := r.kube.Get(ctx, client.ObjectKeyFromObject(list), list); err != nil || list.Status.ObservedGeneration == list.Generation {
				return err
			}
			return errors.New("the run has not ended")
		})
	})
	if err != nil {
		return err
	}
	took, byAgents := time.Since(start), 0
	for _, host := range r.hosts {
		if host.runtime.Calls("RemoveImage") == 0 || int(list.Status.Success) != len(r.hosts) {
			return fmt.Errorf("not every host removed images: %+v", list.Status)
		}
		byAgents += len(host.writesSince(start))
	}
	perHost := float64(byProvider+byAgents) / float64(len(r.hosts))
	b.record(writesPerHost, perHost <= 3, "%d hosts in %s: %.2f writes a host, %d by the provider and %d by the agents",
		len(r.hosts), took.Round(100*time.Millisecond), perHost, byProvider, byAgents)
	return nil
}

func (r *rack) measureIdle(ctx context.Context, b *bench, window time.Duration) error {
	start := time.Now()
	byProvider, err := r.providerWritesDuring(ctx, func() error { return pause(ctx, window) })
	if err != nil {
		return err
	}
	total, closest := 0, window
	for _, host := range r.hosts {
		all, idle := host.writesSince(time.Time{}), len(host.writesSince(start))
		if idle == 0 {
			return errors.New("an agent sent no heartbeat")
		}
		total += idle
		for n := max(1, len(all)-idle); n < len(all); n++ {
			closest = min(closest, all[n].Sub(all[n-1]))
		}
	}
	b.record(idleAgent, closest >= time.Minute && byProvider == 0, "%d agents for %s: %d writes, each at least %s after the agent's last; %d by the provider",
		len(r.hosts), window, total, closest.Round(100*time.Millisecond), byProvider)
	return nil
}
