package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/reprisebus/reprise/transports/outbox"
)

// A story takes the shop through an outage, and prints the timeline.
type story struct {
	out             *log.Logger
	began           time.Time
	shipped, failed chan struct{}
}

func newStory(out io.Writer) *story {
	return &story{log.New(out, "", 0), time.Now(), make(chan struct{}, 100), make(chan struct{}, 100)}
}

func (s *story) tell(ctx context.Context, shop *shop, link *link) error {
	s.place(ctx, shop, order{1, "Ann", 2})
	if err := await(ctx, s.shipped, 1); err != nil {
		return err
	}

	s.say("broker", "goes down")
	link.cut.Store(true)
	s.place(ctx, shop, order{2, "Ann", 1}, order{3, "Ann", 0}, order{4, "Ann", 5}, order{5, "Ann", 3})
	if err := await(ctx, s.failed, 2); err != nil {
		return err
	}

	s.say("broker", "is back")
	link.cut.Store(false)
	if err := await(ctx, s.shipped, 3); err != nil {
		return err
	}
	saved, err := shop.count(ctx)
	if err == nil {
		s.say("shop", fmt.Sprintf("all %d saved orders are shipped", saved))
	}
	return err
}

func (s *story) place(ctx context.Context, shop *shop, orders ...order) {
	for _, o := range orders {
		if err := shop.place(ctx, o); err != nil {
			s.say("shop", fmt.Sprintf("order %d is rolled back, with its message: %v", o.Number, err))
		} else {
			s.say("shop", fmt.Sprintf("order %d is saved and published", o.Number))
		}
	}
}

func (s *story) ship(_ context.Context, o order) error {
	s.say("warehouse", fmt.Sprintf("ships order %d", o.Number))
	s.shipped <- struct{}{}
	return nil
}

func (s *story) onEvent(e outbox.Event) {
	if e.Recovered() {
		s.say("outbox", fmt.Sprintf("reaches %s again after %d failures", e.Endpoint, e.Failures))
		return
	}
	s.say("outbox", fmt.Sprintf("failure %d to reach %s: %v; next try within %v",
		e.Failures, e.Endpoint, e.Err, time.Until(e.NextTry).Round(time.Second)))
	s.failed <- struct{}{}
}

func (s *story) say(who, what string) {
	s.out.Printf("%5.2fs  %-9s  %s", time.Since(s.began).Seconds(), who, what)
}

// await waits for n signals.
func await(ctx context.Context, signals <-chan struct{}, n int) error {
	for range n {
		select {
		case <-signals:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
