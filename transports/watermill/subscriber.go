package watermill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
)

// initializeTimeout bounds SubscribeInitialize, which has no context.
const initializeTimeout = 30 * time.Second

// untilAcked is Watermill's promise that a nacked message comes again, with pauses.
var untilAcked = middleware.Exponential(100*time.Millisecond, 2, 10*time.Second, math.MaxInt)

// SubscriberConfig holds the settings of a [Subscriber]. It needs either
// ConsumerGroup or GroupName.
type SubscriberConfig struct {
	// ConsumerGroup names the service. A subscription joins the group
	// "<topic>@<ConsumerGroup>", so subscribers with one name compete for a topic's
	// messages, and those with different names each get them all.
	ConsumerGroup string

	// GroupName replaces that rule: for a group that exists, or a topic that makes
	// no valid group name, such as a pattern. Subscribing fails if it gives two
	// topics one group, since each subscription would be handed the other's messages.
	GroupName func(topic string) string

	// Route configures each subscription as it would a route. By default a
	// subscription has one message out at a time, and a nacked one comes again after
	// 100 ms, doubling up to 10 s, for ever. With a [middleware.Retry] here it
	// follows that schedule instead, and ends as a dead letter.
	Route []router.RouteOption

	// Logger gets dead letters, and the reason if a subscription fails. The default
	// is [slog.Default].
	Logger *slog.Logger
}

// A Subscriber is a Watermill subscriber that reads from a Reprise transport.
// Each subscription is a router with one route.
type Subscriber struct {
	transport bus.Transport
	config    SubscriberConfig

	mu            sync.Mutex      // puts each start of a subscription before or after the end of life
	life          context.Context // ends with Close
	end           context.CancelFunc
	subscriptions sync.WaitGroup
	topics        map[string]string // by group; under mu
}

var (
	_ message.Subscriber           = (*Subscriber)(nil)
	_ message.SubscribeInitializer = (*Subscriber)(nil)
)

// NewSubscriber returns a Watermill subscriber on a transport, which stays the
// caller's to close.
func NewSubscriber(transport bus.Transport, cfg SubscriberConfig) (*Subscriber, error) {
	switch {
	case (cfg.ConsumerGroup == "") == (cfg.GroupName == nil):
		return nil, errors.New("watermill: a subscriber needs either a ConsumerGroup, such as the service's name, or a GroupName")
	case strings.ContainsAny(cfg.ConsumerGroup, "@."):
		return nil, fmt.Errorf("watermill: %w consumer group %q: it must be one word, with no @ or dot", bus.ErrInvalid, cfg.ConsumerGroup)
	case cfg.GroupName == nil:
		cfg.GroupName = func(topic string) string { return topic + "@" + cfg.ConsumerGroup }
	}
	cfg.Route = slices.Concat([]router.RouteOption{router.Concurrency(1), router.Use(middleware.Retry(untilAcked))}, cfg.Route)

	s := &Subscriber{transport: transport, config: cfg, topics: map[string]string{}}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// SubscribeInitialize declares the topic's group, so that messages wait there
// for a later Subscribe.
func (s *Subscriber) SubscribeInitialize(topic string) error {
	r, group, err := s.routerFor(topic)
	if err != nil {
		return err
	}
	r.Declare(group, topic, s.config.Route...)
	ctx, cancel := context.WithTimeout(s.life, initializeTimeout)
	defer cancel()
	if _, err := r.PullAll(ctx); err != nil { // With no handler, it only declares.
		return subscribeError(topic, err)
	}
	return nil
}

// Subscribe returns once the topic's group is being consumed. The channel closes
// when ctx ends, or the subscriber or its transport is closed. A message that has
// had no Ack or Nack by then goes back to the group, with no attempt spent.
//
// A message's context has the values of ctx, and works with [bus.InfoFrom].
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	r, group, err := s.routerFor(topic)
	if err != nil {
		return nil, err
	}
	out := newOutlet()
	r.Handle(group, topic, out.handle, s.config.Route...)

	select {
	case <-r.Running():
		return out.messages, nil
	case err := <-s.start(ctx, r, out):
		return nil, subscribeError(topic, cmp.Or(err, ctx.Err(), bus.ErrClosed))
	}
}

// Close ends every subscription, and waits until their outcomes are stored and
// their channels closed.
func (s *Subscriber) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.subscriptions.Wait()
	return nil
}

// routerFor returns an empty router and the topic's group. The router gives no
// grace, since in Watermill a message's context ends with its subscription.
func (s *Subscriber) routerFor(topic string) (*router.Router, string, error) {
	if s.life.Err() != nil {
		return nil, "", subscribeError(topic, bus.ErrClosed)
	}
	group := s.config.GroupName(topic)
	if err := s.reserve(group, topic); err != nil {
		return nil, "", subscribeError(topic, fmt.Errorf("%w; choose another name with SubscriberConfig.GroupName", err))
	}
	return router.New(s.transport, router.Grace(0), router.Logger(s.config.Logger)), group, nil
}

// reserve keeps a group for one topic.
func (s *Subscriber) reserve(group, topic string) error {
	if err := bus.CheckGroup(group); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if other, taken := s.topics[group]; taken && other != topic {
		return fmt.Errorf("%w group %q: it already serves %q", bus.ErrInvalid, group, other)
	}
	s.topics[group] = topic
	return nil
}

// start runs r until ctx or the subscriber ends. It then closes out and reports Run's error.
func (s *Subscriber) start(ctx context.Context, r *router.Router, out *outlet) <-chan error {
	stopped := make(chan error, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		stopped <- bus.ErrClosed
		return stopped
	}
	s.subscriptions.Go(func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.life, cancel)()
		defer out.close()
		stopped <- r.Run(ctx)
	})
	return stopped
}

func subscribeError(topic string, cause error) error {
	return fmt.Errorf("watermill: subscribe to %q: %w", topic, cause)
}
