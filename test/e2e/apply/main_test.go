// Package apply_test proves the delivery engine's targets, applies and deployer on a real kcp.
package apply_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestMain(m *testing.M) { framework.Main(m) }

const manager = "test-manager"

type destination struct {
	*framework.Workspace
	account *deploying.Account
}

var sharedDestination = sync.OnceValues(func() (*destination, error) {
	ctx := context.Background()
	ws, err := framework.CreateWorkspace(ctx)
	if err != nil {
		return nil, err
	}
	account, err := deploying.CreateAccount(ctx, ws)
	if err != nil {
		return nil, err
	}
	return &destination{ws, account}, deploying.CreateWorkloads(ctx, ws)
})

// A site is one test's namespace in the shared workspace, and its own Targets.
type site struct {
	*destination
	t         *testing.T
	namespace string
	targets   *target.Targets
	target    *target.Target
	// calls counts the follower's callbacks.
	calls atomic.Int32
}

func newSite(t *testing.T) *site {
	t.Parallel()
	shared, err := sharedDestination()
	require.NoError(t, err)
	loopback, err := egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	s := &site{destination: shared, t: t, namespace: "test-" + strings.ToLower(rand.Text()[:8])}
	s.targets = target.New(target.Options{Egress: egress.New(egress.Options{Allow: loopback}), Home: shared.Config})
	t.Cleanup(s.targets.Close)
	s.use(s.targets.Own(shared.Cluster.String(), shared.account.Token))
	require.NoError(t, s.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}))
	return s
}

func (s *site) use(credentials target.Credentials) {
	var err error
	s.target, err = s.targets.Get(s.Cluster.String(), credentials)
	require.NoError(s.t, err)
}

// object returns an object in the site's namespace. kind is written like "apps/v1 Deployment".
func (s *site) object(kind, name, fields string) *unstructured.Unstructured {
	apiVersion, kind, _ := strings.Cut(kind, " ")
	obj := &unstructured.Unstructured{}
	require.NoError(s.t, yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", apiVersion, kind, fields), obj))
	obj.SetNamespace(s.namespace)
	obj.SetName(name)
	return obj
}

func (s *site) configMap(name, fields string) *unstructured.Unstructured {
	return s.object("v1 ConfigMap", name, fields)
}

func (s *site) tryFollow(interest target.Interest) (target.Live, error) {
	return s.target.Follow(s.t.Context(), "app", interest, func() { s.calls.Add(1) })
}

func (s *site) follow(interest target.Interest) target.Live {
	s.t.Helper()
	live, err := s.tryFollow(interest)
	require.NoError(s.t, err)
	return live
}

func interestIn(objects ...*unstructured.Unstructured) target.Interest {
	return target.Interest{Objects: target.RefsOf(objects)}
}

func (s *site) live(obj *unstructured.Unstructured) *unstructured.Unstructured {
	s.t.Helper()
	live, err := s.target.Get(s.t.Context(), target.RefOf(obj))
	require.NoError(s.t, err)
	return live
}

func (s *site) try(desired *unstructured.Unstructured, options apply.Options) apply.Outcome {
	s.t.Helper()
	options.Manager = manager
	return apply.One(s.t.Context(), s.target, apply.Change{Desired: desired, Live: s.live(desired), Options: options})
}

func (s *site) apply(desired *unstructured.Unstructured, options apply.Options) apply.Outcome {
	s.t.Helper()
	outcome := s.try(desired, options)
	require.NoError(s.t, outcome.Err)
	return outcome
}

func (s *site) diff(desired *unstructured.Unstructured) string {
	s.t.Helper()
	d, err := apply.Compare(desired, s.live(desired), apply.CompareOptions{Manager: manager})
	require.NoError(s.t, err)
	return d.Unified()
}

// edit changes an object as someone else.
func (s *site) edit(obj *unstructured.Unstructured, mergePatch string) {
	s.t.Helper()
	require.NoError(s.t, s.Client.Patch(s.t.Context(), obj.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(mergePatch))))
}

// hears makes a change, and then looks only when the follower is called, as a controller does, until done is true.
func (s *site) hears(what string, interest target.Interest, change func(), done func(target.Live, error) bool) {
	s.t.Helper()
	heard := s.calls.Load()
	change()
	framework.Eventually(s.t, "the follower hears that "+what, func(context.Context) error {
		calls := s.calls.Load()
		if calls == heard {
			return fmt.Errorf("it was called %d times, and not again", calls)
		}
		heard = calls
		if live, err := s.tryFollow(interest); !done(live, err) {
			return fmt.Errorf("it saw %v, %w", live, err)
		}
		return nil
	})
}

// A wire is a loopback proxy to the workspace, which counts requests and can be cut.
type wire struct {
	server *httptest.Server
	isCut  atomic.Bool
	// requests counts all but watches, and watches those that are open.
	requests, watches atomic.Int32
}

// throughWire makes the site's target reach the workspace as a foreign cluster.
func (s *site) throughWire() *wire {
	upstream, err := url.Parse(s.Config.Host)
	require.NoError(s.t, err)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream) }, FlushInterval: -1,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(s.Config))
	require.NoError(s.t, err)
	w := &wire{}
	w.server = httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		switch {
		case w.isCut.Load():
			panic(http.ErrAbortHandler)
		case r.URL.Query().Has("watch"):
			w.watches.Add(1)
			defer w.watches.Add(-1)
		default:
			w.requests.Add(1)
		}
		proxy.ServeHTTP(reply, r)
	}))
	s.t.Cleanup(func() {
		s.targets.Close()
		w.server.CloseClientConnections()
		w.server.Close()
	})
	s.use(target.Credentials{Server: w.server.URL, Token: s.account.Token})
	framework.Eventually(s.t, "the wire answers", func(ctx context.Context) error {
		_, err := s.target.Version(ctx)
		return err
	})
	return w
}

func (w *wire) awaitWatches(t *testing.T, count int32) {
	t.Helper()
	framework.Eventually(t, fmt.Sprintf("%d watches are open", count), func(context.Context) error {
		if open := w.watches.Load(); open != count {
			return fmt.Errorf("%d are", open)
		}
		return nil
	})
}
