package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

const (
	maxKeyBytes        = 16 << 10
	maxKnownHostsBytes = 256 << 10
	maxComplaintBytes  = 512
)

// converseSSH runs a Git service over SSH. go-git's own client is not used, since
// it dials by itself and reads the user's ~/.ssh and proxy settings.
func (s *Store) converseSSH(ctx context.Context, e endpoint, service string) (_ *conversation, err error) {
	address := net.JoinHostPort(e.url.Hostname(), cmp.Or(e.url.Port(), "22"))
	config, err := s.sshConfig(e, address)
	if err != nil {
		return nil, err
	}
	conn, err := s.guard.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	secured, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		return nil, fail(ErrDenied, "the server does not accept the SSH key for the user %s", config.User)
	} else if err != nil {
		return nil, err
	}
	session, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	// These fail only on a session that has started.
	input, _ := session.StdinPipe()
	output, _ := session.StdoutPipe()
	complaint := &prefixWriter{room: maxComplaintBytes}
	session.Stderr = complaint
	if err := session.Start(service + " " + shellQuote(e.remotePath())); err != nil {
		return nil, err
	}

	advertised, err := readAdvertisement(output)
	if errors.Is(err, errNoAnswer) {
		_ = session.Wait() // The complaint is whole after this.
		return nil, fail(ErrNotFound, "the server did not serve the repository; check the path and the key's rights: %s", bytes.TrimSpace(complaint.text))
	} else if err != nil {
		return nil, err
	}
	sent := false
	return &conversation{
		advertised: advertised,
		send: func(message []byte) (io.Reader, error) {
			sent = true
			// A server that stops reading says why in its reply.
			_, _ = input.Write(message)
			input.Close()
			return output, nil
		},
		close: func() {
			if !sent {
				_, _ = input.Write(pktline.FlushPkt)
			}
			conn.Close()
		},
	}, nil
}

// remotePath is the path as Git gives it to the server.
func (e endpoint) remotePath() string {
	if strings.HasPrefix(e.url.Path, "/~") {
		return e.url.Path[1:]
	}
	return e.url.Path
}

// shellQuote quotes in the one way that both a shell and git-shell read.
func shellQuote(word string) string {
	return "'" + strings.NewReplacer(`'`, `'\''`, `!`, `'\!'`).Replace(word) + "'"
}

func (s *Store) sshConfig(e endpoint, address string) (*ssh.ClientConfig, error) {
	signer, err := e.credentials.signer()
	if err != nil {
		return nil, err
	}
	config := &ssh.ClientConfig{User: e.credentials.Username, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}}
	if e.credentials.Insecure {
		config.HostKeyCallback = ssh.InsecureIgnoreHostKey()
		return config, nil
	}
	known, err := s.readKnownHosts(e)
	if err != nil {
		return nil, err
	}
	// Without these, a server with several keys may show one that is not listed.
	config.HostKeyAlgorithms = known.HostKeyAlgorithms(address)
	if len(config.HostKeyAlgorithms) == 0 {
		return nil, fail(ErrInvalid, "the known hosts have no key for %s; add the lines that ssh-keyscan prints for it", knownhosts.Normalize(address))
	}
	check := known.HostKeyCallback()
	config.HostKeyCallback = func(host string, remote net.Addr, key ssh.PublicKey) error {
		if check(host, remote, key) != nil {
			return fmt.Errorf("the server's host key %s is not one that the known hosts accept for it", ssh.FingerprintSHA256(key))
		}
		return nil
	}
	return config, nil
}

func (c Credentials) signer() (ssh.Signer, error) {
	switch {
	case len(c.SSHKey) == 0:
		return nil, fail(ErrDenied, "SSH needs a private key; give one, or use the repository's https:// address")
	case len(c.SSHKey) > maxKeyBytes:
		return nil, fail(ErrInvalid, "the SSH key is larger than the limit of %s", size(maxKeyBytes))
	}
	signer, err := ssh.ParsePrivateKey(withoutMark(c.SSHKey))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, fail(ErrInvalid, "the SSH key has a passphrase; remove it with ssh-keygen -p")
	}
	if err != nil {
		return nil, fail(ErrInvalid, "the SSH key is not a private key that can be used: %v", err)
	}
	return signer, nil
}

func (s *Store) readKnownHosts(e endpoint) (*knownhosts.HostKeyDB, error) {
	text := withoutMark(e.credentials.KnownHosts)
	if len(text) > maxKnownHostsBytes {
		return nil, fail(ErrInvalid, "the known hosts are larger than the limit of %s", size(maxKnownHostsBytes))
	}
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			continue
		}
		// The time to match a pattern is exponential in its stars.
		for pattern := range bytes.FieldsFuncSeq(line, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' }) {
			if bytes.Count(pattern, []byte("*")) > 1 {
				return nil, fail(ErrInvalid, "the known hosts' pattern %.60q has more than the limit of one *", pattern)
			}
		}
	}
	// The library reads only files.
	file, err := s.save(e.key.tenant, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	defer file.discard()
	known, err := knownhosts.NewDB(file.file.Name())
	if err != nil {
		return nil, fail(ErrInvalid, "the known hosts cannot be read: %s", strings.NewReplacer("knownhosts: ", "", file.file.Name()+": ", "", file.file.Name(), "").Replace(err.Error()))
	}
	return known, nil
}

// prefixWriter keeps the start of what it is given.
type prefixWriter struct {
	text []byte
	room int
}

func (w *prefixWriter) Write(p []byte) (int, error) {
	w.text = append(w.text, p[:min(len(p), w.room-len(w.text))]...)
	return len(p), nil
}
