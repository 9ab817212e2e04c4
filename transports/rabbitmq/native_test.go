package rabbitmq

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// throughExport writes a delivery to an export, lets edit change what is read back, and restores that.
func throughExport(t *testing.T, d amqp.Delivery, edit func(*bus.Message)) amqp.Delivery {
	r, marshaler := &received{Delivery: d}, wamqp.DefaultMarshaler{}
	msg, _ := r.message(marshaler) // One that it rejects is exported raw.
	var export bytes.Buffer
	require.NoError(t, bus.WriteDeadLetter(&export, bus.DeadLetter{Message: msg, Topic: d.RoutingKey, Native: r}))
	for letter, err := range bus.ReadDeadLetters(&export) {
		require.NoError(t, err)
		edit(letter.Message)
		p, err := marshaler.Marshal(letter.Message)
		require.NoError(t, err)
		r, err = restore(p, letter, newLayout(defaultNamespace))
		require.NoError(t, err)
	}
	delete(r.Headers, wamqp.DefaultMessageUUIDHeaderKey)
	return r.Delivery
}

func TestAnExportKeepsPropertiesAndEveryTypeOfHeader(t *testing.T) {
	when := time.Date(2030, 1, 31, 9, 30, 0, 0, time.UTC)
	d := amqp.Delivery{
		Exchange: "legacy", RoutingKey: "order.placed", Body: []byte{0, 0xff},
		ContentType: "application/x-thing", ContentEncoding: "gzip", Priority: 3, CorrelationId: "c", ReplyTo: "r",
		Expiration: "1000", MessageId: "m", Timestamp: when, Type: "t", UserId: "u", AppId: "a",
		Headers: amqp.Table{
			"text": "x", "bool": true, "uint8": uint8(200), "int8": int8(-8), "int16": int16(-16), "uint16": uint16(16),
			"int32": int32(-32), "uint32": uint32(32), "int64": int64(math.MaxInt64), "float32": float32(0.1), "float64": 0.1,
			"bytes": []byte{0, 0xff}, "time": when, "decimal": amqp.Decimal{Scale: 2, Value: 1999}, "void": nil,
			"table": amqp.Table{"list": []field{int32(1), "two", nil, amqp.Table{}}},
		},
	}
	require.Equal(t, d, throughExport(t, d, func(*bus.Message) {}))
}

func TestAHeaderThatWasEditedInAnExportStaysText(t *testing.T) {
	d := amqp.Delivery{Headers: amqp.Table{"edited": int32(1), "kept": int32(2)}}
	restored := throughExport(t, d, func(msg *bus.Message) { msg.Metadata.Set("edited", "7") })
	require.Equal(t, amqp.Table{"edited": "7", "kept": int32(2)}, restored.Headers)
}

func TestAHeaderThatJSONCannotSpellIsExportedAsText(t *testing.T) {
	restored := throughExport(t, amqp.Delivery{Headers: amqp.Table{"ratio": math.NaN()}}, func(*bus.Message) {})
	require.Equal(t, amqp.Table{"ratio": "NaN"}, restored.Headers)
}

func TestAHeaderOfAnUnknownTypeIsRefused(t *testing.T) {
	require.ErrorContains(t, json.Unmarshal([]byte(`{"int128": 1}`), new(typed)), "int128")
}
