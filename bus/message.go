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

// Middleware wraps a handler in behaviour of its own.
type Middleware func(next Handler) Handler
