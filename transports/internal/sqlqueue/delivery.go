package sqlqueue

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
)

// A delivery is a row that a consumer has leased.
type delivery struct {
	*stored
	consumer *consumer
	claimed  time.Time
	expires  atomic.Pointer[time.Time] // the lease lasts at least until then

	began time.Time // zero until a worker has it
	msg   *bus.Message

	// The outcome. With neither, the row is just deleted.
	released  bool
	successor *Record
}

func (d *delivery) Message() *bus.Message { return d.msg }

func (d *delivery) Info() bus.Info {
	info := d.info()
	info.Group = d.consumer.group.Name
	return info
}

func (d *delivery) Ack()     { d.conclude(false, nil) }
func (d *delivery) Release() { d.conclude(true, nil) }

func (d *delivery) Retry(delay time.Duration, next bus.Info) {
	r := d.Record
	r.Queue, r.Delay, r.Turn, r.Envelope = d.consumer.queue, micros(delay), 1, envelope.Encode(next)
	d.conclude(false, &r)
}

func (d *delivery) DeadLetter(last bus.Info) {
	d.conclude(false, new(d.shelved(d.consumer.group.Name, last)))
}

// conclude hands the outcome to the goroutine that stores it, unless there is one already.
func (d *delivery) conclude(released bool, successor *Record) {
	c := d.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, held := c.held[d]; !held {
		return
	}
	if !released {
		c.pace.Observe(time.Since(d.began), d.size())
	}
	d.released, d.successor = released, successor
	delete(c.held, d)
	c.outcomes, c.unstored = append(c.outcomes, d), c.unstored+1
	c.verdict.ring()
	c.room.ring()
}

// A suspect is a delivery whose lease has often lapsed. Its row counts its trials.
type suspect struct{ *delivery }

var _ bus.Suspect = suspect{}

func (s suspect) BeginTrial(ctx context.Context) (crashes int, err error) {
	t := s.consumer.transport
	crashes = -1
	err = t.write(ctx, func(ctx context.Context, conn Conn) error {
		return conn.Query(ctx, t.sql.beginTrial, into(&crashes), s.seq, s.lease)
	})
	if err == nil && crashes < 0 {
		err = errors.New("the message's lease has lapsed")
	}
	return max(crashes, 0), err
}

func (s suspect) EndTrial(ctx context.Context) error {
	t := s.consumer.transport
	return t.write(ctx, func(ctx context.Context, conn Conn) error { return conn.Query(ctx, t.sql.endTrial, nil, s.seq) })
}
