//go:build soak && linux

package command_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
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
	t.Logf("replay: %v, peak %d MiB", time.Since(began), replayPeak)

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
