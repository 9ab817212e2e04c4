package routertest

import (
	"context"
	"errors"

	"github.com/reprisebus/reprise/bus"
)

// Call calls one handler directly with a copy of msg, as the given attempt, and
// returns its error, from which [bus.VerdictOf] reads the verdict. It needs no kit.
//
// The handler's [bus.Info] has the group "routertest", and a made-up failure in
// its history for each earlier attempt. A panic is not recovered.
func Call(ctx context.Context, handler bus.Handler, topic string, msg *bus.Message, attempt int) error {
	if attempt < 1 {
		panic("routertest: attempts count from 1")
	}
	info := bus.Info{Topic: topic, Group: "routertest", Attempt: 1}
	for ; info.Attempt < attempt; info.Attempt++ {
		info = info.WithFailure(errors.New("an earlier attempt failed"))
	}
	msg = clone(msg)
	return handler.Call(bus.NewContext(ctx, info, msg), msg)
}
