package bus_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
)

var noon = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

func TestALetterTakesItsTimesAndCauseFromTheHistory(t *testing.T) {
	msg := bus.NewMessage(nil)
	history := []bus.Failure{{Attempt: 1, At: noon, Error: "first"}, {Attempt: 2, At: noon.Add(time.Hour), Error: "last"}}

	assert.Equal(t, bus.DeadLetter{
		Message: msg, Topic: "order.placed", Group: "billing", Attempts: 2, Error: "last",
		FirstFailedAt: noon, DeadAt: noon.Add(time.Hour), History: history,
	}, bus.NewDeadLetter(msg, bus.Info{Topic: "order.placed", Group: "billing", Attempt: 2, History: history}))
	assert.Equal(t, bus.DeadLetter{Message: msg}, bus.NewDeadLetter(msg, bus.Info{}))
}

func TestFiltersChooseWhatTheyName(t *testing.T) {
	letter := bus.DeadLetter{Message: &bus.Message{UUID: "a"}, Topic: "order.placed", Error: "card declined", DeadAt: noon}
	for name, tt := range map[string]struct{ passes, fails bus.Filter }{
		"ByID":       {bus.ByID("b", "a"), bus.ByID()},
		"ByTopic":    {bus.ByTopic("order.*"), bus.ByTopic("order")},
		"ByError":    {bus.ByError("declined"), bus.ByError("expired")},
		"DeadBefore": {bus.DeadBefore(noon.Add(1)), bus.DeadBefore(noon)},
		"DeadSince":  {bus.DeadSince(noon), bus.DeadSince(noon.Add(1))},
		"All":        {bus.All(), bus.All(bus.ByID("a"), bus.ByID("b"))},
	} {
		assert.True(t, tt.passes(letter), name)
		assert.False(t, tt.fails(letter), name)
	}
}
