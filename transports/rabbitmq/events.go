package rabbitmq

import (
	"context"
	"log/slog"
)

// An EventKind says what an [Event] is about.
type EventKind string

// The kinds of event.
const (
	ConnectionLost      EventKind = "connection lost"
	ConnectFailed       EventKind = "connect failed"
	ConnectionRestored  EventKind = "connection restored"
	ConnectionBlocked   EventKind = "connection blocked" // by a memory or disk alarm
	ConnectionUnblocked EventKind = "connection unblocked"
	SendFailed          EventKind = "send failed"          // a publish, or the storing of a retry or dead letter
	ConsumerInterrupted EventKind = "consumer interrupted" // by the broker, as when its queue is deleted; it starts again
)

// An Event is news of the transport's dealings with the broker.
type Event struct {
	Kind       EventKind
	Endpoint   string // the node and virtual host, as a URL without credentials
	Connection string // "publishing" or "consuming"
	Group      string // for ConsumerInterrupted

	// Failures counts failures in a row: of the connection, with its loss as the
	// first, or of sends. For ConnectionRestored it is how many there were.
	Failures int
	Err      error
}

const eventBacklog = 1024

// events passes events to the log and to the user's hook, which can neither
// delay nor crash the transport.
type events struct {
	logger  *slog.Logger
	hook    func(Event)
	backlog chan Event
}

func newEvents(cfg Config) *events {
	return &events{logger: cfg.Logger, hook: cfg.OnEvent, backlog: make(chan Event, eventBacklog)}
}

func (e *events) raise(event Event) {
	e.log(event)
	if e.hook == nil {
		return
	}
	select {
	case e.backlog <- event:
	default:
	}
}

// log thins a run of failures out to the 1st, 2nd, 4th and so on. A failed
// publish is its caller's to report.
func (e *events) log(event Event) {
	attrs := []slog.Attr{slog.String("endpoint", event.Endpoint), slog.String("connection", event.Connection)}
	if event.Group != "" {
		attrs = append(attrs, slog.String("group", event.Group))
	}
	level := slog.LevelInfo
	if event.Err != nil {
		if event.Kind == SendFailed || event.Failures&(event.Failures-1) != 0 {
			return
		}
		level = slog.LevelWarn
		attrs = append(attrs, slog.Int("failures", event.Failures), slog.String("error", event.Err.Error()))
	}
	e.logger.LogAttrs(context.Background(), level, "reprise: rabbitmq: "+string(event.Kind), attrs...)
}

// deliver calls the hook until ctx ends.
func (e *events) deliver(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case event := <-e.backlog:
			e.call(event)
		case <-ctx.Done():
		}
	}
}

func (e *events) call(event Event) {
	defer func() {
		if value := recover(); value != nil {
			e.logger.Error("reprise: rabbitmq: the OnEvent hook panicked", "panic", value)
		}
	}()
	e.hook(event)
}
