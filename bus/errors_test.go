package bus_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
)

func TestAPublishErrorOfAWholeCallGivesJustTheCause(t *testing.T) {
	err := bus.NewPublishError("order.placed", 3, bus.ErrUnroutable)
	assert.EqualError(t, err, `publish to "order.placed": no group takes this topic`)
	assert.Len(t, err.Failed, 3)
}

func TestAPublishErrorOfPartOfACallGivesPositionsAndMatchesEveryCause(t *testing.T) {
	err := &bus.PublishError{Topic: "order.placed", Total: 5, Failed: map[int]error{4: context.Canceled, 1: bus.ErrClosed}}
	assert.EqualError(t, err, `publish to "order.placed": 2 of 5 messages failed, starting with positions [1 4]: transport is closed`)
	assert.ErrorIs(t, err, bus.ErrClosed)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAPublishErrorStaysShortHoweverManyFailed(t *testing.T) {
	err := bus.NewPublishError("order.placed", 1000, bus.ErrClosed)
	delete(err.Failed, 0)
	assert.ErrorContains(t, err, "999 of 1000 messages failed, starting with positions [1 2 3 4 5 6 7 8 9 10]:")
}
