package main

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const usualPayload = 256

// A shape is what a row's messages look like. The zero value is the usual one.
type shape struct {
	payload int // in bytes
	keys    int // of metadata
	lead    int // how many of the first messages have the usual payload all the same
}

// contents returns the payload and the metadata, which all of a run's messages share.
func (s shape) contents() (payload []byte, metadata map[string]string) {
	if s.keys > 0 {
		metadata = map[string]string{}
	}
	for i := range s.keys {
		metadata[fmt.Sprint("attribute-", i)] = fmt.Sprintf("value-%018d", i)
	}
	return bytes.Repeat([]byte{'x'}, cmp.Or(s.payload, usualPayload)), metadata
}

// A message is what every contender carries.
type message struct {
	id       string
	payload  []byte
	metadata map[string]string
	copy     int // which of the groups that take it has received it
}

// An ID is as long as a UUID and ends in the message's number. It costs far less
// to make, so it hides no difference between the contenders.
const (
	idPrefix = "01900000-0000-7000-8000-"
	idBase   = 100_000_000_000 // gives every number twelve digits
)

func (r *run) message(number int) message {
	id := append(make([]byte, 0, 36), idPrefix...)
	return message{id: string(strconv.AppendInt(id, idBase+int64(number), 10)), payload: r.payloadOf(number), metadata: r.metadata}
}

func (r *run) payloadOf(number int) []byte {
	if number < r.lead {
		return r.payload[:usualPayload]
	}
	return r.payload
}

// number returns the number of a message, or false if it is not as it was published.
func (r *run) number(msg message) (int, bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(msg.id, idPrefix))
	n -= idBase
	return n, err == nil && n >= 0 && n < r.messages && bytes.Equal(msg.payload, r.payloadOf(n)) && len(msg.metadata) >= len(r.metadata)
}
