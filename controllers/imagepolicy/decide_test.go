package imagepolicy

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/images/readiness"
)

func TestWhatASettledPolicyBecomes(t *testing.T) {
	const canonical, settled = "index.docker.io/library/alpine", "alpine:1.0.0"
	restart := func(f *facts) { f.stored = images.Stored{} }
	for name, c := range map[string]struct {
		change         func(*imagev1.ImagePolicy, *facts)
		reason, latest string
	}{
		"semver outranks the others": {func(p *imagev1.ImagePolicy, _ *facts) {
			p.Spec.Policy.Alphabetical, p.Spec.Policy.Numerical = &imagev1.OrderedRanking{}, &imagev1.OrderedRanking{}
		}, "Succeeded", settled},
		"alphabetical outranks numerical": {func(p *imagev1.ImagePolicy, _ *facts) {
			p.Spec.Policy = imagev1.Ranking{Alphabetical: &imagev1.OrderedRanking{}, Numerical: &imagev1.OrderedRanking{}}
		}, "Succeeded", "alpine:edge"},
		"no tags":                  {func(_ *imagev1.ImagePolicy, f *facts) { f.stored.Tags = images.Tags{} }, "DependencyNotReady", ""},
		"the tags of an old image": {func(_ *imagev1.ImagePolicy, f *facts) { f.repository.Spec.Image = "busybox" }, "DependencyNotReady", ""},
		"the tags of a namesake": {func(_ *imagev1.ImagePolicy, f *facts) {
			f.repository.UID, f.repository.Status = "new", imagev1.ImageRepositoryStatus{}
		}, "DependencyNotReady", ""},
		"restart": {func(_ *imagev1.ImagePolicy, f *facts) { restart(f) }, "Succeeded", settled},
		"restart while suspended": {func(_ *imagev1.ImagePolicy, f *facts) {
			restart(f)
			f.repository.Spec.Suspend = true
		}, "Succeeded", settled},
		"restart and an edit": {func(p *imagev1.ImagePolicy, f *facts) {
			restart(f)
			p.Generation++
		}, "DependencyNotReady", settled},
		"restart and withdrawn access": {func(p *imagev1.ImagePolicy, f *facts) {
			restart(f)
			p.Namespace = "guest"
		}, "AccessDenied", ""},
	} {
		t.Run(name, func(t *testing.T) {
			policy := &imagev1.ImagePolicy{Spec: imagev1.ImagePolicySpec{Policy: imagev1.Ranking{SemVer: &imagev1.SemVerRanking{Range: "*"}}}}
			f := facts{
				repository: &imagev1.ImageRepository{
					ObjectMeta: metav1.ObjectMeta{UID: "uid"},
					Spec:       imagev1.ImageRepositorySpec{Image: "alpine"},
					Status:     imagev1.ImageRepositoryStatus{CanonicalImageName: canonical, LastScanResult: &imagev1.ScanResult{}},
				},
				stored: images.Stored{Owner: "uid", Image: canonical, Tags: images.NewTags([]string{"1.0.0", "edge"})},
			}
			require.NoError(t, decide(t.Context(), policy, f))
			require.Equal(t, settled, policy.Status.LatestImage)

			c.change(policy, &f)
			require.NoError(t, decide(t.Context(), policy, f))
			require.Equal(t, c.reason, readiness.Current(policy).Reason)
			require.Equal(t, c.latest, policy.Status.LatestImage)

			again := policy.DeepCopy()
			require.NoError(t, decide(t.Context(), again, f))
			require.Equal(t, policy, again, "a second look must cost no write")
		})
	}
}
