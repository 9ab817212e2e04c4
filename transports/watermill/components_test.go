package watermill_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	wm "github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/components/requestreply"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

type (
	bookRoom   struct{ Room int }
	roomBooked struct{ Room int }
)

var marshaler = cqrs.JSONMarshaler{GenerateName: cqrs.StructName}

func TestCQRSTurnsACommandIntoAnEventForEachHandler(t *testing.T) {
	s, r := newScene(t), message.NewDefaultRouter(wm.NopLogger{})
	events, err := cqrs.NewEventBusWithConfig(s.publisher, cqrs.EventBusConfig{
		GeneratePublishTopic: func(p cqrs.GenerateEventPublishTopicParams) (string, error) { return p.EventName, nil },
		Marshaler:            marshaler,
	})
	require.NoError(t, err)
	commands := s.commands(r, cqrs.NewCommandHandler("booking", func(ctx context.Context, cmd *bookRoom) error {
		if bus.InfoFrom(ctx).Attempt == 1 {
			return assert.AnError
		}
		return events.Publish(ctx, roomBooked{cmd.Room})
	}))

	processor, err := cqrs.NewEventProcessorWithConfig(r, cqrs.EventProcessorConfig{
		GenerateSubscribeTopic: func(p cqrs.EventProcessorGenerateSubscribeTopicParams) (string, error) { return p.EventName, nil },
		SubscriberConstructor: func(p cqrs.EventProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			return s.subscriber(p.HandlerName), nil
		},
		Marshaler: marshaler,
	})
	require.NoError(t, err)
	told := make(chan string, 2)
	tell := func(ctx context.Context, event *roomBooked) error {
		assert.Equal(t, 12, event.Room)
		told <- bus.InfoFrom(ctx).Group
		return nil
	}
	require.NoError(t, processor.AddHandlers(cqrs.NewEventHandler("billing", tell), cqrs.NewEventHandler("cleaning", tell)))
	run(t, r)

	require.NoError(t, commands.Send(t.Context(), bookRoom{12}))
	assert.ElementsMatch(t, []string{"roomBooked@billing", "roomBooked@cleaning"}, []string{<-told, <-told})
}

func TestConcurrentRequestsEachGetTheirReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newScene(t), message.NewDefaultRouter(wm.NopLogger{})
		// Requests that each subscribed would compete for the replies, so they share one subscription.
		replies, err := gochannel.NewFanOut(s.subscriber("frontend", router.Temporary()), wm.NopLogger{})
		require.NoError(t, err)
		replies.AddSubscription("replies")

		backend, err := requestreply.NewPubSubBackend[int](requestreply.PubSubBackendConfig{
			Publisher:              s.publisher,
			SubscriberConstructor:  func(requestreply.PubSubBackendSubscribeParams) (message.Subscriber, error) { return replies, nil },
			GeneratePublishTopic:   func(requestreply.PubSubBackendPublishParams) (string, error) { return "replies", nil },
			GenerateSubscribeTopic: func(requestreply.PubSubBackendSubscribeParams) (string, error) { return "replies", nil },
		}, requestreply.BackendPubsubJSONMarshaler[int]{})
		require.NoError(t, err)
		commands := s.commands(r, requestreply.NewCommandHandlerWithResult("booking", backend,
			func(_ context.Context, cmd *bookRoom) (price int, _ error) { return 100 + cmd.Room, nil }))
		run(t, replies)
		run(t, r)

		var requests sync.WaitGroup
		for room := range 20 {
			requests.Go(func() {
				reply, err := requestreply.SendWithReply(t.Context(), commands, backend, bookRoom{room})
				assert.NoError(t, err)
				assert.Equal(t, 100+room, reply.HandlerResult)
			})
		}
		requests.Wait()
	})
}

// commands adds a command handler to r, and returns the bus that reaches it.
func (s *scene) commands(r *message.Router, handler cqrs.CommandHandler) *cqrs.CommandBus {
	processor, err := cqrs.NewCommandProcessorWithConfig(r, cqrs.CommandProcessorConfig{
		GenerateSubscribeTopic: func(p cqrs.CommandProcessorGenerateSubscribeTopicParams) (string, error) { return p.CommandName, nil },
		SubscriberConstructor: func(p cqrs.CommandProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			return s.subscriber(p.HandlerName), nil
		},
		Marshaler: marshaler,
	})
	require.NoError(s.t, err)
	require.NoError(s.t, processor.AddHandlers(handler))
	commands, err := cqrs.NewCommandBusWithConfig(s.publisher, cqrs.CommandBusConfig{
		GeneratePublishTopic: func(p cqrs.CommandBusGeneratePublishTopicParams) (string, error) { return p.CommandName, nil },
		Marshaler:            marshaler,
	})
	require.NoError(s.t, err)
	return commands
}

// A runner is Watermill's router, or a component built on it.
type runner interface {
	Run(ctx context.Context) error
	Running() chan struct{}
	Close() error
}

// run keeps r running until the test ends.
func run(t *testing.T, r runner) {
	stopped := make(chan error, 1)
	go func() { stopped <- r.Run(t.Context()) }()
	select {
	case <-r.Running():
	case err := <-stopped:
		require.FailNow(t, "Watermill's router did not start", "%v", err)
	}
	t.Cleanup(func() {
		assert.NoError(t, r.Close())
		assert.NoError(t, <-stopped)
	})
}
