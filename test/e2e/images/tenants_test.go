package images_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images/readiness"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/test/framework"
)

func TestTenantsWithDifferentCredentialsNeverSeeEachOthersTags(t *testing.T) {
	alice, r := begin(t)
	// Every name is the same in both workspaces.
	bob := namedSpace(t, shared(t).bob, alice.name)
	var image string
	policies := map[string]*imagev1.ImagePolicy{}
	for _, tenant := range []struct {
		space
		user, tag string
	}{{alice, "alice", "2.0.0"}, {bob, "bob", "1.0.0"}} {
		r.SetPassword(tenant.user, tenant.user+"-password")
		image = r.PushFor(tenant.user, "app", tenant.tag)
		tenant.login("login", r.Host(), tenant.user, tenant.user+"-password")
		repository := tenant.repository("app", repositorySpec{Image: image, SecretRef: named("login")})
		tenant.finds(repository, 1)
		require.Equal(t, []string{tenant.tag}, repository.Status.LastScanResult.LatestTags)
		policies[tenant.user] = tenant.policy("app", repository, semver("*"), nil)
	}
	alice.chooses(policies["alice"], image+":2.0.0")
	bob.chooses(policies["bob"], image+":1.0.0")

	anonymous := bob.repository("anonymous", repositorySpec{Image: image})
	bob.reaches(anonymous, readiness.Retrying, "ReadOperationFailed", "401")
	require.Nil(t, anonymous.Status.LastScanResult)

	open := alice.repository("open", repositorySpec{
		Image: image, SecretRef: named("login"), AccessFrom: &imagev1.AccessFrom{NamespaceSelectors: []imagev1.NamespaceSelector{{}}},
	})
	alice.finds(open, 1)
	bob.reaches(bob.policy("across", open, semver("*"), nil), readiness.Retrying, "DependencyNotReady", "there is no ImageRepository")
}

func TestTenantsShareTheListingOfAPublicImage(t *testing.T) {
	alice, r := begin(t)
	bob := newSpace(t, shared(t).bob)
	image := r.Push("app", "1.0.0", "2.0.0")
	release := make(chan struct{})
	r.Break("app", registry.Hold(release))
	whole := alice.repository("app", repositorySpec{Image: image})
	part := bob.repository("app", repositorySpec{Image: image, ExclusionList: []string{"^2"}})
	alice.reaches(whole, readiness.Progressing, "Progressing")
	bob.reaches(part, readiness.Progressing, "Progressing")
	close(release)
	alice.finds(whole, 2)
	bob.finds(part, 1)
	require.Equal(t, 1, r.Listings("app"))

	r.Push("app", "1.1.0")
	bob.rescan(part)
	bob.finds(part, 2)
}

func TestStuckScansDelayNoOtherTenant(t *testing.T) {
	alice, r := begin(t)
	bob := newSpace(t, shared(t).bob)
	// More than Alice has workers, and than she has slots at one host.
	var stuck []*imagev1.ImageRepository
	for i := range 6 {
		name := fmt.Sprint("stuck-", i)
		r.Break(name, registry.Hold(nil))
		stuck = append(stuck, alice.repository(name, repositorySpec{Image: r.Push(name), Timeout: "10m"}))
	}
	for _, repository := range stuck {
		alice.reaches(repository, readiness.Progressing, "Progressing")
	}
	image := r.Push("app", "1.0.0")
	queued := alice.repository("app", repositorySpec{Image: image})
	alice.reaches(queued, readiness.Progressing, "Progressing")

	bob.finds(bob.repository("app", repositorySpec{Image: image}), 1)
	for _, repository := range stuck {
		require.NoError(t, alice.client.Delete(t.Context(), repository))
	}
	alice.finds(queued, 1)
}

func TestARestartKeepsResultsWhileTagsAreReadAgain(t *testing.T) {
	t.Parallel()
	provider := framework.NewProvider(t, onlyImages...)
	s, r := newSpace(t, provider.NewTenant(t)), newRegistry(t, registry.Options{})
	replica := provider.Run(t)
	image := r.Push("app", "1.0.0", "1.1.0")
	repository := s.repository("app", repositorySpec{Image: image})
	s.finds(repository, 2)
	settled, edited := s.policy("settled", repository, semver("1.x"), nil), s.policy("edited", repository, semver("1.x"), nil)
	s.chooses(settled, image+":1.1.0")
	s.chooses(edited, image+":1.1.0")
	version := settled.ResourceVersion

	replica.Kill()
	r.Break("app", registry.Answer(http.StatusBadGateway, ""))
	s.edit(edited, func() { edited.Spec.Policy = semver("1.0.x") })
	replica.Start(t)
	s.reaches(repository, readiness.Retrying, "ReadOperationFailed")
	require.Equal(t, 2, repository.Status.LastScanResult.TagCount)
	s.reaches(edited, readiness.Retrying, "DependencyNotReady")
	require.Equal(t, image+":1.1.0", edited.Status.LatestImage)
	awaitListings(t, r, "app", 3)

	// The scan finds the same tags as before, which must still wake the policy.
	r.Mend("app")
	s.chooses(edited, image+":1.0.0")
	s.hasEvent(edited, "Normal Succeeded Latest image tag for '"+image+"' updated")
	require.NoError(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(settled), settled))
	require.Equal(t, version, settled.ResourceVersion)
	events, err := s.events(t.Context(), edited)
	require.NoError(t, err)
	require.LessOrEqual(t, strings.Count(strings.Join(events, "\n"), "Warning"), 1)
	require.NotContains(t, replica.Log(), "Reconciler error")
}

func TestAWorkspaceWithImagesCanBeDeleted(t *testing.T) {
	t.Parallel()
	workspace, r := shared(t).provider.NewTenant(t), newRegistry(t, registry.Options{})
	s := newSpace(t, workspace)
	image := r.Push("app", "1.0.0")
	s.chooses(s.policy("app", s.repository("app", repositorySpec{Image: image}), semver("*"), nil), image+":1.0.0")
	require.NoError(t, workspace.Delete(t.Context()))
	workspace.WaitGone(t)
}
