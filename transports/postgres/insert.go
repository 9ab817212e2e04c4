package postgres

import (
	"context"
	"maps"
	"slices"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// insertStatement takes each column as an array, which has one element if all are the same.
// The three columns of bytes come as one string with their offsets. Both tricks save each side
// much of its work.
//
// If it is given a version of the routes, it inserts only if that is current, and it returns
// whether it did. The last parameter signs the notifications.
const insertStatement = `WITH routes AS (
	SELECT coalesce(routes = $14::bigint, true) AS current FROM reprise_schema
), inserted AS (
	INSERT INTO reprise_messages (queue, due, line, turn, topic, envelope, id, metadata, payload)
	SELECT coalesce(queue, queues[1]), least(` + now + ` + coalesce(delay, delays[1]), $12),
		coalesce(line, lines[1]), coalesce(turn, turns[1]), coalesce(topic, topics[1]), coalesce(envelope, envelopes[1]),
		substr(bytes, id, metadata - id), substr(bytes, metadata, payload - metadata), substr(bytes, payload, stop - payload)
	FROM (SELECT $1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::text[], $11::bytea)
			AS whole(queues, delays, lines, turns, topics, envelopes, bytes),
		(SELECT unnest($1::text[]), unnest($2::bigint[]), unnest($3::bigint[]), unnest($4::bigint[]), unnest($5::text[]), unnest($6::text[]),
			unnest($7::int[]), unnest($8::int[]), unnest($9::int[]), unnest($10::int[]))
			AS one(queue, delay, line, turn, topic, envelope, id, metadata, payload, stop)
	WHERE (SELECT current FROM routes)
) SELECT current, (SELECT count(pg_notify('` + channel + `', $15::text || queue)) FROM unnest($13::text[]) AS queue) FROM routes`

// statementBytes keeps one statement well under the server's limit of 1 GiB.
const statementBytes = 128 << 20

// insert takes one statement, unless the records are too large for that.
func insert(ctx context.Context, conn sqlqueue.Conn, records []sqlqueue.Record) error {
	for len(records) > 0 {
		n := fit(records)
		if err := conn.Query(ctx, insertStatement, nil, append(columns(records[:n]), nil, "")...); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

// fit returns how many of the records go into one statement.
func fit(records []sqlqueue.Record) (n int) {
	for size := 0; n < len(records) && size < statementBytes; n++ {
		size += len(records[n].Payload) + len(records[n].Metadata) + len(records[n].Envelope) + 1024
	}
	return n
}

// columns returns the arguments of insertStatement, but for the last two.
func columns(records []sqlqueue.Record) []sqlqueue.Value {
	n, size := len(records), 0
	for i := range records {
		size += len(records[i].ID) + len(records[i].Metadata) + len(records[i].Payload)
	}
	queue, topic, envelope := make([]string, n), make([]string, n), make([]string, n)
	delay, line, turn := make([]int64, n), make([]int64, n), make([]int64, n)
	id, metadata, payload, stop := make([]int32, n), make([]int32, n), make([]int32, n), make([]int32, n)
	bytes, announced := make([]byte, 0, size), map[string]bool{}
	add := func(part []byte) (offset int32) {
		offset, bytes = int32(len(bytes)+1), append(bytes, part...)
		return offset
	}
	for i := range records {
		r := &records[i]
		queue[i], topic[i], envelope[i], announced[r.Queue] = r.Queue, r.Topic, r.Envelope, true
		delay[i], line[i], turn[i] = r.Delay, r.Line, r.Turn
		id[i], metadata[i], payload[i], stop[i] = add(r.ID), add(r.Metadata), add(r.Payload), add(nil)
	}
	return []sqlqueue.Value{
		brief(queue), brief(delay), brief(line), brief(turn), brief(topic), brief(envelope), id, metadata, payload, stop,
		bytes, int64(sqlqueue.Never), slices.Collect(maps.Keys(announced)),
	}
}

// brief returns a column, or its first element alone if the others are the same.
func brief[T comparable](column []T) []T {
	if slices.ContainsFunc(column, func(value T) bool { return value != column[0] }) {
		return column
	}
	return column[:min(len(column), 1)]
}
