package sqlqueue

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

func FuzzMetadata(f *testing.F) {
	f.Add("key", "\x00value\xff", []byte{0x80})
	f.Add("k", "", []byte{1, 'a', 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01})
	f.Fuzz(func(t *testing.T, key, value string, damage []byte) {
		sent := &bus.Message{UUID: "id", Payload: []byte("payload"), Metadata: map[string]string{key: value, key + "2": ""}}
		r := newRecord("topic", sent)
		require.Equal(t, sent, r.message())

		r.Metadata = damage
		require.Equal(t, sent.Payload, r.message().Payload, "damaged metadata never costs the message")
	})
}
