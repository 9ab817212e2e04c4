package ledger

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheBookBalancesOnlyIfAnAcceptedMessageIsHandledOrDead(t *testing.T) {
	for name, tc := range map[string]struct {
		then       func(b *book)
		failure    string
		duplicates int
	}{
		"handled":            {then: func(b *book) { b.finished(0, wasHandled) }},
		"handled twice":      {then: func(b *book) { b.finished(0, wasHandled); b.finished(0, wasHandled) }, duplicates: 1},
		"dead":               {then: func(b *book) { b.audited([]int{0}, nil) }},
		"listed twice":       {then: func(b *book) { b.audited([]int{0}, nil); b.audited([]int{0}, nil) }},
		"never seen":         {then: func(*book) {}, failure: "lost"},
		"given up, not dead": {then: func(b *book) { b.finished(0, wasGivenUp) }, failure: "lost"},
		"dead, then gone":    {then: func(b *book) { b.audited([]int{0}, nil); b.audited(nil, nil) }, failure: "lost"},
		"parked":             {then: func(b *book) { b.audited(nil, []int{0}) }, failure: "parked"},
		"damaged":            {then: func(b *book) { b.finished(0, wasHandled); b.finished(damaged, wasHandled) }, failure: "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBook()
			b.issue(2)
			b.published(0, nil)
			b.published(1, assert.AnError) // Nobody owes us this one.
			tc.then(b)

			var report Report
			b.balance(&report)
			assert.Equal(t, 1, report.Accepted)
			assert.Equal(t, tc.duplicates, report.Duplicates)
			if tc.failure == "" {
				require.NoError(t, report.Err())
			} else {
				require.ErrorContains(t, report.Err(), "1 messages were "+tc.failure)
			}
		})
	}
}

func TestAChangedPayloadIsDamage(t *testing.T) {
	msg := newMessage(7)
	assert.Equal(t, 7, numberOf(msg))
	msg.Payload = payload(8)
	assert.Equal(t, damaged, numberOf(msg))
}
