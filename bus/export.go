package bus

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// exportVersion is the version of the format that [WriteDeadLetter] writes.
	exportVersion = 1
	// maxExportLineBytes bounds one line of an export. Escaping at most doubles a
	// payload, so any payload of 128 MiB fits.
	maxExportLineBytes = 260 << 20
)

// WriteDeadLetter writes a letter as one line of an export, in one call of Write.
// An export is JSON Lines, and keeps every byte; docs/formats.md has the format.
//
// The letter's Native is written if it implements [json.Marshaler].
func WriteDeadLetter(w io.Writer, letter DeadLetter) error {
	if letter.Message == nil {
		return fmt.Errorf("%w dead letter: it has no message", ErrInvalid)
	}
	line, err := formatLetter(letter)
	if err == nil {
		_, err = w.Write(line)
	}
	if err != nil {
		return fmt.Errorf("export dead letter %q: %w", letter.Message.UUID, err)
	}
	return nil
}

// ReadDeadLetters reads an export, one line at a time. An error names its line and
// ends the listing. Bad input matches [ErrInvalid] or [ErrTooLarge].
//
// It does not hold letters to the limits of publishing, which a message from
// another client may have broken.
func ReadDeadLetters(r io.Reader) iter.Seq2[DeadLetter, error] {
	lines := bufio.NewReader(r)
	return func(yield func(DeadLetter, error) bool) {
		for number, more := 1, true; more; number++ {
			line, err := readLine(lines)
			if errors.Is(err, io.EOF) {
				more, err = false, nil
			}
			var letter DeadLetter
			if err == nil {
				if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); len(line) == 0 {
					continue
				}
				if letter, err = parseLetter(line); err != nil {
					err = fmt.Errorf("%w dead letter: %w", ErrInvalid, err)
				}
			}
			if err != nil {
				yield(DeadLetter{}, fmt.Errorf("line %d: %w", number, err))
				return
			}
			if !yield(letter, nil) {
				return
			}
		}
	}
}

// RawNative is a transport's own form of a message, as read from an export. Only
// that transport can interpret it, and exporting it again loses nothing.
type RawNative struct {
	Transport string
	JSON      json.RawMessage
}

// NativeTo implements [Native].
func (n RawNative) NativeTo() string { return n.Transport }

// MarshalJSON returns what the transport wrote.
func (n RawNative) MarshalJSON() ([]byte, error) { return n.JSON.MarshalJSON() }

// An exportLine is a dead letter in version 1 of the format.
type exportLine struct {
	Version        int             `json:"version"`
	ID             *text           `json:"id"`
	Topic          *text           `json:"topic"`
	Group          text            `json:"group,omitempty"`
	Attempts       int             `json:"attempts,omitempty"`
	Error          text            `json:"error,omitempty"`
	FirstFailedAt  time.Time       `json:"first_failed_at,omitzero"`
	DeadAt         time.Time       `json:"dead_at,omitzero"`
	Metadata       map[string]text `json:"metadata,omitempty"`
	BinaryMetadata []exportPair    `json:"binary_metadata,omitempty"` // whose keys JSON cannot spell
	Payload        *text           `json:"payload,omitempty"`
	PayloadJSON    json.RawMessage `json:"payload_json,omitempty"`
	History        []exportFailure `json:"history,omitempty"`
	Native         *exportNative   `json:"native,omitempty"`
}

type exportPair struct {
	Key   text `json:"key"`
	Value text `json:"value"`
}

type exportFailure struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Error   text      `json:"error"`
}

type exportNative struct {
	Transport string          `json:"transport"`
	Value     json.RawMessage `json:"value"`
}

func formatLetter(letter DeadLetter) ([]byte, error) {
	msg := letter.Message
	out := exportLine{
		Version: exportVersion, ID: new(text(msg.UUID)), Topic: new(text(letter.Topic)), Group: text(letter.Group),
		Attempts: letter.Attempts, Error: text(letter.Error),
		FirstFailedAt: letter.FirstFailedAt.UTC(), DeadAt: letter.DeadAt.UTC(), Metadata: map[string]text{},
	}
	for _, key := range slices.Sorted(maps.Keys(msg.Metadata)) {
		if value := text(msg.Metadata[key]); utf8.ValidString(key) {
			out.Metadata[key] = value
		} else {
			out.BinaryMetadata = append(out.BinaryMetadata, exportPair{text(key), value})
		}
	}
	if embeddable(msg.Payload) {
		out.PayloadJSON = json.RawMessage(msg.Payload)
	} else {
		out.Payload = new(text(msg.Payload))
	}
	for _, f := range letter.History {
		out.History = append(out.History, exportFailure{f.Attempt, f.At.UTC(), text(f.Error)})
	}
	if native, ok := letter.Native.(json.Marshaler); ok {
		value, err := native.MarshalJSON()
		if err != nil {
			return nil, fmt.Errorf("its native form: %w", err)
		}
		out.Native = &exportNative{letter.Native.NativeTo(), value}
	}

	line, err := plainJSON(out)
	switch {
	case err != nil:
		return nil, err
	case len(line) > maxExportLineBytes:
		return nil, tooLarge("line", len(line), maxExportLineBytes)
	case !utf8.Valid(line):
		return nil, fmt.Errorf("%w native form: it is not UTF-8", ErrInvalid)
	}
	return line, nil
}

