package rabbitmq_test

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// twoTiers is a delay that passes through a chain of tiers.
const twoTiers = 110 * time.Millisecond

// failing runs a group whose handler fails every message, with one retry.
func (s *site) failing(tr bus.Transport, group, pattern string, opts ...router.RouteOption) *spy {
	s.t.Helper()
	var calls spy
	s.serve(tr, func(r *router.Router) {
		r.Use(middleware.Retry(middleware.Delays(twoTiers)))
		r.Handle(group, pattern, calls.handler(alwaysFail), opts...)
	})
	return &calls
}

func (s *site) publishRaw(exchange, key string, p amqp.Publishing) {
	s.t.Helper()
	ch := s.channel()
	require.NoError(s.t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, p)
	require.NoError(s.t, err)
	require.True(s.t, confirm.Wait())
}

func propertiesOf(t *testing.T, native bus.Native) rabbitmq.Properties {
	t.Helper()
	p, ok := rabbitmq.PropertiesOf(native)
	require.True(t, ok)
	return p
}

func TestAForeignMessageKeepsItsTypesAndPropertiesThroughItsWholeLife(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		tr := s.open(rabbitmq.Config{})
		billing := s.failing(tr, "billing", "order.*")
		stamp := time.Unix(1_800_000_000, 0)
		sent := amqp.Publishing{
			Headers: amqp.Table{
				"int": int32(7), "long": int64(1) << 40, "bool": true, "time": stamp, "bytes": []byte{0, 255},
				"null": nil, "text": "plain", "table": amqp.Table{"depth": int16(2)},
				"array": []any{"a", int32(1)}, //nolint:forbidigo // The client has no other type for an array.
			},
			ContentType: "application/json", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 3,
			CorrelationId: "c-1", ReplyTo: "answers", Expiration: "600000", Timestamp: stamp, Type: "Order",
			UserId: "guest", AppId: "legacy", Body: []byte("{}"),
		}
		s.publishRaw("reprise", "order.placed", sent)

		letter := s.awaitLetters(tr, "billing", 1)[0]
		_, err := tr.Replay(t.Context(), "billing", bus.All())
		require.NoError(t, err)

		want := rabbitmq.Properties{Exchange: "reprise", RoutingKey: "order.placed", Publishing: sent}
		assert.Equal(t, want, propertiesOf(t, letter.Native))
		require.NotEmpty(t, letter.Message.UUID)
		for _, call := range billing.await(t, 4) {
			assert.Equal(t, want, propertiesOf(t, call.Native))
			assert.Equal(t, letter.Message.UUID, call.msg.UUID)
			assert.Equal(t, map[string]string{
				"int": "7", "long": "1099511627776", "bool": "true", "time": "2027-01-15T08:00:00Z", "bytes": "\x00\xff",
				"null": "", "text": "plain", "table": `{"depth":2}`, "array": `["a",1]`,
			}, map[string]string(call.msg.Metadata))
		}
	})
}

func TestMessagesWithNoHeadersGetTheirAMQPIDOrADistinctOne(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{})
	billing := s.failing(tr, "billing", "order.*")
	for _, id := range []string{"", "", "from-amqp"} {
		s.publishRaw("reprise", "order.placed", amqp.Publishing{MessageId: id, Body: []byte("the same")})
	}
	attempts := map[string]int{}
	for _, call := range billing.await(t, 6) {
		attempts[call.msg.UUID]++
	}
	assert.Equal(t, 2, attempts["from-amqp"])
	for _, letter := range s.awaitLetters(tr, "billing", 3) {
		assert.Equal(t, 2, attempts[letter.Message.UUID])
	}
}

func TestARetryNeitherExpiresEarlyNorReachesTheCCList(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		tr := s.open(rabbitmq.Config{})
		var billing, audit spy
		s.serve(tr, func(r *router.Router) {
			r.Use(middleware.Retry(middleware.Delays(4 * time.Second)))
			r.Handle("billing", "order.*", billing.handler(failUntil(2)))
			r.Handle("audit", "audit", audit.handler(nil), router.Also("#"))
		})
		cc := []any{"audit"} //nolint:forbidigo // The client has no other type for an array.
		s.publishRaw("reprise", "order.placed", amqp.Publishing{Expiration: "3000", Headers: amqp.Table{"CC": cc}})

		calls := billing.await(t, 2)
		assert.GreaterOrEqual(t, calls[1].at.Sub(calls[0].at), 4*time.Second-clockTick)
		s.awaitEmpty()
		assert.Len(t, audit.seen(), 1)
	})
}

