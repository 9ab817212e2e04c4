// Package ledger checks that a transport keeps every message it accepts, whatever breaks.
//
// Publishers write down each message that was accepted. Consumer processes handle the messages,
// fail some, and report back. Faults strike meanwhile, one after another. In the end every accepted
// message must have been handled or be a dead letter.
//
// The consumers are copies of the test binary, whose TestMain must begin with [ServeIfConsumer].
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
	_ "github.com/reprisebus/reprise/transports/all" // A URL may name any transport.
)

const (
	publishers = 4
	consumers  = 2

	// stuckAfter bounds the steps that no loss of messages can hold up.
	stuckAfter = 3 * time.Minute
	pollEvery  = 10 * time.Millisecond
	auditEvery = 5 * time.Second
)

// Config describes a run.
type Config struct {
	// URL is given to [bus.Open], here and in the consumers. It must lead to an empty bus.
	URL string

	// Seed fixes the order of the faults, the pauses between them and the sizes of the batches.
	Seed uint64

	// Messages is the least number to have accepted. Publishing goes on until the last fault is over.
	Messages int

	// Rate limits the messages published in a second. The default is as fast as they are handled.
	Rate int

	// Faults are the kinds of fault. Each strikes once in a round, in shuffled order.
	Faults []Fault

	// Rounds is how often each fault strikes. The default is once.
	Rounds int

	// Patience is how long missing messages are waited for, counted from the last one that turned up.
	// The run then ends, and they are lost. The default is 90 s.
	Patience time.Duration

	// Progress, if set, gets a line about each fault.
	Progress func(line string)

	// MayRefuse lets [Check] pass although Publish returned errors. By default it must wait out every outage.
	MayRefuse bool
}

// A Fault is one way of breaking the bus.
type Fault struct {
	Name string

	// Strike does the damage, and returns once the bus can be expected to work again.
	// The time to recover counts from then.
	Strike func(ctx context.Context, s *Scene) error

	// Mend, if set, is called after the bus has recovered. It undoes damage that the bus has to
	// work in spite of, such as the loss of one node in three.
	Mend func(ctx context.Context) error
}

// A Scene is a run in progress, as a fault sees it.
type Scene struct {
	config    Config
	random    *rand.Rand
	transport bus.Transport
	book      *book
	consumers []*consumer
	abort     context.CancelCauseFunc
}

// ErrMissing ends a run when messages have not turned up after a fault, within [Config.Patience].
var ErrMissing = errors.New("messages are missing")

// Run publishes through the faults and then balances the book. The error says why the run was cut
// short; for what became of the messages, see [Report.Err].
// The report is never nil, and nothing is left running.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	cfg.Rounds, cfg.Patience = cmp.Or(cfg.Rounds, 1), cmp.Or(cfg.Patience, 90*time.Second)
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s := &Scene{config: cfg, random: rand.New(rand.NewPCG(cfg.Seed, 0)), book: newBook(), abort: abort}

	began := time.Now()
	report := &Report{Seed: cfg.Seed}
	err := s.open(ctx)
	if err == nil {
		err = s.play(ctx, report)
	}
	err = errors.Join(err, s.close(ctx))
	report.Took = time.Since(began)
	s.book.balance(report)
	if err != nil {
		return report, fmt.Errorf("ledger: %w", err)
	}
	return report, nil
}

func (s *Scene) open(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	if s.transport, err = bus.Open(ctx, s.config.URL); err != nil {
		return err
	}
	if err := s.transport.Declare(ctx, bus.Group{Name: Group, Patterns: []string{topic}}); err != nil {
		return err
	}
	for range consumers {
		c, err := s.startConsumer()
		if err != nil {
			return err
		}
		s.consumers = append(s.consumers, c)
	}
	return nil
}

func (s *Scene) close(ctx context.Context) error {
	var errs []error
	for _, c := range s.consumers {
		errs = append(errs, c.stop())
	}
	if s.transport != nil {
		errs = append(errs, s.transport.Close(context.WithoutCancel(ctx)))
	}
	return errors.Join(errs...)
}

func (s *Scene) play(ctx context.Context, report *Report) error {
	publishing, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	for i := range uint64(publishers) {
		running.Go(func() { s.publish(publishing, rand.New(rand.NewPCG(s.config.Seed, i+1))) })
	}
	err := s.strikeAll(ctx, report)
	stop()
	running.Wait()

	if err != nil && !errors.Is(err, ErrMissing) {
		return err
	}
	// Also after a loss, those published last get their time, so that they do not count as lost.
	return errors.Join(err, s.settle(ctx))
}

// strikeAll spreads the faults evenly over the messages.
func (s *Scene) strikeAll(ctx context.Context, report *Report) error {
	// The first fault finds everything declared and in use.
	if err := s.catchUp(ctx, cycle, stuckAfter); err != nil {
		return err
	}
	var faults []Fault
	for range s.config.Rounds {
		for _, i := range s.random.Perm(len(s.config.Faults)) {
			faults = append(faults, s.config.Faults[i])
		}
	}
	for i, fault := range faults {
		if err := s.awaitAccepted(ctx, s.config.Messages*(i+1)/(len(faults)+1)); err != nil {
			return err
		}
		if err := s.Pause(ctx, 0, 500*time.Millisecond); err != nil {
			return err
		}
		recovery, err := s.strike(ctx, fault)
		if err != nil {
			return fmt.Errorf("fault %d, %s: %w", i+1, fault.Name, err)
		}
		report.Recoveries = append(report.Recoveries, recovery)
		if s.config.Progress != nil {
			s.config.Progress(fmt.Sprintf("fault %d of %d, %v; %d accepted", i+1, len(faults), recovery, s.book.acceptedSoFar()))
		}
	}
	return s.awaitAccepted(ctx, s.config.Messages)
}

func (s *Scene) strike(ctx context.Context, fault Fault) (Recovery, error) {
	r := Recovery{Fault: fault.Name}
	began := time.Now()
	if err := fault.Strike(ctx, s); err != nil {
		return r, err
	}
	over, issued := time.Now(), s.book.issued()
	r.Lasted = over.Sub(began)

	if err := s.AwaitFlow(ctx); err != nil {
		return r, err
	}
	r.Resumed = time.Since(over)
	// One more cycle has a message of every fate, so that each path is tried after the fault.
	if err := s.catchUp(ctx, issued+cycle, s.config.Patience); err != nil {
		return r, err
	}
	r.CaughtUp = time.Since(over)

	if fault.Mend != nil {
		return r, fault.Mend(ctx)
	}
	return r, nil
}

// Pause waits for a seeded time between least and most.
func (s *Scene) Pause(ctx context.Context, least, most time.Duration) error {
	return sleep(ctx, least+time.Duration(s.random.Int64N(int64(most-least)+1)))
}
