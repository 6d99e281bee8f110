package workspace

import (
	"testing"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestEventsLeaveATenantHalfOfItsWriteSlots(t *testing.T) {
	w := newEventWriter(nil)
	for range 10 {
		w.add("busy", &corev1.Event{})
	}
	w.add("quiet", &corev1.Event{})
	takeAll := func() (taken []logicalcluster.Name) {
		for pending, ok := w.next(); ok; pending, ok = w.next() {
			taken = append(taken, pending.cluster)
		}
		return taken
	}
	require.ElementsMatch(t, []logicalcluster.Name{"busy", "busy", "quiet"}, takeAll())
	w.done("quiet")
	require.Empty(t, takeAll())
	w.done("busy")
	require.Equal(t, []logicalcluster.Name{"busy"}, takeAll())
}
