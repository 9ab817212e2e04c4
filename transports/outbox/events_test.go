package outbox_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/transports/outbox"
)

// assertEvents checks every field of the events, all of which are about msg.
func (f *fixture) assertEvents(topic string, msg *bus.Message, want ...outbox.Event) {
	f.Helper()
	got := f.events.all()
	require.Len(f, got, len(want))
	for i, e := range want {
		assert.True(f, msg.Equals(got[i].Message), "%+v", got[i].Message)
		e.Endpoint, e.Topic, e.Message = "test://broker", topic, got[i].Message
		assert.Equal(f, e, got[i])
	}
}

func TestEventsTellOfAnOutageAndOfRecovery(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.broker.down.Store(true)
		f.start()
		msg, began := message("a", "ann"), time.Now()
		f.publish(placed, msg)
		f.wait(2 * time.Second)
		f.broker.down.Store(false)
		f.wait(time.Second)
		f.publish(placed, message("b", "ann"))

		f.assertEvents(placed, msg,
			outbox.Event{Err: errDown, Outage: true, Attempt: 1, Failures: 1, NextTry: began.Add(time.Second)},
			outbox.Event{Err: errDown, Outage: true, Attempt: 2, Failures: 2, NextTry: began.Add(5 * time.Second)},
			outbox.Event{Failures: 2},
		)
		assert.True(f, f.events.all()[2].Recovered())
	})
}

func TestEventsTellOfEachRefusalAndWhichWasTheLast(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.Schedule = middleware.Delays(time.Minute)
		f.start()
		msg, began := message("a", "ann"), time.Now()
		f.publish(unwanted, msg)
		f.wait(time.Hour)

		f.assertEvents(unwanted, msg,
			outbox.Event{Err: bus.ErrUnroutable, Attempt: 1, Failures: 1, NextTry: began.Add(time.Minute)},
			outbox.Event{Err: bus.ErrUnroutable, Attempt: 2, Failures: 2, Last: true},
		)
	})
}

func TestAStuckListenerHoldsUpNeitherSendsNorShutdown(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.OnEvent = func(outbox.Event) { <-f.Context().Done() }
		stop := f.start()
		began, msgs := time.Now(), numbered(2000, 2000) // more events than are kept for it
		f.publish(unwanted, msgs...)
		f.broker.relented.Store(true)
		f.wait(time.Second)
		f.broker.assertInOrder(f.T, msgs)
		stop()
		assert.Equal(f, 2*time.Second, time.Since(began))
	})
}

func TestRunWaitsAMomentForTheListenerToHearTheLastEvents(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.OnEvent = func(e outbox.Event) {
			time.Sleep(100 * time.Millisecond)
			f.events.add(e)
		}
		stop := f.start()
		f.publish(unwanted, numbered(5, 5)...)
		stop()
		assert.Len(f, f.events.all(), 5)
	})
}

func TestAListenerThatPanicsStillHearsTheNextEvent(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.OnEvent = func(e outbox.Event) {
			f.events.add(e)
			panic("the pager is broken")
		}
		f.start()
		f.publish(unwanted, message("a", ""))
		f.broker.relented.Store(true)
		f.wait(time.Second)
		assert.Len(f, f.events.all(), 2)
		assert.Equal(f, []string{"a"}, f.broker.ids())
	})
}

func TestAfterFailuresTellsOnceOfEachLongOutageAndOnceOfItsEnd(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.config.OnEvent = outbox.AfterFailures(3, f.events.add)
		f.start()
		for _, outage := range []time.Duration{2 * time.Second, time.Minute, 2 * time.Second, 6 * time.Second} {
			f.broker.down.Store(true)
			f.publish(placed, message("a", ""))
			f.wait(outage)
			f.broker.down.Store(false)
			f.wait(time.Second)
		}

		type call struct {
			failures  int
			recovered bool
		}
		var calls []call
		for _, e := range f.events.all() {
			calls = append(calls, call{e.Failures, e.Recovered()})
		}
		assert.Equal(f, []call{{3, false}, {6, true}, {3, false}, {3, true}}, calls)
	})
}
