package rig

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
)

// Proxy is a TCP link to a server that a test can cut, stall or refuse.
// Its methods are safe for concurrent use.
type Proxy struct {
	target   string
	listener net.Listener
	workers  sync.WaitGroup

	mu       sync.Mutex
	links    map[net.Conn]context.CancelFunc // by the client's connection
	flowing  chan struct{}                   // closed unless stalled
	stalled  bool
	refusing bool
	closed   bool
	dials    int
}

// StartProxy listens on loopback and forwards to target, a host and port, until Close.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, fmt.Errorf("rig: start a proxy: %w", err)
	}
	p := &Proxy{
		target:   target,
		listener: listener,
		links:    map[net.Conn]context.CancelFunc{},
		flowing:  make(chan struct{}),
	}
	close(p.flowing)
	p.workers.Go(p.serve)
	return p, nil
}

// NewProxy starts a proxy for the length of a test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := StartProxy(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Addr is the host and port that the proxy listens on.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URL turns a URL of the target into one that goes through the proxy.
func (p *Proxy) URL(targetURL string) string { return withHost(targetURL, p.Addr()).String() }

// Cut drops every open connection, with whatever a stall was holding. New ones are still taken.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for client, cut := range p.links {
		cut()
		_ = client.Close() // now, so that nothing sent after Cut returns gets through
	}
	clear(p.links)
}

// Stall makes the link silent. Connections stay open and new ones are taken, but nothing
// passes in either direction, not even the news that one side has closed.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stalled {
		p.stalled, p.flowing = true, make(chan struct{})
	}
}

// Resume ends a stall and delivers what it held.
func (p *Proxy) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stalled {
		p.stalled = false
		close(p.flowing)
	}
}

// Refuse closes new connections as they arrive, and still counts them. Open ones go on.
func (p *Proxy) Refuse() { p.setRefusing(true) }

// Accept undoes Refuse.
func (p *Proxy) Accept() { p.setRefusing(false) }

// Conns counts the open connections. One that closes during a stall counts until Resume.
func (p *Proxy) Conns() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Dials counts the connections ever made to the proxy, refused ones included.
func (p *Proxy) Dials() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dials
}

// Close drops every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	_ = p.listener.Close()
	p.Cut()
	p.workers.Wait()
}

func (p *Proxy) setRefusing(refusing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = refusing
}

func (p *Proxy) serve() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.admit(client)
	}
}

func (p *Proxy) admit(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dials++
	if p.refusing || p.closed {
		_ = client.Close()
		return
	}
	ctx, cut := context.WithCancel(context.Background())
	p.links[client] = cut
	p.workers.Go(func() {
		p.relay(ctx, client)
		cut()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, client)
	})
}

// relay joins a client to the target until either closes or ctx ends.
func (p *Proxy) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	if !p.awaitFlow(ctx) {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()

	ctx, done := context.WithCancel(ctx)
	defer done()
	p.workers.Go(func() { defer done(); p.forward(ctx, server, client) })
	p.workers.Go(func() { defer done(); p.forward(ctx, client, server) })
	<-ctx.Done()
}

func (p *Proxy) forward(ctx context.Context, to, from net.Conn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if !p.awaitFlow(ctx) || err != nil { // in this order, so that a stall holds back a close too
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			p.awaitFlow(ctx)
			return
		}
	}
}

// awaitFlow waits out a stall, and reports whether the connection is still wanted.
func (p *Proxy) awaitFlow(ctx context.Context) bool {
	p.mu.Lock()
	flowing := p.flowing
	p.mu.Unlock()
	select {
	case <-flowing:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
