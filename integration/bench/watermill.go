package main

import (
	"context"
	"strconv"

	"github.com/ThreeDotsLabs/watermill"
	wmessage "github.com/ThreeDotsLabs/watermill/message"
)

// watermillClient drives Watermill's router, with no middleware, on any Pub/Sub.
type watermillClient struct {
	publisher  wmessage.Publisher
	subscriber wmessage.Subscriber
	handlers   int // each is a subscription of its own
}

func (c watermillClient) publish(_ context.Context, msgs []message) error {
	return c.publisher.Publish(topic, toWatermill(msgs)...)
}

func (c watermillClient) consume(ctx context.Context, handle handler) (func() error, error) {
	r, err := wmessage.NewRouter(wmessage.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return nil, err
	}
	for i := range c.handlers {
		r.AddConsumerHandler(strconv.Itoa(i), topic, c.subscriber, func(msg *wmessage.Message) error {
			return handle(fromWatermill(msg))
		})
	}
	return startRouter(ctx, r.Run, r.Running())
}

// toWatermill also serves Reprise, whose message is Watermill's.
func toWatermill(msgs []message) []*wmessage.Message {
	converted := make([]*wmessage.Message, len(msgs))
	for i, msg := range msgs {
		converted[i] = wmessage.NewMessage(msg.id, msg.payload)
		if msg.metadata != nil {
			converted[i].Metadata = msg.metadata
		}
	}
	return converted
}

func fromWatermill(msg *wmessage.Message) message {
	return message{id: msg.UUID, payload: msg.Payload, metadata: msg.Metadata}
}
