package main

import (
	"context"
	"errors"
	"time"

	"github.com/reprisebus/reprise/bus"
)

type order struct{ Number int }

var orderPlaced = bus.NewTopic[order]("demo.order.placed")

// placeOrders publishes twenty orders a second until ctx ends.
func placeOrders(ctx context.Context, p bus.Publisher) error {
	tick := time.Tick(50 * time.Millisecond)
	for number := 1; ; number++ {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		if err := orderPlaced.Publish(ctx, p, order{number}); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// charge fails every third order once, and every tenth until it is a dead letter.
func charge(ctx context.Context, o order) error {
	switch {
	case o.Number%10 == 0:
		return errors.New("the account is locked")
	case o.Number%3 == 0 && bus.InfoFrom(ctx).Attempt == 1:
		return errors.New("the bank is busy")
	}
	return nil
}
