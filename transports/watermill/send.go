package watermill

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
)

// untilPublished paces a scheduled message that the source does not take. It never
// gives up, since Watermill's errors do not tell an outage from a refusal.
var untilPublished = middleware.Exponential(time.Second, 2, time.Minute, math.MaxInt)

// Publish implements [bus.Publisher], with the guarantees of the Watermill publisher.
// It does not wait through an outage unless that does. An error names all of the
// messages, though some may have arrived.
func (t *Transport) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	if err := t.checkPublish(ctx, 0, topic, msgs); err != nil || len(msgs) == 0 {
		return err
	}
	copies := make([]*bus.Message, len(msgs))
	for i, msg := range msgs {
		copies[i] = clone(msg)
		copies[i].SetContext(ctx)
	}
	if err := t.tasks.Await(ctx, func() error { return t.config.Publisher.Publish(topic, copies...) }); err != nil {
		return bus.NewPublishError(topic, len(msgs), err)
	}
	return nil
}

// PublishAfter implements [bus.Publisher]. The messages wait in the store, and are
// published to the source when they fall due.
func (t *Transport) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*bus.Message) error {
	if err := t.checkPublish(ctx, delay, topic, msgs); err != nil {
		return err
	}
	parcels := make([]*bus.Message, len(msgs))
	for i, msg := range msgs {
		parcels[i] = pack(msg, bus.Info{Topic: topic})
	}
	err := t.config.Store.PublishAfter(ctx, delay, parcelTopic(t.config.ScheduleGroup), parcels...)
	if failure, ok := errors.AsType[*bus.PublishError](err); ok {
		failure.Topic = topic
	}
	return err
}

func (t *Transport) checkPublish(ctx context.Context, delay time.Duration, topic string, msgs []*bus.Message) error {
	return cmp.Or(t.usable(ctx), bus.CheckPublish(delay, topic, msgs, t.config.MaxPayload))
}

// startScheduler routes the store's due messages to the source until Close.
func (t *Transport) startScheduler(ctx context.Context) error {
	group := t.config.ScheduleGroup
	r := router.New(t.config.Store, router.Logger(t.config.Logger))
	r.Handle(group, parcelTopic(group), t.publishDue, router.Use(middleware.Retry(untilPublished)))

	stopped := make(chan error, 1)
	t.tasks.Start(func() { stopped <- r.Run(t.open) })
	select {
	case <-r.Running():
		return nil
	case err := <-stopped:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *Transport) publishDue(ctx context.Context, parcel *bus.Message) error {
	msg, info, ok := unpack(parcel)
	if !ok {
		return bus.Permanent(errors.New("this is not a scheduled message"))
	}
	msg.SetContext(ctx)
	err := t.config.Publisher.Publish(info.Topic, msg)
	if err != nil {
		t.config.Logger.WarnContext(ctx, "reprise: cannot publish a scheduled message; it stays in the store",
			"topic", info.Topic, "id", msg.UUID, "error", err)
	}
	return err
}
