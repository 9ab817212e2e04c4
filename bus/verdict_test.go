package bus_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
)

var errDeclined = errors.New("card declined")

func TestTheOutermostVerdictWins(t *testing.T) {
	rejected, inASecond := bus.Verdict{Outcome: bus.Rejected}, bus.Verdict{Outcome: bus.Retried, Delay: time.Second}
	for name, tt := range map[string]struct {
		err  error
		want bus.Verdict
	}{
		"nil":                       {nil, bus.Verdict{Outcome: bus.Succeeded}},
		"Permanent(nil)":            {bus.Permanent(nil), bus.Verdict{Outcome: bus.Succeeded}},
		"plain":                     {errDeclined, bus.Verdict{Outcome: bus.Failed}},
		"Permanent":                 {bus.Permanent(errDeclined), rejected},
		"backoff.Permanent":         {backoff.Permanent(errDeclined), rejected},
		"RetryAfter":                {bus.RetryAfter(errDeclined, time.Second), inASecond},
		"RetryAfter(nil)":           {bus.RetryAfter(nil, time.Second), inASecond},
		"RetryAfter in the past":    {bus.RetryAfter(errDeclined, -time.Second), bus.Verdict{Outcome: bus.Retried}},
		"Snooze":                    {bus.Snooze(time.Minute), bus.Verdict{Outcome: bus.Snoozed, Delay: time.Minute}},
		"Snooze in the past":        {bus.Snooze(-time.Minute), bus.Verdict{Outcome: bus.Snoozed}},
		"wrapped":                   {fmt.Errorf("charge: %w", bus.Permanent(errDeclined)), rejected},
		"joined":                    {errors.Join(errDeclined, bus.RetryAfter(errDeclined, time.Second)), inASecond},
		"Permanent outside a retry": {bus.Permanent(bus.RetryAfter(errDeclined, time.Second)), rejected},
		"a retry outside Permanent": {bus.RetryAfter(bus.Permanent(errDeclined), time.Second), inASecond},
		"backoff's outside a retry": {backoff.Permanent(bus.RetryAfter(errDeclined, time.Second)), rejected},
		"a retry outside backoff's": {bus.RetryAfter(backoff.Permanent(errDeclined), time.Second), inASecond},
	} {
		assert.Equal(t, tt.want, bus.VerdictOf(tt.err), name)
	}
}

func TestAVerdictKeepsItsCauseAndItsText(t *testing.T) {
	for _, err := range []error{bus.Permanent(errDeclined), bus.RetryAfter(errDeclined, time.Second)} {
		assert.ErrorIs(t, err, errDeclined)
		assert.EqualError(t, err, "card declined")
	}
	assert.EqualError(t, bus.RetryAfter(nil, time.Second), "retry asked for after 1s")
	assert.EqualError(t, bus.Snooze(time.Second), "snoozed for 1s")
}
