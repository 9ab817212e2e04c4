package outbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/outbox"
)

func TestAMessageArrivesAsItWasPublishedAndInSilence(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.start()
		msg := message("a", "ann")
		msg.Metadata["tenant"] = "acme"
		f.publish(placed, msg)

		taken := f.broker.taken.all()
		require.Len(f, taken, 1)
		assert.Equal(f, placed, taken[0].Topic)
		assert.False(f, taken[0].Scheduled)
		assert.True(f, msg.Equals(taken[0].Messages[0]), "%+v", taken[0].Messages[0])
		assert.Empty(f, f.events.all())
	})
}

func TestADueTimeIsKeptThroughAnOutage(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.broker.down.Store(true)
		f.start()
		msg := message("a", "")
		require.NoError(f, f.outbox.PublishAfter(f.Context(), time.Hour, placed, msg))
		f.wait(10 * time.Minute)
		f.broker.down.Store(false)
		f.wait(time.Second)

		taken := f.broker.taken.all()
		require.Len(f, taken, 1)
		assert.True(f, taken[0].Scheduled)
		assert.Equal(f, 50*time.Minute-time.Second, taken[0].Delay)
		assert.True(f, msg.Equals(taken[0].Messages[0]))
	})
}

func TestEachKeyKeepsItsOrderThroughOutages(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		send := f.broker.PublishFunc
		f.broker.PublishFunc = func(ctx context.Context, out bus.Outgoing) error {
			time.Sleep(time.Duration(100+f.broker.sends.Load()%7*50) * time.Millisecond)
			return send(ctx, out)
		}
		f.start()
		msgs := numbered(1000, 10)
		f.publish(placed, msgs...)
		for i := range 10 {
			f.broker.down.Store(i%2 == 0)
			f.wait(3 * time.Second)
		}
		f.wait(time.Minute)
		f.broker.assertInOrder(f.T, msgs)
	})
}

func TestARefusedMessageIsRetried100TimesAndCanThenBeReplayed(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.start()
		msg, due := message("a", "ann"), time.Now()
		f.publish(unwanted, msg)
		f.wait(wholeSchedule - time.Second)
		assert.Empty(f, f.letters())
		f.wait(time.Second)

		events := f.events.all()
		require.Len(f, events, 101)
		for i, e := range events[:100] {
			n := i + 1
			due = due.Add(time.Duration(n*n) * time.Second)
			assert.Equal(f, n, e.Attempt)
			assert.WithinDuration(f, due, e.NextTry, 0)
			assert.False(f, e.Last)
		}
		assert.True(f, events[100].Last)

		letters := f.letters(bus.ByTopic(unwanted))
		require.Len(f, letters, 1)
		assert.Equal(f, 101, letters[0].Attempts)
		assert.True(f, msg.Equals(letters[0].Message))

		f.broker.relented.Store(true)
		replayed, err := f.outbox.Replay(f.Context(), bus.ByTopic(unwanted))
		require.NoError(f, err)
		f.wait(0)
		assert.Equal(f, 1, replayed)
		assert.Equal(f, []string{"a"}, f.broker.ids())
		assert.Empty(f, f.letters())
	})
}

func TestARefusedMessageHoldsUpOnlyItsOwnKey(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.start()
		f.publish(unwanted, message("ann 1", "ann"))
		f.publish(placed, message("ann 2", "ann"), message("bob 1", "bob"))
		assert.Equal(f, []string{"bob 1"}, f.broker.ids())

		f.broker.relented.Store(true)
		f.wait(time.Second)
		assert.Equal(f, []string{"bob 1", "ann 1", "ann 2"}, f.broker.ids())
	})
}

func TestAPermanentRefusalIsADeadLetterAtOnceAndCanBeDeleted(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.Destination = bus.PublishFunc(func(context.Context, bus.Outgoing) error { return bus.Permanent(assert.AnError) })
		f.start()
		f.publish(placed, message("a", ""))
		assert.Len(f, f.letters(), 1)

		_, err := f.outbox.DeleteDeadLetters(f.Context(), nil)
		assert.ErrorIs(f, err, bus.ErrNoFilter)
		_, err = f.outbox.DeleteDeadLetters(f.Context(), bus.ByTopic(placed))
		assert.NoError(f, err)
		assert.Empty(f, f.letters())
	})
}

func TestWhatCouldNeverBeSentIsRefusedAtPublish(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.start()
		forged := message("a", "")
		forged.Metadata["outbox-topic"] = "elsewhere"
		assert.ErrorIs(f, f.outbox.Publish(f.Context(), placed, forged), bus.ErrInvalid)
		assert.ErrorIs(f, f.outbox.Publish(f.Context(), placed, nil), bus.ErrInvalid)
		assert.ErrorIs(f, f.outbox.Publish(f.Context(), "order.*", message("a", "")), bus.ErrInvalid)
		assert.ErrorIs(f, f.outbox.PublishAfter(f.Context(), bus.MaxDelay+1, placed, message("a", "")), bus.ErrTooLarge)
		f.wait(time.Minute)
		assert.Zero(f, f.broker.sends.Load())
	})
}

func TestNewReportsAMistakeInTheConfig(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		for want, cfg := range map[string]outbox.Config{
			"Destination": {},
			"scheme":      {Destination: outbox.URL("localhost:5672")},
			"my outbox":   {Destination: f.broker, Name: "my outbox"},
		} {
			_, err := outbox.New(f.Context(), f.store, cfg)
			assert.ErrorContains(f, err, want)
		}
	})
}