func TestAnotherGroupsEnvelopeIsIgnored(t *testing.T) {
	s := onMain(t)
	billing := s.failing(s.open(rabbitmq.Config{}), "billing", "order.*")
	s.publishRaw("reprise", "order.placed", amqp.Publishing{Headers: amqp.Table{
		"reprise-envelope": `{"v":1,"group":"email","topic":"other","attempt":9}`,
	}})
	for i, call := range billing.await(t, 2) {
		assert.Equal(t, "order.placed", call.Topic)
		assert.Equal(t, i+1, call.Attempt)
		assert.Empty(t, call.msg.Metadata)
	}
}

func TestHeadersTooLargeToRetryMakeAWholeDeadLetter(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		tr := s.open(rabbitmq.Config{OnEvent: func(e rabbitmq.Event) { t.Errorf("%+v", e) }})
		s.failing(tr, "billing", "order.*")
		huge := strings.Repeat("h", 125<<10)
		s.publishRaw("reprise", "order.placed", amqp.Publishing{Headers: amqp.Table{"huge": huge}})

		letter := s.awaitLetters(tr, "billing", 1)[0]
		assert.Contains(t, letter.Error, "no room for a retry")
		assert.Equal(t, huge, letter.Message.Metadata["huge"])
	})
}

type pickyMarshaler struct{ wamqp.DefaultMarshaler }

func (m pickyMarshaler) Unmarshal(d amqp.Delivery) (*bus.Message, error) {
	switch string(d.Body) {
	case "bad":
		return nil, errors.New("not an order")
	case "worse":
		panic("not even close")
	}
	return m.DefaultMarshaler.Unmarshal(d)
}

func TestWhatTheMarshalerRejectsIsADeadLetterAndTheNextMessageIsHandled(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{Marshaler: pickyMarshaler{}})
	var billing spy
	s.serve(tr, func(r *router.Router) { r.Handle("billing", "order.*", billing.handler(nil), router.Concurrency(1)) })
	for _, body := range []string{"bad", "worse", "good"} {
		s.publishRaw("reprise", "order.placed", amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"n": int32(1)}})
	}

	assert.Equal(t, "good", string(billing.await(t, 1)[0].msg.Payload))
	causes := map[string]string{}
	for _, letter := range s.awaitLetters(tr, "billing", 2) {
		causes[string(letter.Message.Payload)] = letter.Error
		assert.Equal(t, amqp.Table{"n": int32(1)}, propertiesOf(t, letter.Native).Headers)
	}
	assert.Contains(t, causes["bad"], "not an order")
	assert.Contains(t, causes["worse"], "not even close")
}

const pikaClient = `
import datetime, decimal, sys, pika
channel = pika.BlockingConnection(pika.URLParameters(sys.argv[1])).channel()
headers = {"n": 7, "big": 2**40, "yes": True, "none": None, "raw": b"\xff", "price": decimal.Decimal("1.25"),
           "when": datetime.datetime(2027, 1, 1), "list": [1, "two"], "table": {"deep": 3}}
if sys.argv[2] == "publish":
    channel.confirm_delivery()
    channel.basic_publish("reprise", "order.placed", b"from python",
                          pika.BasicProperties(headers=headers, content_type="text/plain", app_id="py"))
else:
    _, got, body = channel.basic_get("billing.dead")
    assert (body, got.content_type, got.app_id) == (b"from python", "text/plain", "py"), got
    for name, value in headers.items():
        seen = got.headers[name]
        if isinstance(seen, datetime.datetime):
            seen = seen.replace(tzinfo=None)
        assert seen == value and isinstance(seen, type(value)), (name, seen)
`

func TestAPythonClientFindsItsTypesInTheDeadLetter(t *testing.T) {
	s := onMain(t)
	python, err := rig.Pika()
	require.NoError(t, err)
	run := func(ctx context.Context, step string) {
		out, err := exec.CommandContext(ctx, python, "-c", pikaClient, s.url, step).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	tr := s.open(rabbitmq.Config{})
	billing := s.failing(tr, "billing", "order.*")

	run(t.Context(), "publish")
	s.awaitLetters(tr, "billing", 1)
	_, err = tr.Replay(t.Context(), "billing", bus.All())
	require.NoError(t, err)
	last := billing.await(t, 4)[3]
	assert.Equal(t, amqp.Decimal{Scale: 2, Value: 125}, propertiesOf(t, last.Native).Headers["price"])
	s.awaitLetters(tr, "billing", 1)
	run(t.Context(), "check")
}
