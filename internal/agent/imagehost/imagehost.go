// Package imagehost is the agent's job for images: it registers the machine as
// an ImageHost, sends heartbeats, and carries out the orders that it finds there.
package imagehost

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/agent/link"
	"github.com/kcp-tender/tender/internal/agent/prune"
)

const (
	// heartbeatInterval is the least time between two writes of an idle agent.
	heartbeatInterval = time.Minute
	// recheckInterval is how often a run asks whether its order still stands.
	recheckInterval = 2 * time.Second
)

var errWithdrawn = errors.New("the order was withdrawn, because its time was up or the ImageList was deleted")

// Options configure the job.
type Options struct {
	prune.Host
	// Labels are put on the ImageHost, beside its operating system and architecture.
	Labels map[string]string
}

type job struct {
	Options
	name string
	kube client.Client
	// registered is the UID of the ImageHost that has been given the labels.
	registered types.UID
	// unsent is a report that kcp does not have yet. While it waits, the order is not carried out again.
	unsent *api.Report
}

// Run does the job as the host of the given name, until ctx ends. It outlasts every fault of kcp and of the runtime.
func Run(ctx context.Context, kube *link.Link, name string, options Options) error {
	loop := link.NewLoop(api.GroupName)
	informer, err := kube.Follow(&api.ImageHost{}, &api.ImageHostList{}, fields.OneTermEqualSelector("metadata.name", name), loop.Wake)
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { informer.RunWithContext(ctx) })
	loop.Run(ctx, (&job{Options: options, name: name, kube: kube}).pass)
	return nil
}

// pass reads the host live: the watch only wakes it, so no order is ever taken from a cache.
func (j *job) pass(ctx context.Context) (time.Duration, error) {
	host, err := j.read(ctx)
	if client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	if err != nil || host.UID != j.registered {
		return 0, j.register(ctx)
	}
	if j.unsent != nil {
		return 0, j.send(ctx, host)
	}
	if order := host.Status.Order; order != nil {
		j.unsent = new(j.obey(ctx, order))
		return 0, nil
	}
	if wait := untilHeartbeat(host.Status.Heartbeat, time.Now()); wait > 0 {
		return wait, nil
	}
	beating := host.DeepCopy()
	beating.Status.Heartbeat = new(metav1.Now())
	return heartbeatInterval, j.kube.Status().Patch(ctx, beating, client.MergeFrom(host))
}

// untilHeartbeat goes by the stored time, so that an agent that keeps restarting writes no more often.
func untilHeartbeat(last *metav1.Time, now time.Time) time.Duration {
	if last == nil || last.After(now.Add(heartbeatInterval)) {
		return 0
	}
	// The stored time has lost its fraction of a second, and was taken before its write was sent.
	return last.Add(heartbeatInterval + 2*time.Second).Sub(now)
}

func (j *job) read(ctx context.Context) (*api.ImageHost, error) {
	host := &api.ImageHost{}
	return host, j.kube.Get(ctx, client.ObjectKey{Name: j.name}, host)
}

// register applies the labels, which leaves those of other writers alone. RBAC can confine an apply, unlike a create, to one name.
func (j *job) register(ctx context.Context) error {
	labels := map[string]string{corev1.LabelOSStable: runtime.GOOS, corev1.LabelArchStable: runtime.GOARCH}
	maps.Copy(labels, j.Labels)
	host := &unstructured.Unstructured{}
	host.SetGroupVersionKind(api.GroupVersion.WithKind("ImageHost"))
	host.SetName(j.name)
	host.SetLabels(labels)
	if err := j.kube.Apply(ctx, client.ApplyConfigurationFromUnstructured(host), client.FieldOwner(link.FieldOwner), client.ForceOwnership); err != nil {
		return fmt.Errorf("registering ImageHost %s: %w", j.name, err)
	}
	j.registered = host.GetUID()
	logr.FromContextOrDiscard(ctx).Info("Registered as an ImageHost", "socket", j.Socket)
	return nil
}

func (j *job) obey(ctx context.Context, order *api.Order) api.Report {
	ctx, cancel := context.WithTimeoutCause(ctx, order.Timeout(), fmt.Errorf("the limit of %s has passed", order.Timeout()))
	defer cancel()
	ctx, withdraw := context.WithCancelCause(ctx)
	var checking sync.WaitGroup
	defer checking.Wait()
	defer withdraw(nil)
	checking.Go(func() {
		j.awaitWithdrawal(ctx, order)
		withdraw(errWithdrawn)
	})

	// The agent reads these itself. To the provider, a claim that is not accepted would look like no exclusions.
	var configMaps corev1.ConfigMapList
	if err := j.kube.List(ctx, &configMaps, client.InNamespace(api.ExclusionNamespace), client.MatchingLabels{api.ExclusionLabel: "true"}); err != nil {
		return prune.Refuse(order, fmt.Errorf("reading the exclusions (`tender agent account` grants that): %w", err))
	}
	exclusions, err := prune.ParseExclusions(configMaps.Items)
	if err != nil {
		return prune.Refuse(order, err)
	}
	return j.Run(ctx, order, exclusions)
}

// awaitWithdrawal returns when ctx ends, or kcp says that the order no longer stands.
func (j *job) awaitWithdrawal(ctx context.Context, order *api.Order) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(recheckInterval):
		}
		if host, err := j.read(ctx); client.IgnoreNotFound(err) == nil && !isOrdered(host, order.RunID) {
			return
		}
	}
}

func isOrdered(host *api.ImageHost, run api.RunID) bool {
	return host.Status.Order != nil && host.Status.Order.RunID == run
}

func (j *job) send(ctx context.Context, host *api.ImageHost) error {
	if reported, changed := withReport(host, *j.unsent, time.Now()); changed {
		if err := j.kube.Status().Patch(ctx, reported, client.MergeFromWithOptions(host, client.MergeFromWithOptimisticLock{})); err != nil {
			return fmt.Errorf("reporting on the run: %w", err)
		}
	}
	logr.FromContextOrDiscard(ctx).Info("Finished a run", "outcome", j.unsent.Outcome, "dryRun", j.unsent.DryRun,
		"removed", j.unsent.RemovedCount, "kept", j.unsent.KeptCount, "message", j.unsent.Message)
	j.unsent = nil
	return nil
}

// withReport puts a report on its host. One that comes too late still shows what was removed, but the outcome stands as it was counted.
func withReport(host *api.ImageHost, report api.Report, now time.Time) (_ *api.ImageHost, changed bool) {
	host = host.DeepCopy()
	report.FinishedAt = metav1.NewTime(now)
	switch last := host.Status.LastRun; {
	case isOrdered(host, report.RunID):
		host.Status.Order = nil
	case last != nil && last.RunID == report.RunID && last.RemovedCount < report.RemovedCount:
		report.Outcome, report.Message = last.Outcome, last.Message
	default:
		return host, false
	}
	host.Status.LastRun, host.Status.Heartbeat = &report, &report.FinishedAt
	return host, true
}
