package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	_ "github.com/reprisebus/reprise/transports/all" // registers every scheme
)

// usualRetries is the schedule of every row that names no other.
var usualRetries = []time.Duration{time.Second, 2 * time.Second, 4 * time.Second}

var onlyGroup = bus.Group{Name: group, Patterns: []string{"order.*"}}

// A setting changes how a run uses Reprise.
type setting struct {
	name  string // empty if the row's title says it
	apply func(context.Context, *repriseClient) error
}

func set(name string, apply func(*repriseClient)) setting {
	return setting{name, func(_ context.Context, c *repriseClient) error {
		apply(c)
		return nil
	}}
}

func concurrency(n int) setting {
	return set(fmt.Sprint("concurrency ", n), func(c *repriseClient) { c.options = append(c.options, router.Concurrency(n)) })
}

func retries(delays ...time.Duration) setting {
	return set("", func(c *repriseClient) { c.retries = delays })
}

// reprise returns the subject of a row: at its defaults, apart from the settings.
func reprise(b backend, settings ...setting) contender {
	var names []string
	for _, s := range settings {
		if s.name != "" {
			names = append(names, s.name)
		}
	}
	return contender{
		role: subject, name: "reprise", setting: cmp.Or(strings.Join(names, ", "), "defaults"),
		open: func(ctx context.Context, r *run) (client, queue, error) {
			url, q, err := b.site(ctx, r)
			if err != nil {
				return nil, nil, err
			}
			c, err := openReprise(ctx, r, url, settings...)
			return c, q, err
		},
	}
}

// repriseClient drives Reprise on any transport. Settings replace its parts.
type repriseClient struct {
	run       *run
	url       string
	transport bus.Transport
	publisher bus.Publisher
	groups    []bus.Group // the first is declared before anything is published

	retries []time.Duration
	outer   []bus.Middleware // outside Retry
	options []router.RouteOption

	send  func(ctx context.Context, topic string, msgs []message) error
	route func(r *router.Router, g bus.Group, handle handler)
}

// open opens a transport for the length of the run.
func (r *run) open(ctx context.Context, url string) (bus.Transport, error) {
	transport, err := bus.Open(ctx, url)
	if err == nil {
		r.atEnd(func() error { return transport.Close(context.WithoutCancel(ctx)) })
	}
	return transport, err
}

func openReprise(ctx context.Context, r *run, url string, settings ...setting) (*repriseClient, error) {
	transport, err := r.open(ctx, url)
	if err != nil {
		return nil, err
	}
	c := &repriseClient{run: r, url: url, transport: transport, publisher: transport, groups: []bus.Group{onlyGroup}, retries: usualRetries}
	c.send = func(ctx context.Context, topic string, msgs []message) error {
		return c.publisher.Publish(ctx, topic, toWatermill(msgs)...)
	}
	c.route = func(r *router.Router, g bus.Group, handle handler) {
		r.Handle(g.Name, g.Patterns[0], func(_ context.Context, msg *bus.Message) error { return handle(fromWatermill(msg)) }, c.options...)
	}
	for _, s := range settings {
		if err := s.apply(ctx, c); err != nil {
			return nil, err
		}
	}
	return c, c.transport.Declare(ctx, c.groups[0])
}

func (c *repriseClient) publish(ctx context.Context, msgs []message) error {
	return c.send(ctx, topic, msgs)
}

func (c *repriseClient) publishAfter(ctx context.Context, delay time.Duration, msg message) error {
	return c.publisher.PublishAfter(ctx, delay, topic, toWatermill([]message{msg})...)
}

func (c *repriseClient) consume(ctx context.Context, handle handler) (func() error, error) {
	r := router.New(c.transport)
	r.Use(c.outer...)
	r.Use(middleware.Retry(middleware.Delays(c.retries...)))
	for _, g := range c.groups {
		c.route(r, g, handle)
	}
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
