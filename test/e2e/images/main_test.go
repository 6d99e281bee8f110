// Package images_test proves the export image.toolkit.fluxcd.io on a real kcp.
package images_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/apis/image/v1beta1"
	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images/readiness"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/test/framework"
)

func TestMain(m *testing.M) { framework.Main(m) }

var onlyImages = []framework.Option{
	framework.WithExports(imagev1.GroupName), framework.WithScheme(imagev1.AddToScheme, v1beta1.AddToScheme),
}

// world is a running provider and two of its tenants, in whose workspaces each test has namespaces of its own.
type world struct {
	provider   *framework.Provider
	alice, bob *framework.Workspace
}

var sharedWorld = sync.OnceValues(func() (w world, err error) {
	ctx := context.Background()
	if w.provider, err = framework.CreateProvider(ctx, onlyImages...); err != nil {
		return w, err
	}
	if w.alice, err = w.provider.CreateTenant(ctx); err != nil {
		return w, err
	}
	if w.bob, err = w.provider.CreateTenant(ctx); err != nil {
		return w, err
	}
	_, err = w.provider.Serve(ctx)
	return w, err
})

func shared(t *testing.T) world {
	t.Helper()
	w, err := sharedWorld()
	require.NoError(t, err)
	return w
}

// begin makes a test parallel, and gives it a namespace of Alice's and a registry.
func begin(t *testing.T) (space, *registry.Registry) {
	t.Helper()
	t.Parallel()
	return newSpace(t, shared(t).alice), newRegistry(t, registry.Options{})
}

