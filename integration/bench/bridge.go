package main

import (
	"context"

	wmessage "github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/memory"
	bridge "github.com/reprisebus/reprise/transports/watermill"
)

// bridgeRows put each library's router on the other's Pub/Sub, beside plain Watermill.
func bridgeRows() []row {
	b := inProcess{}
	onReprise := contender{role: subject, name: "reprise", setting: "defaults", open: openWatermillOnReprise}
	return []row{
		wideRow(b, "bridge-in", "Watermill's router on Reprise's memory transport", 100_000, flow, onReprise, goChannel),
		wideRow(b, "bridge-out", "Reprise's router on GoChannel", 100_000, flow, reprise(b, setting{apply: wrapGoChannel}), goChannel),
	}
}

func openWatermillOnReprise(ctx context.Context, r *run) (client, queue, error) {
	transport := memory.New()
	r.atEnd(func() error { return transport.Close(ctx) })
	subscriber, err := bridge.NewSubscriber(transport, bridge.SubscriberConfig{ConsumerGroup: group})
	return watermillClient{bridge.NewPublisher(transport, bridge.PublisherConfig{}), subscriber, 1}, inProcess{}, err
}

func wrapGoChannel(ctx context.Context, c *repriseClient) error {
	pubSub := newGoChannel()
	wrapped, err := bridge.New(ctx, bridge.Config{
		Publisher: pubSub, Subscriber: func(string) (wmessage.Subscriber, error) { return pubSub, nil },
		Store: c.transport, Unroutable: bus.DropUnroutable,
	})
	if err == nil {
		c.run.atEnd(func() error { return wrapped.Close(context.WithoutCancel(ctx)) })
		c.transport, c.publisher, c.groups[0].Patterns = wrapped, wrapped, []string{topic}
	}
	return err
}
