package sqlqueue

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// statements holds the SQL that all databases share.
type statements struct {
	ready, readyInOrder, nextDue, dueSoon            string
	lease, renew, release, remove, holdBack, promote string
	beginTrial, endTrial, lockGroup                  string
	lastLetter, letters, takeLetters                 string
	addGroup, group, addRoute, routes                string
	changeRoutes, renewRoutes, expiredQueues         string
	deleteRoutes, deleteQueues, admit, expireInbox   string
	groups, census, deleteGroup, deletePatterns      string
	attend, leave, expireConsumers                   string
}

const routesVersion = `SELECT routes FROM reprise_schema`

var listParameter = regexp.MustCompile(`\{(in )?(bigint|text)s \$(\d)\}`)

func newStatements(d Dialect) statements {
	words := strings.NewReplacer(
		"{now}", d.Now, "{for update}", d.ForUpdate, "{skip locked}", d.SkipLocked,
		"{never}", strconv.FormatInt(Never, 10),
		"{columns}", "seq, due, lease, lapses, line, id, topic, envelope, metadata, payload, "+cmp.Or(d.Place, "''"),
	)
	sql := func(text string) string {
		return listParameter.ReplaceAllStringFunc(words.Replace(text), func(list string) string {
			match := listParameter.FindStringSubmatch(list)
			if match[1] != "" {
				return fmt.Sprintf(d.InList, match[3], match[2])
			}
			return fmt.Sprintf(d.List, match[3], match[2])
		})
	}
	// The head of a key's line is the message that has its turn, or else the oldest.
	head := func(line string) string {
		return `(SELECT h.seq FROM reprise_messages h WHERE h.queue = $1 AND h.line = ` + line + ` AND h.line <> 0
			ORDER BY h.turn DESC, h.seq LIMIT 1)`
	}
	const (
		ready  = ` FROM reprise_messages m WHERE queue = $1 AND due >= $2 AND due <= {now} ORDER BY due, m.seq LIMIT $3 {skip locked}`
		leased = ` WHERE seq {in bigints $1} AND lease = $2`
		shelf  = ` FROM reprise_messages WHERE queue = $1 AND due = {never}`
	)
	return statements{
		ready:        sql(`SELECT {columns}, seq` + ready),
		readyInOrder: sql(`SELECT {columns}, CASE line WHEN 0 THEN seq ELSE ` + head("m.line") + ` END` + ready),
		nextDue:      sql(`SELECT due - {now} FROM reprise_messages WHERE queue = $1 AND due > {now} - $2 AND due < {never} ORDER BY due LIMIT 1`),
		dueSoon: sql(`SELECT value FROM {texts $1}
			WHERE (SELECT due FROM reprise_messages WHERE queue = list.value ORDER BY due LIMIT 1) <= {now} + $2`),

		lease: sql(`UPDATE reprise_messages SET due = {now} + $3, lapses = lapses + CASE lease WHEN {never} THEN 0 ELSE 1 END, lease = $2, turn = 1
			WHERE ` + cmp.Or(d.AtPlaces, `seq {in bigints $1}`)),
		renew:    sql(`UPDATE reprise_messages SET due = {now} + $3` + leased),
		release:  sql(`UPDATE reprise_messages SET due = 0, lease = {never}` + leased),
		remove:   sql(`DELETE FROM reprise_messages` + leased),
		holdBack: sql(`UPDATE reprise_messages SET due = {never} WHERE seq {in bigints $1}`),
		promote:  sql(`UPDATE reprise_messages SET due = {now} WHERE seq IN (SELECT ` + head("list.value") + ` FROM {bigints $2}) AND due = {never}`),

		beginTrial: `UPDATE reprise_messages SET trials = trials + 1 WHERE seq = $1 AND lease = $2 RETURNING trials - 1`,
		endTrial:   `UPDATE reprise_messages SET trials = 0 WHERE seq = $1`,
		lockGroup:  sql(`SELECT name FROM reprise_groups WHERE name = $1 {for update}`),

		lastLetter:  sql(`SELECT seq` + shelf + ` ORDER BY seq DESC LIMIT 1`),
		letters:     sql(`SELECT {columns}, seq` + shelf + ` AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT $4`),
		takeLetters: sql(`DELETE FROM reprise_messages WHERE seq {in bigints $1} RETURNING seq`),

		addGroup: `INSERT INTO reprise_groups (name, ordered) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
		group:    `SELECT ordered FROM reprise_groups WHERE name = $1`,
		addRoute: sql(`INSERT INTO reprise_routes (queue, pattern, group_name, expires) VALUES ($1, $2, $3, CASE WHEN $4 THEN {now} + $5 ELSE {never} END)
			ON CONFLICT DO NOTHING RETURNING queue`),
		routes: `SELECT r.queue, r.pattern, g.name, g.ordered FROM reprise_routes r JOIN reprise_groups g ON g.name = r.group_name ORDER BY r.queue`,

		changeRoutes:  `UPDATE reprise_schema SET routes = $1`,
		renewRoutes:   sql(`UPDATE reprise_routes SET expires = {now} + $2 WHERE queue {in texts $1} RETURNING queue`),
		expiredQueues: sql(`SELECT DISTINCT queue FROM reprise_routes WHERE expires < {now}`),
		deleteRoutes:  sql(`DELETE FROM reprise_routes WHERE queue {in texts $1}`),
		deleteQueues:  sql(`DELETE FROM reprise_messages WHERE queue {in texts $1}`),

		groups: sql(`SELECT g.name, coalesce(r.pattern, ''), (SELECT count(*) FROM reprise_consumers WHERE group_name = g.name AND expires > {now})
			FROM reprise_groups g LEFT JOIN reprise_routes r ON r.group_name = g.name`),
		census: sql(`SELECT queue, count(*) FILTER (WHERE due <= {now}),
			(SELECT count(*) FROM reprise_messages WHERE queue = m.queue AND due > {now} AND due < {never} AND lease <> {never}),
			count(*) FILTER (WHERE due > {now} AND due < {never}), count(*) FILTER (WHERE due = {never}), {now} - min(due)
			FROM reprise_messages m GROUP BY queue ORDER BY queue`),
		deleteGroup:    `DELETE FROM reprise_groups WHERE name = $1`,
		deletePatterns: sql(`DELETE FROM reprise_routes WHERE group_name = $1 AND pattern {in texts $2}`),

		attend: sql(`INSERT INTO reprise_consumers (id, group_name, expires) VALUES ($1, $2, {now} + $3)
			ON CONFLICT (id) DO UPDATE SET expires = excluded.expires`),
		leave:           `DELETE FROM reprise_consumers WHERE id = $1`,
		expireConsumers: sql(`DELETE FROM reprise_consumers WHERE expires < {now}`),

		admit: sql(`INSERT INTO reprise_inbox (group_name, id, expires) VALUES ($1, $2, {now} + $3) ON CONFLICT DO NOTHING RETURNING expires`),
		expireInbox: sql(`DELETE FROM reprise_inbox WHERE (group_name, id) IN
			(SELECT group_name, id FROM reprise_inbox WHERE expires < {now} ORDER BY expires LIMIT $1) RETURNING expires`),
	}
}
