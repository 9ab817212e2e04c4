package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// DefaultAddr is where [Serve] listens unless told otherwise.
const DefaultAddr = "127.0.0.1:7373"

// grace is how long a listing gets to finish once the server is stopping.
const grace = 5 * time.Second

// ErrNeedsToken means that the dashboard was to listen beyond loopback without a token.
var ErrNeedsToken = errors.New("an address other than loopback needs a token")

// ServeOptions configure [Serve]. The zero value is read-only, on loopback.
type ServeOptions struct {
	// Options are as for [New], but a Token is required unless Addr is loopback. Hosts
	// also gets Addr's host, and beyond loopback the machine's name and any IP address.
	Options
	// Addr is host:port. The default is [DefaultAddr], and port 0 picks a free one.
	Addr string
	// Ready, which may be nil, is given the address to open, token included.
	Ready func(url string)
}

// Serve runs the dashboard until ctx ends, and then returns nil.
func Serve(ctx context.Context, t bus.Transport, opts ServeOptions) error {
	addr := cmp.Or(opts.Addr, DefaultAddr)
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return fmt.Errorf("dashboard: %w address, which must be host:port: %w", bus.ErrInvalid, err)
	}
	if !loopback(host) && opts.Token == "" {
		return fmt.Errorf("dashboard: listen on %q: %w", addr, ErrNeedsToken)
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("dashboard: %w", err)
	}

	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	opts.Hosts = append(slices.Clone(opts.Hosts), host)
	d := newDashboard(life, t, opts.Options)
	if d.anyAddress = !loopback(host); d.anyAddress {
		name, _ := os.Hostname() // An empty name matches nothing.
		d.options.Hosts = append(d.options.Hosts, name)
	}
	server := &http.Server{
		Handler: d, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	if opts.Ready != nil {
		opts.Ready(addressToOpen(*listener.Addr().(*net.TCPAddr), opts.Token))
	}
	select {
	case err := <-served:
		_ = server.Close()
		return fmt.Errorf("dashboard: %w", err)
	case <-ctx.Done():
	}
	defer time.AfterFunc(grace, end).Stop()
	patience, stop := context.WithTimeout(context.WithoutCancel(ctx), grace+time.Second)
	defer stop()
	if server.Shutdown(patience) != nil {
		_ = server.Close()
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("dashboard: %w", err)
	}
	return nil
}

func addressToOpen(addr net.TCPAddr, token string) string {
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	open := url.URL{Scheme: "http", Host: addr.String(), Path: "/"}
	if token != "" {
		open.RawQuery = url.Values{"token": {token}}.Encode()
	}
	return open.String()
}
