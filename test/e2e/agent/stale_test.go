package agent

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos"
)

func TestARunWaitsForAHostThatTheCacheLacks(t *testing.T) {
	t.Parallel()
	provider := framework.NewProvider(t, onlyEraser...)
	w := tenant{provider.NewTenant(t), t}
	line := chaos.NewProxy(t, provider).NewLine(t)
	provider.Run(t, "--kubeconfig", line.Kubeconfig)
	// Once this is answered, every kind has been listed.
	other := &eraserv1.ImageList{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: eraserv1.ImageListSpec{Images: []string{"*"}}}
	require.NoError(t, w.Client.Create(t.Context(), other))
	framework.WaitFor(t, w.Client, other, "it is ignored", func(l *eraserv1.ImageList) bool { return l.Status.Message != "" })

	outage := line.HoldWatches("imagehosts")
	asked := line.Inject(fault.Fault{Methods: []string{http.MethodGet}, Collection: "imagehosts"})
	host := &eraserv1.ImageHost{ObjectMeta: metav1.ObjectMeta{Name: "one"}}
	require.NoError(t, w.Client.Create(t.Context(), host))
	require.NoError(t, w.Client.Create(t.Context(), &eraserv1.ImageList{ObjectMeta: metav1.ObjectMeta{Name: eraserv1.ListName}, Spec: other.Spec}))
	w.until("the controller has asked kcp twice", func() bool { return asked.Hits() >= 2 })
	outage.End()
	framework.WaitFor(t, w.Client, host, "it has an order", func(h *eraserv1.ImageHost) bool { return h.Status.Order != nil })
}
