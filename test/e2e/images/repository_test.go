package images_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/apis/image/v1beta1"
	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images/readiness"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/test/framework"
)

func TestARepositoryOnAHostWithAPortIsScanned(t *testing.T) {
	s, r := begin(t)
	image := r.Push("team/app", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "sha256-abc.sig")
	release := make(chan struct{})
	r.Break("team/app", registry.Hold(release))
	repository := s.repository("app", repositorySpec{Image: image})
	require.EqualValues(t, -1, repository.Status.ObservedGeneration)
	require.Equal(t, imagev1.ProviderGeneric, repository.Spec.Provider)
	require.Equal(t, []string{`^.*\.sig$`}, repository.Spec.ExclusionList)

	s.reaches(repository, readiness.Progressing, "Progressing")
	require.EqualValues(t, -1, repository.Status.ObservedGeneration)
	close(release)

	require.Equal(t, "successful scan: found 11 tags", s.finds(repository, 11))
	status := repository.Status
	require.Equal(t, []string{"finalizers.fluxcd.io"}, repository.Finalizers)
	require.Equal(t, image, status.CanonicalImageName)
	require.EqualValues(t, 1, status.ObservedGeneration)
	require.Equal(t, []string{"9", "8", "7", "6", "5", "4", "3", "2", "11", "10"}, status.LastScanResult.LatestTags)
	require.Equal(t, repository.Spec.ExclusionList, status.ObservedExclusionList)
	require.NotZero(t, status.LastScanResult.ScanTime)
	s.hasEvent(repository, "Normal Succeeded successful scan: found 11 tags")

	s.edit(repository, func() {
		repository.Spec.AccessFrom = &imagev1.AccessFrom{NamespaceSelectors: []imagev1.NamespaceSelector{{}}}
	})
	s.finds(repository, 11)
	require.Equal(t, 1, r.Listings("team/app"), "an edit that cannot change the tags needs no scan")

	s.edit(repository, func() { repository.Spec.ExclusionList = []string{"1", "^[2-8]$"} })
	s.finds(repository, 2)
	require.Equal(t, []string{"sha256-abc.sig", "9"}, repository.Status.LastScanResult.LatestTags, "the list replaces the default")

	require.NoError(t, s.client.Delete(t.Context(), repository))
	framework.WaitGone(t, s.client, repository)
}

func TestAShortIntervalIsRaisedAndKept(t *testing.T) {
	s, r := begin(t)
	repository := s.repository("app", repositorySpec{Image: r.Push("app"), Interval: "1ms", Timeout: "2m"})
	require.Contains(t, s.finds(repository, 0), "spec.interval is raised to the shortest interval, 5s")
	r.Push("app", "1.0.0")
	s.finds(repository, 1)
	require.NoError(t, s.client.Delete(t.Context(), repository))
}

func TestSuspendStopsScansButNotPolicies(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "1.0.0")
	repository := s.repository("app", repositorySpec{Image: image})
	s.finds(repository, 1)
	before := repository.Status.DeepCopy()
	s.edit(repository, func() { repository.Spec.Suspend = true })
	r.Push("app", "1.1.0")
	s.requestScan(repository)

	unborn := s.repository("unborn", repositorySpec{Image: image, Suspend: true})
	framework.WaitFor(t, s.client, unborn, "it has the finalizer", func(r *imagev1.ImageRepository) bool { return len(r.Finalizers) == 1 })
	policy := s.policy("app", repository, semver("1.x"), nil)
	s.chooses(policy, image+":1.0.0")
	require.NoError(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(repository), repository))
	require.Equal(t, *before, repository.Status)
	require.Empty(t, unborn.Status.Conditions)
	require.Equal(t, 1, r.Listings("app"))

	s.edit(repository, func() { repository.Spec.Suspend = false })
	s.chooses(policy, image+":1.1.0")
}

func TestABadSpecStallsAndNamesItsField(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "1.0.0")
	cases := []struct {
		spec         repositorySpec
		reason, text string
	}{
		{repositorySpec{Image: "https://" + image, SecretRef: named("absent")}, "ImageURLInvalid", `spec.image is invalid: it starts with the URL scheme "https://"`},
		{repositorySpec{Image: image + ":1.0.0"}, "ImageURLInvalid", `spec.image is invalid: it ends with the tag ":1.0.0"`},
		{repositorySpec{Image: image, ExclusionList: []string{"a", "("}}, "InvalidSpec", "spec.exclusionList[1]"},
		{repositorySpec{Image: image, Interval: "99999999999h"}, "InvalidSpec", "spec.interval"},
		{repositorySpec{Image: image, Provider: "aws"}, "AuthenticationFailed", "never lent to a workspace; name a Secret with your credentials in spec.secretRef"},
	}
	var repository *imagev1.ImageRepository
	for i, c := range cases {
		repository = s.repository(fmt.Sprint("bad-", i), c.spec)
		s.reaches(repository, readiness.Stalled, c.reason, c.text)
		require.EqualValues(t, 1, repository.Status.ObservedGeneration)
	}
	s.hasEvent(repository, "Warning AuthenticationFailed spec.provider aws")
	require.Zero(t, r.Listings("app"))

	s.edit(repository, func() { repository.Spec.Provider = imagev1.ProviderGeneric })
	s.finds(repository, 1)
}

