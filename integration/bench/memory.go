package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"gocloud.dev/pubsub/mempubsub"
)

// inProcess is the backend with no server, and also its queue.
type inProcess struct{}

func (inProcess) name() string { return "memory" }

func (b inProcess) rows() []row {
	main := row{
		name: "memory/flow", title: "one goroutine publishes singly, to an empty handler",
		messages: 300_000, work: flowing{publishing{goroutines: 1, batch: 1}}, metric: rate,
		contenders: []contender{
			reprise(b),
			goChannel,
			{role: peer, name: "gocloud", setting: "mempubsub, 1 receiver", open: openMempubsub},
			b.bareClient(),
		},
		targets: []target{{{rate, 7, peer}}},
	}
	return slices.Concat([]row{main}, wideRows(b, 100_000), featureRows(), bridgeRows(), []row{kitRow()})
}

var goChannel = contender{role: peer, name: "watermill", setting: "GoChannel, blocking until the ack", open: openGoChannel}

func (inProcess) bareClient() contender {
	return contender{role: bare, name: "bare", setting: "a buffered channel", open: openChannel}
}

func (inProcess) start(context.Context) (string, error) { return "In memory", nil }
func (inProcess) stop()                                 {}

func (inProcess) held(context.Context) (int, error)                 { return 0, errors.ErrUnsupported }
func (inProcess) settle(_ context.Context, stop func() error) error { return stop() }

func (b inProcess) site(context.Context, *run) (string, queue, error) { return "memory://", b, nil }

// Unless it blocks, GoChannel starts a goroutine for each message, and is slower.
func newGoChannel() *gochannel.GoChannel {
	return gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, watermill.NopLogger{})
}

func openGoChannel(_ context.Context, r *run) (client, queue, error) {
	pubSub := newGoChannel()
	r.atEnd(pubSub.Close)
	return watermillClient{publisher: pubSub, subscriber: pubSub, handlers: 1}, inProcess{}, nil
}

func openMempubsub(ctx context.Context, r *run) (client, queue, error) {
	t := mempubsub.NewTopic()
	c := gocloudClient{topic: t, subscription: mempubsub.NewSubscription(t, time.Minute), receivers: 1}
	return c.in(ctx, r), inProcess{}, nil
}

// A channelClient has no acks, copies or routing: it shows what the harness costs.
type channelClient chan message

func openChannel(context.Context, *run) (client, queue, error) {
	return make(channelClient, 1024), inProcess{}, nil
}

func (c channelClient) publish(_ context.Context, msgs []message) error {
	for _, msg := range msgs {
		c <- msg
	}
	return nil
}

func (c channelClient) consume(_ context.Context, handle handler) (func() error, error) {
	var worker sync.WaitGroup
	worker.Go(func() {
		for msg := range c {
			_ = handle(msg) // No row in memory has failures.
		}
	})
	return func() error {
		close(c)
		worker.Wait()
		return nil
	}, nil
}
