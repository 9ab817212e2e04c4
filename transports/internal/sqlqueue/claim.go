package sqlqueue

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/window"
)

// rescanTime is how long claims may go on from where the last one ended. That skips
// the index entries of deleted rows, but also messages that were committed late.
const rescanTime = 250 * time.Millisecond

// fetch keeps the buffer filled to the window until the consumer closes.
func (c *consumer) fetch() {
	var from int64
	var scanned time.Time
	var found batch
	for c.closing.Err() == nil {
		limit := c.awaitRoom(found.crowded)
		if found.crowded {
			limit = min(limit, len(found.claimed)*5/4+1)
		}
		if time.Since(scanned) > rescanTime || from == 0 {
			from, scanned = 0, time.Now()
		}
		c.transport.insist(c.closing, "claim messages", func(context.Context) (err error) {
			// A claim that was cut off might yet commit, and leave messages leased to nobody.
			ctx, cancel := context.WithTimeout(c.life, attemptTime)
			defer cancel()
			found, err = c.claim(ctx, from, limit)
			limit = max(limit/4, 1) // If that failed, it may have been too much.
			return err
		})
		for _, d := range found.claimed {
			c.buffered.Add(int64(d.size()))
			c.buffer.Push(d)
		}
		switch {
		case found.full:
			from = found.lastDue
		case from > 0:
			from = 0
		case c.buffer.Len() > 0: // Come back to see whether it stalls.
			c.work.sleep(c.closing, min(cmp.Or(found.wait, window.StallTime), window.StallTime))
		default:
			c.work.sleep(c.closing, found.wait)
		}
	}
}

// awaitRoom returns how many messages to claim, once the buffer is half empty. After a
// crowded claim it waits for more, since the next messages are waiting for those in hand.
func (c *consumer) awaitRoom(crowded bool) int {
	for c.closing.Err() == nil {
		if oldest, ok := c.buffer.Peek(); ok && time.Since(oldest.claimed) > window.StallTime {
			for _, d := range c.buffer.Drain() {
				c.buffered.Add(-int64(d.size()))
				d.Release()
			}
			c.pace.Reset()
		}
		held, unstored := c.load()
		busy := c.buffered.Load() > window.MaxBytes/2 || unstored > 2*c.pace.Window() || crowded && c.buffer.Len()+unstored > 0
		if room := c.pace.Room(held, c.buffer.Len()); room > 0 && !busy {
			return room
		}
		c.room.sleep(c.closing, window.StallTime)
	}
	return 0
}

// A batch is what one claim found.
type batch struct {
	claimed []*delivery
	full    bool          // more may be ready
	crowded bool          // it ended at messages whose keys were taken
	lastDue int64         // of the last row read
	wait    time.Duration // until the next falls due, if it was not full; zero if none will
}

// claim leases up to limit ready messages that fell due at from or later. In an
// ordered group, those whose key's turn it is not are held back until it is.
func (c *consumer) claim(ctx context.Context, from int64, limit int) (found batch, err error) {
	c.claiming.RLock()
	defer c.claiming.RUnlock()
	if c.closing.Err() != nil {
		return found, bus.ErrClosed
	}
	t := c.transport
	token, began := rand.Int64()|1, time.Now()
	var mine []*stored
	// If a lease is lost, its message is only delivered again. In an ordered group, that
	// could be while we still handle it.
	write := t.db.WriteUnsynced
	if c.group.Ordered {
		write = t.db.Write
	}
	err = write(ctx, func(conn Conn) error {
		mine, found = nil, batch{} // The transaction may be tried again.
		statement := t.sql.ready
		if c.group.Ordered {
			statement = t.sql.readyInOrder
		}
		if err := c.lockLines(ctx, conn); err != nil {
			return err
		}
		rows, more, err := readRows(ctx, conn, statement, limit, c.queue, from)
		if err != nil {
			return err
		}
		// The rows after the last whose turn it is may have theirs by the next claim, which saves
		// holding them back. But other keys must not be left behind them while workers are free.
		if turns, end := countTurns(rows); turns > 0 && end < len(rows) && (!more || turns >= c.pace.Concurrency()) {
			rows, more, found.crowded = rows[:end], true, true
		}
		var early []*stored
		for _, row := range rows {
			if found.lastDue = row.due; row.head == row.seq {
				mine = append(mine, row)
			} else {
				early = append(early, row)
			}
		}
		if len(early) > 0 {
			if err := conn.Send(ctx, t.sql.holdBack, nil, seqsOf(early)); err != nil {
				return err
			}
		}
		if len(mine) > 0 {
			if err := conn.Send(ctx, t.sql.lease, nil, placesOf(mine), token, t.config.Lease.Microseconds()); err != nil {
				return err
			}
		}
		if found.full = more; more {
			return nil
		}
		return t.untilDue(ctx, conn, c.queue, &found.wait)
	})
	if err != nil {
		return batch{}, err
	}

	claimed, expires := time.Now(), began.Add(t.config.Lease)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, row := range mine {
		if row.lease != Never {
			row.lapses++
		}
		row.lease = token
		d := &delivery{stored: row, consumer: c, claimed: claimed}
		d.expires.Store(&expires)
		c.held[d] = struct{}{}
		found.claimed = append(found.claimed, d)
	}
	c.verdict.ring() // There are leases to renew.
	return found, nil
}

// countTurns returns how many of the rows have their key's turn, and where the last of those ends.
func countTurns(rows []*stored) (turns, end int) {
	for i, row := range rows {
		if row.head == row.seq {
			turns, end = turns+1, i+1
		}
	}
	return turns, end
}

// lockLines has an ordered group's claims and outcomes take turns, so that a message
// is never held back behind one that is just leaving.
func (c *consumer) lockLines(ctx context.Context, conn Conn) error {
	if !c.group.Ordered {
		return nil
	}
	return conn.Send(ctx, c.transport.sql.lockGroup, nil, c.group.Name)
}
