package main

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/riverqueue/river/riverdriver/riversqlite"
)

// sqliteFiles is the SQLite backend. Its files are under TMPDIR, which has to be
// on a real disk for a sync to cost what it should.
type sqliteFiles struct{ dir string }

func (*sqliteFiles) name() string { return "sqlite" }

func (f *sqliteFiles) bareClient() contender {
	return f.bare("shared commits; takes 1,000 in a transaction")
}

func (f *sqliteFiles) site(ctx context.Context, r *run) (string, queue, error) {
	return sqlSite(ctx, r, f)
}

// In every row, the file is in WAL mode and every commit is synced. watermill-sql
// has no adapter for SQLite.
func (f *sqliteFiles) rows() []row {
	return slices.Concat([]row{{
		name: "sqlite/consume", title: "consume, empty handler",
		messages: 50_000, work: consuming{}, metric: rate,
		contenders: []contender{reprise(f), f.river(riverWorking), f.bare(bareTaking)},
		targets:    []target{{{rate, 10, peer}}},
	}, {
		name: "sqlite/publish-64", title: "64 goroutines publish singly",
		messages: 20_000, work: publishing{goroutines: 64, batch: 1}, metric: rate,
		contenders: []contender{reprise(f), f.river("Insert, on one connection"), f.bare(bareSharing)},
		targets:    []target{{{rate, 8, peer}}},
	},
		waitingRow("sqlite/waiting", f),
		scheduledRow("sqlite/scheduled", f),
		steadyRow("sqlite/steady", f, time.Minute),
	}, wideRows(f, 30_000), sqlWideRows(f))
}

func (f *sqliteFiles) start(context.Context) (description string, err error) {
	f.dir, err = os.MkdirTemp("", "reprise-bench-")
	return "SQLite, in WAL mode with every commit synced", err
}

func (f *sqliteFiles) stop() { _ = os.RemoveAll(f.dir) } // The system clears what is left.

func (f *sqliteFiles) create(_ context.Context, template string) (*database, error) {
	dir, err := os.MkdirTemp(f.dir, "")
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir, "bench.db")
	if template != "" {
		if err := copyFile(file, template); err != nil {
			return nil, err
		}
	}
	db, err := openSQLite(file)
	return &database{
		name: file, url: "sqlite://" + (&url.URL{Path: file}).EscapedPath(), db: db,
		size: func(context.Context) (int64, error) { return sizeOfFiles(file, file+"-wal") },
		drop: func(context.Context) error { return os.RemoveAll(dir) },
	}, err
}

// openSQLite uses the pragmas of Reprise's writer, on the one connection that River advises.
func openSQLite(file string) (*sql.DB, error) {
	settings := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)", "cache_size(-32768)"},
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: settings.Encode()}).String())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// copyFile syncs the copy, so that writing it back does not fall in a timed part.
func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

func sizeOfFiles(files ...string) (total int64, err error) {
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			return 0, err
		}
		total += info.Size()
	}
	return total, nil
}

// rival gives a contender a connection for each run.
func (f *sqliteFiles) rival(c contender, pending string, open func(context.Context, *sql.DB) (client, error)) contender {
	return c.onSQL(f, pending, func(ctx context.Context, r *run, d *database) (client, error) {
		db, err := openSQLite(d.name)
		if err != nil {
			return nil, err
		}
		r.atEnd(db.Close)
		return open(ctx, db)
	})
}

func (f *sqliteFiles) river(setting string) contender {
	return f.rival(contender{role: peer, name: "river", setting: setting}, riverPending, func(ctx context.Context, db *sql.DB) (client, error) {
		return openRiver(ctx, riversqlite.New(db))
	})
}

func (f *sqliteFiles) bare(setting string) contender {
	return f.rival(contender{role: bare, name: "bare", setting: setting}, "bare", func(ctx context.Context, db *sql.DB) (client, error) {
		_, err := db.ExecContext(ctx, `CREATE TABLE bare (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, payload BLOB NOT NULL, metadata BLOB)`)
		return newBareSQLClient(sqliteTable{db}), err
	})
}

// sqliteTable is database/sql driven by hand. It passes no context to its
// statements, since the driver would start a goroutine to watch each.
type sqliteTable struct{ db *sql.DB }

func (t sqliteTable) insert(ctx context.Context, msgs []message) error {
	return t.transact(ctx, func(tx *sql.Tx) error {
		insert, err := tx.Prepare(`INSERT INTO bare (id, payload, metadata) VALUES (?, ?, ?)`)
		for i := 0; err == nil && i < len(msgs); i++ {
			_, err = insert.Exec(msgs[i].id, msgs[i].payload, packed(msgs[i].metadata))
		}
		return err
	})
}

func (t sqliteTable) take(ctx context.Context, handle handler) (taken int, err error) {
	err = t.transact(ctx, func(tx *sql.Tx) error {
		rows, err := tx.Query(`SELECT id, payload, metadata FROM bare ORDER BY seq LIMIT ?`, bareBatch)
		if err != nil {
			return err
		}
		defer rows.Close()
		for ; rows.Next(); taken++ {
			if err := handleRow(rows.Scan, handle); err != nil {
				return err
			}
		}
		_, err = tx.Exec(`DELETE FROM bare WHERE seq < (SELECT min(seq) FROM bare) + ?`, taken)
		return errors.Join(rows.Err(), err)
	})
	return taken, err
}

func (t sqliteTable) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
