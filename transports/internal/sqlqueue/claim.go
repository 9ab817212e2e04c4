package sqlqueue

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	// stallTime is how long a message may wait for a worker before the buffer is given back.
	stallTime = 2 * time.Second
	// rescanTime is how long claims may go on from where the last one ended. That skips
	// the index entries of deleted rows, but also messages that were committed late.
	rescanTime = 250 * time.Millisecond
)

// fetch keeps the buffer filled to the window until the consumer closes.
func (c *consumer) fetch() {
	var from int64
	var scanned time.Time
	for c.closing.Err() == nil {
		limit := c.awaitRoom()
		if time.Since(scanned) > rescanTime || from == 0 {
			from, scanned = 0, time.Now()
		}
		var found batch
		c.transport.insist(c.closing, "claim messages", func(context.Context) (err error) {
			// A claim that was cut off might yet commit, and leave messages leased to nobody.
			ctx, cancel := context.WithTimeout(c.life, attemptTime)
			defer cancel()
			found, err = c.claim(ctx, from, limit)
			limit = max(limit/4, 1) // If that failed, it may have been too much.
			return err
		})
		for _, d := range found.claimed {
			c.buffer.Push(d)
		}
		switch {
		case found.full:
			from = found.lastDue
		case from > 0:
			from = 0
		case c.buffer.Len() > 0: // Come back to see whether it stalls.
			c.work.sleep(c.closing, min(cmp.Or(found.wait, stallTime), stallTime))
		default:
			c.work.sleep(c.closing, found.wait)
		}
	}
}

// awaitRoom returns how many messages to claim, once the buffer is half empty.
func (c *consumer) awaitRoom() int {
	for c.closing.Err() == nil {
		if oldest, ok := c.buffer.Peek(); ok && time.Since(oldest.claimed) > stallTime {
			for _, d := range c.buffer.Drain() {
				d.Release()
			}
			c.pace.Reset()
		}
		held, unstored := c.load()
		if room := c.pace.Room(held, c.buffer.Len()); room > 0 && unstored <= 2*c.pace.Window() {
			return room
		}
		c.room.sleep(c.closing, stallTime)
	}
	return 0
}

// A batch is what one claim found.
type batch struct {
	claimed []*delivery
	full    bool          // more may be ready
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
	err = t.db.Write(ctx, func(conn Conn) error {
		mine = nil // The transaction may be tried again.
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
		var early []*stored
		for _, row := range rows {
			if found.lastDue = row.due; row.head == row.seq {
				mine = append(mine, row)
			} else {
				early = append(early, row)
			}
		}
		if len(early) > 0 {
			if err := conn.Query(ctx, t.sql.holdBack, nil, seqsOf(early)); err != nil {
				return err
			}
		}
		if len(mine) > 0 {
			if err := conn.Query(ctx, t.sql.lease, nil, seqsOf(mine), token, t.config.Lease.Microseconds()); err != nil {
				return err
			}
		}
		if found.full = more; more {
			return nil
		}
		found.wait, err = t.untilDue(ctx, conn, c.queue)
		return err
	})
	if err != nil {
		return batch{}, err
	}

	claimed, expires := time.Now(), began.Add(t.config.Lease)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, row := range mine {
		if row.lease != 0 {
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

// lockLines has an ordered group's claims and outcomes take turns, so that a message
// is never held back behind one that is just leaving.
func (c *consumer) lockLines(ctx context.Context, conn Conn) error {
	if !c.group.Ordered {
		return nil
	}
	return conn.Query(ctx, c.transport.sql.lockGroup, nil, c.group.Name)
}
