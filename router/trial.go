package router

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	// maxCrashes is how many trials a message may end by ending the process.
	maxCrashes = 2
	// trialTime bounds each wait in a trial, since handlers may be waiting for each other.
	trialTime = 10 * time.Second
)

// try runs a suspect alone, or makes it a dead letter if that has ended the
// process often enough. Without a record of the trial it is merely run.
func (rt *route) try(taking, ctx context.Context, s bus.Suspect) {
	leave, err := rt.router.dock.enterAlone(taking, ctx)
	if err != nil {
		s.Release()
		return
	}
	defer leave()

	recording, cancel := context.WithTimeout(ctx, trialTime)
	crashes, err := s.BeginTrial(recording)
	cancel()
	if err != nil {
		rt.router.logger.WarnContext(ctx, "reprise: cannot tell whether a message is crashing the process", "group", rt.group.Name, "error", err)
	} else {
		end := sync.OnceFunc(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTime)
			defer cancel()
			_ = s.EndTrial(ctx) // A record left behind matters only if the message is suspected again.
		})
		defer end()
		// The process may exit under a handler that outlasts the grace period, and that is no crash.
		defer context.AfterFunc(ctx, end)()
	}
	if crashes >= maxCrashes {
		rt.settle(ctx, s, s.Info(), rt.crashedChain)
	} else {
		rt.deliver(ctx, s)
	}
}

// blame stands in for the handler when a message has ended the process often enough.
func blame(context.Context, *bus.Message) error {
	return fmt.Errorf("the process died %d times while it was handling this message alone", maxCrashes)
}

// The dock keeps all of a router's handlers out while a suspect is on trial. One
// on another route could otherwise crash the process and have the suspect blamed.
type dock struct {
	turn    chan struct{} // one trial at a time
	running atomic.Int64
	closed  atomic.Pointer[context.Context] // ends when handlers may run again
}

func newDock() *dock { return &dock{turn: make(chan struct{}, 1)} }

// enter waits out any trial, and counts the caller as running until it leaves.
func (d *dock) enter() {
	for {
		d.running.Add(1)
		closed := d.closed.Load()
		if closed == nil || (*closed).Err() != nil {
			return
		}
		d.running.Add(-1)
		<-(*closed).Done()
	}
}

func (d *dock) leave() { d.running.Add(-1) }

// enterAlone waits for the running handlers, and keeps new ones out.
func (d *dock) enterAlone(taking, ctx context.Context) (leave func(), err error) {
	select {
	case d.turn <- struct{}{}:
	case <-taking.Done():
		return nil, taking.Err()
	}
	closed, open := context.WithTimeout(ctx, 2*trialTime)
	d.closed.Store(&closed)
	for began := time.Now(); d.running.Load() > 0 && time.Since(began) < trialTime && ctx.Err() == nil; {
		time.Sleep(5 * time.Millisecond)
	}
	return func() {
		d.closed.Store(nil)
		open()
		<-d.turn
	}, nil
}
