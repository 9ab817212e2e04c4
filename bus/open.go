package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

type opener func(ctx context.Context, url string) (Transport, error)

var (
	openersMu sync.Mutex
	openers   = map[string]opener{}

	schemeOf = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
)

// Register makes [Open] use open for URLs of a scheme. A transport's package
// calls it when imported. It panics if the scheme is taken.
func Register[T Transport](scheme string, open func(ctx context.Context, url string) (T, error)) {
	openersMu.Lock()
	defer openersMu.Unlock()
	if openers[scheme] != nil {
		panic("bus: the scheme " + scheme + " is registered twice")
	}
	openers[scheme] = func(ctx context.Context, url string) (Transport, error) {
		t, err := open(ctx, url)
		if err != nil {
			return nil, err // A nil T would not be a nil Transport.
		}
		return t, nil
	}
}

// Open connects to the transport that url names, such as memory:// or
// amqp://user:password@host/vhost. The transport's package must be imported;
// transports/all imports them all.
//
// Open waits for the first connection until ctx ends, and fails at once on a
// bad URL or bad credentials. ctx does not limit the life of the transport.
func Open(ctx context.Context, url string) (Transport, error) {
	// No error here repeats the URL, which may hold a password.
	url = strings.TrimSpace(url)
	match := schemeOf.FindStringSubmatch(url)
	if match == nil {
		return nil, errors.New("open: the URL must start with a scheme, such as memory:// or amqp://")
	}
	scheme := strings.ToLower(match[1])

	openersMu.Lock()
	open, known := openers[scheme], slices.Sorted(maps.Keys(openers))
	openersMu.Unlock()
	if open == nil {
		return nil, fmt.Errorf("open: no transport for %s:// among %q; import its package, or github.com/reprisebus/reprise/transports/all", scheme, known)
	}
	return open(ctx, scheme+url[len(scheme):])
}
