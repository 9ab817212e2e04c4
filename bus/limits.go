package bus

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// The limits that all transports share. The payload's is each server's own.
const (
	MaxTopicBytes       = 255 // also for patterns
	MaxGroupBytes       = 128
	MaxIDBytes          = 255
	MaxKeyBytes         = 255 // of an ordering key
	MaxMetadataKeys     = 1000
	MaxMetadataKeyBytes = 255
	MaxMetadataBytes    = 64 << 10 // all keys and values together
	MaxDelay            = 3 * 365 * 24 * time.Hour
	MaxHistory          = 10      // failures kept for a delivery
	MaxErrorBytes       = 1 << 10 // text kept of each failure
)

// CheckPublish reports the first way in which a publish breaks a limit.
// Transports call it before they send anything, with their server's payload
// limit.
func CheckPublish(delay time.Duration, topic string, msgs []*Message, maxPayload int) error {
	if err := CheckTopic(topic); err != nil {
		return err
	}
	if err := CheckDelay(delay); err != nil {
		return err
	}
	for i, msg := range msgs {
		if err := checkMessage(msg, maxPayload); err != nil {
			return fmt.Errorf("publish to %q: message %d of %d: %w", topic, i+1, len(msgs), err)
		}
	}
	return nil
}

// CheckDeadLetters is [CheckPublish] for letters to add. It lets through what a message from
// another program can have: any short text as its topic, and any ID and metadata.
func CheckDeadLetters(letters []DeadLetter, maxPayload int) error {
	for i, letter := range letters {
		err := checkStorable(letter.Message, maxPayload)
		if len(letter.Topic) > MaxTopicBytes {
			err = tooLarge("topic", len(letter.Topic), MaxTopicBytes)
		} else if !utf8.ValidString(letter.Topic) || strings.ContainsRune(letter.Topic, 0) {
			err = fmt.Errorf("%w topic %q: it is not text", ErrInvalid, letter.Topic)
		}
		if err != nil {
			return fmt.Errorf("dead letter %d of %d: %w", i+1, len(letters), err)
		}
	}
	return nil
}

// CheckDelay reports a delay that is longer than [MaxDelay].
func CheckDelay(delay time.Duration) error {
	if delay > MaxDelay {
		return fmt.Errorf("delay is %w: %v, and the limit is %v", ErrTooLarge, delay, MaxDelay)
	}
	return nil
}

// checkStorable reports what no stored message can have, whoever sent it.
func checkStorable(msg *Message, maxPayload int) error {
	switch {
	case msg == nil:
		return fmt.Errorf("%w message: it is nil", ErrInvalid)
	case msg.UUID == "":
		return fmt.Errorf("%w message: it has no ID; make it with bus.NewMessage", ErrInvalid)
	case len(msg.Payload) > maxPayload:
		return tooLarge("payload", len(msg.Payload), maxPayload)
	}
	for key := range msg.Metadata {
		if Reserved(key) {
			return fmt.Errorf("%w metadata key %q: Reprise or a broker acts on that name; choose another", ErrInvalid, key)
		}
	}
	return nil
}

func checkMessage(msg *Message, maxPayload int) error {
	switch err := checkStorable(msg, maxPayload); {
	case err != nil:
		return err
	case len(msg.UUID) > MaxIDBytes:
		return tooLarge("ID", len(msg.UUID), MaxIDBytes)
	case len(KeyOf(msg)) > MaxKeyBytes:
		return tooLarge("ordering key", len(KeyOf(msg)), MaxKeyBytes)
	case len(msg.Metadata) > MaxMetadataKeys:
		return fmt.Errorf("metadata is %w: %d keys, and the limit is %d", ErrTooLarge, len(msg.Metadata), MaxMetadataKeys)
	}
	size := 0
	for key, value := range msg.Metadata {
		switch {
		case len(key) > MaxMetadataKeyBytes:
			return tooLarge("metadata key", len(key), MaxMetadataKeyBytes)
		case key == "" || !utf8.ValidString(key):
			return fmt.Errorf("%w metadata key %q: it must be UTF-8 text and not empty", ErrInvalid, key)
		}
		size += len(key) + len(value)
	}
	if size > MaxMetadataBytes {
		return tooLarge("metadata", size, MaxMetadataBytes)
	}
	return nil
}

// Reserved reports whether Reprise or a broker acts on a header of this name.
// Such a name cannot be published as metadata and is never delivered as metadata.
func Reserved(name string) bool {
	switch name {
	case "CC", "BCC", "x-death", "x-delivery-count", "x-acquired-count", "_watermill_message_uuid":
		return true
	case keyMetadata:
		return false
	}
	return strings.HasPrefix(name, "reprise-") ||
		strings.HasPrefix(name, "x-first-death-") ||
		strings.HasPrefix(name, "x-last-death-")
}

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("%s is %w: %d bytes, and the limit is %d", what, ErrTooLarge, size, limit)
}
