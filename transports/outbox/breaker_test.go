package outbox_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/transports/outbox"
)

func TestTheSchedulePacesProbesAndThenRepeatsItsLastDelay(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.Schedule = middleware.Quadratic(time.Second, 3)
		f.broker.down.Store(true)
		f.start()
		began := time.Now()
		f.publish(placed, message("a", ""))
		f.wait(30 * time.Second)

		var tries []float64
		for i, e := range f.events.all() {
			assert.Equal(f, i+1, e.Attempt)
			assert.False(f, e.Last)
			tries = append(tries, e.NextTry.Sub(began).Seconds())
		}
		assert.Equal(f, []float64{1, 5, 14, 23, 32}, tries)
		assert.Empty(f, f.letters())
	})
}

func TestAnOutageSpendsNoAttempts(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.broker.down.Store(true)
		f.start()
		f.publish(unwanted, message("a", ""))
		f.wait(time.Hour)
		during := len(f.events.all())
		f.broker.down.Store(false)
		f.wait(time.Second)

		require.Greater(f, len(f.events.all()), during)
		refusal := f.events.all()[during]
		assert.False(f, refusal.Outage)
		assert.Equal(f, 1, refusal.Attempt)
	})
}

func TestABacklogHammersNeitherStoreNorDestination(t *testing.T) {
	const sendsAtOnce, probesInAnHour = 256, 21
	inVirtualTime(t, func(f *fixture) {
		f.broker.down.Store(true)
		f.start()
		msgs := numbered(10_000, 5000)
		f.publish(placed, msgs...)
		f.wait(time.Hour)

		assert.LessOrEqual(f, f.broker.sends.Load(), int64(sendsAtOnce), "only those under way when it began")
		assert.LessOrEqual(f, f.broker.pings.Load(), int64(3600+sendsAtOnce+probesInAnHour))
		assert.EqualValues(f, 1+probesInAnHour, f.store.consumers.Load())
		assert.LessOrEqual(f, f.store.deliveries.Load(), int64((1+probesInAnHour)*2*sendsAtOnce))

		f.broker.down.Store(false)
		f.wait(time.Second)
		f.broker.assertInOrder(f.T, msgs)
	})
}

func TestFlowResumesWithinASecondHoweverLongTheOutage(t *testing.T) {
	// The second ends just as a probe has failed, and the last outlasts the schedule.
	for _, outage := range []time.Duration{time.Minute, 2870 * time.Second, wholeSchedule + 3*time.Hour} {
		inVirtualTime(t, func(f *fixture) {
			f.broker.down.Store(true)
			f.start()
			f.publish(placed, message("a", ""))
			f.wait(outage)
			f.broker.down.Store(false)
			f.wait(time.Second)
			assert.Equal(f, []string{"a"}, f.broker.ids(), "after %v", outage)
		})
	}
}

func TestADestinationThatAnswersPingsButTakesNothingIsProbedOneSendAtATime(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.broker.stalled.Store(true)
		f.start()
		msgs := numbered(100, 100)
		f.publish(placed, msgs...)
		f.wait(10 * time.Second)
		events := f.events.all()
		require.Len(f, events, 100, "every failed send is told")
		assert.Equal(f, 1, events[99].Failures, "and together they count as one")

		f.wait(time.Hour)
		assert.Less(f, f.broker.sends.Load(), int64(100+100))
		f.broker.stalled.Store(false)
		f.wait(40 * time.Second)
		f.broker.assertInOrder(f.T, msgs)
	})
}

func TestWithoutPingANetworkErrorIsAnOutage(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.Schedule = middleware.Delays(time.Minute)
		f.config.Destination = bus.PublishFunc(func(context.Context, bus.Outgoing) error {
			return &net.OpError{Op: "dial", Err: errDown}
		})
		f.start()
		f.publish(placed, message("a", ""))
		f.wait(time.Hour)
		assert.Len(f, f.events.all(), 61)
		assert.Empty(f, f.letters())
	})
}

func TestATimeoutIsAnOutageWhateverTheDestinationCallsIt(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.SendTimeout = time.Minute
		f.config.Destination = bus.PublishFunc(func(ctx context.Context, _ bus.Outgoing) error {
			<-ctx.Done()
			return assert.AnError
		})
		f.start()
		f.publish(placed, message("a", ""))
		f.wait(time.Minute)
		require.Len(f, f.events.all(), 1)
		assert.True(f, f.events.all()[0].Outage)
	})
}

func TestStoppingDuringAnOutageLeavesTheBacklogToTheNextRun(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.broker.down.Store(true)
		stop := f.start()
		msgs := numbered(100, 10)
		f.publish(placed, msgs...)
		f.wait(time.Hour)
		began := time.Now()
		stop()
		assert.Zero(f, time.Since(began))

		f.broker.down.Store(false)
		f.config = outbox.Config{Destination: f.broker}
		f.start()
		f.wait(0)
		f.broker.assertInOrder(f.T, msgs)
	})
}
