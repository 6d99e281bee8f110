package trade

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	maxPasswordBytes = 1024
	// refusedLoginRetry keeps a wrong password well within a PDS's 300 logins a day. A changed Secret is tried at once.
	refusedLoginRetry = 15 * time.Minute
	longestRetry      = 30 * time.Second
)

// Fault is why an account cannot be used.
type Fault struct {
	*Cause
	// RetryAt is when it is worth another try. It is zero if only a change in the workspace can help.
	RetryAt time.Time
	// Credentials says that the tenant's credentials are missing or wrong, and not that the market is down.
	Credentials bool
}

// accounts holds the result of each Bidder's latest login.
type accounts struct {
	turns  turns
	logins sync.Map // workspace.Request -> *login
}

// login is never changed once stored.
type login struct {
	source      loginSource
	credentials [sha256.Size]byte
	account     *Account
	fault       *Fault
	failures    int
}

// loginSource is what tells, without reading the Secret, that the credentials are still the same.
type loginSource struct {
	bidder        types.UID
	account       api.Account
	secretVersion string
}

func (a *accounts) latest(bidder workspace.Request) *login {
	held, _ := a.logins.Load(bidder)
	l, _ := held.(*login)
	return l
}

func (a *accounts) forget(bidder workspace.Request) { a.logins.Delete(bidder) }

// stands reports whether a login still answers for source.
func (l *login) stands(source loginSource) bool {
	return l != nil && l.source == source && (l.fault == nil || l.fault.RetryAt.IsZero() || time.Now().Before(l.fault.RetryAt))
}

func (l *login) result() (*Account, error) {
	if l.fault != nil {
		return nil, l.fault
	}
	return l.account, nil
}

// SecretOf names a Bidder's Secret.
func SecretOf(bidder *api.Bidder) workspace.Request {
	ref := bidder.Spec.Account.PasswordSecretRef
	return workspace.Request{Cluster: logicalcluster.From(bidder), Namespace: ref.Namespace, Name: ref.Name}
}

// Account returns a Bidder's account, and logs in only if the credentials have
// changed. Its error is a *Fault, unless it is kcp that failed.
func (d *Desk) Account(ctx context.Context, bidder *api.Bidder) (*Account, error) {
	req := workspace.RequestFor(bidder)
	if !d.Claimed(req.Cluster, corev1.Resource("secrets")) {
		d.accounts.forget(req)
		return nil, lacking(api.ReasonClaimNotAccepted, "Tender may not read this workspace's Secrets: accept the claim on secrets, with `tender bind`")
	}
	secret, found := d.Secrets.Get(SecretOf(bidder))
	if !found {
		d.accounts.forget(req)
		return nil, secretNotFound(bidder)
	}
	source := loginSource{bidder.UID, bidder.Spec.Account, secret.ResourceVersion}
	if l := d.accounts.latest(req); l.stands(source) {
		return l.result()
	}

	release, err := d.accounts.turns.take(ctx, req)
	if err != nil {
		return nil, err
	}
	defer release()
	l := d.accounts.latest(req)
	if !l.stands(source) {
		if l, err = d.logIn(ctx, bidder, source, l); err != nil {
			return nil, err
		}
		d.accounts.logins.Store(req, l)
	}
	return l.result()
}

func (d *Desk) logIn(ctx context.Context, bidder *api.Bidder, source loginSource, before *login) (*login, error) {
	if err := d.keys.await(ctx); err != nil {
		return nil, err
	}
	password, err := d.readPassword(ctx, bidder)
	if err != nil {
		return nil, err
	}
	identifier := Identifier(bidder)
	l := &login{source: source, credentials: sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%s", bidder.UID, identifier, password))}
	if before != nil && before.credentials == l.credentials {
		l.account, l.fault, l.failures = before.account, before.fault, before.failures
		if l.stands(source) {
			return l, nil // Something else in the Secret changed.
		}
	}
	if password == "" || len(password) > maxPasswordBytes {
		ref := bidder.Spec.Account.PasswordSecretRef
		l.fault = lacking(api.ReasonSecretInvalid, "Secret %s/%s needs an app password of up to %d bytes under the key %q", ref.Namespace, ref.Name, maxPasswordBytes, ref.Key)
		return l, nil
	}

	session, err := d.Network.Login(ctx, logicalcluster.From(bidder).String(), identifier, password)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		l.failures++
		l.fault = Diagnose(bidder, err, l.failures)
	default:
		l.account, l.fault, l.failures = &Account{Session: session, issuer: d.keys.issuer}, nil, 0
	}
	return l, nil
}

