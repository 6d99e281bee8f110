package market

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// DIDDocumentPath is where a did:web's document is served.
const DIDDocumentPath = "/.well-known/did.json"

// Issuer is the did:web that vouches for the provider's attestation keys. It serves its document
// from memory, because requesters remember a failure to fetch it, and it never forgets a key.
type Issuer struct {
	did string

	mu     sync.RWMutex
	keys   []verificationMethod
	signer Signer
}

type verificationMethod struct {
	ID                 string `json:"id"`
	Type               string `json:"type"`
	Controller         string `json:"controller"`
	PublicKeyMultibase string `json:"publicKeyMultibase"`
}

// WebDID returns the did:web of a URL's host, with any port percent-encoded.
func WebDID(publicURL string) (string, error) {
	u, err := url.Parse(publicURL)
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Hostname() == "" {
		return "", Errorf(ErrInvalid, "%q is not a URL such as https://tender.example.com", publicURL)
	}
	host := strings.ToLower(u.Hostname())
	if strings.Contains(host, ":") {
		return "", Errorf(ErrInvalid, "a did:web cannot name the IPv6 address in %q; use a host name", publicURL)
	}
	if port := u.Port(); port != "" && (u.Scheme != "https" || port != "443") {
		host += "%3A" + port
	}
	return "did:web:" + host, nil
}

// NewIssuer returns the issuer for a public URL. It has no key until Add gives it one.
func NewIssuer(publicURL string) (*Issuer, error) {
	did, err := WebDID(publicURL)
	if err != nil {
		return nil, err
	}
	return &Issuer{did: did}, nil
}

// DID is the issuer's did:web.
func (i *Issuer) DID() string { return i.did }

// Add publishes a keyring's keys beside those already published, and signs with its newest from now on.
func (i *Issuer) Add(keyring Keyring) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, key := range keyring.Keys() {
		public, err := key.PublicKey()
		if err != nil {
			return fmt.Errorf("reading an attestation key: %w", err)
		}
		// A key is its own id, so that all replicas agree on it.
		method := verificationMethod{i.did + "#" + public.Multibase(), "Multikey", i.did, public.Multibase()}
		if !slices.Contains(i.keys, method) {
			i.keys = append(i.keys, method)
		}
		i.signer = Signer{Key: key, Issuer: i.did}
	}
	return nil
}

// Signer returns the current signer. Before the first Add it has no key, and fails to sign.
func (i *Issuer) Signer() Signer {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.signer
}

// ServeHTTP serves the DID document. Mount it at DIDDocumentPath.
func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.RLock()
	keys := slices.Clone(i.keys)
	i.mu.RUnlock()
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "use GET", http.StatusMethodNotAllowed)
	case len(keys) == 0:
		http.Error(w, "no attestation key is loaded yet", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct {
			Context []string             `json:"@context"`
			ID      string               `json:"id"`
			Keys    []verificationMethod `json:"verificationMethod"`
		}{[]string{"https://www.w3.org/ns/did/v1", "https://w3id.org/security/multikey/v1"}, i.did, keys})
	}
}
