package nats

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/urls"
)

var validNamespace = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

// Config holds the settings of a transport. Its zero value is the safe default.
// Where a setting can also be given in the URL's query, the URL wins.
type Config struct {
	// Namespace starts every subject and stream name. The default is "reprise". It has
	// up to 64 small letters, digits, - and _. In the URL: namespace.
	Namespace string

	// Replicas is for the streams that this transport creates. The default is 3 on a
	// cluster and 1 on a single server. In the URL: replicas.
	Replicas int

	// Lease is a new group's ack wait: how long after a process dies its messages are
	// delivered again. It is renewed while a handler runs. The default is 30 s, and the
	// least is 2 s. In the URL: lease=30s.
	Lease time.Duration

	// Unroutable says what becomes of a published message that no group takes. The
	// default is an error. In the URL: unroutable=error, park or drop.
	Unroutable bus.UnroutablePolicy

	// Options are applied last, for credentials and TLS. In the URL: creds, nkey,
	// cacertfile, certfile and keyfile, which name files.
	Options []nats.Option

	// Logger gets connection events and background failures. The default is [slog.Default].
	Logger *slog.Logger
}

func (c *Config) complete() error {
	c.Namespace = cmp.Or(c.Namespace, "reprise")
	c.Lease = cmp.Or(c.Lease, 30*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case !validNamespace.MatchString(c.Namespace):
		return fmt.Errorf("namespace %q must be 1 to 64 small letters, digits, - or _", c.Namespace)
	case c.Lease < 2*time.Second:
		return fmt.Errorf("the lease is %v, and must be at least 2s", c.Lease)
	case c.Replicas < 0 || c.Replicas > 5:
		return fmt.Errorf("replicas is %d, and must be from 1 to 5", c.Replicas)
	}
	return nil
}

// servers says where to connect. Only the options hold credentials.
type servers struct {
	endpoint string
	urls     []string
	options  []nats.Option
}

// errBadURL does not quote the URL or the parser, either of which could show a password.
var errBadURL = errors.New("the URL is not of the form nats://user:password@host:port or tls://…; " +
	"percent-encode any of @ : / ? # % or a space in the user and password")

// parseURL returns the servers, and applies the query's other settings to cfg.
func parseURL(raw string, cfg *Config) (s servers, err error) {
	u, err := url.Parse(raw)
	if err != nil || urls.StrayAt(raw) || u.Scheme != "nats" && u.Scheme != "tls" || strings.Trim(u.Path, "/") != "" {
		return s, errBadURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return s, errBadURL
	}
	s.endpoint = u.Scheme + "://" + cmp.Or(u.Host, "127.0.0.1")
	s.urls = []string{s.endpoint}
	if password, ok := u.User.Password(); ok {
		s.options = append(s.options, nats.UserInfo(u.User.Username(), password))
	} else if u.User != nil {
		s.options = append(s.options, nats.Token(u.User.Username()))
	}
	option := func(of func(string) nats.Option) func(string) error {
		return func(value string) error {
			s.options = append(s.options, of(value))
			return nil
		}
	}
	settings := map[string]func(string) error{
		"namespace":  func(value string) error { cfg.Namespace = value; return nil },
		"replicas":   func(value string) (err error) { cfg.Replicas, err = strconv.Atoi(value); return err },
		"lease":      func(value string) (err error) { cfg.Lease, err = time.ParseDuration(value); return err },
		"unroutable": func(value string) error { return cfg.Unroutable.UnmarshalText([]byte(value)) },
		"creds":      option(func(file string) nats.Option { return nats.UserCredentials(file) }),
		"cacertfile": option(func(file string) nats.Option { return nats.RootCAs(file) }),
		"certfile":   option(func(file string) nats.Option { return nats.ClientCert(file, query.Get("keyfile")) }),
		"keyfile":    func(string) error { return nil },
		"node": func(value string) error {
			if node, err := url.Parse(u.Scheme + "://" + value); err != nil || node.Host != value || value == "" {
				return errors.New("it must be host:port alone; every node gets the URL's credentials")
			}
			s.urls = append(s.urls, u.Scheme+"://"+value)
			return nil
		},
		"nkey": func(file string) error {
			seed, err := nats.NkeyOptionFromSeed(file)
			s.options = append(s.options, seed)
			return err
		},
	}
	for name, values := range query {
		if settings[name] == nil {
			return s, fmt.Errorf("the URL has the unknown setting %q; known are %s", name, strings.Join(slices.Sorted(maps.Keys(settings)), ", "))
		}
		for _, value := range values {
			if err := settings[name](value); err != nil {
				return s, fmt.Errorf("the URL's setting %s: %w", name, err)
			}
		}
	}
	return s, nil
}
