package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	wmessage "github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
)

// usualRetries is the schedule of every row that names no other.
var usualRetries = []time.Duration{time.Second, 2 * time.Second, 4 * time.Second}

var onlyGroup = bus.Group{Name: group, Patterns: []string{topic}}

// repriseSetting holds the only two things that a row may change.
type repriseSetting struct {
	concurrency int             // zero leaves the default
	retries     []time.Duration // nil means usualRetries
}

func (s repriseSetting) String() string {
	if s.concurrency == 0 {
		return "defaults"
	}
	return fmt.Sprintf("concurrency %d", s.concurrency)
}

// repriseClient drives Reprise on any transport.
type repriseClient struct {
	repriseSetting
	transport bus.Transport
}

// on declares the group on a transport, which the run then closes.
func (s repriseSetting) on(ctx context.Context, r *run, transport bus.Transport) (client, error) {
	r.atEnd(func() error { return transport.Close(context.WithoutCancel(ctx)) })
	if s.retries == nil {
		s.retries = usualRetries
	}
	return repriseClient{s, transport}, transport.Declare(ctx, onlyGroup)
}

func (c repriseClient) publish(ctx context.Context, msgs []message) error {
	return c.transport.Publish(ctx, topic, toWatermill(msgs)...)
}

func (c repriseClient) publishAfter(ctx context.Context, delay time.Duration, msg message) error {
	return c.transport.PublishAfter(ctx, delay, topic, wmessage.NewMessage(msg.id, msg.payload))
}

func (c repriseClient) consume(ctx context.Context, handle handler) (func() error, error) {
	var opts []router.RouteOption
	if c.concurrency != 0 {
		opts = append(opts, router.Concurrency(c.concurrency))
	}
	r := router.New(c.transport)
	r.Use(middleware.Retry(middleware.Delays(c.retries...)))
	r.Handle(group, topic, func(_ context.Context, msg *bus.Message) error {
		return handle(message{msg.UUID, msg.Payload})
	}, opts...)
	return startRouter(ctx, r.Run, r.Running())
}

// startRouter calls run in the background, and returns once it is running.
func startRouter(ctx context.Context, run func(context.Context) error, running <-chan struct{}) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	select {
	case <-running:
		return func() error {
			cancel()
			return <-ended
		}, nil
	case err := <-ended:
		cancel()
		return nil, cmp.Or(err, context.Cause(ctx))
	}
}
