// Package argo_test proves Applications on a real kcp, with a Git server on loopback.
package argo_test

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestMain(m *testing.M) {
	// These tests spend their time in the pauses between waves and retries, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "5")
	framework.Main(m)
}

var onlyArgo = []framework.Option{framework.WithExports(argov1.GroupName), framework.WithScheme(argov1.AddToScheme)}

// world is a running provider, two of its tenants, and a Git server. Each test has a namespace and a repository of its own.
type world struct {
	provider   *framework.Provider
	replica    *framework.Replica
	alice, bob *framework.Workspace
	accounts   map[*framework.Workspace]*deploying.Account
	git        *gitserver.Server
}

var sharedGit = sync.OnceValues(func() (*gitserver.Server, error) {
	server, err := gitserver.Start(gitserver.Options{SSH: true})
	if err == nil {
		framework.OnClose(server.Close)
	}
	return server, err
})

var sharedWorld = sync.OnceValues(func() (w world, err error) {
	ctx := context.Background()
	if w.git, err = sharedGit(); err != nil {
		return w, err
	}
	if w.provider, err = framework.CreateProvider(ctx, onlyArgo...); err != nil {
		return w, err
	}
	w.accounts = map[*framework.Workspace]*deploying.Account{}
	for _, tenant := range []**framework.Workspace{&w.alice, &w.bob} {
		if *tenant, err = w.provider.CreateTenant(ctx); err != nil {
			return w, err
		}
		if w.accounts[*tenant], err = deploying.CreateAccount(ctx, *tenant); err != nil {
			return w, err
		}
	}
	if err := deploying.CreateWorkloads(ctx, w.alice); err != nil {
		return w, err
	}
	w.replica, err = w.provider.Serve(ctx)
	return w, err
})

func shared(t *testing.T) world {
	t.Helper()
	w, err := sharedWorld()
	require.NoError(t, err)
	return w
}

// space is a namespace in a tenant's workspace, and a repository of the same name.
type space struct {
	t         *testing.T
	workspace *framework.Workspace
	client    client.Client
	name      string
	repo      *gitserver.Repo
}

// begin makes a test parallel, and gives it a space of Alice's.
func begin(t *testing.T) space {
	t.Helper()
	t.Parallel()
	return newSpace(t, shared(t).alice)
}

func newSpace(t *testing.T, workspace *framework.Workspace) space {
	t.Helper()
	git, err := sharedGit()
	require.NoError(t, err)
	name := "test-" + strings.ToLower(rand.Text()[:8])
	return space{t: t, name: name, repo: git.Repo(name)}.in(workspace)
}

// in returns the space of the same name in a workspace.
func (s space) in(workspace *framework.Workspace) space {
	s.t.Helper()
	s.workspace, s.client = workspace, workspace.Client
	s.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}})
	return s
}

func (s space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name}
}

func (s space) create(obj client.Object) {
	s.t.Helper()
	require.NoError(s.t, s.client.Create(s.t.Context(), obj))
}

// expand fills in <ns> and <repo>.
func (s space) expand(text string) string {
	return strings.NewReplacer("<ns>", s.name, "<repo>", s.repo.URL()).Replace(text)
}

func (s space) parse(manifest string) *unstructured.Unstructured {
	s.t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(s.t, yaml.Unmarshal([]byte(s.expand(manifest)), obj))
	obj.SetNamespace(s.name)
	return obj
}

// put creates an object in the space.
func (s space) put(manifest string) *unstructured.Unstructured {
	s.t.Helper()
	obj := s.parse(manifest)
	s.create(obj)
	return obj
}

// patch sends a merge patch that is written in YAML.
func (s space) patch(obj client.Object, patch string) {
	s.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(s.expand(patch)))
	require.NoError(s.t, err)
	require.NoError(s.t, s.client.Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, data)))
}

func (s space) secret(name, kind string, data map[string]string) *corev1.Secret {
	s.t.Helper()
	secret := &corev1.Secret{ObjectMeta: s.meta(name), StringData: data}
	secret.Labels = map[string]string{"argocd.argoproj.io/secret-type": kind}
	s.create(secret)
	return secret
}

type files = gitserver.Files

// commit makes the repository hold exactly these files.
func (s space) commit(content files) string {
	s.t.Helper()
	expanded := files{"README": "Keeps the repository from being empty."}
	for name, text := range content {
		expanded[name] = s.expand(text)
	}
	commit, err := s.repo.Apply(gitserver.Change{Files: expanded, Replace: true})
	require.NoError(s.t, err)
	return commit
}

// manifest has annotations of argocd.argoproj.io, each written key=value.
func manifest(apiVersion, kind, name, body string, annotations ...string) string {
	var quoted []string
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		quoted = append(quoted, fmt.Sprintf("argocd.argoproj.io/%s: %q", key, value))
	}
	field := "name"
	if strings.HasSuffix(name, "-") {
		field = "generateName"
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata:\n  %s: %s\n  annotations: {%s}\n%s\n", apiVersion, kind, field, name, strings.Join(quoted, ", "), body)
}

func configMap(name, value string, annotations ...string) string {
	return manifest("v1", "ConfigMap", name, fmt.Sprintf("data: {value: %q}", value), annotations...)
}

func job(name string, annotations ...string) string {
	return manifest("batch/v1", "Job", name, "spec: {template: {spec: {containers: [{name: run, image: 'run:1'}]}}}", annotations...)
}

func deployment(name, image string, annotations ...string) string {
	return manifest("apps/v1", "Deployment", name, "spec: {replicas: 2, template: {spec: {containers: [{name: web, image: '"+image+"'}]}}}", annotations...)
}

// live returns the object that a manifest names, or nil.
func (s space) live(manifest string) *unstructured.Unstructured {
	s.t.Helper()
	obj := s.parse(manifest)
	if err := s.client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), obj); err != nil {
		require.NoError(s.t, client.IgnoreNotFound(err))
		return nil
	}
	return obj
}

// values returns the value of each ConfigMap in the space that has one.
func (s space) values() map[string]string {
	s.t.Helper()
	var list corev1.ConfigMapList
	require.NoError(s.t, s.client.List(s.t.Context(), &list, client.InNamespace(s.name)))
	values := map[string]string{}
	for _, item := range list.Items {
		if value, set := item.Data["value"]; set && item.DeletionTimestamp == nil {
			values[item.Name] = value
		}
	}
	return values
}

type values = map[string]string

func (s space) holds(want values) {
	s.t.Helper()
	require.Equal(s.t, want, s.values())
}

func (s space) setValue(name, value string) {
	s.t.Helper()
	s.patch(&corev1.ConfigMap{ObjectMeta: s.meta(name)}, fmt.Sprintf("data: {value: %q}", value))
}

// awaitEvent waits for an Event in the space, and returns the messages of all.
func (s space) awaitEvent(reason, text string) (messages string) {
	s.t.Helper()
	framework.Eventually(s.t, "there is an Event "+reason, func(ctx context.Context) error {
		var events corev1.EventList
		err := s.client.List(ctx, &events, client.InNamespace(s.name))
		found := false
		messages = ""
		for _, event := range events.Items {
			messages += event.Reason + ": " + event.Message + "\n"
			found = found || event.Reason == reason && strings.Contains(event.Message, text)
		}
		if err == nil && !found {
			err = fmt.Errorf("there are only\n%s", messages)
		}
		return err
	})
	return messages
}
