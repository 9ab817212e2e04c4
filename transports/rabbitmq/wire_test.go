package rabbitmq

import (
	"errors"
	"strings"
	"testing"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
)

// Whatever is in our headers, the message is read, and its retry is whole, counts
// on, fits a frame, and is steered only by what we wrote.
func FuzzOurHeaders(f *testing.F) {
	f.Add(`{"v":1,"topic":"order.placed","attempt":3,"due":"2027-01-01T00:00:00Z","history":[{"attempt":1,"at":"2027-01-01T00:00:00Z","error":"x"}]}`, "id", false)
	f.Add(`{"v":9,"attempt":-1,"due":"0000-01-01T00:00:00+23:59","history":[{"at":"9999-12-31T23:59:59-23:59"}]}`, "", false)
	f.Add(`{"v":1,"topic":"`+strings.Repeat("é", 300)+`","attempt":9223372036854775807,"stray_since":"9999-12-31T23:59:59Z"}`, strings.Repeat("i", 300), false)
	f.Add(`{"v":1,"attempt":"3","history":[{"at":"2027-01-01T00:00:00Z","error":"`+strings.Repeat(`\u0001`, 1000)+`"}]}`, "\x00", false)
	f.Add(strings.Repeat("[", 20000), "", true)

	l := newLayout(defaultNamespace)
	read := func(t *testing.T, p amqp.Publishing) (*received, bus.Info, *bus.Message) {
		r := &received{Delivery: amqp.Delivery{Headers: p.Headers, Body: p.Body, RoutingKey: "key"}}
		info, sealed := r.readEnvelope()
		if sealed {
			r.unseal(l, info)
		} else {
			info = bus.Info{Topic: r.RoutingKey, Attempt: 1}
		}
		msg, err := r.message(wamqp.DefaultMarshaler{})
		require.NoError(t, err)
		require.Equal(t, "payload", string(msg.Payload))
		require.Equal(t, map[string]string{"tenant": "acme"}, map[string]string(msg.Metadata))
		require.NotEmpty(t, msg.UUID)
		require.Positive(t, info.Attempt)
		require.Less(t, time.Until(info.StraySince), 2*time.Hour)
		return r, info, msg
	}

	f.Fuzz(func(t *testing.T, sealed, other string, mistyped bool) {
		headers := amqp.Table{
			"tenant": "acme", envelope.Header: sealed,
			headerID: other, headerExchange: other, headerRoutingKey: other, headerUserID: other, headerExpiration: other,
			headerKeys: other, "x-death": other,
		}
		if mistyped {
			headers[envelope.Header], headers[headerID] = []byte(sealed), nil
		}
		r, info, first := read(t, amqp.Publishing{Headers: headers, Body: []byte("payload")})

		next := info.WithFailure(errors.New("again"))
		next.Attempt++
		p := r.successor(l, next)
		require.NoError(t, checkPublishing(&p.Publishing, envelope.MaxBytes+deathRoom))
		for _, name := range []string{headerKeys, "x-death"} {
			require.NotContains(t, p.Headers, name)
		}

		_, again, second := read(t, p.Publishing)
		require.Equal(t, first.UUID, second.UUID)
		require.Equal(t, info.Topic, again.Topic)
		require.Equal(t, min(next.Attempt, 1_000_000_000), again.Attempt)
		require.NotEmpty(t, again.History)
		require.Equal(t, "again", again.History[len(again.History)-1].Error)
	})
}
