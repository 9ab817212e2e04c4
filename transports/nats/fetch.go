package nats

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// fetch keeps the buffer filled to the window until the consumer closes.
func (c *consumer) fetch() {
	defer c.watchForDeletion()()
	pause := tasks.Pacing(c.closing)
	for c.closing.Err() == nil {
		// A pull must be renewed well within the time for which it pins an ordered group.
		opts := []jetstream.PullConsumeOpt{jetstream.PullExpiry(max(min(c.lease/3, 10*time.Second), time.Second))}
		if c.order != nil { // The server bounds its window.
			opts = append(opts, jetstream.PullPriorityGroup(priorityGroup), jetstream.PullMaxBytes(c.transport.pullBytes()))
		} else {
			n := c.awaitRoom()
			opts = append(opts, jetstream.PullMaxMessagesWithBytesLimit(n, c.transport.pullBytes()), jetstream.StopAfter(n))
		}
		err := c.subscribe(opts)
		if err == nil {
			pause.Reset()
			continue
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-c.closing.Done():
			return
		}
		c.redeclare(errors.Is(err, jetstream.ErrConsumerDeleted))
	}
}

// pullBytes bounds what one request brings. The server sends that at once, and drops a
// connection that it is 64 MiB ahead of.
func (t *Transport) pullBytes() int { return max(4<<20, 2*int(t.conn.MaxPayload())) }

func (c *consumer) awaitRoom() int {
	for c.closing.Err() == nil {
		c.mu.Lock()
		held := len(c.held)
		c.mu.Unlock()
		if room := c.pace.Room(held, c.buffer.Len()); room > 0 {
			return room
		}
		select {
		case <-c.room:
		case <-c.deleted:
			c.redeclare(true)
		case <-c.closing.Done():
		}
	}
	return 1
}

// subscribe receives messages until it has its number, or fails, or the consumer closes.
func (c *consumer) subscribe(opts []jetstream.PullConsumeOpt) error {
	if err := c.closing.Err(); err != nil {
		return err
	}
	failed := make(chan error, 1)
	receive, quiet := c.watchForQuiet()
	sub, err := c.remote.Consume(receive, append(opts, jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
		if errors.Is(err, jetstream.ErrPinIDMismatch) {
			c.order.abdicate()
			return
		}
		select {
		case failed <- err:
		default:
		}
	}))...)
	if err != nil {
		return err
	}
	closed := sub.Closed()
	select {
	case <-closed:
		select {
		case err = <-failed:
		default:
		}
		return err
	case err = <-failed:
	case <-quiet:
	case <-c.deleted:
		err = jetstream.ErrConsumerDeleted
	case <-c.closing.Done():
	}
	if !c.transport.conn.IsConnected() {
		sub.Stop()
		return err
	}
	sub.Drain() // What is on its way would otherwise wait out a lease.
	select {
	case <-closed:
	case <-time.After(requestTime):
	case <-c.life.Done():
	}
	return err
}

// watchForQuiet returns c.receive, and a channel that fires once it has had most of a
// request's bytes and then nothing. The server ends a request that comes to exactly its
// limit without a word, and a client that counts messages would go on waiting for the rest.
func (c *consumer) watchForQuiet() (jetstream.MessageHandler, <-chan time.Time) {
	if c.order != nil { // Its client counts bytes.
		return c.receive, nil
	}
	const quietTime = 50 * time.Millisecond
	quiet, left := time.NewTimer(quietTime), c.transport.pullBytes()/2
	quiet.Stop()
	return func(raw jetstream.Msg) {
		c.receive(raw)
		if left -= roughSize(raw); left < 0 {
			quiet.Reset(quietTime)
		}
	}, quiet.C
}

func (c *consumer) receive(raw jetstream.Msg) {
	d, fresh := c.hold(raw)
	switch {
	case d == nil:
	case c.order != nil:
		c.order.arrive(d, fresh)
	case fresh:
		c.buffer.Push(d)
	}
}

// hold records a message. It is not fresh if we hold it already, as after a server's restart.
func (c *consumer) hold(raw jetstream.Msg) (d *delivery, fresh bool) {
	meta, err := raw.Metadata()
	if err != nil { // It did not come from JetStream.
		return nil, false
	}
	now := time.Now()
	d = &delivery{consumer: c, expires: now.Add(c.lease), received: received{
		header: raw.Headers(), data: raw.Data(), answerTo: answerTo(raw.Reply()), meta: meta, arrived: now,
	}}
	if topic, ok := c.transport.layout.topicOf(raw.Subject()); ok {
		d.topic = topic
	}
	if c.order != nil {
		d.key = bus.KeyOf(unpack(d.header, d.data))
	}
	d.rest()
	c.mu.Lock()
	defer c.mu.Unlock()
	if fresh = c.held[meta.Sequence.Stream] == nil; fresh {
		c.held[meta.Sequence.Stream] = d
	} else {
		c.stash.Drop(&d.payload)
	}
	return d, fresh
}

// pull asks for one message that is ready.
func (c *consumer) pull(ctx context.Context) (d *delivery, err error) {
	began := time.Now()
	err = c.transport.persist(ctx, func(ctx context.Context) error {
		if err := c.transport.flush(ctx); err != nil { // An outage would look like an empty group.
			return err
		}
		for {
			batch, err := c.remote.FetchNoWait(1)
			if err != nil {
				return err
			}
			raw, ok := <-batch.Messages()
			if !ok {
				// The limit is for a message that the consumer passed over before it had the pattern.
				if err = batch.Error(); err == nil && time.Since(began) < requestTime {
					err = c.checkCaughtUp(ctx)
				}
				return cmp.Or(err, bus.ErrEmpty)
			}
			var fresh bool
			if d, fresh = c.hold(raw); fresh {
				return nil
			}
		}
	})
	return d, err
}

// checkCaughtUp fails if the stream has a message that the consumer has yet to deliver. On a
// cluster, the consumer may read from a replica that is behind.
func (c *consumer) checkCaughtUp(ctx context.Context) error {
	if c.transport.conn.ConnectedClusterName() == "" {
		return nil
	}
	info, err := c.remote.Info(ctx)
	if err != nil {
		return err
	}
	stream, err := c.transport.js.Stream(ctx, c.stream)
	if err != nil {
		return err
	}
	for _, filter := range info.Config.FilterSubjects {
		_, err := stream.GetMsg(ctx, info.Delivered.Stream+1, jetstream.WithGetMsgSubject(filter))
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return cmp.Or(err, errBehind)
		}
	}
	return nil
}
