package sqlite

import (
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

var dialect = sqlqueue.Dialect{
	Name:       "sqlite",
	Migrations: []string{version1},
	HasSchema:  `SELECT count(*) FROM sqlite_master WHERE name = 'reprise_schema'`,
	Now:        `CAST(round(unixepoch('subsec') * 1000) AS INTEGER) * 1000`,
	List:       `json_each($%[1]s) AS list`,
	InList:     `IN (SELECT value FROM json_each($%[1]s))`,
	Version:    `SELECT 'SQLite ' || sqlite_version()`,
	Checks: []sqlqueue.Check{{
		Statement: `SELECT 'the file is damaged: ' || quick_check FROM pragma_quick_check WHERE quick_check <> 'ok' LIMIT 3`,
		Severity:  bus.Problem, Fix: "stop the services, and rebuild the file with the sqlite3 tool's .recover",
	}},
	Poll: 50 * time.Millisecond,
}

const version1 = `CREATE TABLE reprise_schema (
  version INTEGER NOT NULL,
  routes  INTEGER NOT NULL
);
INSERT INTO reprise_schema VALUES (0, 0);
CREATE TABLE reprise_groups (
  name    TEXT PRIMARY KEY,
  ordered INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE reprise_routes (
  queue      TEXT NOT NULL,
  pattern    TEXT NOT NULL,
  group_name TEXT NOT NULL,
  expires    INTEGER NOT NULL,
  PRIMARY KEY (queue, pattern)
) WITHOUT ROWID;
CREATE TABLE reprise_consumers (
  id         INTEGER PRIMARY KEY,
  group_name TEXT NOT NULL,
  expires    INTEGER NOT NULL
);
CREATE TABLE reprise_messages (
  seq      INTEGER PRIMARY KEY AUTOINCREMENT,
  queue    TEXT NOT NULL,
  due      INTEGER NOT NULL,
  lease    INTEGER NOT NULL DEFAULT 4611686018427387904,
  lapses   INTEGER NOT NULL DEFAULT 0,
  trials   INTEGER NOT NULL DEFAULT 0,
  line     INTEGER NOT NULL,
  turn     INTEGER NOT NULL,
  id       BLOB NOT NULL,
  topic    TEXT NOT NULL,
  envelope TEXT NOT NULL,
  metadata BLOB NOT NULL,
  payload  BLOB NOT NULL
);
CREATE INDEX reprise_messages_due ON reprise_messages (queue, due);
CREATE INDEX reprise_messages_line ON reprise_messages (queue, line, turn DESC) WHERE line <> 0;
CREATE TABLE reprise_inbox (
  group_name TEXT NOT NULL,
  id         BLOB NOT NULL,
  expires    INTEGER NOT NULL,
  PRIMARY KEY (group_name, id)
) WITHOUT ROWID;
CREATE INDEX reprise_inbox_expires ON reprise_inbox (expires);
`

// insertStatement adds one row. SQLite ends every index with the seq by itself.
const insertStatement = `INSERT INTO reprise_messages (queue, due, line, turn, id, topic, envelope, metadata, payload)
	VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`
