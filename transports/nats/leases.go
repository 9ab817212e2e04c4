package nats

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reprisebus/reprise/transports/internal/window"
)

// keepLeases tells the server that we are still working, until the consumer closes.
func (c *consumer) keepLeases() {
	ticker := time.NewTicker(min(c.lease/4, window.StallTime))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.closing.Done():
			return
		}
		if oldest, ok := c.buffer.Peek(); ok && time.Since(oldest.arrived) > window.StallTime && c.order == nil {
			c.pace.Reset()
			c.buffer.Drain()
			c.giveBackAll(func(d *delivery) bool { return d.state == waiting })
		}
		if c.order != nil && len(c.holding(func(d *delivery) bool { return d.state == waiting && time.Now().After(d.expires) })) > 0 {
			c.order.abdicate()
		}
		c.renew()
	}
}

// renew extends the leases that are a quarter spent. It counts on that only once the
// server has read the requests.
func (c *consumer) renew() {
	now := time.Now()
	due := c.holding(func(d *delivery) bool { return now.Before(d.expires) && d.expires.Sub(now) < c.lease*3/4 })
	if len(due) == 0 {
		return
	}
	for _, d := range due {
		c.transport.inProgress(d.answerTo)
	}
	if c.transport.flush(c.closing) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range due {
		if time.Now().Before(d.expires) { // Otherwise another instance may have it by now.
			d.expires = now.Add(c.lease)
		}
	}
}

// holding returns the held deliveries that are chosen, with the lock held while it chooses.
func (c *consumer) holding(chosen func(*delivery) bool) []*delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.held)), func(d *delivery) bool { return !chosen(d) })
}

// giveBackAll releases the chosen deliveries, oldest first.
func (c *consumer) giveBackAll(chosen func(*delivery) bool) {
	going := c.holding(func(d *delivery) bool {
		if !chosen(d) {
			return false
		}
		d.state = settled
		return true
	})
	if len(going) == 0 {
		return
	}
	t := c.transport
	t.mu.Lock()
	t.givenBack[c.name]++
	t.mu.Unlock()
	slices.SortFunc(going, byPlace)
	for _, d := range going {
		d.nak(0)
	}
}

func byPlace(a, b *delivery) int { return cmp.Compare(a.meta.Sequence.Stream, b.meta.Sequence.Stream) }
