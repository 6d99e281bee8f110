package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleethub"
)

const (
	defaultInterval = 15 * time.Second
	leastInterval   = time.Second
	// retryInterval is the longest wait after a failure, however rarely the repository is polled.
	retryInterval = 30 * time.Second

	// chartTimeout and chartsAtOnce keep a chart repository that hangs from holding the other bundles up for long.
	chartTimeout = 30 * time.Second
	chartsAtOnce = 8
)

// question is whatever, when it changes, calls for a poll at once.
type question struct {
	generation           int64
	refresh, credentials string
}

// problem is what a condition says of a failure.
type problem struct{ reason, message string }

// reading is what one commit holds for one spec.
type reading struct {
	commit  string
	bundles []found
	// unreadable is why the commit's bundles are not known.
	unreadable error
}

// found is a bundle of a commit.
type found struct {
	bundle.Bundle
	// unpinned is why the versions of its charts are not known yet.
	unpinned error
}

func (f *found) isSound() bool { return len(f.Mistakes) == 0 && f.unpinned == nil }

// pollingInterval checks a spec, and returns the time between its polls.
func pollingInterval(spec *fleetv1.GitRepoSpec) (time.Duration, error) {
	if spec.Repo == "" {
		return 0, errors.New("spec.repo: give the repository's address")
	}
	if spec.PollingInterval == "" {
		return defaultInterval, nil
	}
	interval, err := time.ParseDuration(string(spec.PollingInterval))
	switch {
	case err == nil && interval == 0:
		return defaultInterval, nil
	case err != nil || interval < leastInterval:
		return 0, fmt.Errorf("spec.pollingInterval: %q is not a time of at least %s; write it like 30s or 5m", spec.PollingInterval, leastInterval)
	}
	return interval, nil
}

func revision(spec *fleetv1.GitRepoSpec) string {
	if spec.Revision == "" && spec.Branch != "" {
		return "refs/heads/" + spec.Branch
	}
	return spec.Revision
}

// pollIfDue brings the memory up to date. Its error is one of kcp: the tenant's go into the memory.
func (r reconciler) pollIfDue(ctx context.Context, repo *fleetv1.GitRepo, m *memory) error {
	q := question{repo.Generation, repo.Annotations[fleetv1.RefreshAnnotation], r.CredentialsVersion(repo)}
	if q == m.asked && (m.nextPoll.IsZero() || time.Now().Before(m.nextPoll)) {
		return nil
	}
	if q.generation != m.asked.generation {
		m.reading = nil
	}
	interval, err := pollingInterval(&repo.Spec)
	if err != nil {
		m.asked, m.nextPoll, m.failure = q, time.Time{}, &problem{fleetv1.ReasonInvalidSpec, err.Error()}
		return nil
	}

	request := source.GitRequest{Revision: revision(&repo.Spec)}
	if isAnswered(repo) && (q == m.asked || m.asked == question{}) {
		// Nobody has asked for this poll, so it can share the listing of another GitRepo.
		request.MaxAge = min(interval, retryInterval) / 2
		if repo.Spec.DisablePolling && repo.Status.Commit != "" && meta.IsStatusConditionTrue(repo.Status.Conditions, fleetv1.ConditionGitPolling) {
			request.Revision = repo.Status.Commit
		}
	}
	var failure *problem
	if request.Repository, err = r.Repository(ctx, repo); fleethub.IsUnusable(err) {
		failure = &problem{fleetv1.ReasonCredentialsUnusable, err.Error()}
	} else if err != nil {
		return err
	} else if err := r.read(ctx, repo, request, m); err != nil {
		failure = &problem{fleetv1.ReasonSourceFailed, err.Error()}
	}
	pinned := m.reading == nil || r.pin(ctx, repo, m.reading)
	if err := ctx.Err(); err != nil {
		return err
	}

	m.asked, m.failure = q, failure
	switch {
	case failure != nil || !pinned:
		m.nextPoll = time.Now().Add(min(interval, retryInterval))
	case repo.Spec.DisablePolling:
		m.nextPoll = time.Time{}
	default:
		m.nextPoll = time.Now().Add(interval)
	}
	return nil
}

var errNotPinned = errors.New("its charts have not been looked up")

// read finds the bundles of the commit that the request names, unless they are known.
func (r reconciler) read(ctx context.Context, repo *fleetv1.GitRepo, request source.GitRequest, m *memory) error {
	commit, err := r.Engine.Sources.Resolve(ctx, request)
	if err != nil || m.reading != nil && m.reading.commit == commit {
		return err
	}
	request.Revision = commit
	checkout, err := r.Engine.Sources.Git(ctx, request)
	if err != nil {
		return err
	}
	defer checkout.Release()
	bundles, err := bundle.Read(checkout.Dir, repo)
	m.reading = &reading{commit: commit, unreadable: err}
	for _, b := range dependenciesFirst(bundles) {
		f := found{Bundle: b}
		if len(b.Mistakes) == 0 {
			f.unpinned = errNotPinned
		}
		m.reading.bundles = append(m.reading.bundles, f)
	}
	return nil
}

// pin turns the ranges of chart versions into exact ones, so that every cluster gets the same. It reports whether all now are.
func (r reconciler) pin(ctx context.Context, repo *fleetv1.GitRepo, reading *reading) bool {
	var group errgroup.Group
	group.SetLimit(chartsAtOnce)
	for i := range reading.bundles {
		if b := &reading.bundles[i]; b.unpinned != nil {
			group.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, chartTimeout)
				defer cancel()
				builder, err := r.Builder(ctx, repo, b.Dir)
				if err == nil {
					err = builder.Pin(ctx, &b.Settings)
				}
				b.unpinned = err
				return err
			})
		}
	}
	return group.Wait() == nil
}
