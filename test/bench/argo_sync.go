package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

// timeSyncs changes every object in each round: through Git and an Application, and then bare in another namespace.
func (a *argoBench) timeSyncs(ctx context.Context, b *bench) error {
	const namespace, bareNamespace = "argo-sync", "argo-bare"
	deployer := rest.AnonymousClientConfig(a.tenant.Config)
	deployer.BearerToken = a.account.Token
	bare, err := dynamic.NewForConfig(deployer)
	if err := errors.Join(err, a.createNamespace(ctx, namespace), a.createNamespace(ctx, bareNamespace)); err != nil {
		return err
	}
	configMaps := bare.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(bareNamespace)
	tender, err := b.serve(ctx, "argo-sync", argov1.GroupName)
	if err != nil {
		return err
	}
	defer tender.stop()

	repo := a.git.Repo("sync")
	app := newApplication(namespace, "timed", repo, "maps")
	// It must not poll beside the Applications that are counted next.
	defer func() { _ = a.client.Delete(ctx, app) }()
	var synced, applied []time.Duration
	// Round 0 creates the objects, and is not timed.
	for round := range *a.rounds + 1 {
		files := gitserver.Files{}
		for n := range *a.objects {
			files[fmt.Sprintf("maps/%d.yaml", n)] = numberedConfigMap(n, round)
		}
		commit, err := repo.Commit(files)
		if err == nil && round == 0 {
			err = a.client.Create(ctx, app)
		}
		if err != nil {
			return err
		}
		toSync, err := a.timeRefresh(ctx, app, commit)
		if err != nil {
			return err
		}
		toApply, err := a.timeBare(ctx, configMaps, round)
		if err != nil {
			return err
		}
		if round == 0 {
			defer tender.profileCPU(ctx, 30)()
			continue
		}
		synced, applied = append(synced, toSync), append(applied, toApply)
	}
	toSync, toApply := percentile(synced, 50), percentile(applied, 50)
	b.record(refreshToSynced, ratio(toSync, toApply) <= 1.5, "%d changed objects, median of %d: %s, against %s bare: %.2f times",
		*a.objects, *a.rounds, ms(toSync), ms(toApply), ratio(toSync, toApply))
	return nil
}

// settling is the rest before each timing, in which what the one before left to do ends.
const settling = time.Second

func (a *argoBench) timeRefresh(ctx context.Context, app *argov1.Application, commit string) (time.Duration, error) {
	changes, err := a.client.Watch(ctx, &argov1.ApplicationList{}, client.InNamespace(app.Namespace))
	if err != nil {
		return 0, err
	}
	defer changes.Stop()
	if err := pause(ctx, settling); err != nil {
		return 0, err
	}
	refresh := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, argov1.AnnotationKeyRefresh, argov1.RefreshTypeNormal)
	start := time.Now()
	if err := a.client.Patch(ctx, app, client.RawPatch(types.MergePatchType, refresh)); err != nil {
		return 0, err
	}
	last := app
	for change := range changes.ResultChan() {
		if seen, ok := change.Object.(*argov1.Application); ok {
			if last = seen; isSyncedAt(seen, commit) {
				return time.Since(start), nil
			}
		}
	}
	return 0, fmt.Errorf("the Application was last %s, with the conditions %v", last.Status.Sync.Status, last.Status.Conditions)
}

// timeBare sends as many applies at once as Tender does.
func (a *argoBench) timeBare(ctx context.Context, configMaps dynamic.ResourceInterface, round int) (time.Duration, error) {
	if err := pause(ctx, settling); err != nil {
		return 0, err
	}
	start := time.Now()
	err := each(ctx, "", *a.objects, apply.Parallelism, func(ctx context.Context, n int) error {
		_, err := configMaps.Patch(ctx, fmt.Sprint("map-", n), types.ApplyPatchType, []byte(numberedConfigMap(n, round)), metav1.PatchOptions{FieldManager: "bench"})
		return err
	})
	return time.Since(start), err
}
