package nats

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// streamFrom is the distance, in the stream, beyond which a scan is worth a consumer.
	streamFrom = 16
	// streamWait is how long that may be silent.
	streamWait = time.Second
)

// A letter is a message of the dead stream.
type letter struct {
	*jetstream.RawStreamMsg
	ordinal int // counts the letters of one scan
}

// scan reads the messages that the dead stream has under a subject now.
//
// It asks the stream for the next message, and reads what follows that through a consumer,
// which is many times as fast. Whenever that falters, it asks the stream again.
func (t *Transport) scan(ctx context.Context, subject string) iter.Seq2[letter, error] {
	return func(yield func(letter, error) bool) {
		var last, next *jetstream.RawStreamMsg
		err := t.persist(ctx, func(ctx context.Context) (err error) {
			last, err = t.dead.GetLastMsgForSubject(ctx, subject)
			return err
		})
		from, read := uint64(1), 0
		pass := func(m *jetstream.RawStreamMsg) (more bool) {
			from, read = m.Sequence+1, read+1
			return m.Sequence <= last.Sequence && yield(letter{m, read}, nil) && m.Sequence < last.Sequence
		}
		for err == nil {
			err = t.persist(ctx, func(ctx context.Context) (err error) {
				next, err = t.dead.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
				return err
			})
			if err == nil && (!pass(next) || from+streamFrom < last.Sequence && !t.stream(ctx, subject, from, pass)) {
				return
			}
		}
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			yield(letter{}, err)
		}
	}
}

// stream passes on messages with none left out, until it runs dry or fails. It reports
// whether more are wanted.
func (t *Transport) stream(ctx context.Context, subject string, from uint64, pass func(*jetstream.RawStreamMsg) bool) (more bool) {
	creating, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	consumer, err := t.dead.CreateConsumer(creating, jetstream.ConsumerConfig{
		FilterSubject: subject, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return true
	}
	defer func() {
		ctx, cancel := context.WithTimeout(t.life, streamWait)
		defer cancel()
		_ = t.dead.DeleteConsumer(ctx, consumer.CachedInfo().Name) // It expires anyway.
	}()
	messages, err := consumer.Messages(jetstream.PullMaxBytes(t.pullBytes()))
	if err != nil {
		return true
	}
	defer messages.Stop()
	for count, pending := uint64(1), consumer.CachedInfo().NumPending; pending > 0 && ctx.Err() == nil; count++ {
		m, err := messages.Next(jetstream.NextMaxWait(streamWait))
		if err != nil {
			break
		}
		meta, err := m.Metadata()
		if err != nil || meta.Sequence.Consumer != count {
			break
		}
		if pending = meta.NumPending; !pass(&jetstream.RawStreamMsg{Sequence: meta.Sequence.Stream, Time: meta.Timestamp, Header: m.Headers(), Data: m.Data()}) {
			return false
		}
	}
	return true
}
