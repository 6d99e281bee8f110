// Package applicationset_test proves ApplicationSet, and what an AppProject reports, on a real kcp.
package applicationset_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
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

func TestMain(m *testing.M) { framework.Main(m) }

// world is a running provider, a Git server and two tenants. Alice can deploy into her own workspace.
type world struct {
	replica    *framework.Replica
	git        *gitserver.Server
	alice, bob *framework.Workspace
}

var sharedWorld = sync.OnceValues(func() (w world, err error) {
	ctx := context.Background()
	if w.git, err = gitserver.Start(gitserver.Options{}); err != nil {
		return w, err
	}
	framework.OnClose(w.git.Close)
	provider, err := framework.CreateProvider(ctx, framework.WithExports(argov1.GroupName), framework.WithScheme(argov1.AddToScheme))
	if err != nil {
		return w, err
	}
	if w.alice, err = provider.CreateTenant(ctx); err != nil {
		return w, err
	}
	if w.bob, err = provider.CreateTenant(ctx); err != nil {
		return w, err
	}
	if _, err = deploying.CreateAccount(ctx, w.alice); err != nil {
		return w, err
	}
	w.replica, err = provider.Serve(ctx)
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
	t      *testing.T
	client client.Client
	name   string
	repo   *gitserver.Repo
}

// begin makes a test parallel, and gives it a space of Alice's.
func begin(t *testing.T) space {
	t.Helper()
	t.Parallel()
	return newSpace(t, shared(t).alice)
}

func newSpace(t *testing.T, workspace *framework.Workspace) space {
	t.Helper()
	return namedSpace(t, workspace, "test-"+strings.ToLower(rand.Text()[:8]))
}

func namedSpace(t *testing.T, workspace *framework.Workspace, name string) space {
	t.Helper()
	require.NoError(t, client.IgnoreAlreadyExists(workspace.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})))
	return space{t, workspace.Client, name, shared(t).git.Repo(name)}
}

func (s space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name}
}

// json reads YAML in which $NS and $REPO stand for the space's.
func (s space) json(text string) []byte {
	s.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(strings.NewReplacer("$NS", s.name, "$REPO", s.repo.URL()).Replace(text)))
	require.NoError(s.t, err)
	return data
}

// create stores an object of Argo CD's as kubectl would, without the Go types.
func (s space) create(kind, name, spec string) {
	s.t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(s.t, obj.UnmarshalJSON(fmt.Appendf(nil,
		`{"apiVersion": "argoproj.io/v1alpha1", "kind": %q, "metadata": {"namespace": %q, "name": %q}, "spec": %s}`, kind, s.name, name, s.json(spec))))
	require.NoError(s.t, s.client.Create(s.t.Context(), obj, client.FieldValidation(metav1.FieldValidationStrict)))
}

func (s space) set(name, spec string) *argov1.ApplicationSet {
	s.t.Helper()
	s.create("ApplicationSet", name, spec)
	return &argov1.ApplicationSet{ObjectMeta: s.meta(name)}
}

// inert ends the spec of a set whose Applications never deploy, for their project does not exist.
func inert(metadata string) string {
	return `
syncPolicy: {preserveResourcesOnDeletion: true}
template:
  metadata: ` + metadata + `
  spec: {project: absent, destination: {name: in-cluster}, source: {repoURL: "$REPO-unused", helm: {valuesObject: {gone: null, z: 1.0, a: "<"}}}}`
}

func (s space) patch(obj client.Object, mergePatch string) {
	s.t.Helper()
	require.NoError(s.t, s.client.Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, s.json(mergePatch))))
}

func (s space) commit(files gitserver.Files) string {
	s.t.Helper()
	commit, err := s.repo.Commit(files)
	require.NoError(s.t, err)
	return commit
}

// refresh has a set look at Git, and waits until it has.
func (s space) refresh(set *argov1.ApplicationSet) {
	s.t.Helper()
	s.patch(set, `metadata: {annotations: {argocd.argoproj.io/application-set-refresh: "true"}}`)
	s.await(set.Name, "the refresh is answered", func(set *argov1.ApplicationSet) bool {
		return set.Annotations[argov1.AnnotationApplicationSetRefresh] == ""
	})
}