func (d *Desk) readPassword(ctx context.Context, bidder *api.Bidder) (string, error) {
	name := SecretOf(bidder)
	kube, err := d.Client(name.Cluster)
	if err != nil {
		return "", err
	}
	var secret corev1.Secret
	if err := kube.Get(ctx, name.Key(), &secret); apierrors.IsNotFound(err) {
		return "", secretNotFound(bidder)
	} else if err != nil {
		return "", err
	}
	return Password(bidder, &secret), nil
}

// Password reads a Bidder's password from its Secret, without the line break and byte-order mark that editors add.
func Password(bidder *api.Bidder, secret *corev1.Secret) string {
	return strings.Trim(string(secret.Data[bidder.Spec.Account.PasswordSecretRef.Key]), "\r\n\uFEFF")
}

// Identifier is a Bidder's handle or DID, without the @ that people put before a handle.
func Identifier(bidder *api.Bidder) string {
	return strings.TrimPrefix(strings.TrimSpace(bidder.Spec.Account.Identifier), "@")
}

// ClaimedDID returns the DID that a Bidder names, without logging in. It proves
// nothing: use it only where the Account is asked for before anything is done.
func (d *Desk) ClaimedDID(ctx context.Context, bidder *api.Bidder) (string, error) {
	identifier := Identifier(bidder)
	if strings.HasPrefix(identifier, "did:") {
		return identifier, nil
	}
	if l := d.accounts.latest(workspace.RequestFor(bidder)); l != nil && l.account != nil && l.source.account == bidder.Spec.Account {
		return l.account.DID(), nil
	}
	identity, err := d.Network.ResolveIdentifier(ctx, identifier)
	if err != nil {
		return "", err
	}
	return identity.DID, nil
}

func lacking(reason, format string, args ...any) *Fault {
	return &Fault{Cause: Because(reason, format, args...), Credentials: true}
}

func secretNotFound(bidder *api.Bidder) *Fault {
	ref := bidder.Spec.Account.PasswordSecretRef
	return lacking(api.ReasonSecretNotFound, "Secret %s/%s does not exist: create it with an app password under the key %q", ref.Namespace, ref.Name, ref.Key)
}

// Diagnose explains an error of a Bidder's PDS, the last of so many failures in a row.
func Diagnose(bidder *api.Bidder, err error, failures int) *Fault {
	ref := bidder.Spec.Account.PasswordSecretRef
	fault, wait := &Fault{}, min(time.Second<<min(failures-1, 5), longestRetry)
	switch {
	case errors.Is(err, network.ErrWrongPassword):
		fault, wait = lacking(api.ReasonLoginFailed, "the PDS refused the password: put a valid app password in Secret %s/%s", ref.Namespace, ref.Name), refusedLoginRetry
	case errors.Is(err, network.ErrAccountUnavailable):
		// An account that has just moved looks like this too, until its DID is looked up again.
		fault, wait = lacking(api.ReasonLoginFailed, "check the account on its PDS: %v", err), min(4*time.Second<<min(failures-1, 8), refusedLoginRetry)
	case egress.IsRefused(err):
		fault.Cause, wait = Because(api.ReasonPDSUnreachable, "use a PDS with a public HTTPS address, or ask the provider to allow this one: %v", err), refusedLoginRetry
	case errors.Is(err, network.ErrUnknownIdentity):
		fault, wait = lacking(api.ReasonAccountNotFound, "check spec.account.identifier: %v", err), 4*wait
	case errors.Is(err, market.ErrRateLimited):
		fault.Cause = Because(api.ReasonRateLimited, "the PDS asks for a pause, after which Tender goes on by itself: %v", err)
	default:
		fault.Cause = Because(api.ReasonPDSUnreachable, "the account's PDS does not answer; check that it is up, and Tender goes on by itself: %v", err)
	}
	fault.RetryAt = time.Now().Add(max(wait, market.RetryAfter(err)))
	return fault
}
