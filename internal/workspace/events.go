package workspace

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// eventBacklog is how many Events of one workspace may wait. Further ones are dropped.
	eventBacklog = 1000
	// eventWriters keep kcp busy when only Events are left. One workspace gets
	// half of its write slots for them at most, so that no other write of its waits for one.
	eventWriters          = 4
	eventWritersPerTenant = writeSlotsPerTenant / 2
)

// EventAnnotations keep kcp before v0.28.1 from rewriting an Event for as long as it exists. That kcp labels
// a claimed Event as one of the core group, strips the label from it as one of events.k8s.io, and so on
// without a pause. It sends those patches to the version named here, and gives up when there is none.
func EventAnnotations() map[string]string {
	return map[string]string{"kcp.io/original-api-version": "v0"}
}

// Event records an Event about obj in its workspace, if that has accepted the
// claim on events. It returns at once: Events are written in the background,
// after other writes, and those still waiting when the process ends are lost.
func (m *Manager) Event(obj client.Object, eventType, reason, message string) {
	cluster := logicalcluster.From(obj)
	s := m.shardOf(cluster)
	gvk, err := apiutil.GVKForObject(obj, m.options.Scheme)
	if s == nil || err != nil || !m.Claimed(cluster, corev1.Resource("events")) {
		return
	}
	now := metav1.Now()
	prefix := strings.TrimRight(obj.GetName()[:min(len(obj.GetName()), 200)], ".-")
	s.events.add(cluster, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name:        fmt.Sprintf("%s.%x", prefix, now.UnixNano()),
			Namespace:   cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault),
			Annotations: EventAnnotations(),
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: gvk.GroupVersion().String(),
			Kind:       gvk.Kind,
			Namespace:  obj.GetNamespace(),
			Name:       obj.GetName(),
			UID:        obj.GetUID(),
		},
		Type:           eventType,
		Reason:         reason,
		Message:        text.Message(message),
		Source:         corev1.EventSource{Component: "tender"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	})
}

// eventWriter writes one shard's Events, tenant by tenant.
type eventWriter struct {
	manager *Manager
	pool    *fair.Pool[logicalcluster.Name, *corev1.Event]
}

func newEventWriter(m *Manager) *eventWriter {
	return &eventWriter{m, fair.NewPool[logicalcluster.Name, *corev1.Event](eventWriters, eventWritersPerTenant)}
}

func (w *eventWriter) add(cluster logicalcluster.Name, event *corev1.Event) {
	if w.pool.Backlog(cluster) >= eventBacklog {
		eventsDropped.WithLabelValues(w.manager.options.Export).Inc()
		return
	}
	w.pool.Add(cluster, fair.Spare, event)
}

func (w *eventWriter) run(ctx context.Context) {
	ctx = fair.WithPriority(ctx, fair.Spare)
	w.pool.Run(ctx, func(cluster logicalcluster.Name, event *corev1.Event) {
		c, err := w.manager.Client(cluster)
		if err == nil {
			err = c.Create(ctx, event)
		}
		if err != nil {
			eventsDropped.WithLabelValues(w.manager.options.Export).Inc()
			log.FromContext(ctx).V(1).Info("Dropped an Event", "workspace", cluster, "cause", err.Error())
		}
	})
}
