package render

import (
	"context"
	"errors"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"

	"github.com/kcp-tender/tender/internal/fair"
)

// briefTime is how long a process may run before it counts as long.
const briefTime = 5 * time.Second

var errNoLongTurn = errors.New("too many long renders are running")

// turns shares the processes out between tenants. Long ones get at most half of
// them, so endless templates cannot keep ordinary renders from starting.
type turns struct {
	all, long *fair.Gate[logicalcluster.Name]
}

type attempt func(context.Context) ([]byte, error)

func newTurns(processes, perTenant int) turns {
	return turns{
		all:  fair.NewGate[logicalcluster.Name](processes, perTenant),
		long: fair.NewGate[logicalcluster.Name](max(processes/2, 1), 1),
	}
}

// take does the work in the tenant's turn. Work that proves long while there is no
// room for it is ended, and starts over when there is.
func (t turns) take(ctx context.Context, tenant logicalcluster.Name, do attempt) ([]byte, error) {
	output, err := within(ctx, t.all, tenant, t.yielding(tenant, do))
	if !errors.Is(err, errNoLongTurn) {
		return output, err
	}
	return within(ctx, t.long, tenant, func(ctx context.Context) ([]byte, error) {
		return within(ctx, t.all, tenant, do)
	})
}

// yielding lets the work go on past briefTime only if a long turn is free just then.
func (t turns) yielding(tenant logicalcluster.Name, do attempt) attempt {
	return func(ctx context.Context) ([]byte, error) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		timer := time.AfterFunc(briefTime, func() {
			if leave, entered := t.long.TryEnter(tenant); entered {
				context.AfterFunc(ctx, leave)
			} else {
				cancel(errNoLongTurn)
			}
		})
		defer timer.Stop()
		output, err := do(ctx)
		if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errNoLongTurn) {
			return nil, errNoLongTurn
		}
		return output, err
	}
}

func within(ctx context.Context, gate *fair.Gate[logicalcluster.Name], tenant logicalcluster.Name, do attempt) ([]byte, error) {
	leave, err := gate.Enter(ctx, tenant)
	if err != nil {
		return nil, err
	}
	defer leave()
	return do(ctx)
}
