package nats

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/memo"
)

// tableLife bounds how long a deleted consumer goes unnoticed if its advisory is missed.
const tableLife = 10 * time.Second

// routes knows whether anyone takes a subject. The server does the routing, but
// confirms a message that no consumer wants and then discards it.
//
// A yes may come from the last listing of the consumers. A no needs a fresh one.
type routes struct {
	transport *Transport
	current   atomic.Pointer[table]
	forgotten atomic.Pointer[time.Time] // a table from before then is out of date
	listing   chan struct{}
}

type table struct {
	listed    time.Time // when the listing began
	consumers []*jetstream.ConsumerInfo
	groups    []bus.Group // of each consumer

	mu    sync.Mutex
	taken memo.Topics[bool] // by subject
}

func newRoutes(t *Transport) *routes {
	r := &routes{transport: t, listing: make(chan struct{}, 1)}
	r.forget()
	return r
}

func (r *routes) forget() { r.forgotten.Store(new(time.Now())) }

func (r *routes) watch() error {
	_, err := r.transport.conn.Subscribe(deletionOf(r.transport.layout.mainStream(), "*"), func(*nats.Msg) { r.forget() })
	return err
}

// taken reports whether a consumer takes a subject of the main stream.
func (r *routes) taken(ctx context.Context, subject string) (bool, error) {
	l, now := r.transport.layout, time.Now()
	if known := r.current.Load(); known != nil && now.Sub(known.listed) < tableLife && known.listed.After(*r.forgotten.Load()) && known.takes(l, subject) {
		return true, nil
	}
	fresh, err := r.since(ctx, now)
	return err == nil && fresh.takes(l, subject), err
}

// since returns a table that was listed at the given time or later.
func (r *routes) since(ctx context.Context, when time.Time) (*table, error) {
	select {
	case r.listing <- struct{}{}:
		defer func() { <-r.listing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if known := r.current.Load(); known != nil && !known.listed.Before(when) {
		return known, nil
	}
	var fresh *table
	err := r.transport.persist(ctx, func(ctx context.Context) (err error) {
		fresh, err = r.list(ctx)
		return err
	})
	if err == nil {
		r.current.Store(fresh)
	}
	return fresh, err
}

func (r *routes) list(ctx context.Context) (*table, error) {
	t := r.transport
	fresh := &table{listed: time.Now()}
	stream, err := t.js.Stream(ctx, t.layout.mainStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fresh, t.createStreams(ctx)
	}
	if err != nil {
		return nil, err
	}
	consumers := stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		fresh.consumers, fresh.groups = append(fresh.consumers, info), append(fresh.groups, groupOf(info.Config))
	}
	// A cluster leaves out a consumer that has no leader, but not its name.
	names, count := stream.ConsumerNames(ctx), 0
	for range names.Name() {
		count++
	}
	if err := cmp.Or(consumers.Err(), names.Err(), ctx.Err()); err != nil {
		return nil, err
	}
	if count > len(fresh.consumers) {
		return nil, errElecting
	}
	return fresh, nil
}

func (tb *table) takes(l layout, subject string) bool {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	return tb.taken.Get(subject, func() (taken bool) {
		topic, isTopic := l.topicOf(subject)
		for i, g := range tb.groups {
			if config := tb.consumers[i].Config; isTopic && g.Name != "" {
				taken = taken || g.Takes(topic)
			} else if config.Durable != "" { // Other programs' consumers count too, but not a passing look.
				filters := append(slices.Clip(config.FilterSubjects), config.FilterSubject)
				taken = taken || slices.ContainsFunc(filters, func(filter string) bool { return covers(filter, subject) })
			}
		}
		return taken
	})
}
