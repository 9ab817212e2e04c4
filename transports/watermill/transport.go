package watermill

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// A Transport is a [bus.Transport] made of a Watermill Pub/Sub and a store. First
// attempts come from the Pub/Sub; retries and replays come from the store.
//
// It has no wildcards, ordered or temporary groups, pulling or parked messages.
// Asking for one fails with [errors.ErrUnsupported].
type Transport struct {
	config Config
	tasks  tasks.Group

	open, life        context.Context // the first ends when Close begins, the second when it stops waiting
	beginClose, abort context.CancelCauseFunc
	closed            chan struct{}
	closeOnce         sync.Once
	closeErr          error

	mu      sync.Mutex
	sources map[string]*source // by group
}

var _ bus.Transport = (*Transport)(nil)

// New wraps a Watermill Pub/Sub. From now until Close, the transport publishes the
// store's scheduled messages as they fall due. ctx bounds only the call.
func New(ctx context.Context, cfg Config) (*Transport, error) {
	if err := cfg.complete(); err != nil {
		return nil, fmt.Errorf("watermill: %w", err)
	}
	t := &Transport{config: cfg, closed: make(chan struct{}), sources: map[string]*source{}}
	t.life, t.abort = context.WithCancelCause(context.Background())
	t.open, t.beginClose = context.WithCancelCause(t.life)
	if err := t.startScheduler(ctx); err != nil {
		_ = t.Close(ctx) // It holds nothing yet.
		return nil, fmt.Errorf("watermill: open the store's schedule: %w", err)
	}
	return t, nil
}

// Declare implements [bus.Transport]. Unless the source is volatile, it needs a
// subscriber that is a message.SubscribeInitializer.
func (t *Transport) Declare(ctx context.Context, group bus.Group) error {
	if err := t.admit(ctx, group); err != nil {
		return groupError(group, err)
	}
	return groupError(group, t.tasks.Await(ctx, func() error {
		source, err := t.sourceOf(group.Name)
		if err != nil {
			return err
		}
		if err := source.declare(group.Patterns); err != nil {
			return err
		}
		return t.config.Store.Declare(ctx, inStore(group.Name))
	}))
}

// Consume implements [bus.Transport].
func (t *Transport) Consume(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	if err := t.admit(ctx, group); err != nil {
		return nil, groupError(group, err)
	}
	if opts.Pull {
		return nil, groupError(group, unsupported("a Watermill subscriber cannot tell that it is empty, so it cannot be pulled from"))
	}
	c, err := tasks.Obtain(ctx, &t.tasks, func() (*consumer, error) { return t.join(ctx, group, opts) }, (*consumer).abandon)
	if err != nil {
		return nil, groupError(group, err)
	}
	return c, nil
}

// admit reports why a group cannot be had.
func (t *Transport) admit(ctx context.Context, group bus.Group) error {
	if err := errors.Join(t.usable(ctx), group.Check()); err != nil {
		return err
	}
	switch {
	case group.Name == t.config.ScheduleGroup:
		return fmt.Errorf("%w name: it is the config's ScheduleGroup", bus.ErrInvalid)
	case strings.ContainsAny(strings.Join(group.Patterns, ""), "*#"):
		return unsupported("a Watermill subscriber takes no wildcards; name each topic with router.Also")
	case group.Ordered:
		return unsupported("a wrapped Pub/Sub cannot keep order, since a retry waits in the store while its key moves on")
	case group.Temporary:
		return unsupported("a wrapped Pub/Sub has no temporary groups; give each instance a group name of its own")
	}
	return nil
}

// Ping implements [bus.Transport]. It asks only the store, since Watermill has no
// way to ask the source.
func (t *Transport) Ping(ctx context.Context) error {
	if err := t.usable(ctx); err != nil {
		return err
	}
	return t.config.Store.Ping(ctx)
}

// Close implements [bus.Transport]. It closes the subscribers, and leaves the
// publisher and the store open.
func (t *Transport) Close(ctx context.Context) error {
	t.closeOnce.Do(func() {
		t.beginClose(bus.ErrClosed)
		idle := t.tasks.Stop()
		go func() {
			defer close(t.closed)
			_ = tasks.Wait(t.life, idle) // A subscriber that closes too soon loses the last acks.
			t.closeErr = t.closeSubscribers()
			<-idle
		}()
	})
	defer t.abort(bus.ErrClosed)
	if err := tasks.Wait(ctx, t.closed); err != nil {
		return fmt.Errorf("watermill: close: %w", err)
	}
	return t.closeErr
}

func (t *Transport) closeSubscribers() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var errs []error
	for group, source := range t.sources {
		if err := source.subscriber.Close(); err != nil {
			errs = append(errs, fmt.Errorf("watermill: close the subscriber of group %q: %w", group, err))
		}
	}
	return errors.Join(errs...)
}

func (t *Transport) usable(ctx context.Context) error {
	if t.open.Err() != nil {
		return bus.ErrClosed
	}
	return ctx.Err()
}

func groupError(group bus.Group, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("watermill: group %q: %w", group.Name, cause)
}
