package rig

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const loopback = "127.0.0.1"

// Ports come from below the range that kernels give to outgoing connections, so that none of
// those takes the port of a stopped node before it starts again.
const firstPort, lastPort = 10000, 32767

var portsGiven sync.Map

// A port is a TCP port on the loopback interface.
type port int

func (p port) String() string { return strconv.Itoa(int(p)) }
func (p port) addr() string   { return net.JoinHostPort(loopback, p.String()) }

// await returns when something listens on the port.
func (p port) await(ctx context.Context) error {
	return poll(ctx, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.addr())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// pickPorts sets each of ports to a free one that this process has not picked before.
func pickPorts(ports ...*port) error {
	for tries := 0; len(ports) > 0; tries++ {
		if tries == 1000 {
			return errors.New("no free port on " + loopback)
		}
		p := port(firstPort + rand.IntN(lastPort-firstPort+1))
		if _, given := portsGiven.LoadOrStore(p, true); given {
			continue
		}
		if listener, err := net.Listen("tcp", p.addr()); err == nil {
			_ = listener.Close()
			*ports[0], ports = p, ports[1:]
		}
	}
	return nil
}
