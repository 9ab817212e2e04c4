//go:build soak

package sql_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/ledger"
)

func TestSoakNoneOfAMillionIsLostOnSQLite(t *testing.T)   { ledger.Soak(t, sqliteUnderFaults(t)) }
func TestSoakNoneOfAMillionIsLostOnPostgres(t *testing.T) { ledger.Soak(t, postgresUnderFaults(t)) }
