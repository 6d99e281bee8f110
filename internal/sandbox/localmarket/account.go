package localmarket

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

// Account is an identity and its repository. Its faults and call counts cover
// the calls made as it, and the calls that read its records or its DID document.
type Account struct {
	fault.Injector

	DID    string
	Handle string

	market      *Market
	state       accountState
	collections map[string]*collection
	limits      Limits
	tokenLife   time.Duration

	logins, dailyLogins, writes, dailyWrites window
}

// accountState is what the journal keeps of an account.
type accountState struct {
	Handle   string `json:"handle"`
	Password string `json:"password"`
	Key      string `json:"key"`
	// PDS is empty for the market's own, whose port may differ after a restart.
	PDS      string                `json:"pds,omitempty"`
	Services []identity.DocService `json:"services,omitempty"`
	// A token counts only while it carries the current epoch of its kind.
	AccessEpoch  int `json:"accessEpoch,omitempty"`
	RefreshEpoch int `json:"refreshEpoch,omitempty"`
}

// CreateAccount makes an account with a new did:plc. An empty handle or password gets a random one.
func (m *Market) CreateAccount(handle, password string) (*Account, error) {
	id := strings.ToLower(rand.Text())[:24]
	parsed, err := syntax.ParseHandle(cmp.Or(handle, "u"+id+".test"))
	if err != nil {
		return nil, fmt.Errorf("%q is not a handle: use a name such as alice.test", handle)
	}
	key, err := atcrypto.GeneratePrivateKeyK256()
	if err != nil {
		return nil, err
	}
	state := &accountState{Handle: parsed.Normalize().String(), Password: cmp.Or(password, rand.Text()), Key: key.Multibase()}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.accounts[state.Handle] != nil {
		return nil, fmt.Errorf("the handle %s is taken: choose another", state.Handle)
	}
	if err := m.commit(&change{DID: "did:plc:" + id, Account: state}); err != nil {
		return nil, err
	}
	return m.accounts[state.Handle], nil
}

// Password is the account's current password.
func (a *Account) Password() string { return a.snapshot().Password }

// PDS is the URL of the server that holds the account.
func (a *Account) PDS() string { return cmp.Or(a.snapshot().PDS, a.market.url) }

// SigningKey is the private half of the account's #atproto key.
func (a *Account) SigningKey() (atcrypto.PrivateKey, error) {
	return atcrypto.ParsePrivateMultibase(a.snapshot().Key)
}

// SetPassword changes the password. As on the official PDS, sessions can no
// longer be refreshed, but their access tokens work until they expire.
func (a *Account) SetPassword(password string) error {
	return a.update(func(s *accountState) {
		s.Password = password
		s.RefreshEpoch++
	})
}

// ExpireAccessTokens makes every session need a refresh.
func (a *Account) ExpireAccessTokens() error {
	return a.update(func(s *accountState) { s.AccessEpoch++ })
}

// EndSessions makes every session need a new login.
func (a *Account) EndSessions() error {
	return a.update(func(s *accountState) {
		s.AccessEpoch++
		s.RefreshEpoch++
	})
}

// SetTokenLife sets how long new access tokens last. The default is two hours.
func (a *Account) SetTokenLife(life time.Duration) {
	a.market.mu.Lock()
	defer a.market.mu.Unlock()
	a.tokenLife = life
}

// RotateKey replaces the account's #atproto key.
func (a *Account) RotateKey() error {
	key, err := atcrypto.GeneratePrivateKeyK256()
	if err != nil {
		return err
	}
	return a.update(func(s *accountState) { s.Key = key.Multibase() })
}

// MoveTo moves the account and its records to a PDS from Market.AddPDS. The
// old one treats it as deactivated from then on.
func (a *Account) MoveTo(pds string) error {
	if pds == a.market.url {
		pds = ""
	}
	return a.update(func(s *accountState) { s.PDS = pds })
}

// SetService adds a service to the DID document, or replaces it. The id starts with "#".
func (a *Account) SetService(id, serviceType, endpoint string) error {
	return a.update(func(s *accountState) {
		others := slices.DeleteFunc(slices.Clone(s.Services), func(old identity.DocService) bool { return old.ID == id })
		s.Services = append(others, identity.DocService{ID: id, Type: serviceType, ServiceEndpoint: endpoint})
	})
}

func (a *Account) snapshot() accountState {
	a.market.mu.RLock()
	defer a.market.mu.RUnlock()
	return a.state
}

func (a *Account) update(edit func(*accountState)) error {
	a.market.mu.Lock()
	defer a.market.mu.Unlock()
	state := a.state
	edit(&state)
	return a.market.commit(&change{DID: a.DID, Account: &state})
}

func (a *Account) document() (*identity.DIDDocument, error) {
	key, err := a.SigningKey()
	if err != nil {
		return nil, err
	}
	public, err := key.PublicKey()
	if err != nil {
		return nil, err
	}
	pds := identity.DocService{ID: "#atproto_pds", Type: "AtprotoPersonalDataServer", ServiceEndpoint: a.PDS()}
	return &identity.DIDDocument{
		DID:         syntax.DID(a.DID),
		AlsoKnownAs: []string{"at://" + a.Handle},
		VerificationMethod: []identity.DocVerificationMethod{
			{ID: a.DID + "#atproto", Type: "Multikey", Controller: a.DID, PublicKeyMultibase: public.Multibase()},
		},
		Service: append([]identity.DocService{pds}, a.snapshot().Services...),
	}, nil
}
