package transporttest

import (
	"context"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// A spy is a handler that reports its calls to the test.
type spy struct {
	t       *scene
	handler bus.Handler
	calls   chan call
}

// A call is what a handler was given, before it could change anything.
type call struct {
	bus.Info
	msg *bus.Message
	at  time.Time
}

func (t *scene) spyOn(handler bus.Handler) *spy {
	return &spy{t, handler, make(chan call, 1024)}
}

func (s *spy) handle(ctx context.Context, msg *bus.Message) error {
	select {
	case s.calls <- call{bus.InfoFrom(ctx), clone(msg), time.Now()}:
	case <-s.t.ctx.Done():
	}
	return s.handler(ctx, msg)
}

func (s *spy) next() call {
	s.t.Helper()
	return await(s.t, "a call of the handler", s.calls)
}

func (s *spy) take(n int) []call {
	s.t.Helper()
	calls := make([]call, n)
	for i := range calls {
		calls[i] = s.next()
	}
	return calls
}

// expectNoCalls fails if a spy has, or soon gets, a call that the test has not taken.
func (t *scene) expectNoCalls(spies ...*spy) {
	t.Helper()
	time.Sleep(silence)
	for _, s := range spies {
		select {
		case c := <-s.calls:
			t.Fatalf("unexpected call with %q: %+v", c.msg.UUID, c.Info)
		default:
		}
	}
}

func succeed(context.Context, *bus.Message) error { return nil }

func fail(context.Context, *bus.Message) error { return errDeclined }

// failTimes returns a handler that asks for a retry after each of the first n attempts.
func failTimes(n int, delay time.Duration) bus.Handler {
	return func(ctx context.Context, _ *bus.Message) error {
		if bus.InfoFrom(ctx).Attempt <= n {
			return bus.RetryAfter(errDeclined, delay)
		}
		return nil
	}
}