func newRegistry(t *testing.T, options registry.Options) *registry.Registry {
	t.Helper()
	r, err := registry.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// space is a namespace in a tenant's workspace.
type space struct {
	t         *testing.T
	workspace *framework.Workspace
	client    client.Client
	name      string
}

func newSpace(t *testing.T, workspace *framework.Workspace) space {
	t.Helper()
	return namedSpace(t, workspace, "test-"+strings.ToLower(rand.Text()[:8]))
}

func namedSpace(t *testing.T, workspace *framework.Workspace, name string) space {
	t.Helper()
	require.NoError(t, workspace.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return space{t, workspace, workspace.Client, name}
}

func (s space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name}
}

func create[T client.Object](s space, obj T) T {
	s.t.Helper()
	require.NoError(s.t, s.client.Create(s.t.Context(), obj))
	return obj
}

// edit stores what change does to obj.
func (s space) edit(obj client.Object, change func()) {
	s.t.Helper()
	before, _ := obj.DeepCopyObject().(client.Object)
	change()
	require.NoError(s.t, s.client.Patch(s.t.Context(), obj, client.MergeFrom(before)))
}

type repositorySpec = imagev1.ImageRepositorySpec

// repository creates one that, unless spec says otherwise, is not scanned again during the test.
func (s space) repository(name string, spec repositorySpec) *imagev1.ImageRepository {
	s.t.Helper()
	if spec.Interval == "" {
		spec.Interval = "1h"
	}
	return create(s, &imagev1.ImageRepository{ObjectMeta: s.meta(name), Spec: spec})
}

func (s space) policy(name string, of *imagev1.ImageRepository, ranking imagev1.Ranking, filter *imagev1.TagFilter) *imagev1.ImagePolicy {
	s.t.Helper()
	reference := imagev1.RepositoryReference{Name: of.Name}
	if of.Namespace != s.name {
		reference.Namespace = of.Namespace
	}
	return create(s, &imagev1.ImagePolicy{
		ObjectMeta: s.meta(name),
		Spec:       imagev1.ImagePolicySpec{ImageRepositoryRef: reference, Policy: ranking, FilterTags: filter},
	})
}

func semver(within string) imagev1.Ranking {
	return imagev1.Ranking{SemVer: &imagev1.SemVerRanking{Range: within}}
}

func named(name string) *imagev1.LocalReference { return &imagev1.LocalReference{Name: name} }

func dockerConfig(host, user, password string) map[string][]byte {
	return map[string][]byte{
		corev1.DockerConfigJsonKey: fmt.Appendf(nil, `{"auths":{%q:{"username":%q,"password":%q}}}`, host, user, password),
	}
}

func (s space) login(name, host, user, password string) *corev1.Secret {
	s.t.Helper()
	return create(s, &corev1.Secret{ObjectMeta: s.meta(name), Type: corev1.SecretTypeDockerConfigJson, Data: dockerConfig(host, user, password)})
}

// reaches waits until Ready has a reason and a message with each of texts, for
// the present spec. It then checks the other conditions against it, and returns the message.
func (s space) reaches(obj readiness.Object, state readiness.State, reason string, texts ...string) string {
	s.t.Helper()
	framework.WaitFor(s.t, s.client, obj, fmt.Sprintf("%s %q", reason, texts), func(obj readiness.Object) bool {
		ready := readiness.Current(obj)
		matches := ready != nil && ready.Reason == reason
		for _, text := range texts {
			matches = matches && strings.Contains(ready.Message, text)
		}
		return matches
	})
	var got []string
	for _, condition := range obj.GetConditions() {
		got = append(got, fmt.Sprintf("%s=%s %s", condition.Type, condition.Status, condition.Reason))
	}
	require.ElementsMatch(s.t, map[readiness.State][]string{
		readiness.Progressing: {"Ready=Unknown Progressing", "Reconciling=True Progressing"},
		readiness.Ready:       {"Ready=True Succeeded"},
		readiness.Retrying:    {"Ready=False " + reason, "Reconciling=True ProgressingWithRetry"},
		readiness.Stalled:     {"Ready=False " + reason, "Stalled=True " + reason},
	}[state], got)
	return meta.FindStatusCondition(obj.GetConditions(), "Ready").Message
}

func (s space) finds(repository *imagev1.ImageRepository, tags int) string {
	s.t.Helper()
	return s.reaches(repository, readiness.Ready, "Succeeded", fmt.Sprintf("found %d tags", tags))
}

func (s space) chooses(policy *imagev1.ImagePolicy, image string) string {
	s.t.Helper()
	framework.WaitFor(s.t, s.client, policy, "it chooses "+image, func(p *imagev1.ImagePolicy) bool {
		return p.Status.LatestImage == image && p.Status.ObservedGeneration == p.Generation
	})
	return s.reaches(policy, readiness.Ready, "Succeeded")
}

func (s space) requestScan(repository *imagev1.ImageRepository) string {
	s.t.Helper()
	value := "now, please: " + rand.Text()
	s.edit(repository, func() { metav1.SetMetaDataAnnotation(&repository.ObjectMeta, imagev1.RequestedAtAnnotation, value) })
	return value
}

func (s space) rescan(repository *imagev1.ImageRepository) {
	s.t.Helper()
	value := s.requestScan(repository)
	framework.WaitFor(s.t, s.client, repository, "the request is handled", func(r *imagev1.ImageRepository) bool {
		return r.Status.LastHandledReconcileAt == value
	})
}

// events returns "TYPE REASON MESSAGE" for each Event about obj.
func (s space) events(ctx context.Context, obj client.Object) (lines []string, err error) {
	var events corev1.EventList
	err = s.client.List(ctx, &events, client.InNamespace(s.name))
	for _, event := range events.Items {
		if event.InvolvedObject.UID == obj.GetUID() {
			lines = append(lines, event.Type+" "+event.Reason+" "+event.Message)
		}
	}
	return lines, err
}

func (s space) hasEvent(obj client.Object, prefix string) {
	s.t.Helper()
	framework.Eventually(s.t, "there is the Event "+prefix, func(ctx context.Context) error {
		lines, err := s.events(ctx, obj)
		if err == nil && !strings.Contains("\n"+strings.Join(lines, "\n"), "\n"+prefix) {
			err = fmt.Errorf("there are only %q", lines)
		}
		return err
	})
}

func awaitListings(t *testing.T, r *registry.Registry, image string, count int) {
	t.Helper()
	framework.Eventually(t, fmt.Sprintf("%s was listed %d times", image, count), func(context.Context) error {
		if seen := r.Listings(image); seen < count {
			return fmt.Errorf("only %d times", seen)
		}
		return nil
	})
}
