package fleet_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/deployer"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestAMistakeOrAnOutageLeavesWhatIsDeployed(t *testing.T) {
	s := begin(t, "ws-03")
	repo := s.gitRepo()
	s.reaches(s.push(files{
		"a/fleet.yaml": s.options("name: renamed"), "a/app.yaml": configMap("a", "1"),
		"b/fleet.yaml": s.options(""), "b/app.yaml": configMap("b", "1"),
	}), 2)

	s.push(files{"a/fleet.yaml": s.options("name: renamed\npausd: true"), "a/app.yaml": configMap("a", "2"), "b/app.yaml": configMap("b", "2")})
	s.says(fleetv1.ConditionAccepted, fleetv1.ReasonInvalidBundle, "a/fleet.yaml:3", "pausd", "paused")
	s.holds("ws-03", "b", "2")

	s.repo.SetFault(gitserver.Down)
	s.says(fleetv1.ConditionReady, fleetv1.ReasonSourceFailed)
	s.repo.SetFault(gitserver.None)
	s.edit(s.alice, repo, func() { repo.Spec.Paths = []string{"nowhere"} })
	s.says(fleetv1.ConditionAccepted, fleetv1.ReasonInvalidBundle, "no fleet.yaml or manifests")
	s.edit(s.alice, repo, func() { repo.Spec.Paths, repo.Spec.PollingInterval = nil, "1d" })
	s.says(fleetv1.ConditionReady, fleetv1.ReasonInvalidSpec, "spec.pollingInterval")
	require.Nil(t, s.stands("renamed", "ws-03", fleetv1.Ready).DeletionTimestamp)
	require.Equal(t, []string{"1", "2"}, []string{s.value("ws-03", "a"), s.value("ws-03", "b")})

	commit, err := s.repo.Remove("a")
	require.NoError(t, err)
	s.edit(s.alice, repo, func() { repo.Spec.PollingInterval = "1s" })
	s.reaches(commit, 1)
	framework.WaitGone(t, s.children["ws-03"].Client, &corev1.ConfigMap{ObjectMeta: s.meta("a")})
}

func TestARevisionIsFixedAndPollingCanBeTurnedOff(t *testing.T) {
	s := begin(t, "ws-04")
	first := s.push(files{"fleet.yaml": s.options(""), "app.yaml": configMap("app", "1")})
	require.NoError(t, s.repo.Tag("v1", first))
	second := s.push(files{"app.yaml": configMap("app", "2")})
	repo := s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.Revision, spec.DisablePolling = "v1", true })
	s.reaches(first, 1)
	s.edit(s.alice, repo, func() { repo.Spec.Revision = "" })
	s.reaches(second, 1)

	listings := s.repo.Requests().Listings
	third := s.push(files{"app.yaml": configMap("app", "3")})
	// The polls of another GitRepo measure the time in which this one would have polled too.
	clock := newSpace(t)
	clock.push(files{"app.yaml": configMap("app", "1")})
	clock.gitRepo()
	clock.awaitPolls(3)
	require.Equal(t, listings, s.repo.Requests().Listings)
	s.edit(s.alice, repo, func() { metav1.SetMetaDataAnnotation(&repo.ObjectMeta, fleetv1.RefreshAnnotation, "now") })
	s.reaches(third, 1)
}

// clusterWith creates a Cluster, and a Secret of the same name with its kubeconfig.
func (s space) clusterWith(name string, cfg *rest.Config, token string) *corev1.Secret {
	s.t.Helper()
	kubeconfig, err := deployer.Kubeconfig(cfg, token)
	require.NoError(s.t, err)
	secret := s.secret(name, map[string]string{fleetv1.KubeconfigKey: string(kubeconfig)})
	s.create(s.tenant, &fleetv1.Cluster{ObjectMeta: s.meta(name), Spec: fleetv1.ClusterSpec{KubeConfigSecret: name}})
	return secret
}

func (s space) clusterSays(name, kind, reason string, texts ...string) {
	s.t.Helper()
	framework.WaitFor(s.t, s.tenant.Client, &fleetv1.Cluster{ObjectMeta: s.meta(name)}, fmt.Sprint(kind, " is ", reason, texts), func(c *fleetv1.Cluster) bool {
		return has(c.Status.Conditions, c.Generation, kind, reason, texts...)
	})
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	server := httptest.NewTLSServer(handler)
	t.Cleanup(func() {
		_ = server.Config.Close()
		server.CloseClientConnections()
	})
	return server
}

func at(server *httptest.Server, path string) *rest.Config {
	return &rest.Config{Host: server.URL + path, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
}

func TestClustersThatHangHoldNoOtherUp(t *testing.T) {
	s := begin(t, "ws-05")
	hanging := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	// They are more than the workers that a workspace has, and sort before the one that answers.
	const dead = 17
	for i := range dead {
		s.clusterWith(fmt.Sprintf("dead-%02d", i), at(hanging, fmt.Sprintf("/%d", i)), "token")
	}
	commit := s.push(files{"fleet.yaml": s.options(""), "app.yaml": configMap("app", "1")})
	repo := s.gitRepo()
	counted := s.counts(commit, fleetv1.StateCounts{DesiredReady: dead + 1, Ready: 1, ErrApplied: dead})
	require.Equal(t, dead, counted.Status.Unavailable)
	s.stands("app", "dead-00", fleetv1.ErrApplied, "cannot reach")
	s.clusterSays("dead-00", fleetv1.ConditionReady, fleetv1.ReasonClusterUnreachable)
	s.remove(s.alice, repo)
}

func TestAClusterThatGoesDownCountsAsUnavailable(t *testing.T) {
	s := begin(t, "ws-08")
	child := s.children["ws-07"]
	address, err := url.Parse(child.Config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(child.Config))
	require.NoError(t, err)
	var down atomic.Bool
	front := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	})
	setDown := func(is bool) {
		down.Store(is)
		front.CloseClientConnections()
	}
	secret := s.clusterWith("flaky", at(front, ""), deploying.NewAccount(t, child).Token)
	repo := s.gitRepo()
	s.reaches(s.push(files{"fleet.yaml": s.options("rolloutStrategy: {maxUnavailable: 1}"), "app.yaml": configMap("app", "1")}), 2)

	setDown(true)
	s.stands("app", "flaky", fleetv1.NotReady, "cannot reach")
	second := s.push(files{"app.yaml": configMap("app", "2")})
	s.counts(second, fleetv1.StateCounts{DesiredReady: 2, ErrApplied: 1, OutOfSync: 1})
	require.Equal(t, "1", s.value("ws-08", "app"))
	setDown(false)
	s.reaches(second, 2)

	s.remove(s.alice, secret)
	s.clusterSays("flaky", fleetv1.ConditionProcessed, fleetv1.ReasonCredentialsUnusable)
	s.remove(s.alice, repo)
	require.Equal(t, []string{"2", "absent"}, []string{s.value("ws-07", "app"), s.value("ws-08", "app")})
}
