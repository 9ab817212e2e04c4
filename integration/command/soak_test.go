//go:build soak && linux

package command_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSoakAHundredThousandDeadLettersAreListedAndReplayedInFlatMemory(t *testing.T) {
	const letters = 100_000
	s := newSite(t, rabbitURL(t))
	s.bury(letters)

	began := time.Now()
	listing := s.start("", "dead list billing")
	for range 51 {
		listing.awaitLine(listing.out)
	}
	firstPage := time.Since(began)
	listingPeak := listing.peakMiB()
	assert.Contains(t, listing.exits(0).err, "50 of 100000")
	t.Logf("list: first page in %v, all read in %v, peak %d MiB", firstPage, time.Since(began), listingPeak)

	began = time.Now()
	replay := s.start("", "dead replay billing --all")
	replayPeak := replay.peakMiB()
	assert.Equal(t, "replayed 100000 messages\n", replay.exits(0).out)
	replayRate := letters / time.Since(began).Seconds()
	bareRate := s.barePublishRate(letters)
	t.Logf("replay: %.0f/s, peak %d MiB; bare publish: %.0f/s; ratio %.2f", replayRate, replayPeak, bareRate, replayRate/bareRate)

	assert.Less(t, max(listingPeak, replayPeak), 100)
}

// peakMiB follows the process to its end. Its rusage would include the memory of the test, which forked it.
func (p *process) peakMiB() (peak int) {
	highWater := regexp.MustCompile(`VmHWM:\s+(\d+) kB`)
	for ; ; time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
		match := highWater.FindSubmatch(status)
		if match == nil {
			return peak >> 10
		}
		peak, _ = strconv.Atoi(string(match[1]))
	}
}

// barePublishRate sends like messages to a quorum queue with the AMQP client alone, with 2,000 confirms outstanding.
func (s *site) barePublishRate(n int) float64 {
	ch := s.channel()
	_, err := ch.QueueDeclare("bare", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	require.NoError(s, err)
	require.NoError(s, ch.Confirm(false))
	window := make([]*amqp.DeferredConfirmation, 2000)
	began := time.Now()
	for i := range n + len(window) {
		slot := &window[i%len(window)]
		require.True(s, *slot == nil || (*slot).Wait())
		if i < n {
			*slot, err = ch.PublishWithDeferredConfirm("", "bare", true, false, amqp.Publishing{
				DeliveryMode: amqp.Persistent, Headers: amqp.Table{"id": strconv.Itoa(i)}, Body: fmt.Appendf(nil, `{"order":%d}`, i),
			})
			require.NoError(s, err)
		}
	}
	return float64(n) / time.Since(began).Seconds()
}
