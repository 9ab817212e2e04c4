package formats_test

import (
	"bytes"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

var (
	binary = specimen{"binary", "order.placed", "plain text", map[string]string{"sum": "\xff\x00", "\xfe": "a key that is not UTF-8"}}

	// foreign is how Reprise shows foreignPublishing, which is from another AMQP client.
	foreign           = specimen{"foreign", "order.placed", "<order/>", map[string]string{"count": "7"}}
	foreignPublishing = amqp.Publishing{
		MessageId: "foreign", ContentType: "text/xml", Priority: 3, DeliveryMode: amqp.Persistent,
		Headers: amqp.Table{"count": int32(7)}, Body: []byte("<order/>"),
	}
)

func TestExportsOfEveryReleaseOpen(t *testing.T) {
	t.Parallel()
	eachSample(t, "export.jsonl", writeExport, func(t *testing.T, sample []byte) {
		var read []bus.DeadLetter
		for letter, err := range bus.ReadDeadLetters(bytes.NewReader(sample)) {
			require.NoError(t, err)
			read = append(read, letter)
		}
		want := []specimen{dead, awkward, binary, foreign}
		require.Len(t, read, len(want))
		for i, s := range want {
			requireLetter(t, s, read[i])
		}

		// Only its own transport can read the last letter's native form.
		transport := testbus.Open(t, sharedNode(t).VHost(t))
		require.NoError(t, transport.Declare(t.Context(), billing))
		require.NoError(t, transport.AddDeadLetters(t.Context(), billing.Name, read...))
		imported := letters(t, transport, billing.Name)
		require.Len(t, imported, len(want))
		for i, s := range want {
			requireLetter(t, s, imported[i])
		}
		p, ok := rabbitmq.PropertiesOf(imported[3].Native)
		require.True(t, ok)
		delete(p.Headers, "_watermill_message_uuid") // An import marshals the message afresh.
		require.Equal(t, foreignPublishing, p.Publishing)
	})
}

func writeExport(t *testing.T) []byte {
	var export bytes.Buffer
	for _, s := range []specimen{dead, awkward, binary} {
		last := bus.Info{Topic: s.topic, Group: billing.Name, Attempt: 2, History: history}
		require.NoError(t, bus.WriteDeadLetter(&export, bus.NewDeadLetter(s.message(), last)))
	}
	url := sharedNode(t).VHost(t)
	transport := testbus.Open(t, url)
	consumer := testbus.Consume(t, transport, billing)
	send(t, channel(t, url), "reprise", foreign.topic, foreignPublishing)
	giveUp(testbus.Next(t, consumer))
	closeNow(t, consumer)
	require.NoError(t, bus.WriteDeadLetter(&export, letters(t, transport, billing.Name)[0]))
	return export.Bytes()
}
