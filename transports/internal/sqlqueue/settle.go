package sqlqueue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// outcomeSpacing lets outcomes gather after a commit, where no key is waiting for them.
const outcomeSpacing = 2 * time.Millisecond

// settle stores outcomes and renews leases until the consumer closes, and then
// releases what is left. Outcomes that arrive during one commit make up the next.
func (c *consumer) settle() {
	t := c.transport
	renewal := t.config.Lease / 3
	for renewed := time.Now(); c.closing.Err() == nil; {
		var wait time.Duration
		if held, _ := c.load(); held > 0 {
			wait = max(renewal-time.Since(renewed), time.Millisecond)
		}
		c.verdict.sleep(c.closing, wait)
		if c.storeOutcomes(); !c.group.Ordered {
			newAlarm().sleep(c.closing, outcomeSpacing)
		}
		if time.Since(renewed) >= renewal {
			renewed = time.Now()
			t.insist(c.closing, "renew leases", c.renew)
		}
	}

	c.claiming.Lock() // Any claim under way is over, and no other will begin.
	c.mu.Lock()
	held := slices.Collect(maps.Keys(c.held))
	c.mu.Unlock()
	c.claiming.Unlock()
	for _, d := range held {
		d.Release()
	}
	c.storeOutcomes()
}

func (c *consumer) storeOutcomes() {
	c.mu.Lock()
	outcomes := c.outcomes
	c.outcomes = nil
	c.mu.Unlock()
	if len(outcomes) == 0 {
		return
	}
	t := c.transport
	var successors []Record
	stored := t.insist(c.life, "store outcomes", func(ctx context.Context) error {
		return t.db.Write(ctx, func(conn Conn) (err error) {
			successors, err = c.store(ctx, conn, outcomes)
			return err
		})
	})
	if !stored {
		return
	}
	c.mu.Lock()
	c.unstored -= len(outcomes)
	c.mu.Unlock()
	c.room.ring()
	if c.group.Ordered || len(successors) > 0 || slices.ContainsFunc(outcomes, func(d *delivery) bool { return d.released }) {
		t.alarms.ring(c.queue)
	}
}

// store replaces rows by their successors. A row whose lease we have lost is left
// to its new holder, and gets no successor from us.
func (c *consumer) store(ctx context.Context, conn Conn, outcomes []*delivery) (successors []Record, err error) {
	sql := &c.transport.sql
	if err := c.lockLines(ctx, conn); err != nil {
		return nil, err
	}
	var released, acked, replaced []*delivery
	for _, d := range outcomes {
		switch {
		case d.released:
			released = append(released, d)
		case d.successor == nil && d.Line == 0:
			acked = append(acked, d)
		default:
			replaced = append(replaced, d)
		}
	}
	if err := cmp.Or(sendLeased(ctx, conn, sql.release, released), sendLeased(ctx, conn, sql.remove, acked)); err != nil {
		return nil, err
	}
	removed, err := whereLeased(ctx, conn, sql.remove, replaced)
	if err != nil {
		return nil, err
	}
	var lines []int64
	for _, d := range removed {
		if d.successor != nil {
			successors = append(successors, *d.successor)
		}
		if d.Line != 0 {
			lines = append(lines, d.Line)
		}
	}
	if len(successors) > 0 {
		if err := conn.Insert(ctx, successors); err != nil {
			return nil, err
		}
	}
	if len(lines) > 0 { // A retry has kept its turn, so this passes on only the others.
		err = conn.Send(ctx, sql.promote, nil, c.queue, lines)
	}
	return successors, err
}

func (c *consumer) renew(ctx context.Context) error {
	t := c.transport
	expires := time.Now().Add(t.config.Lease)
	c.mu.Lock()
	held := slices.Collect(maps.Keys(c.held))
	c.mu.Unlock()
	// One claimed a moment ago will last until the next round.
	held = slices.DeleteFunc(held, func(d *delivery) bool { return time.Since(d.claimed) < t.config.Lease/6 })
	if len(held) == 0 {
		return nil
	}
	var renewed []*delivery
	err := t.db.Write(ctx, func(conn Conn) (err error) {
		renewed, err = whereLeased(ctx, conn, t.sql.renew, held, t.config.Lease.Microseconds())
		return err
	})
	if err == nil {
		for _, d := range renewed {
			d.expires.Store(&expires)
		}
	}
	return err
}

// byLease returns the rows of each claim that the deliveries came from.
func byLease(deliveries []*delivery) map[int64][]int64 {
	seqs := map[int64][]int64{}
	for _, d := range deliveries {
		seqs[d.lease] = append(seqs[d.lease], d.seq)
	}
	return seqs
}

// sendLeased runs a statement on those of the deliveries' rows whose leases we still have.
func sendLeased(ctx context.Context, conn Conn, statement string, deliveries []*delivery) error {
	for lease, seqs := range byLease(deliveries) {
		if err := conn.Send(ctx, statement, nil, seqs, lease); err != nil {
			return err
		}
	}
	return nil
}

// whereLeased is sendLeased that returns those deliveries.
func whereLeased(ctx context.Context, conn Conn, statement string, deliveries []*delivery, args ...Value) ([]*delivery, error) {
	type leased struct{ lease, seq int64 }
	missed := map[leased]bool{}
	for lease, seqs := range byLease(deliveries) {
		hit, err := column[int64](ctx, conn, statement+" RETURNING seq", append([]Value{seqs, lease}, args...)...)
		if err != nil {
			return nil, err
		}
		if len(hit) < len(seqs) {
			for _, seq := range seqs {
				missed[leased{lease, seq}] = true
			}
			for _, seq := range hit {
				delete(missed, leased{lease, seq})
			}
		}
	}
	if len(missed) == 0 {
		return deliveries, nil
	}
	return slices.DeleteFunc(slices.Clone(deliveries), func(d *delivery) bool { return missed[leased{d.lease, d.seq}] }), nil
}
