package ops

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/reprisebus/reprise/bus"
)

// Export writes the selected letters as JSON Lines, and returns how many.
func Export(ctx context.Context, t bus.Transport, s Selection, w io.Writer) (n int, err error) {
	buffered := bufio.NewWriter(w)
	for letter, err := range List(ctx, t, s) {
		if err == nil {
			err = bus.WriteDeadLetter(buffered, letter)
		}
		if err != nil {
			return n, err
		}
		n++
	}
	return n, buffered.Flush()
}

// Import adds an export's letters to a group's, and returns how many, also beside an
// error. It reads the file twice, so that a bad line adds nothing. Only headers that are
// too large for the server are found on the way.
func Import(ctx context.Context, t bus.Transport, group string, file io.ReadSeeker, maxPayload int) (added int, err error) {
	if err := checkExport(file, maxPayload); err != nil {
		return 0, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	const most, mostBytes = 500, 16 << 20
	var batch []bus.DeadLetter
	size := 0
	flush := func() error {
		err := t.AddDeadLetters(ctx, group, batch...)
		if err == nil {
			added += len(batch)
		}
		batch, size = nil, 0
		return err
	}
	for letter, err := range bus.ReadDeadLetters(file) {
		if err != nil {
			return added, err
		}
		if batch, size = append(batch, letter), size+len(letter.Message.Payload); len(batch) == most || size > mostBytes {
			if err := flush(); err != nil {
				return added, err
			}
		}
	}
	err = flush()
	return added, err
}

// checkExport reads a file from its start.
func checkExport(file io.ReadSeeker, maxPayload int) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for letter, err := range bus.ReadDeadLetters(file) {
		if err != nil {
			return err
		}
		if err := bus.CheckDeadLetters([]bus.DeadLetter{letter}, maxPayload); err != nil {
			return fmt.Errorf("message %q: %w", letter.Message.UUID, err)
		}
	}
	return nil
}
