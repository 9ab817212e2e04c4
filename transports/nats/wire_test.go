package nats

import (
	"bytes"
	"fmt"
	"net/textproto"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// overTheWire writes headers as the client does, and has the client read them.
func overTheWire(t *testing.T, header nats.Header) nats.Header {
	wire := bytes.NewBufferString("NATS/1.0\r\n")
	for key, values := range header {
		fmt.Fprintf(wire, "%s: %s\r\n", key, textproto.TrimString(strings.NewReplacer("\r", " ", "\n", " ").Replace(values[0])))
	}
	require.NotContains(t, wire.String(), "Nats-", "the server would act on it")
	require.Less(t, wire.Len(), 2*maxHeaderBytes)
	read, err := nats.DecodeHeadersMsg(append(wire.Bytes(), "\r\n"...))
	require.NoError(t, err)
	return read
}

func FuzzAMessageSurvivesTheWire(f *testing.F) {
	for _, text := range []string{
		"plain", "", " padded ", "two\r\nlines", "a:b", "é", "\xff\x00", "Status", "Description", "Nats-Msg-Id", "a Nats-Rollup: all",
		strings.Repeat("long", maxHeaderBytes/2),
	} {
		f.Add(text, "key", "value", []byte("payload"))
		f.Add("id", text, "value", []byte("payload"))
		f.Add("id", "key", text, []byte(text))
	}
	f.Fuzz(func(t *testing.T, id, key, value string, payload []byte) {
		msg := &bus.Message{UUID: id, Metadata: map[string]string{key: value, "other": "kept"}, Payload: payload}
		if bus.CheckPublish(0, "topic", []*bus.Message{msg}, 1<<20) != nil {
			return
		}
		m := encode("subject", msg)
		got := decode(overTheWire(t, m.Header), m.Data, func() string { return "place" })
		require.Equal(t, id, got.UUID)
		require.Equal(t, msg.Metadata, got.Metadata)
		require.Equal(t, string(payload), string(got.Payload))
	})
}

func FuzzAnyForeignMessageDecodesWithAnID(f *testing.F) {
	for _, packed := range []string{"", "0", "3", "-1", "99", "many"} {
		f.Add(packed, []byte("\x01a\xff\xff\xff"))
	}
	f.Fuzz(func(t *testing.T, packed string, data []byte) {
		got := decode(nats.Header{headerPacked: {packed}}, data, func() string { return "place" })
		require.NotEmpty(t, got.UUID)
		require.True(t, bytes.HasSuffix(data, got.Payload))
		got.Metadata.Set("a handler", "can write to it")
	})
}
