package rabbitmq

import (
	"context"

	"github.com/reprisebus/reprise/bus"
)

// pull asks the session for one message. The broker sends nothing unasked.
func (c *consumer) pull(ctx context.Context) (*delivery, error) {
	for {
		answer := make(chan pulled, 1)
		select {
		case c.pulls <- answer:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.closing.Done():
			return nil, bus.ErrClosed
		}
		select {
		case p := <-answer:
			if p.err != nil { // The next session gets the question.
				continue
			}
			if p.delivery == nil {
				return nil, bus.ErrEmpty
			}
			return p.delivery, nil
		case <-ctx.Done():
			return nil, ctx.Err() // Closing the consumer releases the answer.
		}
	}
}

// pulled is a session's answer: a delivery, an error, or neither if none is ready.
type pulled struct {
	delivery *delivery
	err      error
}

// get asks each of the group's queues in turn, that of its retries first.
func (s *session) get() pulled {
	src := s.consumer.source
	for _, queue := range src.queues() {
		raw, ok, err := s.ch.Get(queue, src.NoAck)
		if err != nil {
			return pulled{err: err}
		}
		if ok {
			return pulled{delivery: s.receive(raw)}
		}
	}
	return pulled{}
}
