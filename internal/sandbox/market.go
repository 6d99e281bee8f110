package sandbox

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/internal/service"
)

const (
	bidderName      = "default"
	passwordSecret  = "market-account"
	bidderContracts = 50
	bidderTimeout   = 2 * time.Minute
)

// marketPeer is the compute market: a PDS with an account for each tenant, and a requester.
type marketPeer struct {
	sandbox   *sandbox
	market    *localmarket.Market
	requester *requester.Requester

	// life ends when the sandbox does. Auctions last that long, not only as long as the command that began them.
	life context.Context
	// turns holds a token for each call to a Bidder that is under way.
	turns chan struct{}
}

func (*marketPeer) export() string { return socialweb.GroupName }

func (m *marketPeer) start(ctx context.Context, s *sandbox, options *service.Options) error {
	m.sandbox, m.turns = s, make(chan struct{}, callsAtOnce)
	listener, err := s.folder.listen("market")
	if err != nil {
		return err
	}
	if m.market, err = localmarket.Start(listener, localmarket.Options{Dir: s.folder.path("market")}); err != nil {
		return err
	}
	s.atExit(func() { m.market.Close() })
	// There is no firehose: on it Bidders would hear of the RFPs that are meant for bidding by hand.
	options.Market.PLCURL = m.market.URL()

	account, err := m.account("requester")
	if err != nil {
		return err
	}
	if listener, err = s.folder.listen("requester"); err != nil {
		return err
	}
	if m.requester, err = requester.StartLocal(ctx, m.market, account, requester.Options{Listener: listener, CallTimeout: callTimeout}); err != nil {
		return err
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	m.life = life
	s.atExit(func() { end(); m.requester.Close() })

	handle(s, rfpRoute, m.postRFPs)
	handle(s, contractsRoute, m.contractNames)
	handle(s, endRoute, m.endContract)
	return nil
}

func handleOf(name string) string { return name + ".test" }

// account returns the named account, which it makes the first time.
func (m *marketPeer) account(name string) (*localmarket.Account, error) {
	if account := m.market.Account(handleOf(name)); account != nil {
		return account, nil
	}
	return m.market.CreateAccount(handleOf(name), "")
}

// tenantOf names the tenant whose account has the DID.
func (m *marketPeer) tenantOf(did string) string {
	for _, name := range tenantNames {
		if account := m.market.Account(handleOf(name)); account != nil && account.DID == did {
			return name
		}
	}
	return did
}

func marketClient(t *tenant) (client.WithWatch, error) {
	return connect.Client(t.config, socialweb.AddToScheme)
}

func (m *marketPeer) seed(ctx context.Context, t *tenant) error {
	account, err := m.account(t.name)
	if err != nil {
		return err
	}
	c, err := marketClient(t)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: passwordSecret},
		StringData: map[string]string{"password": account.Password()},
	}
	bidder := &socialweb.Bidder{
		ObjectMeta: metav1.ObjectMeta{Name: bidderName},
		Spec: socialweb.BidderSpec{
			Account:  socialweb.Account{Identifier: account.DID, PasswordSecretRef: socialweb.SecretKeyRef{Name: passwordSecret}},
			Scope:    socialweb.Scope{Mode: socialweb.ScopeListed, Allow: []socialweb.DID{socialweb.DID(m.requester.DID())}},
			Capacity: socialweb.Capacity{Contracts: new(int32(bidderContracts))},
		},
	}
	if err := createAll(ctx, c, secret, bidder); err != nil {
		return err
	}
	return kcp.Retry(ctx, bidderTimeout, func(ctx context.Context) error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(bidder), bidder); err != nil {
			return err
		}
		for _, name := range []string{socialweb.ConditionReady, socialweb.ConditionOffering} {
			switch condition := meta.FindStatusCondition(bidder.Status.Conditions, name); {
			case condition == nil:
				return fmt.Errorf("its Bidder has no %s condition; see %s", name, m.sandbox.folder.path(logFile))
			case condition.Status != metav1.ConditionTrue:
				return fmt.Errorf("its Bidder is not %s: %s", name, condition.Message)
			}
		}
		return nil
	})
}

func (*marketPeer) suggestions(s *sandbox) []suggestion {
	return []suggestion{
		{"kubectl get bidders,bids,computevms", "what there is"},
		{s.command("rfp"), "both Bidders answer an RFP"},
		{s.command("rfp --by-hand") + " | kubectl apply -f -", "you answer one, and win"},
		{program() + " bid describe NAME", "one Bid's timeline"},
		{s.command("end NAME"), "the requester ends its contract"},
		{"kubectl explain bidder.spec", "the rules that a Bidder can have"},
	}
}
