package project

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The container image has no zone files.

	"github.com/robfig/cron/v3"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// Access is what the sync windows allow an Application at one time.
type Access struct {
	// Automatic and Manual are nil if such a sync may run. Their text does not change while the cause lasts.
	Automatic, Manual error
	// Until is when a window next opens or closes. It is zero if none ever will.
	Until time.Time
}

// Windows judges the project's sync windows for an Application with this name and destination.
// One that applies but cannot be read counts as a deny window that is always open.
func (p *Project) Windows(app string, cluster Cluster, namespace string, now time.Time) Access {
	var denied, closed Access
	var until time.Time
	admitted := false
	for i, spec := range p.spec.SyncWindows {
		if spec == nil || !applies(spec, app, cluster, namespace) {
			continue
		}
		w, err := readWindow(spec)
		if err != nil {
			denied.block(spec, fmt.Errorf("syncs are blocked, because the sync window %d of project %s cannot be read: %w", i, p.Name, err))
			continue
		}
		open, change := w.at(now)
		if until.IsZero() || !change.IsZero() && change.Before(until) {
			until = change
		}
		switch {
		case spec.Kind == argov1.SyncWindowDeny && open:
			denied.block(spec, fmt.Errorf("syncs are blocked by a deny sync window of project %s (%s for %s)", p.Name, spec.Schedule, spec.Duration))
		case spec.Kind == argov1.SyncWindowAllow && open:
			admitted = true
		case spec.Kind == argov1.SyncWindowAllow:
			closed.block(spec, fmt.Errorf("syncs are blocked until an allow sync window of project %s opens (%s for %s)", p.Name, spec.Schedule, spec.Duration))
		}
	}
	access := denied
	if denied.Automatic == nil && !admitted {
		access = closed
	}
	access.Until = until
	return access
}

func (a *Access) block(by *argov1.SyncWindow, cause error) {
	a.Automatic = cmp.Or(a.Automatic, cause)
	if !by.ManualSync {
		a.Manual = cmp.Or(a.Manual, cause)
	}
}

func applies(spec *argov1.SyncWindow, app string, cluster Cluster, namespace string) bool {
	return matchesAny(spec.Applications, app) || matchesAny(spec.Namespaces, namespace) ||
		matchesAny(spec.Clusters, cluster.Server) || matchesAny(spec.Clusters, cluster.Name)
}

type window struct {
	schedule cron.Schedule
	duration time.Duration
	zone     *time.Location
}

func readWindow(spec *argov1.SyncWindow) (w window, err error) {
	if spec.Kind != argov1.SyncWindowAllow && spec.Kind != argov1.SyncWindowDeny {
		return w, fmt.Errorf("its kind is %q, and must be allow or deny", spec.Kind)
	}
	// The parser takes a zone before the fields, and panics if nothing follows that.
	if strings.Contains(spec.Schedule, "TZ=") {
		return w, errors.New("its schedule names a zone, which belongs in timeZone")
	}
	if w.schedule, err = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(spec.Schedule); err != nil {
		return w, fmt.Errorf("its schedule must be the five fields of cron, such as 0 22 * * *: %w", err)
	}
	if w.duration, err = time.ParseDuration(spec.Duration); err != nil || w.duration <= 0 {
		return w, fmt.Errorf("its duration is %q, and must be a length of time such as 1h30m", spec.Duration)
	}
	if w.zone, err = time.LoadLocation(spec.TimeZone); err != nil || w.zone == time.Local {
		return w, fmt.Errorf("its timeZone is %q, and must be a name such as Europe/Berlin", spec.TimeZone)
	}
	return w, nil
}

// at reports whether the window is open, and the earliest time at which that can change.
func (w window) at(now time.Time) (open bool, change time.Time) {
	start := w.schedule.Next(now.Add(-w.duration).In(w.zone))
	if start.IsZero() || start.After(now) {
		return false, start
	}
	return true, start.Add(w.duration)
}
