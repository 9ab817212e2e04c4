package sqlqueue

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/ready"
	"github.com/reprisebus/reprise/transports/internal/tasks"
	"github.com/reprisebus/reprise/transports/internal/window"
)

// A consumer claims batches on one goroutine and settles batches on another.
type consumer struct {
	transport *Transport
	id        int64
	group     bus.Group
	queue     string
	pulls     bool
	pace      *window.Pace
	buffer    *ready.Queue[*delivery]
	buffered  atomic.Int64 // bytes

	work    *alarm // the queue may have ready messages
	room    *alarm // the window may have room
	verdict *alarm // there are outcomes to store

	closing  context.Context // ends when Close is called
	life     context.Context // ends when Close stops waiting
	shut     context.CancelFunc
	end      context.CancelFunc
	claiming sync.RWMutex // held for reading during a claim, so that Close can wait for it
	finished chan struct{}

	mu       sync.Mutex
	held     map[*delivery]struct{} // claimed, and no verb has been called
	outcomes []*delivery            // a verb has been called
	unstored int                    // outcomes, and those being stored
}

// Consume implements [bus.Transport].
func (t *Transport) Consume(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	if err := group.Check(); err != nil {
		return nil, err
	}
	c, err := t.consume(ctx, group, opts)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (t *Transport) consume(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (*consumer, error) {
	if err := t.declare(ctx, group); err != nil {
		return nil, err
	}
	c := &consumer{
		id:        rand.Int64(),
		transport: t, group: group, queue: t.queueOf(group), pulls: opts.Pull,
		pace: window.NewPace(opts.Concurrency), buffer: ready.New[*delivery](),
		room: newAlarm(), verdict: newAlarm(), finished: make(chan struct{}), held: map[*delivery]struct{}{},
	}
	if err := t.write(ctx, c.attend); err != nil {
		return nil, err
	}
	c.closing, c.shut = context.WithCancel(t.closing)
	c.life, c.end = context.WithCancel(t.life)
	var remove func()
	c.work, remove = t.alarms.set(c.queue)

	running := t.consumers.Start(func() {
		defer close(c.finished)
		defer remove()
		c.setPresent(true)
		defer c.setPresent(false)
		var fetcher sync.WaitGroup
		defer fetcher.Wait()
		if !c.pulls {
			fetcher.Go(c.fetch)
		}
		c.settle()
	})
	if !running {
		remove()
		c.shut()
		c.end()
		return nil, t.calls.Check(ctx)
	}
	return c, nil
}

func (c *consumer) Next(ctx context.Context) (bus.Delivery, error) {
	for c.closing.Err() == nil {
		d, err := c.take(ctx)
		if err != nil {
			return nil, err
		}
		if d.began = time.Now(); d.began.After(*d.expires.Load()) { // Another worker may have it by now.
			d.Release()
			continue
		}
		if d.msg = d.message(); d.lapses >= bus.SuspectAfter {
			return suspect{d}, nil
		}
		return d, nil
	}
	return nil, bus.ErrClosed
}

func (c *consumer) take(ctx context.Context) (*delivery, error) {
	if !c.pulls {
		d, err := c.buffer.Pop(ctx, c.closing.Done())
		if err == nil {
			c.buffered.Add(-int64(d.size()))
			c.room.ring()
		}
		return d, err
	}
	for {
		if c.group.Ordered { // Our own outcomes may be what frees a key.
			if err := c.awaitOutcomes(ctx); err != nil {
				return nil, err
			}
		}
		var found batch
		err := c.transport.persist(ctx, func(ctx context.Context) (err error) {
			found, err = c.claim(ctx, 0, 1)
			return err
		})
		switch {
		case err != nil:
			return nil, c.transport.explain(err)
		case len(found.claimed) > 0:
			return found.claimed[0], nil
		case !found.full:
			return nil, bus.ErrEmpty
		}
	}
}

func (c *consumer) awaitOutcomes(ctx context.Context) error {
	for _, unstored := c.load(); unstored > 0 && ctx.Err() == nil; _, unstored = c.load() {
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

// load returns how many deliveries await a verb, and how many the storing of one.
func (c *consumer) load() (held, unstored int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.held), c.unstored
}

func (c *consumer) Close(ctx context.Context) error {
	c.shut()
	select {
	case <-c.finished:
		defer c.end()
	case <-ctx.Done():
		time.AfterFunc(tasks.CloseTime, c.end) // Finishing late is still far quicker than a lease.
	}
	if held, unstored := c.load(); held+unstored > 0 && c.life.Err() == nil {
		return fmt.Errorf("close the consumer of group %q: %d messages may come again: %w",
			c.group.Name, held+unstored, c.transport.explain(cmp.Or(ctx.Err(), bus.ErrClosed)))
	}
	return nil
}
