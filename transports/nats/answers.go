package nats

import (
	"context"
	"fmt"
	"time"
)

// An answerTo is the subject on which the server waits to hear about a delivery. The client's
// own message would do the same, but would keep its payload in memory. Only confirmedAck reports
// a lost connection; after any other answer, the message just comes again.
type answerTo string

var ack = []byte("+ACK")

func (t *Transport) ack(to answerTo)        { _ = t.conn.Publish(string(to), ack) }
func (t *Transport) inProgress(to answerTo) { _ = t.conn.Publish(string(to), []byte("+WPI")) }

func (t *Transport) nak(to answerTo, delay time.Duration) {
	answer := []byte("-NAK")
	if delay > 0 {
		answer = fmt.Appendf(answer, ` {"delay": %d}`, delay)
	}
	_ = t.conn.Publish(string(to), answer)
}

func (t *Transport) confirmedAck(ctx context.Context, to answerTo) error {
	_, err := t.conn.RequestWithContext(ctx, string(to), ack)
	return err
}
