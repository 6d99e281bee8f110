package bidder

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/trade/decide"
	"github.com/kcp-tender/tender/internal/workspace"
)

// programs compiles each Bidder's expressions once for each generation.
type programs struct {
	compiled sync.Map // workspace.Request -> compiled
}

type compiled struct {
	uid        types.UID
	generation int64
	program    *decide.Program
	err        error
}

func (p *programs) of(bidder *api.Bidder) (*decide.Program, error) {
	req := workspace.RequestFor(bidder)
	held, _ := p.compiled.Load(req)
	c, _ := held.(compiled)
	if c.uid != bidder.UID || c.generation != bidder.Generation {
		c = compiled{uid: bidder.UID, generation: bidder.Generation}
		c.program, c.err = decide.Compile(bidder.Spec)
		p.compiled.Store(req, c)
	}
	return c.program, c.err
}

func (p *programs) forget(bidder *api.Bidder) { p.compiled.Delete(workspace.RequestFor(bidder)) }
