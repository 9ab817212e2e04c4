package rabbitmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A connection is one AMQP connection. It is never revived: a delivery tag
// means something else on the next one.
type connection struct {
	*amqp.Connection
	socket   *socket
	endpoint string
	blocked  chan amqp.Blocking // listens from before the first publish
}

// dial connects to one node.
func (t *Transport) dial(ctx context.Context, node, role string) (*connection, error) {
	a := t.broker
	ctx, cancel := context.WithTimeout(ctx, a.dialTimeout)
	defer cancel()

	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", node)
	if err != nil {
		return nil, err
	}
	conn := tcp
	if a.tls != nil {
		config := a.tls.Clone()
		host, _, _ := net.SplitHostPort(node)
		config.ServerName = cmp.Or(config.ServerName, host)
		conn = tls.Client(tcp, config)
	}
	sock := newSocket(conn, tcp, max(a.dialTimeout, 2*a.heartbeat))
	defer context.AfterFunc(ctx, func() { _ = sock.Close() })()
	if !t.tasks.Start(sock.flush) {
		_ = sock.Close()
	}

	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(cmp.Or(t.config.ConnectionName, filepath.Base(os.Args[0])) + " (" + role + ")")
	client, err := amqp.Open(sock, amqp.Config{
		SASL:       []amqp.Authentication{frankAuth{a.auth(), properties}},
		Vhost:      a.vhost,
		Heartbeat:  a.heartbeat,
		FrameSize:  defaultFrameSize,
		Properties: properties,
		Locale:     "en_US",
	})
	if err != nil {
		if refusal, ok := errors.AsType[*amqp.Error](err); !ok || !refusal.Server && !errors.Is(err, amqp.ErrSASL) {
			// The client blames the credentials for any broken handshake.
			err = fmt.Errorf("handshake: %w", cmp.Or(ctx.Err(), sock.fail(err)))
		}
		_ = sock.Close()
		return nil, err
	}
	sock.silence.Store(int64(2 * client.Config.Heartbeat))
	return &connection{client, sock, a.endpoint(node), client.NotifyBlocked(make(chan amqp.Blocking, 16))}, nil
}

// frankAuth asks the broker to say so when it refuses a login. Otherwise it hangs
// up after 3 s, which looks like a network fault. The client overwrites the
// capabilities just before it calls Response, so only here can one be added.
type frankAuth struct {
	amqp.Authentication
	properties amqp.Table
}

func (a frankAuth) Response() string {
	if capabilities, ok := a.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return a.Authentication.Response()
}

// hopeless reports whether a failure to connect needs a person to put it right.
func hopeless(err error) bool {
	if code := replyCode(err); code == amqp.AccessRefused || code == amqp.NotAllowed {
		return true
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	return untrusted || notTLS || op != nil && op.Op == "remote error" // a TLS alert
}

// replyCode returns the AMQP code in err, or zero.
func replyCode(err error) int {
	if reply, ok := errors.AsType[*amqp.Error](err); ok {
		return reply.Code
	}
	return 0
}

// refused reports whether the broker turned a request down, as opposed to the
// channel or connection being lost under it.
func refused(err error) bool {
	switch replyCode(err) {
	case amqp.AccessRefused, amqp.NotFound, amqp.ResourceLocked, amqp.PreconditionFailed, amqp.ContentTooLarge:
		return true
	}
	return false
}

// interrupted reports whether err is the loss of a channel or connection, so
// that the same request may work on the next.
func interrupted(err error) bool {
	return replyCode(err) != 0 && !refused(err) && !errors.Is(err, amqp.ErrChannelMax)
}
