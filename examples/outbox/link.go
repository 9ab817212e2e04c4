package main

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/reprisebus/reprise/bus"
)

var errCut = errors.New("connection refused")

// A link is a way to the broker that the story can cut.
type link struct {
	bus.Transport
	cut atomic.Bool
}

func (*link) String() string { return "the broker" }

func (l *link) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	if l.cut.Load() {
		return errCut
	}
	return l.Transport.Publish(ctx, topic, msgs...)
}

func (l *link) Ping(ctx context.Context) error {
	if l.cut.Load() {
		return errCut
	}
	return l.Transport.Ping(ctx)
}
