package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// goodbyeTime is how long the broker gets to answer when we close a connection.
const goodbyeTime = time.Second

// A link keeps one connection to the broker up. A transport has two, because a
// broker in an alarm stops reading any connection that has published, acks and all.
type link struct {
	transport *Transport
	role      string
	node      int // the one in use, or the next to try

	mu      sync.Mutex
	conn    *connection
	last    string          // the endpoint of the latest connection
	lastErr error           // why the link is down
	up      chan struct{}   // closed when conn is next set
	alarm   context.Context // ends when the broker blocks the connection
}

func newLink(t *Transport, role string) *link {
	return &link{transport: t, role: role, up: make(chan struct{}), last: t.broker.endpoint(t.broker.nodes[0]), alarm: context.Background()}
}

// open makes the first connection, and then keeps the link up until the transport closes.
func (l *link) open(ctx context.Context) error {
	conn, _, err := l.connect(ctx, hopeless)
	if err == nil {
		l.transport.tasks.Start(func() { l.keepUp(conn) })
	}
	return err
}

func (l *link) keepUp(conn *connection) {
	t := l.transport
	for {
		cause := l.watch(conn)
		if t.closing.Err() != nil {
			return
		}
		l.set(nil, cause)
		t.events.raise(Event{Kind: ConnectionLost, Endpoint: conn.endpoint, Connection: l.role, Failures: 1, Err: cause})
		t.topology.forget() // The next broker may not be the one that we knew.
		l.turnToNextNode()  // The lost one may hang, and cost a whole connection_timeout.

		// A refused login is tried again here: it worked before, and someone may be putting it right.
		next, failures, err := l.connect(t.closing, func(error) bool { return false })
		if err != nil {
			return
		}
		conn = next
		t.events.raise(Event{Kind: ConnectionRestored, Endpoint: conn.endpoint, Connection: l.role, Failures: failures})
	}
}

// connect tries the nodes in turn, with a pause after each round.
func (l *link) connect(ctx context.Context, giveUp func(error) bool) (conn *connection, failures int, err error) {
	t := l.transport
	if l.reason() != nil {
		failures = 1 // the loss itself
	}
	err = backoff.Retry(func() error {
		for range t.broker.nodes {
			node := t.broker.nodes[l.node]
			if conn, err = t.dial(ctx, node, l.role); err == nil {
				l.set(conn, nil)
				return nil
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			endpoint := t.broker.endpoint(node)
			failure := fmt.Errorf("connect to %s as %q: %w", endpoint, t.broker.user, err)
			if giveUp(err) {
				return backoff.Permanent(failure)
			}
			failures++
			l.set(nil, failure)
			t.events.raise(Event{Kind: ConnectFailed, Endpoint: endpoint, Connection: l.role, Failures: failures, Err: err})
			l.turnToNextNode()
		}
		return err
	}, tasks.Pacing(ctx))
	if err != nil && ctx.Err() != nil {
		err = l.explain(ctx.Err())
	}
	return conn, failures, err
}

func (l *link) turnToNextNode() { l.node = (l.node + 1) % len(l.transport.broker.nodes) }

// watch returns, with the reason, when the connection is lost or the transport closes.
func (l *link) watch(conn *connection) error {
	t := l.transport
	defer conn.socket.Close() // It is often closed already.
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	sound := l.armAlarm()
	for {
		select {
		case reason := <-closed:
			return cmp.Or(reason, amqp.ErrClosed)
		case <-t.life.Done():
			return nil
		case b, ok := <-conn.blocked:
			if !ok {
				return cmp.Or(<-closed, amqp.ErrClosed)
			}
			event := Event{Kind: ConnectionUnblocked, Endpoint: conn.endpoint, Connection: l.role}
			if b.Active {
				event.Kind, event.Err = ConnectionBlocked, errors.New(b.Reason)
				sound()
			} else {
				sound = l.armAlarm()
			}
			t.events.raise(event)
		}
	}
}

// armAlarm marks the link as not blocked, until sound is called.
func (l *link) armAlarm() (sound func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.alarm, sound = context.WithCancel(context.Background())
	return sound
}

// untilBlocked returns a context that has ended, or ends, once the broker blocks the connection.
func (l *link) untilBlocked() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.alarm
}

// hangUp closes the connection in good order, if the broker answers in time.
func (l *link) hangUp(ctx context.Context) {
	conn, _ := l.current()
	if conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, goodbyeTime)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.socket.Close() })()
	_ = conn.Close() // Whatever was left unconfirmed has been reported to its sender.
}

func (l *link) set(conn *connection, reason error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn, l.lastErr = conn, reason
	if conn != nil {
		l.last = conn.endpoint
		close(l.up)
		l.up = make(chan struct{})
	}
}

// current returns the live connection, or else a channel that closes when there is one.
func (l *link) current() (*connection, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil || l.conn.IsClosed() {
		return nil, l.up
	}
	return l.conn, nil
}

func (l *link) reason() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastErr
}

// explain adds why the link is down to the error of someone who waited for it.
func (l *link) explain(err error) error {
	if reason := l.reason(); reason != nil {
		return fmt.Errorf("%w while the broker was unreachable: %v", err, reason) //nolint:errorlint // The reason is not this call's error.
	}
	return err
}

// get waits for the link to be up.
func (l *link) get(ctx context.Context) (*connection, error) {
	for {
		conn, up := l.current()
		if conn != nil {
			return conn, nil
		}
		select {
		case <-up:
		case <-ctx.Done():
			return nil, l.explain(ctx.Err())
		case <-l.transport.closing.Done():
			return nil, bus.ErrClosed
		}
	}
}

// withChannel runs requests on a channel of their own, since a refusal closes
// it. They run again if the connection is lost under them.
func (l *link) withChannel(ctx context.Context, requests func(*amqp.Channel) error) error {
	return backoff.Retry(func() error {
		ch, err := l.channel(ctx)
		if err == nil {
			err = l.transport.tasks.Await(ctx, func() error {
				defer ch.Close() // The requests have had their answers.
				return requests(ch)
			})
		}
		if !interrupted(err) {
			return backoff.Permanent(err)
		}
		return err
	}, tasks.Pacing(ctx))
}

// channel opens a channel, which the caller closes.
func (l *link) channel(ctx context.Context) (*amqp.Channel, error) {
	for {
		conn, err := l.get(ctx)
		if err != nil {
			return nil, err
		}
		ch, err := tasks.Obtain(ctx, l.transport.tasks, conn.Channel, func(ch *amqp.Channel) { _ = ch.Close() })
		if err == nil || !conn.IsClosed() {
			return ch, err
		}
	}
}

// endpoint names the node in use, or the one that was lost while the link is down.
func (l *link) endpoint() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}
