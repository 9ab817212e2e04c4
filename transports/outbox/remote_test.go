package outbox_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	_ "github.com/reprisebus/reprise/transports/all"
	"github.com/reprisebus/reprise/transports/memory"
	"github.com/reprisebus/reprise/transports/outbox"
)

var schemes atomic.Int32

// A link is a connection to a broker, with the methods of a transport that an outbox uses.
type link struct {
	bus.Transport
	broker *broker
	open   *atomic.Int32
}

func (l link) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	return l.broker.Publish(ctx, topic, msgs...)
}

func (l link) Ping(ctx context.Context) error { return l.broker.Ping(ctx) }

func (l link) Close(context.Context) error {
	l.open.Add(-1)
	return nil
}

// useURL has the outbox reach the broker by URL, and counts its open connections.
func (f *fixture) useURL() (open *atomic.Int32) {
	scheme, open := fmt.Sprint("test", schemes.Add(1)), new(atomic.Int32)
	bus.Register(scheme, func(ctx context.Context, _ string) (bus.Transport, error) {
		if err := f.broker.Ping(ctx); err != nil {
			return nil, err
		}
		open.Add(1)
		return link{broker: f.broker, open: open}, nil
	})
	f.config.Destination = outbox.URL(scheme + "://broker")
	return open
}

func TestItStartsAndAcceptsMessagesWhileTheDestinationIsDown(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		open := f.useURL()
		f.broker.down.Store(true)
		stop := f.start()
		msgs := numbered(100, 10)
		f.publish(placed, msgs...)
		f.wait(time.Hour)
		assert.ErrorIs(f, f.events.all()[0].Err, errDown)

		f.broker.down.Store(false)
		f.wait(2 * time.Second)
		f.broker.assertInOrder(f.T, msgs)
		stop()
		assert.Zero(f, open.Load())
	})
}

func TestARunThatEndsLeavesAnotherItsConnection(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		open := f.useURL()
		stop := f.start()
		run(f.T, f.outbox)
		f.wait(0)
		stop()
		f.publish(placed, message("a", ""))
		assert.Equal(f, []string{"a"}, f.broker.ids())
		assert.Empty(f, f.events.all())
		assert.EqualValues(f, 1, open.Load())
	})
}

// hangingUp returns the address of a server that closes every connection.
func hangingUp(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var server sync.WaitGroup
	server.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		server.Wait()
	})
	return listener.Addr().String()
}

func TestNoPasswordIsShownInEventsLogsOrAPrintedConfig(t *testing.T) {
	for url, endpoint := range map[string]string{
		"amqp://ann:s3cret@HOST/shop":             "amqp://HOST/shop",
		"amqp://ann:s3cret%zz@HOST":               "amqp://HOST",
		"postgres://ann:s3cret@HOST/shop":         "postgres://HOST/shop",
		"postgres://HOST/shop?password=s3cret":    "postgres://HOST/shop",
		"unknown://ann:s3cret/s3cret@HOST/s3cret": "unknown://",
	} {
		t.Run(endpoint, func(t *testing.T) {
			t.Parallel()
			withHost := strings.NewReplacer("HOST", hangingUp(t)).Replace
			var log strings.Builder
			events := make(chan outbox.Event, 100)
			cfg := outbox.Config{
				Destination: outbox.URL(withHost(url)),
				OnEvent:     func(e outbox.Event) { events <- e },
				Logger:      slog.New(slog.NewTextHandler(&log, nil)),
			}
			o, err := outbox.New(t.Context(), memory.New(), cfg)
			require.NoError(t, err)
			require.NoError(t, o.Publish(t.Context(), placed, message("a", "")))
			stop := run(t, o)
			e := <-events
			stop()

			assert.Equal(t, withHost(endpoint), e.Endpoint)
			assert.Contains(t, log.String(), e.Endpoint)
			assert.NotContains(t, log.String(), "s3cret")
			for _, verb := range []string{"%v", "%+v", "%#v"} {
				assert.NotContains(t, fmt.Sprintf(strings.Repeat(verb, 5), cfg, cfg.Destination, o, e, e.Err), "s3cret")
			}
		})
	}
}
