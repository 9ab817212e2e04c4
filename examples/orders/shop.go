package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	toldOrders = 5 // how many orders the timeline follows
	batchSize  = 500
)

type order struct {
	Run    string `json:"run"`
	Number int    `json:"number"`
}

// A shop holds the handlers, and keeps the score of one run.
type shop struct {
	run          string // tells this run's orders from those that an interrupted one left
	size         int
	began        time.Time
	accountFixed atomic.Bool

	givenUp         chan string // the ID of the order that billing gave up on
	tried, finished *tally      // by billing and by email

	mu  sync.Mutex
	out io.Writer
}

func newShop(out io.Writer, size int) *shop {
	return &shop{
		run: rand.Text(), size: size, out: out,
		givenUp: make(chan string, 1), tried: newTally(2 * size), finished: newTally(2 * size),
	}
}

// charge is billing's work. The last of the told orders fails until its account
// is fixed, and two in every thousand fail for a while.
func (s *shop) charge(o order, attempt int) (string, error) {
	switch {
	case o.Number == min(toldOrders, s.size) && !s.accountFixed.Load():
		return "", errors.New("account is locked")
	case o.Number == min(toldOrders, s.size):
	case o.Number%1000 == 2 && attempt < 2, o.Number%1000 == 4 && attempt < 4:
		return "", errors.New("payment gateway timed out")
	}
	return "charged", nil
}

// confirm is email's work. Billing's retries never reach it.
func (s *shop) confirm(order, int) (string, error) { return "confirmation sent", nil }

func (s *shop) handler(work func(o order, attempt int) (string, error)) bus.Handler {
	return func(ctx context.Context, msg *bus.Message) error {
		o, ours := s.read(msg)
		if !ours {
			return nil
		}
		info := bus.InfoFrom(ctx)
		s.tried.mark(info.Group, o.Number)
		result, err := work(o, info.Attempt)
		if err == nil {
			s.narrate(ctx, o, result)
			s.finished.mark(info.Group, o.Number)
		}
		return err
	}
}

func (s *shop) willRetry(ctx context.Context, msg *bus.Message, err error, delay time.Duration) {
	o, _ := s.read(msg)
	s.narrate(ctx, o, fmt.Sprintf("%v; retry in %v", err, delay))
}

func (s *shop) gaveUp(ctx context.Context, msg *bus.Message, err error) {
	o, _ := s.read(msg)
	s.narrate(ctx, o, fmt.Sprintf("%v; giving up", err))
	select {
	case s.givenUp <- msg.UUID:
	default:
	}
}

// orders starts the clock and returns the orders to place, in batches.
func (s *shop) orders() iter.Seq[[]*bus.Message] {
	s.began = time.Now()
	s.say("shop", "places %d orders", s.size)
	return func(yield func([]*bus.Message) bool) {
		for first := 1; first <= s.size; first += batchSize {
			var batch []*bus.Message
			for number := first; number < first+batchSize && number <= s.size; number++ {
				payload, _ := json.Marshal(order{s.run, number}) // A string and an int always encode.
				batch = append(batch, bus.NewMessage(payload))
			}
			if !yield(batch) {
				return
			}
		}
	}
}

func (s *shop) read(msg *bus.Message) (o order, ours bool) {
	err := json.Unmarshal(msg.Payload, &o)
	return o, err == nil && o.Run == s.run
}

func (s *shop) reportRate() {
	if s.size > toldOrders {
		rate := float64(s.size) / time.Since(s.began).Seconds()
		s.say("shop", "both groups have seen every order: %.0f orders a second", rate)
	}
}

func (s *shop) narrate(ctx context.Context, o order, what string) {
	if info := bus.InfoFrom(ctx); o.Number <= toldOrders {
		s.say(info.Group, "order %d, attempt %d: %s", o.Number, info.Attempt, what)
	}
}

func (s *shop) say(who, format string, args ...any) { //nolint:forbidigo // The arguments are fmt's.
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = fmt.Fprintf(s.out, "%5.2fs  %-12s  %s\n", time.Since(s.began).Seconds(), who, fmt.Sprintf(format, args...))
}

// A tally counts each order once for each group, since delivery is at least once.
type tally struct {
	want int
	done chan struct{}

	mu   sync.Mutex
	seen map[mark]bool
}

type mark struct {
	group  string
	number int
}

func newTally(want int) *tally {
	return &tally{want: want, done: make(chan struct{}), seen: map[mark]bool{}}
}

func (t *tally) mark(group string, number int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := (mark{group, number}); !t.seen[m] {
		if t.seen[m] = true; len(t.seen) == t.want {
			close(t.done)
		}
	}
}
