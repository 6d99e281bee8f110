package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

var (
	rolloutWork = figure{"Work for a commit to many workspaces", "1 fetch, and 1 render for each distinct set of options"}
	rolloutTime = figure{"A commit reaching many workspaces", "at most 1.5 times the same writes made bare"}
)

func fleetGroup(flags *flag.FlagSet) group {
	workspaces := count(flags, "fleet-workspaces", 100, "workspaces that a commit is rolled out to, at most -workspaces")
	objects := count(flags, "fleet-objects", 5, "objects that each commit changes in each workspace")
	rounds := count(flags, "fleet-rounds", 5, "commits to time")
	return group{
		name: "fleet", figures: []figure{rolloutWork, rolloutTime}, limit: 20 * time.Minute,
		run: func(ctx context.Context, b *bench) error {
			server, err := gitserver.Start(gitserver.Options{})
			if err != nil {
				return err
			}
			defer server.Close()
			f := &fleetBench{git: server.Repo("fleet"), objects: *objects, rounds: *rounds}
			if err := f.setUp(ctx, b, min(*workspaces, b.workspaces)); err != nil {
				return err
			}
			return f.measure(ctx, b)
		},
	}
}

// fleetBench is one tenant, whose GitRepo deploys a chart to many workspaces.
type fleetBench struct {
	git             *gitserver.Repo
	objects, rounds int
	home            client.WithWatch
	targets         []client.Client
}

func (f *fleetBench) measure(ctx context.Context, b *bench) error {
	ours, err := f.timeRollouts(ctx, b)
	if err != nil {
		return err
	}
	var same, objectsAlone []time.Duration
	for round := range f.rounds {
		withRecords, err := f.writeBare(ctx, fmt.Sprint("bare-", round), true)
		if err != nil {
			return err
		}
		without, err := f.writeBare(ctx, fmt.Sprint("alone-", round), false)
		if err != nil {
			return err
		}
		same, objectsAlone = append(same, withRecords), append(objectsAlone, without)
	}
	median, bare, alone := percentile(ours, 50), percentile(same, 50), percentile(objectsAlone, 50)
	b.record(rolloutTime, ratio(median, bare) <= 1.5,
		"%d workspaces of %d objects, median of %d: %s, %.2f times the same writes bare (%s); %.2f times the objects alone (%s)",
		len(f.targets), f.objects, f.rounds, ms(median), ratio(median, bare), ms(bare), ratio(median, alone), ms(alone))
	return nil
}

// timeRollouts stops Tender when it is done, so that nothing answers the bare writes.
func (f *fleetBench) timeRollouts(ctx context.Context, b *bench) (times []time.Duration, _ error) {
	tender, err := b.serve(ctx, "fleet", fleetv1.GroupName)
	if err != nil {
		return nil, err
	}
	defer tender.stop()
	if _, err := f.rollOut(ctx, "first"); err != nil {
		return nil, err
	}
	defer tender.profileCPU(ctx, 30)()
	var fetches, renders, writes []int
	for round := range f.rounds {
		before, err := tender.metrics(ctx)
		if err != nil {
			return nil, err
		}
		fetched := f.git.Requests().Fetches
		took, err := f.rollOut(ctx, fmt.Sprint("round-", round))
		if err != nil {
			return nil, err
		}
		after, err := tender.metrics(ctx)
		if err != nil {
			return nil, err
		}
		grew := func(name, label string) int { return int(after.sum(name, label) - before.sum(name, label)) }
		times, fetches = append(times, took), append(fetches, f.git.Requests().Fetches-fetched)
		renders = append(renders, grew("tender_renders_total", "kind=source"))
		writes = append(writes, grew("tender_kcp_requests_total", "verb=write"))
	}
	sets := min(fleetRings, len(f.targets))
	always := func(counts []int, want int) bool { return slices.Min(counts) == want && slices.Max(counts) == want }
	b.record(rolloutWork, always(fetches, 1) && always(renders, sets),
		"%d workspaces with %d sets of options, the most in %d commits: %d fetches, %d renders, %d writes to Fleet's own objects",
		len(f.targets), sets, f.rounds, slices.Max(fetches), slices.Max(renders), slices.Max(writes))
	return times, nil
}

// rollOut pushes a version, and times from the request for a poll until every BundleDeployment is ready on it.
func (f *fleetBench) rollOut(ctx context.Context, version string) (time.Duration, error) {
	commit, err := f.git.Commit(f.files(version))
	if err != nil {
		return 0, err
	}
	var deployments fleetv1.BundleDeploymentList
	if err := f.home.List(ctx, &deployments); err != nil {
		return 0, err
	}
	changes, err := f.home.Watch(ctx, &deployments, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: deployments.ResourceVersion}})
	if err != nil {
		return 0, err
	}
	defer changes.Stop()

	start := time.Now()
	repo := f.gitRepo()
	if version == "first" {
		err = f.home.Create(ctx, repo)
	} else {
		refresh := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, fleetv1.RefreshAnnotation, version)
		err = f.home.Patch(ctx, repo, client.RawPatch(types.MergePatchType, refresh))
	}
	if err == nil {
		err = f.awaitReady(changes, commit)
	}
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	progress("%s reached %d workspaces in %s", version, len(f.targets), ms(took))
	return took, f.verify(ctx, version)
}

func (f *fleetBench) awaitReady(changes watch.Interface, commit string) error {
	ready := map[string]bool{}
	var last []metav1.Condition
	for change := range changes.ResultChan() {
		d, ok := change.Object.(*fleetv1.BundleDeployment)
		if !ok {
			break
		}
		if d.Spec.Source.Commit != commit || d.Status.AppliedDeploymentID != d.Spec.DeploymentID || !d.Status.Ready {
			last = d.Status.Conditions
		} else if ready[d.Name] = true; len(ready) == len(f.targets) {
			return nil
		}
	}
	return fmt.Errorf("the watch ended with %d of %d workspaces ready; the last that was not had the conditions %v", len(ready), len(f.targets), last)
}
