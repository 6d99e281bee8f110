package workspace

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestEventsLeaveATenantHalfOfItsWriteSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		w := newEventWriter(nil)
		for range 10 {
			w.add("busy", &corev1.Event{})
		}
		w.add("quiet", &corev1.Event{})
		go w.pool.Run(ctx, func(logicalcluster.Name, *corev1.Event) { <-ctx.Done() })
		synctest.Wait()
		require.Equal(t, 10-writeSlotsPerTenant/2, w.pool.Backlog("busy"))
		require.Zero(t, w.pool.Backlog("quiet"))
	})
}
