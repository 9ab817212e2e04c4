package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/examples/protobuf/shoppb"
)

func TestOrderIsChargedAndABadPayloadIsADeadLetterAtOnce(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Contains(t, out.String(), "charged 1999 cents for order A-42\n")
	assert.Contains(t, out.String(), `dead letter at attempt 1: decode *shoppb.OrderPlaced from "order.placed"`)
	assert.Contains(t, out.String(), "cannot parse invalid wire-format data")
	assert.Equal(t, 2, strings.Count(out.String(), "\n"))
}

func TestPayloadIsPlainProtobuf(t *testing.T) {
	msg, err := orderPlaced.Encode(&shoppb.OrderPlaced{OrderId: "A", TotalCents: 5})
	require.NoError(t, err)
	assert.Equal(t, []byte{0x0a, 1, 'A', 0x10, 5}, []byte(msg.Payload))
}
