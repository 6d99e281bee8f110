package process

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below the range that systems use for outgoing connections,
// so that none is taken by chance while its server starts or restarts.
const (
	firstPort    = 20000
	lastPort     = 32000
	portAttempts = 1000
)

// reservations holds the UDP twin of each port handed out, for as long as this process
// lives. That keeps FreePort, here and in other processes, from handing it out again.
var reservations struct {
	sync.Mutex
	held []net.PacketConn
}

// Address returns the loopback address with the given port.
func Address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// FreePort returns a loopback TCP port on which nothing listens.
func FreePort() (int, error) {
	reservations.Lock()
	defer reservations.Unlock()
	var err error
	for range portAttempts {
		port := firstPort + rand.IntN(lastPort-firstPort)
		var twin net.PacketConn
		if twin, err = net.ListenPacket("udp", Address(port)); err != nil {
			continue
		}
		if err = CheckPort(port); err != nil {
			twin.Close()
			continue
		}
		reservations.held = append(reservations.held, twin)
		return port, nil
	}
	return 0, fmt.Errorf("no free port between %d and %d: %w", firstPort, lastPort, err)
}

// FillPorts sets each port that is zero to a free one.
func FillPorts(ports ...*int) (err error) {
	for _, port := range ports {
		if *port != 0 {
			continue
		}
		if *port, err = FreePort(); err != nil {
			return err
		}
	}
	return nil
}

// CheckPort fails if a server could not listen on the loopback port now.
func CheckPort(port int) error {
	listener, err := net.Listen("tcp", Address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}
