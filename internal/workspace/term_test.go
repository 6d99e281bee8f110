package workspace

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kcp-tender/tender/internal/fair"
)

func TestATermOutlastsAReconcileAndEndsWithTheLead(t *testing.T) {
	terms := make(chan context.Context)
	c := &Controller{name: "term", workers: 1, perTenant: 1, priority: func(Request) fair.Priority { return fair.Urgent }}
	c.reconciler = reconcile.TypedFunc[Request](func(ctx context.Context, _ Request) (reconcile.Result, error) {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		terms <- Term(ctx)
		return reconcile.Result{}, nil
	})
	q := c.newQueue()
	q.Add(Request{Cluster: "a", Name: "x"})
	leading, lose := context.WithCancel(t.Context())
	go c.run(leading, q)

	term := <-terms
	require.NoError(t, term.Err())
	lose()
	require.Error(t, term.Err())
}
