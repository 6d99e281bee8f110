package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

var (
	idleApplications = figure{"A poll of Applications on one unchanged repository", "1 ref listing; no fetch, render or write"}
	refreshToSynced  = figure{"From a refresh to Synced", "at most 1.5 times the same applies made bare"}
)

type argoBench struct {
	apps, objects, rounds, polls *int
	interval                     *time.Duration

	git     *gitserver.Server
	tenant  *framework.Workspace
	account *deploying.Account
	client  client.WithWatch
}

func argoGroup(flags *flag.FlagSet) group {
	a := &argoBench{
		apps:     count(flags, "argo-apps", 200, "Applications on one repository"),
		polls:    count(flags, "argo-polls", 3, "polls over which their cost is counted"),
		interval: flags.Duration("argo-interval", 10*time.Second, "how often they poll"),
		objects:  count(flags, "argo-objects", 100, "objects in the Application whose sync is timed"),
		rounds:   count(flags, "argo-rounds", 9, "syncs that are timed"),
	}
	return group{name: "argo", figures: []figure{refreshToSynced, idleApplications}, limit: 15 * time.Minute, run: a.run}
}

func (a *argoBench) run(ctx context.Context, b *bench) error {
	tenants, err := b.tenants(ctx, argov1.GroupName, 1)
	if err != nil {
		return err
	}
	a.tenant = tenants[0]
	if a.account, err = deploying.CreateAccount(ctx, a.tenant); err != nil {
		return err
	}
	if a.client, err = connect.Client(a.tenant.Config, argov1.AddToScheme); err != nil {
		return err
	}
	if a.git, err = gitserver.Start(gitserver.Options{}); err != nil {
		return err
	}
	defer a.git.Close()
	return errors.Join(a.timeSyncs(ctx, b), a.countPolls(ctx, b))
}

func (a *argoBench) createNamespace(ctx context.Context, name string) error {
	return create(ctx, a.client, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func newApplication(namespace, name string, repo *gitserver.Repo, path string) *argov1.Application {
	return &argov1.Application{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: argov1.ApplicationSpec{
		Project:     argov1.DefaultAppProjectName,
		Source:      &argov1.ApplicationSource{RepoURL: repo.URL(), Path: path},
		Destination: argov1.ApplicationDestination{Server: argov1.KubernetesInternalAPIServerAddr, Namespace: namespace},
		SyncPolicy:  &argov1.SyncPolicy{Automated: &argov1.SyncPolicyAutomated{Prune: true, SelfHeal: true}},
	}}
}

func numberedConfigMap(n, round int) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: map-%d\ndata:\n  round: '%d'\n", n, round)
}

func isSyncedAt(app *argov1.Application, commit string) bool {
	return app.Status.Sync.Status == argov1.SyncStatusCodeSynced && app.Status.Sync.Revision == commit && app.Operation == nil
}

// countPolls lets Applications settle, each on a folder of its own, and then counts what their polls cost.
func (a *argoBench) countPolls(ctx context.Context, b *bench) error {
	const namespace = "argo-idle"
	repo, files := a.git.Repo("idle"), gitserver.Files{}
	for n := range *a.apps {
		files[strconv.Itoa(n)+"/map.yaml"] = numberedConfigMap(n, 0)
	}
	commit, err := repo.Commit(files)
	if err := errors.Join(err, a.createNamespace(ctx, namespace)); err != nil {
		return err
	}
	tender, err := b.serve(ctx, "argo-idle", argov1.GroupName, "--application-poll", a.interval.String())
	if err != nil {
		return err
	}
	defer tender.stop()
	if err := each(ctx, "Applications", *a.apps, parallel, func(ctx context.Context, n int) error {
		return create(ctx, a.client, newApplication(namespace, fmt.Sprint("app-", n), repo, strconv.Itoa(n)))
	}); err != nil {
		return err
	}
	if err := a.awaitAllSynced(ctx, namespace, commit); err != nil {
		return err
	}

	// Readings are taken late in an interval, when its work is done.
	seen := repo.Requests().Listings
	if err := await(ctx, 10*time.Millisecond, func() error {
		if repo.Requests().Listings == seen {
			return errors.New("the repository is no longer polled")
		}
		return nil
	}); err != nil {
		return err
	}
	var readings [2]metrics
	var asked [2]gitserver.Requests
	for n, wait := range []time.Duration{*a.interval * 4 / 5, *a.interval * time.Duration(*a.polls)} {
		if err := pause(ctx, wait); err != nil {
			return err
		}
		asked[n] = repo.Requests()
		if readings[n], err = tender.metrics(ctx); err != nil {
			return err
		}
	}
	return a.reportPolls(b, readings, asked)
}

func (a *argoBench) awaitAllSynced(ctx context.Context, namespace, commit string) error {
	return await(ctx, time.Second, func() error {
		var apps argov1.ApplicationList
		if err := a.client.List(ctx, &apps, client.InNamespace(namespace)); err != nil {
			return err
		}
		for _, app := range apps.Items {
			if !isSyncedAt(&app, commit) {
				return fmt.Errorf("%s is %s, with the conditions %v", app.Name, app.Status.Sync.Status, app.Status.Conditions)
			}
		}
		return nil
	})
}

func (a *argoBench) reportPolls(b *bench, readings [2]metrics, asked [2]gitserver.Requests) error {
	const renders, clientRequests, destination = "tender_renders_total", "rest_client_requests_total", "host=destination"
	before, after := readings[0], readings[1]
	if before.sum(renders) == 0 || before.writes() == 0 || before.sum(clientRequests, destination) == 0 {
		return errors.New("the metrics show none of the renders, writes or requests that the first syncs took")
	}
	grew := func(name string, labels ...string) int {
		return int(after.sum(name, labels...) - before.sum(name, labels...))
	}
	listings, fetches := asked[1].Listings-asked[0].Listings, asked[1].Fetches-asked[0].Fetches
	writes := int(after.writes() + after.events() - before.writes() - before.events())
	reads := int(after.work()-before.work()) - writes
	sent := grew(clientRequests, destination)
	b.record(idleApplications, listings == *a.polls && fetches+grew(renders)+writes+sent == 0,
		"%d Applications, %d polls: %d listings, %d fetches, %d renders, %d writes and %d reads of kcp, %d requests to the destination",
		*a.apps, *a.polls, listings, fetches, grew(renders), writes, reads, sent)
	return nil
}
