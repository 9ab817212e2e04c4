package rabbitmq

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/transports/internal/urls"
)

const (
	defaultHeartbeat   = 10 * time.Second
	defaultDialTimeout = 10 * time.Second
)

// errBadURL does not quote the URL or the parser, either of which could show a password.
var errBadURL = errors.New("the URL is not of the form amqp[s]://user:password@host:port/vhost; " +
	"percent-encode any of @ : / ? # % or a space in the user, password and vhost")

// A broker is everything needed to dial one.
type broker struct {
	nodes       []string // host:port, tried in turn
	vhost       string
	user        string
	auth        func() amqp.Authentication // a function, so that printing shows no password
	tls         *tls.Config                // nil for plain TCP
	heartbeat   time.Duration
	dialTimeout time.Duration
	management  string // the HTTP API's URL, if there may be one
}

// endpoint names a node in errors, logs and events.
func (a *broker) endpoint(node string) string {
	scheme := "amqp"
	if a.tls != nil {
		scheme = "amqps"
	}
	return scheme + "://" + node + "/" + url.PathEscape(strings.TrimPrefix(a.vhost, "/"))
}

// parseURL returns the broker's address, and applies the query's other settings to cfg.
func parseURL(raw string, cfg *Config) (*broker, error) {
	base, rawQuery, _ := strings.Cut(raw, "?")
	uri, err := amqp.ParseURI(base)
	query, queryErr := url.ParseQuery(rawQuery)
	if err != nil || queryErr != nil || urls.StrayAt(raw) {
		return nil, errBadURL
	}
	a := &broker{
		nodes:       []string{net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))},
		vhost:       uri.Vhost,
		user:        uri.Username,
		auth:        func() amqp.Authentication { return uri.PlainAuth() },
		heartbeat:   defaultHeartbeat,
		dialTimeout: defaultDialTimeout,
		management:  defaultManagement(uri),
	}
	var files tlsFiles
	settings := map[string]func(value string) error{
		"namespace":       text(&cfg.Namespace),
		"connection_name": text(&cfg.ConnectionName),
		"unroutable":      func(value string) error { return cfg.Unroutable.UnmarshalText([]byte(value)) },
		"declare": func(value string) error {
			declare, err := strconv.ParseBool(value)
			cfg.NoDeclare = !declare
			return err
		},
		"max_payload":            positive(&cfg.MaxPayload, 1),
		"heartbeat":              positive(&a.heartbeat, time.Second),
		"connection_timeout":     positive(&a.dialTimeout, time.Millisecond),
		"consumer_timeout":       positive(&cfg.ConsumerTimeout, time.Millisecond),
		"management":             a.setManagement,
		"node":                   a.addNode,
		"auth_mechanism":         a.setMechanism,
		"cacertfile":             text(&files.ca),
		"certfile":               text(&files.cert),
		"keyfile":                text(&files.key),
		"server_name_indication": text(&files.serverName),
	}
	for name, values := range query {
		set := settings[name]
		if set == nil {
			return nil, fmt.Errorf("the URL has the unknown setting %q; known are %s", name, strings.Join(slices.Sorted(maps.Keys(settings)), ", "))
		}
		for _, value := range values {
			if err := set(value); err != nil {
				return nil, fmt.Errorf("the URL's setting %s: %w", name, err)
			}
		}
	}
	if uri.Scheme == "amqps" {
		a.tls, err = files.load(cfg.TLS)
	} else if cfg.TLS != nil || files != (tlsFiles{}) {
		err = errors.New("TLS is configured, but the URL starts with amqp://; use amqps://")
	}
	return a, err
}

func text(field *string) func(string) error {
	return func(value string) error {
		*field = value
		return nil
	}
}

func positive[N int | time.Duration](field *N, unit N) func(string) error {
	return func(value string) error {
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil || n < 1 {
			return fmt.Errorf("%q is not a whole number above zero", value)
		}
		*field = N(n) * unit
		return nil
	}
}

func (a *broker) addNode(node string) error {
	if _, _, err := net.SplitHostPort(node); err != nil {
		return fmt.Errorf("%q is not host:port", node)
	}
	a.nodes = append(a.nodes, node)
	return nil
}

func (a *broker) setMechanism(name string) error {
	switch strings.ToLower(name) {
	case "plain":
	case "external":
		a.auth = func() amqp.Authentication { return &amqp.ExternalAuth{} }
	default:
		return fmt.Errorf("%q is neither plain nor external", name)
	}
	return nil
}

type tlsFiles struct{ ca, cert, key, serverName string }

// load adds the files to a copy of base, which may be nil.
func (f tlsFiles) load(base *tls.Config) (*tls.Config, error) {
	config := cmp.Or(base, &tls.Config{}).Clone()
	config.ServerName = cmp.Or(f.serverName, config.ServerName)
	if f.ca != "" {
		pem, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, fmt.Errorf("cacertfile: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacertfile %s holds no PEM certificate", f.ca)
		}
	}
	if f.cert != "" || f.key != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
