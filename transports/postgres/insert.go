package postgres

import (
	"context"
	"maps"
	"slices"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// insertStatement takes each column as an array, but the three of bytes as one string
// with their offsets, which costs both sides far less. If it is given a version of the
// routes, it inserts only if that is current, and it returns whether it did. The last
// parameter signs the notifications.
const insertStatement = `WITH routes AS (
	SELECT coalesce(routes = $14::bigint, true) AS current FROM reprise_schema
), inserted AS (
	INSERT INTO reprise_messages (queue, due, line, turn, topic, envelope, id, metadata, payload)
	SELECT queue, least(` + now + ` + delay, $12), line, turn, topic, envelope,
		substr(bytes, id, metadata - id), substr(bytes, metadata, payload - metadata), substr(bytes, payload, stop - payload)
	FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::text[], $7::int[], $8::int[], $9::int[], $10::int[])
		AS r(queue, delay, line, turn, topic, envelope, id, metadata, payload, stop), (SELECT $11::bytea) AS all_bytes(bytes)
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
		queue, delay, line, turn, topic, envelope, id, metadata, payload, stop,
		bytes, int64(sqlqueue.Never), slices.Collect(maps.Keys(announced)),
	}
}
