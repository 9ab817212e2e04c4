package ledger

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Group is the group that the consumers join.
const Group = "ledger"

// The retry schedule. On RabbitMQ the first delay is one tier, and the second is two.
const (
	FirstDelay  = 200 * time.Millisecond
	SecondDelay = 350 * time.Millisecond

	lastAttempt = 3
)

const (
	topic = "ledger.entry"

	// cycle is how many messages it takes for the fates to repeat.
	cycle = 100
	// maxBatch is the most messages in one call of Publish.
	maxBatch = 40
	// maxOpen holds the publishers back, so that the time to recover is not that of an old backlog.
	maxOpen = 2000
	// damaged stands for the number of a message that is not as it was published.
	damaged = math.MaxInt32
)

// failures says how many attempts at a message fail. Of a hundred, six fail once, three twice and
// one always.
func failures(number int) int {
	switch number % cycle {
	case 5, 15, 35, 55, 75, 95:
		return 1
	case 25, 45, 85:
		return 2
	case 65:
		return lastAttempt
	}
	return 0
}

func idOf(number int) string { return strconv.Itoa(number) }

func newMessage(number int) *bus.Message {
	msg := bus.NewMessage(payload(number))
	msg.UUID = idOf(number)
	return msg
}

func payload(number int) []byte { return bytes.Repeat([]byte(idOf(number)+" "), 32) }

func numberOf(msg *bus.Message) int {
	number, err := strconv.Atoi(msg.UUID)
	if err != nil || number < 0 || !bytes.Equal(msg.Payload, payload(number)) {
		return damaged
	}
	return number
}

// publish sends batches until ctx ends. One in twenty is scheduled.
func (s *Scene) publish(ctx context.Context, random *rand.Rand) {
	for {
		msgs := make([]*bus.Message, 1+random.IntN(maxBatch))
		first, ok := s.book.issue(len(msgs))
		for ; !ok; first, ok = s.book.issue(len(msgs)) {
			if sleep(ctx, pollEvery) != nil {
				return
			}
		}
		for i := range msgs {
			msgs[i] = newMessage(first + i)
		}

		began := time.Now()
		var err error
		if random.IntN(20) == 0 {
			err = s.transport.PublishAfter(ctx, FirstDelay, topic, msgs...)
		} else {
			err = s.transport.Publish(ctx, topic, msgs...)
		}
		partly, _ := errors.AsType[*bus.PublishError](err)
		for i := range msgs {
			if partly != nil {
				err = partly.Failed[i]
			}
			s.book.published(first+i, err)
		}

		var pause time.Duration
		if s.config.Rate > 0 {
			pause = time.Duration(len(msgs)*publishers)*time.Second/time.Duration(s.config.Rate) - time.Since(began)
		}
		if partly != nil || err != nil {
			pause = max(pause, pollEvery)
		}
		if sleep(ctx, pause) != nil || ctx.Err() != nil {
			return
		}
	}
}
