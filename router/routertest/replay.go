package routertest

import (
	"fmt"
	"os"
	"testing"

	"github.com/reprisebus/reprise/bus"
)

// LoadDeadLetters reads a file that [bus.WriteDeadLetter] wrote. It fails the test
// if the file is damaged or holds no letter.
func LoadDeadLetters(t testing.TB, path string) (letters []bus.DeadLetter) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatalf("routertest: %v", err)
	}
	defer file.Close()
	for letter, err := range bus.ReadDeadLetters(file) {
		if err != nil {
			t.Fatalf("routertest: %s: %v", path, err)
		}
		letters = append(letters, letter)
	}
	if len(letters) == 0 {
		t.Fatalf("routertest: %s holds no dead letter", path)
	}
	return letters
}

// Replay sends letters as a replay in production would: each to its group alone,
// at attempt 1 and with no history. One with no group was parked, and is routed afresh.
//
// To replay the kit's own dead letters, so that they are no longer listed, use
// Replay on [Kit.Transport].
func (k *Kit) Replay(letters ...bus.DeadLetter) {
	k.t.Helper()
	for _, letter := range letters {
		if letter.Group == "" {
			k.Publish(letter.Topic, letter.Message)
			continue
		}
		k.mustHave(letter.Group)
		k.must(k.wire.sendTo(k.t.Context(), address{letter.Group, letter.Topic}, letter.Message))
		k.wire.timeline.note(fmt.Sprintf("replayed %s %s to %s", letter.Topic, letter.Message.UUID, letter.Group))
	}
}