// waitFor reads into a new object each time, so that no entry of a map outlives its removal.
func waitFor[T any, P interface {
	*T
	client.Object
}](s space, name, what string, done func(P) bool) (obj P) {
	s.t.Helper()
	framework.Eventually(s.t, name+": "+what, func(ctx context.Context) error {
		obj = new(T)
		if err := s.client.Get(ctx, client.ObjectKey{Namespace: s.name, Name: name}, obj); err != nil || done(obj) {
			return err
		}
		obj.SetManagedFields(nil)
		seen, _ := yaml.Marshal(obj)
		return fmt.Errorf("last seen as\n%s", seen)
	})
	return obj
}

func (s space) await(name, what string, done func(*argov1.ApplicationSet) bool) *argov1.ApplicationSet {
	s.t.Helper()
	return waitFor(s, name, what, done)
}

func (s space) app(name, what string, done func(*argov1.Application) bool) *argov1.Application {
	s.t.Helper()
	return waitFor(s, name, what, done)
}

func conditionOf(set *argov1.ApplicationSet, conditionType argov1.ApplicationSetConditionType) argov1.ApplicationSetCondition {
	for _, condition := range set.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return argov1.ApplicationSetCondition{}
}

// reaches waits for a reason and a text in ErrorOccurred, for the present spec, and checks the other conditions against it.
func (s space) reaches(set *argov1.ApplicationSet, reason, text string) *argov1.ApplicationSet {
	s.t.Helper()
	set = s.await(set.Name, reason+" "+text, func(set *argov1.ApplicationSet) bool {
		failure := conditionOf(set, "ErrorOccurred")
		return set.Status.ObservedGeneration == set.Generation && failure.Reason == reason && strings.Contains(failure.Message, text)
	})
	require.Equal(s.t, map[string]string{
		"ApplicationSetUpToDate":               "False True True",
		"ApplicationValidationError":           "True True False",
		"ApplicationGenerationFromParamsError": "True False False",
		"RenderTemplateParamsError":            "True False False",
	}[reason], fmt.Sprint(conditionOf(set, "ErrorOccurred").Status, " ", conditionOf(set, "ParametersGenerated").Status, " ", conditionOf(set, "ResourcesUpToDate").Status))
	return set
}

// apps returns the namespace's Applications by name.
func (s space) apps(ctx context.Context) (map[string]*argov1.Application, error) {
	var list argov1.ApplicationList
	err := s.client.List(ctx, &list, client.InNamespace(s.name))
	apps := map[string]*argov1.Application{}
	for i, app := range list.Items {
		apps[app.Name] = &list.Items[i]
	}
	return apps, err
}

// has waits until the namespace has just these Applications.
func (s space) has(names ...string) (apps map[string]*argov1.Application) {
	s.t.Helper()
	framework.Eventually(s.t, fmt.Sprint("the Applications are ", names), func(ctx context.Context) (err error) {
		if apps, err = s.apps(ctx); err != nil {
			return err
		}
		if len(apps) != len(names) || slices.ContainsFunc(names, func(name string) bool { return apps[name] == nil }) {
			return fmt.Errorf("they are %v", slices.Sorted(maps.Keys(apps)))
		}
		return nil
	})
	return apps
}

// stillHas requires that these very Applications exist now, and that none is being deleted.
func (s space) stillHas(before map[string]*argov1.Application) {
	s.t.Helper()
	apps, err := s.apps(s.t.Context())
	require.NoError(s.t, err)
	for name, app := range before {
		require.Contains(s.t, apps, name)
		require.Equal(s.t, app.UID, apps[name].UID)
		require.Nil(s.t, apps[name].DeletionTimestamp)
	}
}

func (s space) secret(name, secretType string, labels, data map[string]string) *corev1.Secret {
	s.t.Helper()
	secret := &corev1.Secret{ObjectMeta: s.meta(name), StringData: data}
	secret.Labels = map[string]string{"argocd.argoproj.io/secret-type": secretType}
	maps.Copy(secret.Labels, labels)
	require.NoError(s.t, s.client.Create(s.t.Context(), secret))
	return secret
}

func configMap(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}", name, value)
}

func (s space) deployed(name, value string) {
	s.t.Helper()
	waitFor(s, name, "it has the value "+value, func(c *corev1.ConfigMap) bool { return c.Data["value"] == value })
}