// embeddable reports whether a payload is a JSON object or array that can stand
// in a line exactly as it is.
func embeddable(payload []byte) bool {
	var compact bytes.Buffer
	return len(payload) > 0 && (payload[0] == '{' || payload[0] == '[') && utf8.Valid(payload) &&
		json.Compact(&compact, payload) == nil && compact.Len() == len(payload) &&
		json.Valid(slices.Concat([]byte("["), payload, []byte("]"))) // The line nests it one deeper, and depth has a limit.
}

// plainJSON returns a value as a line of JSON, with <, > and & left alone.
func plainJSON[T any](value T) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

// readLine is ReadBytes with a limit. A Scanner would take quadratic time over a
// long line that comes through a pipe.
func readLine(r *bufio.Reader) ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := r.ReadSlice('\n')
		if size += len(part); size > maxExportLineBytes {
			return nil, fmt.Errorf("it is %w: the limit is %d bytes", ErrTooLarge, maxExportLineBytes)
		}
		if parts = append(parts, bytes.Clone(part)); !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.Join(parts, nil), err
		}
	}
}

func parseLetter(line []byte) (DeadLetter, error) {
	if err := checkVersion(line); err != nil {
		return DeadLetter{}, err
	}
	var in exportLine
	switch err := strictJSON(line, &in); {
	case err != nil:
		return DeadLetter{}, explainJSON(err)
	case in.ID == nil:
		return DeadLetter{}, errors.New(`it has no "id"`)
	case in.Topic == nil:
		return DeadLetter{}, errors.New(`it has no "topic"`)
	case (in.Payload == nil) == (in.PayloadJSON == nil):
		return DeadLetter{}, errors.New(`it must have one of "payload" and "payload_json"`)
	case in.Native != nil && in.Native.Value == nil:
		return DeadLetter{}, errors.New(`"native" has no "value"`)
	}
	return in.letter(), nil
}

// checkVersion reads no more than all versions share, so that a newer one is
// refused for what it is.
func checkVersion(line []byte) error {
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 { // UTF-16 is full of zeros.
		return errors.New("it is not UTF-8 text; save the file as UTF-8")
	}
	var head struct {
		Version int `json:"version"`
	}
	switch err := json.Unmarshal(line, &head); {
	case err != nil:
		return explainJSON(err)
	case head.Version > exportVersion:
		return fmt.Errorf("it has format version %d, and this release reads up to %d; upgrade Reprise", head.Version, exportVersion)
	case head.Version < 1:
		return errors.New(`it has no "version" of 1 or more`)
	}
	return nil
}

func (in exportLine) letter() DeadLetter {
	msg := &Message{UUID: string(*in.ID), Payload: []byte(in.PayloadJSON), Metadata: map[string]string{}}
	if in.Payload != nil {
		msg.Payload = []byte(*in.Payload)
	}
	for key, value := range in.Metadata {
		msg.Metadata[key] = string(value)
	}
	for _, pair := range in.BinaryMetadata {
		msg.Metadata[string(pair.Key)] = string(pair.Value)
	}
	letter := DeadLetter{
		Message: msg, Topic: string(*in.Topic), Group: string(in.Group), Attempts: in.Attempts, Error: string(in.Error),
		FirstFailedAt: in.FirstFailedAt.UTC(), DeadAt: in.DeadAt.UTC(),
	}
	for _, f := range in.History {
		letter.History = append(letter.History, Failure{f.Attempt, f.At.UTC(), string(f.Error)})
	}
	if in.Native != nil {
		letter.Native = RawNative{in.Native.Transport, in.Native.Value}
	}
	return letter
}

// strictJSON refuses unknown members, so that a slip in editing is not silently dropped.
func strictJSON[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// explainJSON words a decoding error in the file's terms instead of Go's.
func explainJSON(err error) error {
	const rule = "each line must be one whole JSON object"
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w at byte %d; %s", err, syntax.Offset, rule)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("it is a JSON %s; %s", mismatch.Value, rule)
		}
		return fmt.Errorf("%q cannot hold a JSON %s", mismatch.Field, mismatch.Value)
	}
	if when, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%q is not a time such as %q", when.Value, "2030-01-31T09:30:00Z")
	}
	return err
}

// A text is any bytes. It is a JSON string if people can read it, and otherwise
// {"base64": "..."}.
type text string

type binaryText struct {
	Base64 []byte `json:"base64"`
}

func (t text) MarshalJSON() ([]byte, error) {
	unreadable := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' }
	if s := string(t); utf8.ValidString(s) && !strings.ContainsFunc(s, unreadable) {
		return plainJSON(s)
	}
	return plainJSON(binaryText{[]byte(t)})
}

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var binary binaryText
	if err := strictJSON(data, &binary); err != nil || binary.Base64 == nil {
		return fmt.Errorf(`%.40s is neither a string nor {"base64": "..."} (a JSON payload goes in "payload_json"): %w`,
			data, cmp.Or(err, errors.New("it is empty")))
	}
	*t = text(binary.Base64)
	return nil
}
