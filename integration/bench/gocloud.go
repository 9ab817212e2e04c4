package main

import (
	"context"
	"errors"

	"gocloud.dev/pubsub"
	"golang.org/x/sync/errgroup"
)

const gocloudID = "id" // a metadata key, since its messages have no ID of their own

// gocloudClient drives gocloud.dev/pubsub on any driver.
type gocloudClient struct {
	topic        *pubsub.Topic
	subscription *pubsub.Subscription
	receivers    int
	prepare      func(*pubsub.Message) // adds what the driver needs; may be nil
}

// in has the run shut the client down.
func (c gocloudClient) in(ctx context.Context, r *run) client {
	r.atEnd(func() error {
		ctx := context.WithoutCancel(ctx)
		_ = c.subscription.Shutdown(ctx) // A consumer has done so already, and reported the error.
		return c.topic.Shutdown(ctx)
	})
	return c
}

// publish sends a batch concurrently, which is how the library forms its own.
func (c gocloudClient) publish(ctx context.Context, msgs []message) error {
	if len(msgs) == 1 {
		return c.send(ctx, msgs[0])
	}
	var sends errgroup.Group
	for _, msg := range msgs {
		sends.Go(func() error { return c.send(ctx, msg) })
	}
	return sends.Wait()
}

func (c gocloudClient) send(ctx context.Context, msg message) error {
	converted := &pubsub.Message{Body: msg.payload, Metadata: map[string]string{gocloudID: msg.id}}
	if c.prepare != nil {
		c.prepare(converted)
	}
	return c.topic.Send(ctx, converted)
}

func (c gocloudClient) consume(ctx context.Context, handle handler) (func() error, error) {
	receiving, cancel := context.WithCancel(ctx)
	var receivers errgroup.Group
	for range c.receivers {
		receivers.Go(func() error { return c.receive(receiving, handle) })
	}
	return func() error {
		cancel()
		return errors.Join(receivers.Wait(), c.subscription.Shutdown(context.WithoutCancel(ctx)))
	}, nil
}

func (c gocloudClient) receive(ctx context.Context, handle handler) error {
	for {
		msg, err := c.subscription.Receive(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case handle(message{id: msg.Metadata[gocloudID], payload: msg.Body}) != nil:
			msg.Nack()
		default:
			msg.Ack()
		}
	}
}
