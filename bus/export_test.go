package bus_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprisebus/reprise/bus"
)

// exportedLine has every member of version 1, which must stay readable for good.
const exportedLine = `{"version":1,"id":"m1","topic":"order.placed","group":"billing","attempts":2,"error":"a < b",` +
	`"first_failed_at":"2030-01-31T09:30:00Z","dead_at":"2030-01-31T09:30:01.5Z","metadata":{"city":"Zürich","sum":{"base64":"/wA="}},` +
	`"binary_metadata":[{"key":{"base64":"/w=="},"value":"v"}],"payload_json":{"n":12345678901234567890,"a":"<&>"},` +
	`"history":[{"attempt":1,"at":"2030-01-31T09:30:00Z","error":"down"}],"native":{"transport":"rabbitmq","value":{"priority":3}}}` + "\n"

func readExport(r io.Reader) (letters []bus.DeadLetter, err error) {
	for letter, err := range bus.ReadDeadLetters(r) {
		if err != nil {
			return letters, err
		}
		letters = append(letters, letter)
	}
	return letters, nil
}

func export(t require.TestingT, letters ...bus.DeadLetter) string {
	var file strings.Builder
	for _, letter := range letters {
		require.NoError(t, bus.WriteDeadLetter(&file, letter))
	}
	return file.String()
}

func mustReadExport(t require.TestingT, file string) []bus.DeadLetter {
	letters, err := readExport(strings.NewReader(file))
	require.NoError(t, err)
	return letters
}

func TestExportVersion1ReadsAndWritesAsDocumented(t *testing.T) {
	first := time.Date(2030, 1, 31, 9, 30, 0, 0, time.UTC)
	letter := bus.DeadLetter{
		Message: &bus.Message{
			UUID: "m1", Payload: []byte(`{"n":12345678901234567890,"a":"<&>"}`),
			Metadata: map[string]string{"city": "Zürich", "sum": "\xff\x00", "\xff": "v"},
		},
		Topic: "order.placed", Group: "billing", Attempts: 2, Error: "a < b",
		FirstFailedAt: first, DeadAt: first.Add(1500 * time.Millisecond),
		History: []bus.Failure{{Attempt: 1, At: first, Error: "down"}},
		Native:  bus.RawNative{Transport: "rabbitmq", JSON: json.RawMessage(`{"priority":3}`)},
	}
	require.Equal(t, exportedLine, export(t, letter))
	require.Equal(t, []bus.DeadLetter{letter}, mustReadExport(t, exportedLine))
}

func TestExportKeepsPayloadsReadableAndExact(t *testing.T) {
	deepest := strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)
	for payload, member := range map[string]string{
		``:                   `"payload":""`,
		`null`:               `"payload":"null"`,
		`{"base64":"AA=="}`:  `"payload_json":{"base64":"AA=="}`,
		"[\"\u2028\",1.0e0]": "\"payload_json\":[\"\u2028\",1.0e0]",
		`[1],[2]`:            `"payload":"[1],[2]"`,
		"{\"a\": 1}\n":       `"payload":"{\"a\": 1}\n"`,
		"<p>grüß</p>":        `"payload":"<p>grüß</p>"`,
		"[\"\xff\"]":         `"payload":{"base64":"WyL/Il0="}`,
		"\x00\x00\x00":       `"payload":{"base64":"AAAA"}`,
		deepest:              `"payload":"[[[`,
	} {
		line := export(t, bus.DeadLetter{Message: bus.NewMessage([]byte(payload))})
		require.Contains(t, line, member)
		require.Equal(t, payload, string(mustReadExport(t, line)[0].Message.Payload))
	}
}

func TestExportLosesNothing(t *testing.T) {
	anything := rapid.OneOf(
		rapid.String(),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }),
		rapid.StringMatching(` ?\{"[a-z<é\x{2028}]*": ?(null|-?[1-9]{1,25}|\[\]|"\\u00e9")\}\n?`),
	)
	moment := rapid.Map(rapid.Int64(), func(n int64) time.Time { return time.Unix(0, n).UTC() })
	letter := rapid.Custom(func(t *rapid.T) bus.DeadLetter {
		letter := bus.DeadLetter{
			Message: &bus.Message{
				UUID: anything.Draw(t, "id"), Payload: []byte(anything.Draw(t, "payload")),
				Metadata: rapid.MapOf(anything, anything).Draw(t, "metadata"),
			},
			Topic: anything.Draw(t, "topic"), Group: anything.Draw(t, "group"), Error: anything.Draw(t, "error"),
			Attempts: rapid.Int().Draw(t, "attempts"), FirstFailedAt: moment.Draw(t, "first"), DeadAt: moment.Draw(t, "dead"),
		}
		for i := range rapid.IntRange(0, 3).Draw(t, "failures") {
			letter.History = append(letter.History, bus.Failure{Attempt: i, At: moment.Draw(t, "at"), Error: anything.Draw(t, "failure")})
		}
		return letter
	})
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.SliceOfN(letter, 1, 3).Draw(t, "letters")
		file := export(t, letters...)
		require.Equal(t, len(letters), strings.Count(file, "\n"))
		require.Equal(t, letters, mustReadExport(t, file))
	})
}

type opaqueNative struct{}

func (opaqueNative) NativeTo() string { return "opaque" }

