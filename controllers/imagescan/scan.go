package imagescan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/imagescan"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/images"
)

const (
	maxScans        = 100
	defaultInterval = 15 * time.Minute
	leastInterval   = 5 * time.Second
	// retryInterval is the longest wait after a scan that failed.
	retryInterval = time.Minute
)

// result is the outcome of the latest scan of one image.
type result struct {
	spec fleetv1.ImageScanSpec
	// credentials is the version of the Secret that it used.
	credentials string
	due         time.Time

	latest imagescan.Latest
	err    error
}

// collect returns the scans that are not suspended. A tagName counts in the whole repository, so it can mean only one.
func collect(bundles []*fleetv1.Bundle) (scans []fleetv1.ImageScanSpec, _ error) {
	for _, b := range bundles {
		for _, scan := range b.Spec.ImageScans {
			same := slices.IndexFunc(scans, func(other fleetv1.ImageScanSpec) bool { return other.TagName == scan.TagName })
			switch {
			case scan.Suspend || b.DeletionTimestamp != nil:
			case same < 0 && len(scans) == maxScans:
				return nil, fmt.Errorf("the repository has more than the limit of %d image scans", maxScans)
			case same < 0:
				scans = append(scans, scan.ImageScanSpec)
			case scans[same].Image != scan.Image || !equality.Semantic.DeepEqual(scans[same].Policy, scan.Policy):
				return nil, fmt.Errorf("bundle %s: another image scan has the tagName %q too; rename one", b.Name, scan.TagName)
			}
		}
	}
	return scans, nil
}

// scanDue runs the scans that are new or due, side by side, and returns the time until the next.
func (r reconciler) scanDue(ctx context.Context, repo *fleetv1.GitRepo, scans []fleetv1.ImageScanSpec, m *memory) (next time.Duration) {
	results := make([]result, len(scans))
	var running sync.WaitGroup
	for i, spec := range scans {
		var credentials string
		if spec.SecretRef != nil {
			credentials = r.Secrets.Version(fleethub.Beside(repo, spec.SecretRef.Name))
		}
		last := m.results[spec.TagName]
		if results[i] = last; last.credentials == credentials && equality.Semantic.DeepEqual(last.spec, spec) && time.Now().Before(last.due) {
			continue
		}
		running.Go(func() {
			interval := max(cmp.Or(spec.Interval.Duration, defaultInterval), leastInterval)
			latest, err := r.scan(ctx, repo, spec)
			if err != nil {
				interval = min(interval, retryInterval)
			}
			results[i] = result{spec, credentials, time.Now().Add(interval), latest, err}
		})
	}
	if running.Wait(); ctx.Err() != nil {
		return 0
	}
	m.results = make(map[string]result, len(results))
	for _, found := range results {
		m.results[found.spec.TagName] = found
		if wait := max(time.Until(found.due), time.Millisecond); next == 0 || wait < next {
			next = wait
		}
	}
	return next
}

func (r reconciler) scan(ctx context.Context, repo *fleetv1.GitRepo, spec fleetv1.ImageScanSpec) (imagescan.Latest, error) {
	scan := imagescan.Scan{Tenant: logicalcluster.From(repo).String(), Image: spec.Image, Since: time.Now().Add(-leastInterval / 2)}
	if policy := spec.Policy; policy.SemVer != nil {
		scan.Policy.SemVerRange = policy.SemVer.Range
	} else if policy.Alphabetical != nil {
		scan.Policy.Alphabetical, scan.Policy.Order = true, policy.Alphabetical.Order
	}
	if spec.SecretRef != nil {
		image, err := images.ParseImage(spec.Image)
		if err != nil {
			return imagescan.Latest{}, err
		}
		secret, err := r.Secrets.Get(ctx, "secretRef", fleethub.Beside(repo, spec.SecretRef.Name))
		if err != nil {
			return imagescan.Latest{}, err
		}
		if scan.Credentials.Login, err = images.FindLogin(secret.Data[corev1.DockerConfigJsonKey], image); err != nil {
			return imagescan.Latest{}, fmt.Errorf("secretRef: the key %s of Secret %q: %w", corev1.DockerConfigJsonKey, secret.Name, err)
		} else if scan.Credentials.Login == nil {
			return imagescan.Latest{}, fmt.Errorf("secretRef: Secret %q has no entry for the registry %s; add one", secret.Name, image.Host())
		}
	}
	return r.scanner.Latest(ctx, scan)
}
