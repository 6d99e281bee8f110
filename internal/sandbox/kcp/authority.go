package kcp

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const certificateLife = 10 * 365 * 24 * time.Hour

// A keyPair is a certificate and its private key, as PEM.
type keyPair struct{ cert, key []byte }

// write stores the pair as base.key and base.crt. The certificate is last: it marks the pair as whole.
func (p keyPair) write(base string) error {
	if err := os.WriteFile(base+".key", p.key, 0o600); err != nil {
		return err
	}
	return os.WriteFile(base+".crt", p.cert, 0o600)
}

// An authority issues certificates. kcp makes new tokens at each start; certificates stay good.
type authority struct {
	pem    []byte
	signer tls.Certificate
}

// loadAuthority reads base.crt and base.key, which it makes the first time.
func loadAuthority(base, name string) (*authority, error) {
	if _, err := os.Stat(base + ".crt"); errors.Is(err, fs.ErrNotExist) {
		pair, err := sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
		}, nil)
		if err != nil {
			return nil, err
		}
		if err := pair.write(base); err != nil {
			return nil, err
		}
	}
	signer, err := tls.LoadX509KeyPair(base+".crt", base+".key")
	if err != nil {
		return nil, fmt.Errorf("reading %s.crt and its key: %w", base, err)
	}
	return &authority{pem: encodeCertificate(signer.Leaf.Raw), signer: signer}, nil
}

func (a *authority) client(user string, groups ...string) (keyPair, error) {
	return sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: user, Organization: groups},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, &a.signer)
}

func (a *authority) server() (keyPair, error) {
	return sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, &a.signer)
}

// sign makes a key and its certificate, which is self-signed if there is no issuer.
func sign(template *x509.Certificate, issuer *tls.Certificate) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(certificateLife)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return keyPair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{cert: encodeCertificate(der), key: keyPEM}, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}
