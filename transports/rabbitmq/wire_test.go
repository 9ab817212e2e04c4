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
	f.Add("1", "order.placed", "3", "2027-01-01T00:00:00Z", `[{"attempt":1,"at":"2027-01-01T00:00:00Z","error":"x"}]`, "id", false)
	f.Add("9", "", "-1", "0000-01-01T00:00:00+23:59", `[{"at":"9999-12-31T23:59:59-23:59"}]`, "", true)
	f.Add("1", strings.Repeat("t", 300), "9223372036854775807", "9999-12-31T23:59:59Z", strings.Repeat("[", 20000), strings.Repeat("i", 300), false)
	f.Add("1", "\xff", "1e3", "soon", `[{"at":"2027-01-01T00:00:00Z","error":"`+strings.Repeat(`\u0001`, 1000)+`"}]`, "\x00", false)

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

	f.Fuzz(func(t *testing.T, version, topic, attempt, when, history, other string, mistyped bool) {
		headers := amqp.Table{
			"tenant": "acme", envelope.Version: version, envelope.Topic: topic, envelope.Group: other,
			envelope.Attempt: attempt, envelope.Due: when, envelope.StraySince: when, envelope.History: history,
			headerID: other, headerExchange: other, headerRoutingKey: topic, headerUserID: other, headerExpiration: other,
			headerExit: other, headerFirstTier: other, digitHeaders[0]: other, "x-death": other,
		}
		if mistyped {
			headers[envelope.Attempt], headers[envelope.History], headers[headerID] = int64(3), []byte(history), nil
		}
		r, info, first := read(t, amqp.Publishing{Headers: headers, Body: []byte("payload")})

		next := info.WithFailure(errors.New("again"))
		next.Attempt++
		p := r.successor(l, next)
		require.NoError(t, checkPublishing(&p.Publishing, envelope.MaxBytes+deathRoom))
		for _, name := range []string{headerExit, headerFirstTier, digitHeaders[0], "x-death"} {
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
