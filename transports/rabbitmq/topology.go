package rabbitmq

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
)

// mendInterval paces the background repair, which takes one part at a time.
const mendInterval = time.Second

// mendTime bounds one repair. A queue on a node that is down can take a minute to answer.
const mendTime = 10 * time.Second

// topology declares the layout as it is needed, and again when some of it has gone.
type topology struct {
	layout layout
	link   *link
	fixed  bool // it may declare nothing

	epoch atomic.Uint64 // a part declared in an earlier epoch is in doubt
	base  part
	tiers [levels][10]part

	mu     sync.Mutex
	groups map[string]*source // all that this transport has declared, by name and patterns
}

// A part is declared as a whole, by one goroutine at a time.
type part struct {
	epoch atomic.Uint64 // zero until it is first needed
	turn  chan struct{}
}

func newTopology(l layout, via *link, fixed bool) *topology {
	tp := &topology{layout: l, link: via, fixed: fixed, groups: map[string]*source{}}
	tp.epoch.Store(1)
	tp.base.turn = make(chan struct{}, 1)
	for _, t := range allTiers() {
		tp.tier(t).turn = make(chan struct{}, 1)
	}
	return tp
}

func (tp *topology) tier(t tier) *part { return &tp.tiers[t.level][t.digit] }

// forget puts everything in doubt, so that it is declared again before its next use.
func (tp *topology) forget() { tp.epoch.Add(1) }

// ensure declares the base and the given tiers, unless they are known to exist.
func (tp *topology) ensure(ctx context.Context, tiers ...tier) error {
	if err := tp.once(ctx, &tp.base, tp.declareBase); err != nil {
		return err
	}
	for _, t := range tiers {
		if err := tp.once(ctx, tp.tier(t), func(ctx context.Context) error { return tp.declareTier(ctx, t) }); err != nil {
			return err
		}
	}
	return nil
}

func (tp *topology) once(ctx context.Context, p *part, declare func(context.Context) error) error {
	if tp.fixed || p.epoch.Load() == tp.epoch.Load() {
		return nil
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return tp.link.explain(ctx.Err())
	}
	epoch := tp.epoch.Load()
	if p.epoch.Load() == epoch {
		return nil
	}
	err := declare(ctx)
	if err == nil {
		p.epoch.Store(epoch)
	}
	return err
}

// declareBase also binds the groups again if an exchange had gone, since it took
// its bindings with it. Publishers wait for that, or some groups would miss messages.
func (tp *topology) declareBase(ctx context.Context) error {
	if len(tp.sources()) > 0 && tp.mendBase(ctx) == nil {
		return nil
	}
	if err := tp.declare(ctx, tp.layout.basePlan()); err != nil {
		return err
	}
	for _, group := range tp.sources() {
		if err := tp.rebind(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// mendBase declares all of the base but its exchanges, and fails if one of those is missing.
// Declaring one that had only just gone would bring it back unnoticed, with no group bound.
func (tp *topology) mendBase(ctx context.Context) error {
	base := tp.layout.basePlan()
	if err := tp.link.withChannel(ctx, base.findExchanges); err != nil {
		return err
	}
	return tp.declare(ctx, plan{queues: base.queues, bindings: base.bindings})
}

func (tp *topology) declareTier(ctx context.Context, t tier) error {
	return tp.declare(ctx, tp.layout.tierPlan(t))
}

func (tp *topology) declareGroup(ctx context.Context, s *source) error {
	if tp.fixed {
		return tp.link.withChannel(ctx, func(ch *amqp.Channel) error {
			return findQueues(ch, append(s.queues(), tp.layout.deadQueue(s.Name))...)
		})
	}
	declare := func() error {
		if err := tp.ensure(ctx); err != nil {
			return err
		}
		return tp.declare(ctx, s.plan, s)
	}
	err := declare()
	if replyCode(err) == amqp.NotFound { // One of our exchanges may have gone.
		tp.forget()
		err = declare()
	}
	if replyCode(err) == amqp.PreconditionFailed && strings.Contains(err.Error(), singleActive) {
		return fmt.Errorf("%w: %w", bus.ErrOrderingChanged, err)
	}
	if err != nil {
		return err
	}
	tp.mu.Lock()
	defer tp.mu.Unlock()
	tp.groups[fmt.Sprint(s.Group)] = s
	return nil
}

func (tp *topology) rebind(ctx context.Context, s *source) error {
	if err := tp.link.withChannel(ctx, s.rebind); replyCode(err) != amqp.NotFound {
		return err
	}
	return nil
}

func (tp *topology) sources() []*source {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return slices.Collect(maps.Values(tp.groups))
}

// drop stops mending a group's bindings.
func (tp *topology) drop(group string) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	maps.DeleteFunc(tp.groups, func(_ string, s *source) bool { return s.Name == group })
}

// deleteTemporary deletes this instance's own queues. They expire if it cannot.
func (tp *topology) deleteTemporary(ctx context.Context) {
	for _, s := range tp.sources() {
		if s.Temporary {
			_ = tp.link.withChannel(ctx, func(ch *amqp.Channel) error {
				_, err := ch.QueueDelete(s.home, false, false, false)
				return err
			})
		}
	}
}

// mend goes round everything in use, until ctx ends. A sender notices a missing
// first hop, but nobody is told about a later hop or a binding.
func (tp *topology) mend(ctx context.Context, report func(error)) {
	if tp.fixed {
		return
	}
	ticker := time.NewTicker(mendInterval)
	defer ticker.Stop()
	for {
		for _, repair := range tp.repairs() {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
			limited, cancel := context.WithTimeout(ctx, mendTime)
			if err := repair(limited); refused(err) {
				report(err)
			}
			cancel()
		}
	}
}

func (tp *topology) repairs() []func(context.Context) error {
	repairs := []func(context.Context) error{func(ctx context.Context) error {
		if err := tp.mendBase(ctx); replyCode(err) != amqp.NotFound {
			return err
		}
		tp.forget()
		return tp.ensure(ctx)
	}}
	for _, t := range allTiers() {
		if tp.tier(t).epoch.Load() != 0 {
			repairs = append(repairs, func(ctx context.Context) error { return tp.declareTier(ctx, t) })
		}
	}
	for _, group := range tp.sources() {
		repairs = append(repairs, func(ctx context.Context) error { return tp.rebind(ctx, group) })
	}
	return repairs
}
