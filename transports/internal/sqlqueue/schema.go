package sqlqueue

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Script returns the SQL that brings the schema from a version, which is zero for
// an empty database, to the latest.
func (d Dialect) Script(from int) string {
	var script strings.Builder
	for version := max(from, 0); version < len(d.Migrations); version++ {
		fmt.Fprintf(&script, "%sUPDATE reprise_schema SET version = %d;\n", d.Migrations[version], version+1)
	}
	return script.String()
}

// migrate brings the schema up to date. A current one needs no right to create tables.
func (t *Transport) migrate(ctx context.Context) error {
	var version int
	read := func(conn Conn) error {
		var tables int
		if err := conn.Query(ctx, t.dialect.HasSchema, into(&tables)); err != nil || tables == 0 {
			return err
		}
		if err := conn.Query(ctx, `SELECT version FROM reprise_schema`, into(&version)); err != nil {
			return err
		}
		if known := len(t.dialect.Migrations); version > known {
			return fmt.Errorf("the database has version %d of Reprise's schema, and this program knows only up to %d; upgrade it", version, known)
		}
		return nil
	}
	if err := t.db.Read(ctx, read); err != nil {
		return err
	}
	if t.config.NoMigrate && version == 0 {
		return errors.New("the database has none of Reprise's tables; check the URL, or add migrate=true to create them")
	}
	if t.config.NoMigrate && version < len(t.dialect.Migrations) {
		return fmt.Errorf("the database has the older version %d of Reprise's schema; add migrate=true to the URL to upgrade it", version)
	}
	return t.db.Write(ctx, func(conn Conn) error {
		if version == len(t.dialect.Migrations) { // Find out now if the database is read-only.
			return conn.Query(ctx, `UPDATE reprise_schema SET version = version WHERE version < 0`, nil)
		}
		if t.dialect.LockSchema != "" {
			if err := conn.Query(ctx, t.dialect.LockSchema, nil); err != nil {
				return err
			}
		}
		if err := read(conn); err != nil { // Another process may have got there first.
			return err
		}
		for statement := range strings.SplitSeq(t.dialect.Script(version), ";\n") {
			if statement == "" {
				continue
			}
			if err := conn.Query(ctx, statement, nil); err != nil {
				return fmt.Errorf("migrate the schema from version %d: %w", version, err)
			}
		}
		return nil
	})
}
