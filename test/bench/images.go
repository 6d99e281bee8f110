package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/controllers/imagerepository"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/test/framework"
)

var (
	sharedListings = figure{"Listings of one public image that many workspaces watch", "at most 2 in any interval"}
	unchangedScan  = figure{"A scan that finds nothing new", "1 kcp write, no policy woken"}
	linearChoice   = figure{"Choosing among many tags", "linear: at most 1.5 times the time per tag at a tenth of the tags"}
)

type imageBench struct {
	workspaces, tags, rounds int
	interval                 time.Duration
}

func imageGroup(flags *flag.FlagSet) group {
	var i imageBench
	flags.IntVar(&i.workspaces, "image-workspaces", 200, "workspaces that watch one public image, at most -workspaces")
	flags.IntVar(&i.tags, "image-tags", 100_000, "tags to choose among")
	flags.IntVar(&i.rounds, "image-rounds", 3, "intervals over which scans are counted")
	flags.DurationVar(&i.interval, "image-interval", 10*time.Second, "the ImageRepositories' interval")
	return group{
		name: "images", figures: []figure{linearChoice, sharedListings, unchangedScan}, limit: 15 * time.Minute,
		run: func(ctx context.Context, b *bench) error {
			if i.workspaces < 1 || i.rounds < 1 || i.tags < 100 || i.interval < imagerepository.MinInterval {
				return fmt.Errorf("-image-workspaces and -image-rounds must be at least 1, -image-tags 100 and -image-interval %s", imagerepository.MinInterval)
			}
			i.workspaces = min(i.workspaces, b.workspaces)
			return errors.Join(i.choose(ctx, b), i.scan(ctx, b))
		},
	}
}

// choose times each ranking, in this process, at two sizes. Each time is the best of several.
func (i imageBench) choose(ctx context.Context, b *bench) error {
	versions, err := images.SemVer(">=1.0.0")
	if err != nil {
		return err
	}
	var parts []string
	var worst float64
	for _, c := range []struct {
		name, format string
		filter       images.Filter
		ranking      images.Ranking
	}{
		{"semver", "1.%d.0", images.Filter{}, versions},
		{"alphabetical", "r%d", images.Filter{}, images.Alphabetical(false)},
		{"numerical with extract", "main-%d", images.Filter{Pattern: regexp.MustCompile(`^main-(\d+)$`), Extract: "$1"}, images.Numerical(false)},
	} {
		sizes, best := [2]int{i.tags / 10, i.tags}, [2]time.Duration{math.MaxInt64, math.MaxInt64}
		for s, size := range sizes {
			// The tags are of one length and each beats the last, which is the most work.
			list := make([]string, size)
			for n := range list {
				list[n] = fmt.Sprintf(c.format, 100_000_000+n)
			}
			tags := images.NewTags(list)
			for range 9 {
				start := time.Now()
				// The smaller set is chosen from more often, so that both runs meet the garbage collector alike.
				for range i.tags / size {
					if tag, err := images.Select(ctx, tags, c.filter, c.ranking); err != nil || tag != list[size-1] {
						return errors.Join(fmt.Errorf("%s chose %q", c.name, tag), err)
					}
				}
				best[s] = min(best[s], time.Since(start))
			}
		}
		worst = max(worst, ratio(best[1], best[0]))
		parts = append(parts, c.name+" "+ms(best[1]))
	}
	b.record(linearChoice, worst <= 1.5, "%d tags: %s; up to %.2f times the time per tag at %d", i.tags, strings.Join(parts, ", "), worst, i.tags/10)
	return nil
}

