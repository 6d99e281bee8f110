package imagelist

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/text"
)

const defaultTimeoutSeconds = 300

// A step is what to do next: store a list's status, or else those of some hosts, or else wait.
type step struct {
	list  *api.ImageList
	hosts []*api.ImageHost
	// wait is the time until the next order runs out, or 0 if none is open.
	wait time.Duration
}

func runOf(list *api.ImageList) api.RunID {
	return api.RunID{ListUID: list.UID, Generation: list.Generation}
}

// ignore tells a list under another name why nothing happens.
func ignore(list *api.ImageList, now time.Time) step {
	if list == nil || list.Status.ObservedGeneration == list.Generation {
		return step{}
	}
	return record(list, api.ImageListStatus{
		ObservedGeneration: list.Generation,
		Message:            fmt.Sprintf("Ignored: only the ImageList named %q is acted on; create this one under that name", api.ListName),
	}, now)
}

// advance decides the next step of a workspace. list is nil if there is none.
func advance(list *api.ImageList, hosts []*api.ImageHost, now time.Time) step {
	next, open := closeOrders(list, hosts, now)
	if list == nil || len(next.hosts) > 0 || list.Status.ObservedGeneration == list.Generation {
		return next
	}
	run := runOf(list)
	if slices.ContainsFunc(open, func(other api.RunID) bool { return other != run }) {
		return next
	}
	if earlier, found := unrecorded(list, hosts); found {
		return record(list, tally(earlier, hosts), now)
	}

	filter, err := check(list.Spec)
	if err != nil {
		return record(list, api.ImageListStatus{
			Failed: int64(len(hosts)), ObservedGeneration: list.Generation, Message: text.Message("Nothing was removed: " + err.Error()),
		}, now)
	}
	for _, host := range hosts {
		if host.Status.Order == nil && !hasReported(host, run) {
			next.hosts = append(next.hosts, enlist(host, list, filter, now))
		}
	}
	if len(next.hosts) > 0 || len(open) > 0 {
		return next
	}
	return record(list, tally(run, hosts), now)
}

// closeOrders fails the hosts whose time is up or whose list is gone, and returns the runs of the other orders.
func closeOrders(list *api.ImageList, hosts []*api.ImageHost, now time.Time) (next step, open []api.RunID) {
	for _, host := range hosts {
		order := host.Status.Order
		if order == nil {
			continue
		}
		// GivenAt has lost its fraction of a second.
		left := order.GivenAt.Add(order.Timeout() + time.Second).Sub(now)
		switch {
		case list == nil || list.UID != order.ListUID:
			next.hosts = append(next.hosts, conclude(host, order.RunID, api.Failed, "the ImageList was deleted before the host answered", now))
		// An order that is dated far ahead would hold up every later run.
		case left <= 0, order.GivenAt.After(now.Add(time.Hour)):
			next.hosts = append(next.hosts, conclude(host, order.RunID, api.Failed, silence(host), now))
		default:
			open = append(open, order.RunID)
			next.wait = min(cmp.Or(next.wait, left), left)
		}
	}
	return next, open
}

func silence(host *api.ImageHost) string {
	heard := "it has never sent a heartbeat"
	if at := host.Status.Heartbeat; at != nil {
		heard = "its last heartbeat was at " + at.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("no answer within %s, and %s: start its agent, or delete this ImageHost", host.Status.Order.Timeout(), heard)
}

// unrecorded finds a run that ended after the spec had moved on, and before its result was stored.
func unrecorded(list *api.ImageList, hosts []*api.ImageHost) (latest api.RunID, found bool) {
	for _, host := range hosts {
		if last := host.Status.LastRun; last != nil && last.ListUID == list.UID &&
			last.Generation > max(list.Status.ObservedGeneration, latest.Generation) && last.Generation < list.Generation {
			latest, found = last.RunID, true
		}
	}
	return latest, found
}

func hasReported(host *api.ImageHost, run api.RunID) bool {
	return host.Status.LastRun != nil && host.Status.LastRun.RunID == run
}

// enlist gives a host its order, or the reason why it gets none.
func enlist(host *api.ImageHost, list *api.ImageList, filter hostFilter, now time.Time) *api.ImageHost {
	if why := filter.skips(host.Labels); why != "" {
		return conclude(host, runOf(list), api.Skipped, why, now)
	}
	host = host.DeepCopy()
	host.Status.Order = &api.Order{
		RunID: runOf(list), Images: slices.Clone(list.Spec.Images), DryRun: list.Spec.DryRun,
		GivenAt: metav1.NewTime(now), TimeoutSeconds: cmp.Or(list.Spec.TimeoutSeconds, defaultTimeoutSeconds),
	}
	return host
}

func conclude(host *api.ImageHost, run api.RunID, outcome api.Outcome, why string, now time.Time) *api.ImageHost {
	host = host.DeepCopy()
	host.Status.Order = nil
	host.Status.LastRun = &api.Report{RunID: run, Outcome: outcome, Message: text.Message(why), FinishedAt: metav1.NewTime(now)}
	return host
}

func tally(run api.RunID, hosts []*api.ImageHost) api.ImageListStatus {
	status := api.ImageListStatus{ObservedGeneration: run.Generation}
	var removed, kept, freed int64
	var failed *api.ImageHost
	verb := "Removed"
	for _, host := range hosts {
		if !hasReported(host, run) {
			continue
		}
		report := host.Status.LastRun
		removed, kept, freed = removed+int64(report.RemovedCount), kept+int64(report.KeptCount), freed+report.BytesFreed
		if report.DryRun {
			verb = "Dry run: would remove"
		}
		switch report.Outcome {
		case api.Succeeded:
			status.Success++
		case api.Skipped:
			status.Skipped++
		default:
			if status.Failed++; failed == nil || host.Name < failed.Name {
				failed = host
			}
		}
	}
	status.Message = fmt.Sprintf("%s %d (%.1f MiB), kept %d", verb, removed, float64(freed)/(1<<20), kept)
	switch {
	case len(hosts) == 0:
		status.Message = "No ImageHost was registered: start `tender agent --cri-socket` on a host, then change or re-create this list"
	case failed != nil:
		status.Message = text.Message(fmt.Sprintf("%s; %s failed: %s", status.Message, failed.Name, failed.Status.LastRun.Message))
	}
	return status
}

func record(list *api.ImageList, status api.ImageListStatus, now time.Time) step {
	list = list.DeepCopy()
	list.Status = status
	list.Status.Timestamp = metav1.NewTime(now)
	return step{list: list}
}
