package watermill

import (
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/reprisebus/reprise/bus"
)

// A source is one group's side of the Pub/Sub.
type source struct {
	subscriber message.Subscriber

	// A volatile source has one feed for all its consumers, which lasts until Close.
	standing *feed
	mu       sync.Mutex
	topics   map[string]bool // of the standing feed
}

// sourceOf returns a group's source, and makes its subscriber on first use.
func (t *Transport) sourceOf(group string) (*source, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open.Err() != nil {
		return nil, bus.ErrClosed
	}
	if s := t.sources[group]; s != nil {
		return s, nil
	}
	subscriber, err := t.config.Subscriber(group)
	if err != nil {
		return nil, fmt.Errorf("make its subscriber: %w", err)
	}
	s := &source{subscriber: subscriber}
	if _, inProcess := subscriber.(*gochannel.GoChannel); inProcess || t.config.Volatile {
		s.standing, s.topics = t.newFeed(t.open, &t.tasks, group), map[string]bool{}
	}
	t.sources[group] = s
	return s, nil
}

// declare has the topics' messages kept for the group from now on.
func (s *source) declare(topics []string) error {
	keep := s.stand
	if s.standing == nil {
		initializer, ok := s.subscriber.(message.SubscribeInitializer)
		if !ok {
			return unsupported("its subscriber has no SubscribeInitialize, so the group cannot be declared without being consumed")
		}
		keep = initializer.SubscribeInitialize
	}
	for _, topic := range topics {
		if err := keep(topic); err != nil {
			return fmt.Errorf("declare topic %q: %w", topic, err)
		}
	}
	return nil
}

// stand adds a topic to the standing feed, once.
func (s *source) stand(topic string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics[topic] {
		return nil
	}
	err := s.standing.subscribe(s.subscriber, topic)
	s.topics[topic] = err == nil
	return err
}
