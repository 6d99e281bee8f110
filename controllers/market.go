package controllers

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kcp-tender/tender/controllers/bid"
	"github.com/kcp-tender/tender/controllers/bidder"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/firehose"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

// burstSeconds is how many seconds' worth of calls may arrive at once.
const burstSeconds = 20

var marketCalls = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "tender_market_calls_total",
	Help: "Calls from the market, by method and status code.",
}, []string{"method", "code"})

func setUpMarket(m *workspace.Manager, env *service.Env) error {
	desk, err := trade.NewDesk(m, env)
	if err != nil {
		return err
	}
	calls := marketBackend{desk, bid.Setup(desk), bidder.Setup(desk)}
	rate := func(perSecond float64) xrpc.Rate {
		return xrpc.Rate{PerSecond: perSecond, Burst: max(1, int(perSecond*burstSeconds))}
	}
	env.Handle(xrpc.PathPrefix, xrpc.NewServer(xrpc.Options{
		Backend:   calls,
		Directory: desk.Network,
		PublicURL: env.PublicURL,
		Limits:    xrpc.Limits{PerBidder: rate(env.Market.CallRate), PerCaller: rate(env.Market.CallRate / 2)},
		OnReply: func(method string, status int) {
			marketCalls.WithLabelValues(method[strings.LastIndex(method, ".")+1:], strconv.Itoa(status)).Inc()
		},
	}))
	if env.Market.Firehose == "" {
		return nil
	}
	return calls.followFirehose(env)
}

// marketBackend hands each market call to the controller whose kind it is about.
type marketBackend struct {
	*trade.Desk
	bids    *bid.Controller
	bidders *bidder.Controller
}

func (b marketBackend) SubmitRFP(ctx context.Context, to xrpc.Address, caller string, input market.SubmitRFPInput) (market.SubmitRFPOutput, error) {
	return call(ctx, b.bidders.SubmitRFP, to, caller, input)
}

func (b marketBackend) SubmitAccept(ctx context.Context, to xrpc.Address, caller string, input market.SubmitAcceptInput) (market.SubmitAcceptOutput, error) {
	return call(ctx, b.bids.SubmitAccept, to, caller, input)
}

func (b marketBackend) SubmitEvent(ctx context.Context, to xrpc.Address, caller string, input market.SubmitRecordInput) (market.SubmitRecordOutput, error) {
	return call(ctx, b.bids.SubmitEvent, to, caller, input)
}

// call answers every fault as an outage, and keeps its cause for the provider's log.
func call[In, Out any](ctx context.Context, handle func(context.Context, xrpc.Address, string, In) (Out, error), to xrpc.Address, caller string, input In) (Out, error) {
	logger := log.FromContext(ctx).WithValues("workspace", to.Cluster, "bidder", to.Name, "caller", caller)
	output, err := handle(log.IntoContext(ctx, logger), to, caller, input)
	if err == nil {
		return output, nil
	}
	refusal, unexpected := trade.Refusal(err)
	if unexpected {
		logger.Error(err, "Cannot answer a market call")
	}
	return output, refusal
}

func (b marketBackend) followFirehose(env *service.Env) error {
	cursors, err := trade.NewCursorStore(env.Config)
	if err != nil {
		return err
	}
	listener := b.bidders.NewListener()
	stream, err := firehose.New(firehose.Options{
		URL:         env.Market.Firehose,
		Collections: []string{market.NSIDRFP, market.NSIDAccept, market.NSIDEvent},
		Cursors:     cursors,
		OnCreate: func(_ context.Context, event firehose.Event) {
			if event.Collection == market.NSIDRFP {
				listener.Overhear(event.Ref())
			} else {
				b.bids.Hint(event.DID, event.Collection)
			}
		},
	})
	if err != nil {
		return fmt.Errorf("--firehose: %w", err)
	}
	b.Go(func(ctx context.Context) {
		connected := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "tender_firehose_connected",
			Help: "Whether the firehose is connected. It is absent if none is configured.",
		}, func() float64 {
			if stream.Connected() {
				return 1
			}
			return 0
		})
		if metrics.Registry.Register(connected) == nil {
			defer metrics.Registry.Unregister(connected)
		}
		// What the stream replays from its cursor would be lost on Bidders that are not known yet.
		isReady := func(context.Context) (bool, error) { return b.Ready() == nil, nil }
		if wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, isReady) == nil {
			stream.Run(ctx)
		}
	})
	return nil
}
