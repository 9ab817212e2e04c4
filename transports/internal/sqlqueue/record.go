package sqlqueue

import (
	"bytes"
	"context"
	"hash/fnv"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
	"github.com/reprisebus/reprise/transports/internal/window"
)

// Never is the due time of a dead letter, and of a message that waits for its key's turn.
// It is also the lease of a row that has none: it is as wide as a real one, so SQLite can
// lease the row without writing its payload again.
const Never = 1 << 62

// The queues that are not a group's own.
const scheduledQueue = "(scheduled)"

// deadQueue also takes [bus.Parked].
func deadQueue(group string) string {
	if group == bus.Parked {
		return group
	}
	return group + ".dead"
}

// A Record is a row to insert.
type Record struct {
	Queue string
	Delay int64 // in microseconds from the database's now, or Never
	Line  int64 // the hash of the ordering key in an ordered group, or zero
	Turn  int64 // 1 if it has its key's turn

	ID       []byte
	Topic    string
	Envelope string // empty for a plain first attempt
	Metadata []byte
	Payload  []byte
}

// newRecord copies a message, which its publisher may go on to change.
func newRecord(topic string, msg *bus.Message) Record {
	// One allocation holds all three, and none is nil, which would be NULL.
	data := append(make([]byte, 0, len(msg.UUID)+len(msg.Payload)+32*len(msg.Metadata)), msg.UUID...)
	data = append(data, msg.Payload...)
	id, end := len(msg.UUID), len(data)
	data = envelope.AppendMetadata(data, msg.Metadata)
	return Record{Topic: topic, Line: lineOf(bus.KeyOf(msg)), ID: data[:id], Payload: data[id:end], Metadata: data[end:]}
}

// lineOf hashes a key. Two that collide merely wait for each other.
func lineOf(key string) int64 {
	if key == "" {
		return 0
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key)) // It cannot fail.
	return int64(hash.Sum64()>>1) | 1
}

// message returns a copy of the record's message.
func (r *Record) message() *bus.Message {
	return &bus.Message{UUID: string(r.ID), Payload: bytes.Clone(r.Payload), Metadata: envelope.ReadMetadata(r.Metadata)}
}

func (r *Record) info() bus.Info {
	info, _ := envelope.Decode(r.Envelope)
	info.Topic, info.Attempt = r.Topic, max(info.Attempt, 1)
	return info
}

func (r *Record) size() int { return len(r.Payload) + len(r.Metadata) }

// fresh returns the record as a publish would have made it, before routing.
func (r Record) fresh() Record {
	r.Line, r.Turn, r.Delay = lineOf(bus.KeyOf(&bus.Message{Metadata: envelope.ReadMetadata(r.Metadata)})), 0, 0
	return r
}

// into returns the record as it goes into a target's queue.
func (r Record) into(to target) Record {
	if r.Queue = to.queue; !to.ordered {
		r.Line = 0
	}
	return r
}

// shelved returns the record as a dead letter of a group, or as a parked message.
func (r Record) shelved(group string, last bus.Info) Record {
	r.Queue, r.Delay, r.Line, r.Turn, r.Envelope = deadQueue(group), Never, 0, 0, envelope.Encode(last)
	return r
}

func (r Record) parked() Record {
	return r.shelved(bus.Parked, bus.Info{Topic: r.Topic}.WithFailure(bus.ErrUnroutable))
}

// micros rounds up by the coarsest clock's tick, so that nothing is early.
func micros(delay time.Duration) int64 {
	if delay <= 0 {
		return 0
	}
	return (delay + time.Millisecond).Microseconds()
}

// A stored record is a row that was read.
type stored struct {
	Record
	seq, due, lease, lapses int64
	place                   string // as in [Dialect.Place]
	head                    int64  // the seq of the row whose turn it is
}

// readBytes bounds what one statement's rows may hold, however the sizes have changed since the last.
const readBytes = window.MaxBytes

// readRows runs a statement that selects {columns} and a head, up to a limit, which is
// its last parameter. It reports whether there may be more.
func readRows(ctx context.Context, conn Conn, statement string, limit int, args ...Value) (rows []*stored, more bool, err error) {
	var s stored
	columns := []Value{&s.seq, &s.due, &s.lease, &s.lapses, &s.Line, &s.ID, &s.Topic, &s.Envelope, &s.Metadata, &s.Payload, &s.place, &s.head}
	size := 0
	err = conn.Query(ctx, statement, func(row Row) error {
		s = stored{}
		if err := row.Scan(columns...); err != nil {
			return err
		}
		if s.Metadata == nil { // Some drivers read an empty blob as nil, and write nil as NULL.
			s.Metadata = []byte{}
		}
		if s.Payload == nil {
			s.Payload = []byte{}
		}
		rows, size = append(rows, new(s)), size+s.size()
		if more = size > readBytes; more {
			return ErrEnough
		}
		return nil
	}, append(args, limit)...)
	return rows, more || len(rows) == limit, err
}

func seqsOf(rows []*stored) []int64 {
	seqs := make([]int64, len(rows))
	for i, row := range rows {
		seqs[i] = row.seq
	}
	return seqs
}

// placesOf returns the parameter that finds locked rows.
func placesOf(rows []*stored) Value {
	if rows[0].place == "" {
		return seqsOf(rows)
	}
	places := make([]string, len(rows))
	for i, row := range rows {
		places[i] = row.place
	}
	return places
}

// pageSize follows a page with one of at most 16 MiB, if the rows stay alike.
func pageSize(last []*stored) int {
	const first, most, mostBytes = 16, 2000, 16 << 20
	largest := 1
	for _, row := range last {
		largest = max(largest, row.size())
	}
	return max(1, min(max(first, 8*len(last)), most, mostBytes/largest))
}
