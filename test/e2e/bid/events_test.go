package bid

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestKCPLeavesEventsAlone(t *testing.T) {
	trader, buyer := meet(t)
	changes, err := trader.Client.Watch(trading.Patient(t), &corev1.EventList{})
	require.NoError(t, err)
	defer changes.Stop()
	for _, name := range []string{"first", "second", "last"} {
		trader.Bid(t, name, buyer.Post(t))
		trader.WaitEvents(t, name, "Published")
	}

	for change := range changes.ResultChan() {
		require.Equal(t, watch.Added, change.Type, change.Object)
		if event, ok := change.Object.(*corev1.Event); ok && event.InvolvedObject.Name == "last" {
			return
		}
	}
	t.Fatal("the watch ended before the last Event")
}
