package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func run(t *testing.T, args ...string) (out, remarks string, code int) {
	t.Setenv("REPRISE_URL", "")
	var stdout, stderr strings.Builder
	a := &app{console: console{in: strings.NewReader(""), out: &stdout, err: &stderr}}
	code = a.run(t.Context(), args)
	return stdout.String(), stderr.String(), code
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for pending := new(app).rootCommand().Commands(); len(pending) > 0; pending = append(pending[1:], pending[0].Commands()...) {
		assert.Contains(t, pending[0].Example, pending[0].CommandPath())
	}
}

func TestAWrongCommandLineExitsWithTwoAndSaysWhy(t *testing.T) {
	for line, want := range map[string]string{
		"statu":                                    "Did you mean this? status",
		"dead lsit":                                "unknown command",
		"dead show billing":                        "reprise dead show GROUP ID",
		"status":                                   "REPRISE_URL",
		"status --url memory://":                   "durable",
		"dead replay billing":                      "--all",
		"parked delete --yes --limit 3":            "--all",
		"dead delete billing --all --limit 0":      "--limit",
		"dead delete billing --older-than -1h":     "negative",
		"dead delete billing --all --error=":       "--error is empty",
		"dead delete billing --all --newer-than 0": "--newer-than is empty or zero",
		"dead replay billing --id=":                "--id is empty",
		"status --url=":                            "--url is empty",
		"schedule":                                 "delays",
		"schedule --delays 1s --quadratic 1s":      "delays",
		"schedule --delays -1s":                    "from 0",
	} {
		_, remarks, code := run(t, strings.Fields(line)...)
		assert.Equal(t, exitMisuse, code, line)
		assert.Contains(t, remarks, want, line)
	}
}

func TestAURLInTheWrongPlaceIsQuotedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{"amqp://me:hunter2@localhost/", "postgres://localhost/db?password=hunter2"} {
		out, remarks, _ := run(t, url)
		assert.Contains(t, remarks, "localhost")
		assert.NotContains(t, out+remarks, "hunter2")
	}
}

func TestAMistypedSQLitePathIsNotCreated(t *testing.T) {
	path := filepath.Join(t.TempDir(), "typo.db")
	out, _, code := run(t, "doctor", "--url", "sqlite://"+path+"?lease=1m")
	assert.Equal(t, exitUnreachable, code)
	assert.Contains(t, out, "typo.db")
	assert.NoFileExists(t, path)
}

func TestAnotherProgramsDatabaseIsLeftAsItIs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.db")
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), "CREATE TABLE customers (name TEXT)")
	require.NoError(t, errors.Join(err, db.Close()))
	before, err := os.ReadFile(path)
	require.NoError(t, err)

	_, remarks, code := run(t, "status", "--url", " sqlite://"+path+"\r\n")
	assert.Equal(t, exitUnreachable, code)
	assert.Contains(t, remarks, "none of Reprise's tables")
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestTheDashboardsTokenStaysOutOfALog(t *testing.T) {
	var log strings.Builder
	(&app{console: console{out: &log}}).announce("http://127.0.0.1:7373/?token=sesame")
	assert.Equal(t, "The dashboard is at http://127.0.0.1:7373/\n", log.String())
}

func TestScheduleShowsDelaysTotalsAndTiers(t *testing.T) {
	out, _, _ := run(t, "schedule", "--exponential", "1.5s", "--multiplier", "3", "--max", "10s", "--retries", "3")
	assert.Equal(t, `RETRY  DELAY  TOTAL  TIERS
1      1.5s   1.5s   1s + 500ms
2      4.5s   6s     4s + 500ms
3      10s    16s    10s
`, out)
}

func TestNoBytesReachTheTerminalAsAnythingButText(t *testing.T) {
	assert.Equal(t, `é\x1b[2J\u009b\u202e\xff\r\n`, plain("é\x1b[2J\u009b\u202e\xff\r\n"))
	rapid.Check(t, func(t *rapid.T) {
		shown := plain(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		require.True(t, utf8.ValidString(shown) && !strings.ContainsFunc(shown, unicode.IsControl), shown)
	})
}

func TestJSONIsSafeForATerminalAndKeepsItsMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + "\u009b\U000e0001"
		var out strings.Builder
		require.NoError(t, printJSON(&console{out: &out}, text))
		require.False(t, strings.ContainsFunc(strings.TrimSpace(out.String()), unicode.IsControl))
		var back string
		require.NoError(t, json.Unmarshal([]byte(out.String()), &back))
		require.Equal(t, text, back)
	})
}

func TestJSONLinesAreReadAsWindowsSavesThem(t *testing.T) {
	for _, text := range []string{"1\n2", "\ufeff1\r\n\r\n2\r\n", "\xff\xfe1\x00\r\x00\n\x002\x00"} {
		lines, err := readJSONLines(strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, [][]byte{[]byte("1"), []byte("2")}, lines)
	}
}
