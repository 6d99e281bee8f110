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
	for range portAttempts {
		// Reserving comes first, since even a check would be in the way of the port's owner.
		if port := firstPort + rand.IntN(lastPort-firstPort); Reserve(port) && CheckPort(port) == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("found no free loopback port between %d and %d", firstPort, lastPort)
}

// Reserve keeps FreePort from handing out a port. It reports false if the port was reserved already.
func Reserve(port int) bool {
	twin, err := net.ListenPacket("udp", Address(port))
	if err != nil {
		return false
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.held = append(reservations.held, twin)
	return true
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
