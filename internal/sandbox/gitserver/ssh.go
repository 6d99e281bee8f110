package gitserver

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"

	"github.com/gliderlabs/ssh"
	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

type sshServer struct {
	server                *ssh.Server
	listener              net.Listener
	address               string
	clientKey, knownHosts []byte
}

// SSHKey returns the private key that the server accepts. It needs Options.SSH.
func (s *Server) SSHKey() []byte { return s.ssh.clientKey }

// KnownHosts returns the server's line for a known_hosts file. It needs Options.SSH.
func (s *Server) KnownHosts() []byte { return s.ssh.knownHosts }

func startSSH(s *Server) (*sshServer, error) {
	_, host, err := loadKey(s.folder("ssh", "host"))
	if err != nil {
		return nil, err
	}
	clientKey, client, err := loadKey(s.folder("ssh", "client"))
	if err != nil {
		return nil, err
	}
	listener, err := listen(s.options.SSHPort)
	if err != nil {
		return nil, err
	}
	server := &ssh.Server{
		HostSigners:      []ssh.Signer{host},
		PublicKeyHandler: func(_ ssh.Context, key ssh.PublicKey) bool { return ssh.KeysEqual(key, client.PublicKey()) },
		Handler: func(session ssh.Session) {
			if err := s.serveSSH(session); err != nil {
				fmt.Fprintln(session.Stderr(), err)
				_ = session.Exit(1)
			}
		},
	}
	go func() { _ = server.Serve(listener) }()
	address := listener.Addr().String()
	return &sshServer{server, listener, address, clientKey, []byte(knownhosts.Line([]string{address}, host.PublicKey()) + "\n")}, nil
}

func (s *sshServer) close() error {
	// The server knows its listener only once it serves.
	err := s.listener.Close()
	_ = s.server.Close()
	return err
}

// loadKey reads a private key, or makes one. It is kept in file, if that has a name.
func loadKey(file string) ([]byte, gossh.Signer, error) {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = newKey(); err == nil && file != "" {
			err = keep(file, text)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	signer, err := gossh.ParsePrivateKey(text)
	return text, signer, err
}

func newKey() ([]byte, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := gossh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

func (s *Server) serveSSH(session ssh.Session) error {
	command := session.Command()
	if len(command) != 2 || capabilities[command[0]] == "" {
		return errors.New("only Git is served here")
	}
	service, repo := command[0], s.findRepo(command[1])
	if repo == nil {
		return errors.New("no such repository")
	}
	if service == uploadPack {
		repo.count(&repo.requests.Listings)
	}
	switch repo.await(session.Context()) {
	case Down:
		return errors.New("down")
	case Maintenance:
		_, err := io.WriteString(session, maintenancePage)
		return err
	}
	if err := repo.advertise(session, service); err != nil {
		return err
	}
	return repo.serve(service, io.LimitReader(session, maxRequestBytes), session)
}