func TestAFailingRegistryKeepsTheLastGoodResult(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "1.0.0")
	repository := s.repository("app", repositorySpec{Image: image})
	s.finds(repository, 1)
	policy := s.policy("app", repository, semver("1.x"), nil)
	s.chooses(policy, image+":1.0.0")
	result, version := repository.Status.LastScanResult.DeepCopy(), policy.ResourceVersion

	for _, failure := range []struct {
		text    string
		timeout imagev1.Duration
		fault   registry.Fault
	}{
		{"500 Internal Server Error", "", registry.Answer(http.StatusInternalServerError, "\x1b[31mbroken")},
		{"not a list of tags", "", registry.Answer(http.StatusOK, "{}")},
		{"within the timeout of 1s", "1s", registry.Hold(nil)},
	} {
		r.Break("app", failure.fault)
		s.edit(repository, func() { repository.Spec.Timeout = failure.timeout })
		s.requestScan(repository)
		require.NotContains(t, s.reaches(repository, readiness.Retrying, "ReadOperationFailed", failure.text), "\x1b")
		require.Equal(t, result, repository.Status.LastScanResult)
		require.Empty(t, repository.Status.LastHandledReconcileAt)
	}
	s.hasEvent(repository, "Warning ReadOperationFailed")
	s.chooses(policy, image+":1.0.0")
	require.Equal(t, version, policy.ResourceVersion)

	r.Push("app", "1.1.0")
	r.Mend("app")
	// A new spec retries a failure at once, however long the pause has grown.
	s.edit(repository, func() { repository.Spec.Timeout = "" })
	s.finds(repository, 2)
	s.chooses(policy, image+":1.1.0")
}

func TestRetryAfterIsObeyed(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "1.0.0")
	asked := make(chan time.Time, 100)
	limit := registry.Answer(http.StatusTooManyRequests, "", "Retry-After", "3")
	r.Break("app", func(w http.ResponseWriter, req *http.Request) bool {
		asked <- time.Now()
		return r.Listings("app") == 1 && limit(w, req)
	})
	repository := s.repository("app", repositorySpec{Image: image})
	s.hasEvent(repository, "Warning ReadOperationFailed scan failed: "+r.Host()+" answered 429 Too Many Requests")
	s.rescan(repository)
	first, second := <-asked, <-asked
	require.GreaterOrEqual(t, second.Sub(first), 3*time.Second)
}

func TestNineThousandTagsGiveASmallStatus(t *testing.T) {
	s, r := begin(t)
	tags := make([]string, 9000)
	for i := range tags {
		tags[i] = fmt.Sprintf("1.%d.0", i)
	}
	image := r.Push("app", tags...)
	repository := s.repository("app", repositorySpec{Image: image})
	s.finds(repository, 9000)
	status, err := yaml.Marshal(repository.Status)
	require.NoError(t, err)
	require.Less(t, len(status), 1024)
	s.chooses(s.policy("app", repository, semver("*"), nil), image+":1.8999.0")
}

func TestV1beta1IsServed(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "1.0.0", "1.0.0.sig")
	repository := create(s, &v1beta1.ImageRepository{ObjectMeta: s.meta("app"), Spec: v1beta1.ImageRepositorySpec{Image: image, Interval: "1h"}})
	policy := create(s, &v1beta1.ImagePolicy{ObjectMeta: s.meta("app"), Spec: imagev1.ImagePolicySpec{
		ImageRepositoryRef: imagev1.RepositoryReference{Name: "app"},
		Policy:             imagev1.Ranking{Alphabetical: &imagev1.OrderedRanking{}},
	}})
	require.Equal(t, imagev1.Ascending, policy.Spec.Policy.Alphabetical.Order)
	framework.WaitFor(t, s.client, policy, "it has chosen", func(p *v1beta1.ImagePolicy) bool { return p.Status.LatestImage == image+":1.0.0" })
	framework.WaitFor(t, s.client, repository, "it is scanned", func(r *v1beta1.ImageRepository) bool { return r.Status.LastScanResult != nil })
	require.Equal(t, 1, repository.Status.LastScanResult.TagCount)

	many := create(s, &v1beta1.ImageRepository{ObjectMeta: s.meta("many"), Spec: v1beta1.ImageRepositorySpec{
		Image: image, ExclusionList: strings.Split(strings.Repeat("x", 26), ""),
	}})
	s.reaches(&imagev1.ImageRepository{ObjectMeta: s.meta(many.Name)}, readiness.Stalled, "InvalidSpec", "limit of 25 patterns")
}

func TestAStatusThatTheTenantWroteIsNotBelieved(t *testing.T) {
	s, r := begin(t)
	image := r.Push("app", "1.0.0")
	repository := s.repository("app", repositorySpec{Image: image})
	s.finds(repository, 1)
	policy := s.policy("app", repository, semver("*"), nil)
	s.chooses(policy, image+":1.0.0")

	repository.Status.CanonicalImageName = "elsewhere"
	repository.Status.LastScanResult = &imagev1.ScanResult{TagCount: 7, LatestTags: []string{"9.9.9"}, ScanTime: metav1.NewTime(time.Unix(1, 0))}
	require.NoError(t, s.client.Status().Update(t.Context(), repository))
	policy.Status.LatestImage = image + ":9.9.9"
	require.NoError(t, s.client.Status().Update(t.Context(), policy))

	framework.WaitFor(t, s.client, repository, "its status is put right", func(r *imagev1.ImageRepository) bool {
		return r.Status.CanonicalImageName == image && r.Status.LastScanResult.TagCount == 1
	})
	s.chooses(policy, image+":1.0.0")
	require.Equal(t, 1, r.Listings("app"), "an old scanTime must not cause a scan")
}
