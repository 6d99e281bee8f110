package bid

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/trade"
)

// report tells the requester what became of its machine, in signed events.
func (p *pass) report(ctx context.Context) error {
	if p.bid.Status.Phase != api.PhaseWon {
		return nil
	}
	found, err := p.findMachine(ctx, false)
	if err != nil {
		return err
	}
	for _, report := range missingReports(p.bid.Status, found.machine, time.Now()) {
		if p.held() {
			break
		}
		f, err := p.writeReport(ctx, report)
		if err != nil {
			p.hold(ctx, err)
			f.writeError = text.Message(fmt.Sprintf("the %s event could not be written: %v", report.Kind, err))
		}
		if err := p.commit(ctx, facts{contractFacts: f}); err != nil {
			return err
		}
	}
	for _, report := range p.bid.Status.Reports {
		latest := p.deliver(ctx, report.Delivery, report.At, func(account *trade.Account) error { return p.sendReport(ctx, account, report) })
		if latest == nil {
			continue
		}
		report.Delivery = latest
		if err := p.commit(ctx, facts{contractFacts: contractFacts{report: &report}}); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) writeReport(ctx context.Context, report api.Report) (contractFacts, error) {
	account, a, err := p.contractParties(ctx)
	if err != nil {
		return contractFacts{}, err
	}
	status, uid, now := p.bid.Status, string(p.bid.UID), time.Now()
	createdAt, key := market.Timestamp(now), p.recordKey(account)+"-"+string(report.Kind)
	var news market.Typed
	switch report.Kind {
	case api.ReportStarted:
		news = market.VMStarted{CreatedAt: createdAt, BidUID: uid}
	case api.ReportOnNetwork:
		news = market.VMOnNetwork{Address: report.Address, CreatedAt: createdAt, BidUID: uid}
		key += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(report.Address)))
	case api.ReportDelete:
		news = market.VMDelete{Reason: status.Terminated.Reason, CreatedAt: createdAt, BidUID: uid}
	}
	payload, err := account.Sign(ctx, news, key)
	if err != nil {
		return contractFacts{}, err
	}
	event := market.Event{Receipt: market.Ref(*status.Receipt), Payload: payload.Ref(), CreatedAt: createdAt, BidUID: uid}
	record, err := account.Sign(ctx, event, key)
	if err == nil {
		record, err = account.Ensure(ctx, payload, record)
	}
	if err == nil {
		err = record.Decode(&event) // An earlier try may have written it.
	}
	if err != nil {
		p.ReportTrouble(p.bidder)
		return contractFacts{}, err
	}

	report.At, report.Event = api.NewTimestamp(now), api.RecordRef(record.Ref())
	// A requester need not be told of the end that it asked for.
	if a.SubmitEvent != "" && (report.Kind != api.ReportDelete || status.Terminated.Reason != api.EndedOnRequest) {
		report.Delivery = &api.Delivery{Endpoint: text.Message(a.SubmitEvent)}
	}
	return contractFacts{report: &report, reportPayload: api.RecordRef(event.Payload)}, nil
}

func (p *pass) sendReport(ctx context.Context, account *trade.Account, report api.Report) error {
	_, a, err := p.contractParties(ctx)
	if err != nil {
		return err
	}
	if market.Ref(report.Event).Repo() != account.DID() {
		return errors.New("the event is not in the Bidder's repository")
	}
	event, err := p.Network.Fetch(ctx, market.Ref(report.Event))
	if err != nil {
		return err
	}
	return account.SubmitEvent(ctx, a.SubmitEvent, event)
}
