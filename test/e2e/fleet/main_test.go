// Package fleet_test proves the export fleet.cattle.io on a real kcp.
package fleet_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleetcluster"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestMain(m *testing.M) { framework.Main(m) }

// workloads is the one child that serves Deployments and Jobs.
const workloads = "ws-06"

// world is a running provider and two tenants. Alice has twelve registered children, which all tests deploy to.
type world struct {
	replica    *framework.Replica
	git        *gitserver.Server
	alice, bob *framework.Workspace
	children   map[string]*framework.Workspace
}

func allChildren() (names []string) {
	for i := range 12 {
		names = append(names, fmt.Sprintf("ws-%02d", i+1))
	}
	return names
}

var sharedWorld = sync.OnceValues(func() (w world, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*framework.Patience)
	defer cancel()
	provider, err := framework.CreateProvider(ctx, framework.WithExports(fleetv1.GroupName), framework.WithScheme(fleetv1.AddToScheme))
	if err != nil {
		return w, err
	}
	if w.alice, err = provider.CreateTenant(ctx); err != nil {
		return w, err
	}
	var group errgroup.Group
	group.SetLimit(4)
	group.Go(func() (err error) {
		w.bob, err = provider.CreateTenant(ctx)
		return err
	})
	var mu sync.Mutex
	w.children = map[string]*framework.Workspace{}
	for _, name := range allChildren() {
		group.Go(func() error {
			child, err := framework.CreateWorkspace(ctx, framework.Under(w.alice), framework.Named(name))
			if err == nil && name == workloads {
				err = deploying.CreateWorkloads(ctx, child)
			}
			mu.Lock()
			defer mu.Unlock()
			w.children[name] = child
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return w, err
	}
	if _, err := fleetcluster.Register(ctx, w.alice.Config, fleetcluster.Options{Namespace: fleetcluster.DefaultNamespace}); err != nil {
		return w, err
	}
	if w.git, err = gitserver.Start(gitserver.Options{}); err != nil {
		return w, err
	}
	framework.OnClose(w.git.Close)
	w.replica, err = provider.Serve(ctx)
	return w, err
})

// space is a namespace of a tenant's, with a repository. Its bundles deploy to a namespace of the same name.
type space struct {
	world
	t      *testing.T
	tenant *framework.Workspace
	name   string
	repo   *gitserver.Repo
}

// begin makes a test parallel, and gives it a space of Alice's with a Cluster for each of the children named.
func begin(t *testing.T, children ...string) space {
	t.Helper()
	t.Parallel()
	s := newSpace(t)
	for _, child := range children {
		s.cluster(child)
	}
	return s
}

func newSpace(t *testing.T) space {
	t.Helper()
	w, err := sharedWorld()
	require.NoError(t, err)
	name := "test-" + strings.ToLower(rand.Text()[:8])
	s := space{w, t, w.alice, name, w.git.Repo(name)}
	s.create(s.tenant, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	return s
}

func (s space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name}
}

func (s space) create(in *framework.Workspace, objects ...client.Object) {
	s.t.Helper()
	for _, obj := range objects {
		require.NoError(s.t, in.Client.Create(s.t.Context(), obj))
	}
}

// edit stores what change does to obj.
func (s space) edit(in *framework.Workspace, obj client.Object, change func()) {
	s.t.Helper()
	before, _ := obj.DeepCopyObject().(client.Object)
	change()
	require.NoError(s.t, in.Client.Patch(s.t.Context(), obj, client.MergeFrom(before)))
}

// remove deletes obj, and waits until it is gone.
func (s space) remove(in *framework.Workspace, obj client.Object) {
	s.t.Helper()
	require.NoError(s.t, in.Client.Delete(s.t.Context(), obj))
	framework.WaitGone(s.t, in.Client, obj)
}

func (s space) cluster(child string) {
	s.t.Helper()
	s.create(s.tenant, &fleetv1.Cluster{
		ObjectMeta: s.meta(child),
		Spec:       fleetv1.ClusterSpec{KubeConfigSecret: child + "-kubeconfig", KubeConfigSecretNamespace: fleetcluster.DefaultNamespace},
	})
}

func (s space) secret(name string, data map[string]string) *corev1.Secret {
	s.t.Helper()
	secret := &corev1.Secret{ObjectMeta: s.meta(name), StringData: data}
	s.create(s.tenant, secret)
	return secret
}
