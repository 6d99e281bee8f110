package images_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images/readiness"
	"github.com/kcp-tender/tender/test/framework"
)

var numerical = imagev1.Ranking{Numerical: &imagev1.OrderedRanking{}}

func TestAPolicyFollowsItsRepository(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "1.0.0", "2.0.0", "latest")
	policy := s.policy("app", &imagev1.ImageRepository{ObjectMeta: s.meta("app")}, semver("1.x"), nil)
	s.reaches(policy, readiness.Retrying, "DependencyNotReady", "there is no ImageRepository")
	require.EqualValues(t, -1, policy.Status.ObservedGeneration)

	repository := s.repository("app", repositorySpec{Image: image})
	require.Equal(t, "Latest image tag for '"+image+"' resolved to 1.0.0", s.chooses(policy, image+":1.0.0"))
	require.Empty(t, policy.Status.ObservedPreviousImage)
	require.Equal(t, []string{"finalizers.fluxcd.io"}, policy.Finalizers)

	r.Push("app", "v1.1.0")
	s.rescan(repository)
	updated := "Latest image tag for '" + image + "' updated from 1.0.0 to v1.1.0"
	require.Equal(t, updated, s.chooses(policy, image+":v1.1.0"))
	require.Equal(t, image+":1.0.0", policy.Status.ObservedPreviousImage)
	s.hasEvent(policy, "Normal Succeeded "+updated)

	r.Untag("app", "1.0.0")
	r.Untag("app", "v1.1.0")
	s.rescan(repository)
	s.reaches(policy, readiness.Retrying, "Failure",
		`none of 2 tags qualifies: the filter removed 0, 1 are not semantic versions, 1 are outside the range "1.x"`)
	require.Empty(t, policy.Status.LatestImage)

	other := r.Push("other", "1.5.0")
	s.edit(repository, func() { repository.Spec.Image = other })
	s.chooses(policy, other+":1.5.0")
	require.Empty(t, policy.Status.ObservedPreviousImage)

	require.NoError(t, s.client.Delete(t.Context(), repository))
	s.reaches(policy, readiness.Retrying, "DependencyNotReady")
	require.Empty(t, policy.Status.LatestImage)
	require.NoError(t, s.client.Delete(t.Context(), policy))
	framework.WaitGone(t, s.client, policy)
}

func TestANewTagReachesAPolicyInAnotherNamespaceAtOnce(t *testing.T) {
	home, r := begin(t)
	guest := newSpace(t, home.workspace)
	image := r.Push("app", "1.0.0")
	repository := home.repository("app", repositorySpec{Image: image})
	policy := guest.policy("app", repository, semver("*"), nil)
	guest.reaches(policy, readiness.Retrying, "AccessDenied", "it has no spec.accessFrom")

	home.edit(repository, func() {
		repository.Spec.AccessFrom = &imagev1.AccessFrom{NamespaceSelectors: []imagev1.NamespaceSelector{{MatchLabels: map[string]string{"team": "web"}}}}
	})
	guest.reaches(policy, readiness.Retrying, "AccessDenied", "no selector")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: guest.name}}
	guest.edit(namespace, func() { namespace.Labels = map[string]string{"team": "web"} })
	guest.chooses(policy, image+":1.0.0")

	r.Push("app", "1.1.0")
	home.rescan(repository)
	guest.chooses(policy, image+":1.1.0")

	guest.edit(namespace, func() { delete(namespace.Labels, "team") })
	guest.reaches(policy, readiness.Retrying, "AccessDenied")
	require.Empty(t, policy.Status.LatestImage)
	home.edit(repository, func() { repository.Spec.AccessFrom.NamespaceSelectors = []imagev1.NamespaceSelector{{}} })
	guest.chooses(policy, image+":1.1.0")
}

func TestPreReleasesRankByPrecedenceNotByPushTime(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "1.0.0-main.10", "1.0.0-main.9")
	repository := s.repository("app", repositorySpec{Image: image})
	policy := s.policy("any", repository, semver(">=1.0.0-0"), nil)
	s.chooses(policy, image+":1.0.0-main.10")

	r.Push("app", "1.0.0-feature.99")
	s.rescan(repository)
	s.reaches(s.policy("releases", repository, semver(">=0.1.0"), nil), readiness.Retrying, "Failure", "3 of them pre-releases")
	s.chooses(s.policy("later", repository, semver(">=1.0.0-0"), nil), image+":1.0.0-main.10")
	s.chooses(policy, image+":1.0.0-main.10")
	require.Empty(t, policy.Status.ObservedPreviousImage)
}

func TestAnEmptyExtractIsShownInTheMessage(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "main-998", "main-1042", "fix-2000")
	repository := s.repository("app", repositorySpec{Image: image})
	policy := s.policy("app", repository, numerical, &imagev1.TagFilter{Pattern: `^main-(?P<build>\d+)$`, Extract: "$misspelt"})
	s.reaches(policy, readiness.Retrying, "Failure", `tag "main-1042": the value "" is not a number`)
	s.edit(policy, func() { policy.Spec.FilterTags.Extract = "$build" })
	s.chooses(policy, image+":main-1042")
	s.edit(policy, func() { policy.Spec.Policy.Numerical.Order = imagev1.Descending })
	s.chooses(policy, image+":main-998")
}

func TestABadPolicyStallsAndNamesItsField(t *testing.T) {
	s, _ := begin(t)
	absent := &imagev1.ImageRepository{ObjectMeta: s.meta("absent")}
	for field, policy := range map[string]*imagev1.ImagePolicy{
		"spec.policy is empty":     s.policy("empty", absent, imagev1.Ranking{}, nil),
		"spec.policy.semver.range": s.policy("range", absent, semver("newest"), nil),
		"spec.filterTags.pattern":  s.policy("pattern", absent, semver("*"), &imagev1.TagFilter{Pattern: "("}),
	} {
		s.reaches(policy, readiness.Stalled, "InvalidPolicy", field)
		require.EqualValues(t, 1, policy.Status.ObservedGeneration)
	}
}