func (i imageBench) scan(ctx context.Context, b *bench) error {
	public, err := registry.Start(registry.Options{Tokens: true})
	if err != nil {
		return err
	}
	defer public.Close()
	image := public.Push("app", "1.0.0", "1.1.0", "2.0.0")
	var listed listingTimes
	public.Break("app", listed.note)

	tenants, err := b.tenants(ctx, imagev1.GroupName, i.workspaces)
	if err != nil {
		return err
	}
	tender, err := b.serve(ctx, "images", imagev1.GroupName)
	if err != nil {
		return err
	}
	defer tender.stop()
	if err := each(ctx, "workspaces watching one image", len(tenants), parallel, func(ctx context.Context, n int) error {
		return i.watch(ctx, tenants[n], image)
	}); err != nil {
		return err
	}

	// Scans reach their beat in two steps. Readings are taken late in an interval, when its writes are done.
	if err := pause(ctx, 2*i.interval); err != nil {
		return err
	}
	seen := public.Listings("app")
	if err := await(ctx, 10*time.Millisecond, func() error {
		if public.Listings("app") == seen {
			return errors.New("the image is no longer scanned")
		}
		return nil
	}); err != nil {
		return err
	}
	var readings [2]metrics
	for n, wait := range []time.Duration{i.interval * 4 / 5, i.interval * time.Duration(i.rounds)} {
		if err := pause(ctx, wait); err != nil {
			return err
		}
		if readings[n], err = tender.metrics(ctx); err != nil {
			return err
		}
	}
	return i.report(b, readings[0], readings[1], listed.mostWithin(i.window()))
}

func (i imageBench) report(b *bench, before, after metrics, mostListings int) error {
	const reconciles, policies = "controller_runtime_reconcile_total", "controller=imagepolicy"
	if before.sum(reconciles, policies) == 0 {
		return errors.New("the metrics show no reconcile of a policy at all")
	}
	grew := func(name string, labels ...string) int {
		return int(after.sum(name, labels...) - before.sum(name, labels...))
	}
	listings := grew("tender_image_listings_total")
	scans := listings + grew("tender_image_shared_scans_total")
	writes := grew("tender_kcp_requests_total", "verb=write") + grew("tender_kcp_requests_total", "verb=event")
	woken := grew(reconciles, policies)

	b.record(sharedListings, mostListings <= 2 && scans >= i.workspaces*i.rounds,
		"%d workspaces, every %s: at most %d in any %s, set-up included; %d listings served %d scans once settled",
		i.workspaces, i.interval, mostListings, i.window(), listings, scans)
	b.record(unchangedScan, scans > 0 && writes <= scans && woken == 0, "%d scans: %d writes, %d policies woken", scans, writes, woken)
	return nil
}

// watch gives a tenant a repository and a policy, and waits for the policy's choice.
func (i imageBench) watch(ctx context.Context, tenant *framework.Workspace, image string) error {
	c, err := connect.Client(tenant.Config, imagev1.AddToScheme)
	if err != nil {
		return err
	}
	name := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "app"}
	repository := &imagev1.ImageRepository{ObjectMeta: name, Spec: imagev1.ImageRepositorySpec{Image: image, Interval: imagev1.Duration(i.interval.String())}}
	policy := &imagev1.ImagePolicy{ObjectMeta: name, Spec: imagev1.ImagePolicySpec{
		ImageRepositoryRef: imagev1.RepositoryReference{Name: name.Name},
		Policy:             imagev1.Ranking{SemVer: &imagev1.SemVerRanking{Range: "1.x"}},
	}}
	if err := errors.Join(c.Create(ctx, repository), c.Create(ctx, policy)); err != nil {
		return err
	}
	return await(ctx, 200*time.Millisecond, func() error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(policy), policy); err != nil || policy.Status.LatestImage == image+":1.1.0" {
			return err
		}
		return fmt.Errorf("the policy in %s has the conditions %v", tenant.Path, policy.Status.Conditions)
	})
}

// listingTimes are when the registry was asked for the tags.
type listingTimes struct {
	mu    sync.Mutex
	times []time.Time
}

func (l *listingTimes) note(http.ResponseWriter, *http.Request) (answered bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times = append(l.times, time.Now())
	return false
}

// window is a little short of the interval, since a listing reaches the registry a varying time after it began.
func (i imageBench) window() time.Duration { return i.interval - i.interval/50 }

// mostWithin slides a window over the listings.
func (l *listingTimes) mostWithin(window time.Duration) (most int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := 0
	for last, at := range l.times {
		for at.Sub(l.times[first]) >= window {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}
