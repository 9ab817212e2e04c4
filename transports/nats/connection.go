package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// requestTime is how long an answer may take before the request is made again.
const requestTime = 5 * time.Second

// The oldest server that is supported.
const oldestMajor, oldestMinor = 2, 14

func (t *Transport) connect(ctx context.Context, s servers) error {
	log := t.config.Logger.With("endpoint", t.endpoint)
	options := slices.Concat([]nats.Option{
		nats.Name(filepath.Base(os.Args[0])),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(250 * time.Millisecond),
		nats.PingInterval(5 * time.Second), nats.FlusherTimeout(requestTime),
		nats.ReconnectBufSize(-1), // We resend what is unconfirmed; a buffer would send it twice.
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if t.closing.Err() == nil {
				log.Warn("reprise: nats: connection lost", "error", err)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) {
			t.routes.forget()
			log.Info("reprise: nats: connection restored")
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			log.Warn("reprise: nats: the server reported an error", "error", err)
		}),
	}, s.options, t.config.Options)

	var failure error
	err := backoff.Retry(func() (err error) {
		t.conn, err = tasks.Obtain(ctx, &t.calls.Group, func() (*nats.Conn, error) {
			return nats.Connect(strings.Join(s.urls, ","), options...)
		}, (*nats.Conn).Close)
		if ctx.Err() == nil && unreachable(err) {
			failure = err
			return err
		}
		return backoff.Permanent(err)
	}, tasks.Pacing(ctx))
	if err != nil {
		if ctx.Err() != nil && failure != nil {
			return fmt.Errorf("%w while the server was unreachable: %s", err, failure.Error())
		}
		return err
	}
	if err := checkVersion(t.conn.ConnectedServerVersion()); err != nil {
		return err
	}
	t.js, err = jetstream.New(t.conn, jetstream.WithPublishAsyncMaxPending(4*inFlightMessages), jetstream.WithPublishAsyncTimeout(requestTime))
	return err
}

func unreachable(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert
	}
	return errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF) || errors.Is(err, os.ErrDeadlineExceeded)
}

func checkVersion(version string) error {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // What does not parse reads as too old.
	if cmp.Or(cmp.Compare(major, oldestMajor), cmp.Compare(minor, oldestMinor)) < 0 {
		return fmt.Errorf("the server is version %q, and Reprise needs %d.%d or later for its message schedules", version, oldestMajor, oldestMinor)
	}
	return nil
}

var (
	errElecting = errors.New("the cluster is electing a leader")
	errBehind   = errors.New("a node of the cluster has yet to catch up")
)

// transient reports whether a failure is an outage or an election, and so worth waiting out.
func transient(err error) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		const temporarilyUnavailable, notLeader, noSuitablePeers, streamOffline, consumerOffline = 10008, 10009, 10005, 10118, 10119
		return refusal.Code == http.StatusTooManyRequests ||
			slices.Contains([]jetstream.ErrorCode{temporarilyUnavailable, notLeader, noSuitablePeers, streamOffline, consumerOffline}, refusal.ErrorCode)
	}
	_, network := errors.AsType[net.Error](err) // which a deadline also is
	return network || slices.ContainsFunc([]error{
		errElecting, errBehind, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrDisconnected, nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting,
		nats.ErrConnectionClosed, jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout, jetstream.ErrTooManyStalledMsgs,
	}, func(outage error) bool { return errors.Is(err, outage) })
}

// persist makes requests until they succeed or are refused, ctx ends, or the transport is closed.
func (t *Transport) persist(ctx context.Context, requests func(context.Context) error) error {
	var outage error
	err := backoff.Retry(func() error {
		limited, cancel := context.WithTimeout(ctx, requestTime)
		defer cancel()
		defer context.AfterFunc(t.life, cancel)()
		err := requests(limited)
		switch {
		case err == nil || ctx.Err() != nil:
			return backoff.Permanent(err)
		case t.life.Err() != nil, transient(err) && t.closing.Err() != nil:
			return backoff.Permanent(bus.ErrClosed)
		case transient(err):
			outage = err
			return err
		}
		return backoff.Permanent(err)
	}, tasks.Pacing(ctx))
	if err != nil && ctx.Err() != nil && outage != nil {
		return fmt.Errorf("%w while JetStream was unavailable: %s", ctx.Err(), outage.Error())
	}
	return err
}
