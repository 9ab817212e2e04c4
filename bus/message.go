// Package bus defines what every other part of Reprise shares: messages,
// handlers, the verdicts a handler can return, and the contract that a
// transport keeps.
package bus

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
)

// Message is Watermill's message: an ID (UUID), string metadata and a payload.
//
// A handler's return value settles the message, so Ack changes nothing. A
// handler that calls Nack and returns nil has failed with [ErrNacked].
type Message = message.Message

// NewMessage returns a message whose ID is a fresh version 7 UUID.
func NewMessage(payload []byte) *Message {
	return message.NewMessage(uuid.Must(uuid.NewV7()).String(), payload)
}

// A Handler processes one message. Returning nil acknowledges it. An error
// makes it a dead letter, unless the error carries another [Verdict].
//
// The handler owns msg and may change it; a retry gets the original.
type Handler func(ctx context.Context, msg *Message) error

// Call calls h as a router does, and as code written for Watermill expects: ctx is
// on the message too, and a Nack with a nil error is the failure [ErrNacked].
func (h Handler) Call(ctx context.Context, msg *Message) error {
	msg.SetContext(ctx)
	if err := h(ctx, msg); err != nil {
		return err
	}
	select {
	case <-msg.Nacked():
		return ErrNacked
	default:
		return nil
	}
}

// Middleware wraps a handler in behaviour of its own.
type Middleware func(next Handler) Handler

// keyMetadata is the one metadata key that Reprise itself reads.
const keyMetadata = "reprise-key"

// SetKey gives a message an ordering key of up to [MaxKeyBytes]. An ordered group
// handles the messages of one key one at a time, in the order in which they were
// stored. The key travels in the metadata, and an empty one is none.
func SetKey(msg *Message, key string) {
	if msg.Metadata == nil {
		msg.Metadata = message.Metadata{}
	}
	if msg.Metadata[keyMetadata] = key; key == "" {
		delete(msg.Metadata, keyMetadata)
	}
}

// KeyOf returns a message's ordering key, or "".
func KeyOf(msg *Message) string { return msg.Metadata[keyMetadata] }
