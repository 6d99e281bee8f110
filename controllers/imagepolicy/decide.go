package imagepolicy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/images/readiness"
)

// facts are all that a policy's status depends on beside the policy itself.
type facts struct {
	// repository is nil if there is none.
	repository *imagev1.ImageRepository
	// stored is the zero value if this replica has no tags under the repository's name.
	stored images.Stored
	// namespaceLabels are those of the policy's namespace, if namespacesClaimed.
	namespaceLabels   map[string]string
	namespacesClaimed bool
}

// decide edits a policy's status. It returns an error only if ctx ended first.
func decide(ctx context.Context, policy *imagev1.ImagePolicy, f facts) error {
	filter, ranking, err := compile(policy.Spec)
	if err != nil {
		fail(policy, readiness.Stall(imagev1.ReasonInvalidPolicy, "%v", err))
		return nil
	}
	source := repositoryOf(policy).Key()
	if f.repository == nil {
		fail(policy, readiness.Retry(imagev1.ReasonDependencyNotReady, "there is no ImageRepository %s in this workspace", source))
		return nil
	}
	if err := checkAccess(policy.Namespace, f); err != nil {
		fail(policy, readiness.Retry(imagev1.ReasonAccessDenied, "ImageRepository %s does not admit namespace %q: %v", source, policy.Namespace, err))
		return nil
	}
	image, err := images.ParseImage(f.repository.Spec.Image)
	switch {
	case err != nil:
		fail(policy, readiness.Retry(imagev1.ReasonDependencyNotReady, "ImageRepository %s has an invalid spec.image; see its status", source))
	case f.stored.Owner != string(f.repository.UID) || f.stored.Image != image.String():
		awaitTags(policy, f.repository, image)
	case f.stored.Tags.Len() == 0:
		fail(policy, readiness.Retry(imagev1.ReasonDependencyNotReady, "ImageRepository %s has no tags", source))
	default:
		tag, err := images.Select(ctx, f.stored.Tags, filter, ranking)
		switch {
		case err == nil:
			succeed(policy, f.repository.Spec.Image, tag)
		case ctx.Err() != nil:
			return ctx.Err()
		default:
			fail(policy, readiness.Retry(imagev1.ReasonFailure, "%v", err))
		}
	}
	return nil
}

func compile(spec imagev1.ImagePolicySpec) (filter images.Filter, ranking images.Ranking, err error) {
	switch policy := spec.Policy; {
	case policy.SemVer != nil:
		if ranking, err = images.SemVer(policy.SemVer.Range); err != nil {
			return filter, nil, fmt.Errorf("spec.policy.semver.range is invalid: %w", err)
		}
	case policy.Alphabetical != nil:
		ranking = images.Alphabetical(policy.Alphabetical.Order == imagev1.Descending)
	case policy.Numerical != nil:
		ranking = images.Numerical(policy.Numerical.Order == imagev1.Descending)
	default:
		return filter, nil, errors.New("spec.policy is empty; set semver, alphabetical or numerical")
	}
	if spec.FilterTags == nil {
		return filter, ranking, nil
	}
	pattern, err := images.CompilePattern(spec.FilterTags.Pattern)
	if err != nil {
		return filter, nil, fmt.Errorf("spec.filterTags.pattern is invalid: %w", err)
	}
	if filter, err = images.NewFilter(pattern, spec.FilterTags.Extract); err != nil {
		return filter, nil, fmt.Errorf("spec.filterTags.extract is invalid: %w", err)
	}
	return filter, ranking, nil
}

func checkAccess(namespace string, f facts) error {
	access := f.repository.Spec.AccessFrom
	switch {
	case namespace == f.repository.Namespace:
		return nil
	case access == nil:
		return errors.New("it has no spec.accessFrom")
	case slices.ContainsFunc(access.NamespaceSelectors, func(s imagev1.NamespaceSelector) bool {
		return labels.SelectorFromValidatedSet(s.MatchLabels).Matches(labels.Set(f.namespaceLabels))
	}):
		return nil
	case !f.namespacesClaimed:
		return errors.New("its labels cannot be read until this workspace accepts the claim on namespaces; accept it with `tender bind`")
	}
	return errors.New("no selector in spec.accessFrom matches the namespace's labels")
}

// awaitTags handles a repository whose tags this replica lacks. If the repository
// was scanned before, they were lost in a restart, and the last result stands.
func awaitTags(policy *imagev1.ImagePolicy, repository *imagev1.ImageRepository, image images.Image) {
	cause := "has not been scanned yet"
	if repository.Spec.Suspend {
		cause = "is suspended, and its tags are not known; resume it"
	}
	waiting := readiness.Retry(imagev1.ReasonDependencyNotReady, "ImageRepository %s %s", repositoryOf(policy).Key(), cause)
	status := &policy.Status
	wasScanned := repository.Status.LastScanResult != nil && repository.Status.CanonicalImageName == image.String()
	isOtherImage := status.LatestImage != "" && !strings.HasPrefix(status.LatestImage, repository.Spec.Image+":")
	switch ready := readiness.Current(policy); {
	case !wasScanned || isOtherImage:
		fail(policy, waiting)
	case ready == nil || ready.Reason != imagev1.ReasonSucceeded && ready.Reason != imagev1.ReasonFailure:
		waiting.Apply(policy.Generation, &status.Conditions, &status.ObservedGeneration)
	}
}

func succeed(policy *imagev1.ImagePolicy, image, tag string) {
	status := &policy.Status
	if latest := image + ":" + tag; latest != status.LatestImage {
		status.ObservedPreviousImage, status.LatestImage = status.LatestImage, latest
	}
	outcome := readiness.Success("Latest image tag for '%s' resolved to %s", image, tag)
	if previous := status.ObservedPreviousImage; previous != "" {
		outcome = readiness.Success("Latest image tag for '%s' updated from %s to %s", image, previous[strings.LastIndex(previous, ":")+1:], tag)
	}
	outcome.Apply(policy.Generation, &status.Conditions, &status.ObservedGeneration)
}

func fail(policy *imagev1.ImagePolicy, outcome readiness.Outcome) {
	status := &policy.Status
	status.LatestImage, status.ObservedPreviousImage = "", ""
	outcome.Apply(policy.Generation, &status.Conditions, &status.ObservedGeneration)
}
