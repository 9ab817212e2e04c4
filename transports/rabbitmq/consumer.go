package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/ready"
	"github.com/reprisebus/reprise/transports/internal/tasks"
	"github.com/reprisebus/reprise/transports/internal/window"
)

// A consumer is one instance of a group. It runs one session after another.
type consumer struct {
	transport *Transport
	source    *source
	givenBack *atomic.Int64
	pulls     chan chan pulled // nil unless it pulls
	pace      *window.Pace

	buffer  *ready.Queue[*delivery]
	waiting atomic.Int32  // workers in Next
	hungry  chan struct{} // a worker has found the buffer empty

	storing  tasks.Group     // the retries and dead letters on their way to the broker
	closing  context.Context // ends when Close is called
	life     context.Context // ends when Close has waited for storing
	shut     context.CancelFunc
	end      context.CancelFunc
	finished chan struct{}
	close    sync.Once
}

// Consume implements [bus.Transport].
func (t *Transport) Consume(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	if err := t.calls.Admit(ctx); err != nil {
		return nil, err
	}
	defer t.calls.Leave()
	src, err := newSource(t.layout, t.config, group, t.instance)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: group %q: %w", group.Name, err)
	}
	if src.Ordered && opts.Pull {
		return nil, fmt.Errorf("rabbitmq: group %q: %w: the broker cannot pull from an ordered group's queue", group.Name, errors.ErrUnsupported)
	}
	c := &consumer{
		transport: t,
		source:    src,
		givenBack: t.givenBackBy(group.Name),
		pace:      window.NewPace(opts.Concurrency),
		buffer:    ready.New[*delivery](),
		hungry:    make(chan struct{}, 1),
		finished:  make(chan struct{}),
	}
	if opts.Pull {
		c.pulls = make(chan chan pulled)
	}
	c.closing, c.shut = context.WithCancel(t.closing)
	c.life, c.end = context.WithCancel(t.life)

	first, err := c.start(ctx, func(err error) bool { return !interrupted(err) })
	if err == nil && !t.adopt(c, first) {
		err = bus.ErrClosed
	}
	if err != nil {
		c.shut()
		c.end()
		return nil, fmt.Errorf("rabbitmq: consume group %q: %w", group.Name, err)
	}
	return c, nil
}

// start opens a session, trying again until giveUp says not to.
func (c *consumer) start(ctx context.Context, giveUp func(error) bool) (*session, error) {
	return backoff.RetryWithData(func() (*session, error) {
		s, err := c.openSession(ctx)
		if err != nil && giveUp(err) {
			return nil, backoff.Permanent(err)
		}
		return s, err
	}, tasks.Pacing(ctx))
}

// run replaces each session that ends, until the consumer is closed.
func (c *consumer) run(s *session) {
	defer close(c.finished)
	failures := 0
	report := func(err error) bool {
		if c.closing.Err() == nil && !interrupted(err) && !errors.Is(err, errRenew) { // The link reports its own loss.
			failures++
			link := c.transport.consuming
			c.transport.events.raise(Event{
				Kind: ConsumerInterrupted, Endpoint: link.endpoint(), Connection: link.role,
				Group: c.source.Name, Failures: failures, Err: err,
			})
		}
		return c.closing.Err() != nil
	}
	for s != nil {
		began := time.Now()
		if report(s.run(c.life)) {
			return
		}
		select { // A session that keeps failing at once must not spin.
		case <-time.After(restartSpacing - time.Since(began)):
		case <-c.closing.Done():
		}
		s, _ = c.start(c.closing, report)
		failures = 0
	}
}

const restartSpacing = 250 * time.Millisecond

func (c *consumer) Next(ctx context.Context) (bus.Delivery, error) {
	c.waiting.Add(1)
	defer c.waiting.Add(-1)
	for c.closing.Err() == nil {
		d, err := c.take(ctx)
		switch {
		case err != nil:
			return nil, err
		case !d.begin():
		case d.suspicious():
			return newSuspect(d), nil
		default:
			return d, nil
		}
	}
	return nil, bus.ErrClosed
}

func (c *consumer) take(ctx context.Context) (*delivery, error) {
	if c.pulls != nil {
		return c.pull(ctx)
	}
	tasks.Poke(c.hungry)
	return c.buffer.Pop(ctx, c.closing.Done())
}

func (c *consumer) Close(ctx context.Context) (err error) {
	c.close.Do(func() {
		defer c.transport.disown(c)
		c.shut()
		storeErr := tasks.Wait(ctx, c.storing.Stop())
		c.end()
		if err = cmp.Or(storeErr, tasks.Wait(ctx, c.finished)); err != nil {
			err = fmt.Errorf("rabbitmq: close the consumer of group %q: %w", c.source.Name, err)
		}
	})
	return err
}