func TestExportLeavesOutANativeFormThatIsNotJSON(t *testing.T) {
	require.NotContains(t, export(t, bus.DeadLetter{Message: bus.NewMessage(nil), Native: opaqueNative{}}), "native")
}

func TestExportWritesNothingThatItCouldNotRead(t *testing.T) {
	for _, letter := range []bus.DeadLetter{
		{},
		{Message: bus.NewMessage(nil), Native: bus.RawNative{JSON: json.RawMessage(`{`)}},
		{Message: bus.NewMessage(nil), Native: bus.RawNative{JSON: json.RawMessage("\"\xff\"")}},
	} {
		var file bytes.Buffer
		require.Error(t, bus.WriteDeadLetter(&file, letter))
		require.Empty(t, file.String())
	}
}

func TestExportReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := exportedLine + exportedLine
	for name, file := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"joined with BOMs": "\uFEFF" + exportedLine + "\uFEFF" + exportedLine,
		"blank lines":      "\n" + exportedLine + " \t\r\n\n" + exportedLine + "\n",
		"no final newline": strings.TrimSuffix(clean, "\n"),
	} {
		require.Equal(t, clean, export(t, mustReadExport(t, file)...), name)
	}
	require.Empty(t, mustReadExport(t, ""))
}

func TestExportErrorsNameTheLineAndTheCause(t *testing.T) {
	const start = `{"version":1,"id":"a","topic":"t",`
	for line, cause := range map[string]string{
		`{"version":2,"id":7,"new":true}`:        "format version 2, and this release reads up to 1; upgrade",
		`{"id":"a"}`:                             `no "version"`,
		`{"version":1}`:                          `no "id"`,
		`{"version":1,"id":"a"}`:                 `no "topic"`,
		`[]`:                                     "it is a JSON array",
		`{`:                                      "one whole JSON object",
		"\xff\xfe{\x00":                          "save the file as UTF-8",
		start + `"payload":""}{}`:                "at byte 48",
		start + `"group":"g"}`:                   `one of "payload" and "payload_json"`,
		start + `"payload":"","payload_json":1}`: `one of "payload" and "payload_json"`,
		start + `"body":""}`:                     `unknown field "body"`,
		start + `"payload":{"a":1}}`:             `goes in "payload_json"`,
		start + `"payload":{"base64":"!"}}`:      "illegal base64",
		start + `"metadata":{"n":1}}`:            `"metadata" cannot hold a JSON number`,
		start + `"dead_at":"Monday"}`:            `"Monday" is not a time`,
		start + `"payload":"","native":{}}`:      `"native" has no "value"`,
	} {
		letters, err := readExport(strings.NewReader(exportedLine + "\n" + line + "\n" + exportedLine))
		require.Len(t, letters, 1, line)
		require.ErrorIs(t, err, bus.ErrInvalid, line)
		require.ErrorContains(t, err, "line 3: ", line)
		require.ErrorContains(t, err, cause, line)
	}
}

func TestExportIsReadAsItArrives(t *testing.T) {
	broken := errors.New("the pipe broke")
	letters, err := readExport(io.MultiReader(strings.NewReader(exportedLine+`{"vers`), iotest.ErrReader(broken)))
	require.Len(t, letters, 1)
	require.ErrorIs(t, err, broken)
}

type endlessLine struct{}

func (endlessLine) Read(p []byte) (int, error) { return len(p), nil }

func TestExportRefusesAnEndlessLine(t *testing.T) {
	_, err := readExport(endlessLine{})
	require.ErrorIs(t, err, bus.ErrTooLarge)
}

func FuzzReadDeadLetters(f *testing.F) {
	f.Add(exportedLine)
	f.Add("\uFEFF" + `{"version":1,"id":"","topic":{"base64":"/w=="},"payload_json": [1, 2]}` + "\r\n\n{")
	f.Fuzz(func(t *testing.T, file string) {
		letters, err := readExport(strings.NewReader(file))
		if err != nil {
			require.ErrorIs(t, err, bus.ErrInvalid)
		}
		once := export(t, letters...)
		again := mustReadExport(t, once)
		require.Equal(t, once, export(t, again...))
		for i, letter := range letters {
			require.True(t, letter.Message.Equals(again[i].Message))
		}
	})
}

func ExampleWriteDeadLetter() {
	msg := &bus.Message{UUID: "order-7", Payload: []byte(`{"cents":0}`)}
	letter := bus.DeadLetter{Message: msg, Topic: "order.placed", Group: "billing", Attempts: 4, Error: "declined"}
	if err := bus.WriteDeadLetter(os.Stdout, letter); err != nil {
		fmt.Println(err)
	}
	// Output: {"version":1,"id":"order-7","topic":"order.placed","group":"billing","attempts":4,"error":"declined","payload_json":{"cents":0}}
}

func ExampleReadDeadLetters() {
	file := `{"version":1,"id":"order-7","topic":"order.placed","payload":"hello"}
{"version":1,"topic":"order.placed","payload":"hello"}`
	for letter, err := range bus.ReadDeadLetters(strings.NewReader(file)) {
		if err != nil {
			fmt.Println(err)
			break
		}
		fmt.Println(letter.Message.UUID, string(letter.Message.Payload))
	}
	// Output:
	// order-7 hello
	// line 2: invalid dead letter: it has no "id"
}
