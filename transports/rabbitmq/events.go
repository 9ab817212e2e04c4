package rabbitmq

import (
	"context"
	"log/slog"

	"github.com/reprisebus/reprise/transports/internal/notify"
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

// events passes events to the log and to the user's hook.
type events struct {
	logger *slog.Logger
	hook   *notify.Hook[Event]
}

func newEvents(cfg Config) *events {
	return &events{cfg.Logger, notify.New(cfg.OnEvent, cfg.Logger)}
}

func (e *events) raise(event Event) {
	e.log(event)
	e.hook.Raise(event)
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
