package dashboard

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/memory"
)

// demoTiers is also the demo's retry schedule.
var demoTiers = []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second, 16 * time.Second, 32 * time.Second}

// A service is one of the demo's groups.
type service struct {
	name, pattern, topic string
	workers              int
	work                 time.Duration
	dead                 int      // at the start
	causes               []string // the commonest first; # stands for a number
}

var services = []service{
	{"billing", "order.*", "order.placed", 3, 230 * time.Millisecond, 142, []string{
		"charge order #: payment gateway: status 503", "charge order #: context deadline exceeded", `decode order #: unknown currency "XTS"`,
	}},
	{"email", "account.*", "account.created", 2, 130 * time.Millisecond, 23, []string{
		"send welcome mail to account #: mailbox is full", `render mail #: template has no field "plan"`,
	}},
	{"search-index", "product.*", "product.updated", 1, 85 * time.Millisecond, 0, nil},
	{"shipping", "parcel.*", "parcel.packed", 4, 200 * time.Millisecond, 6, []string{"print label #: carrier rejected the postcode"}},
}

// demo counts its retries by tier, as RabbitMQ would.
type demo struct {
	*memory.Transport

	mu       sync.Mutex
	failures map[string]int // how many more times each message is to fail
	due      map[time.Duration][]time.Time
}

// Demo returns an in-memory transport with made-up traffic: backlogs, retries, dead letters
// and parked messages. Replayed dead letters succeed. It closes itself when ctx ends.
func Demo(ctx context.Context) (bus.Transport, error) {
	d := &demo{Transport: memory.New(), failures: map[string]int{}, due: map[time.Duration][]time.Time{}}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	finish := func() {
		stop()
		running.Wait()
		_ = d.Close(context.WithoutCancel(ctx))
	}
	var errs []error
	for _, s := range services {
		errs = append(errs, d.start(ctx, s, &running))
	}
	for range 3 {
		errs = append(errs, d.AddDeadLetters(ctx, bus.Parked, bus.DeadLetter{
			Message: demoMessage(), Topic: "invoice.due", Error: bus.ErrUnroutable.Error(), DeadAt: time.Now().Add(-time.Hour),
		}))
	}
	if err := errors.Join(errs...); err != nil {
		finish()
		return nil, fmt.Errorf("dashboard: start the demo: %w", err)
	}
	context.AfterFunc(ctx, finish)
	return d, nil
}

func (d *demo) start(ctx context.Context, s service, running *sync.WaitGroup) error {
	for range s.workers {
		consumer, err := d.Consume(ctx, bus.Group{Name: s.name, Patterns: []string{s.pattern}}, bus.ConsumeOptions{Concurrency: 1})
		if err != nil {
			return err
		}
		running.Go(func() { d.consume(ctx, s, consumer) })
	}
	for i := range s.dead {
		letter := bus.DeadLetter{Message: demoMessage(), Topic: s.topic, Attempts: len(demoTiers) + 1}
		at := time.Now().Add(-time.Duration(s.dead-i+1) * 97 * time.Second)
		for n, wait := range append([]time.Duration{0}, demoTiers...) {
			at = at.Add(wait)
			letter.History = append(letter.History, bus.Failure{Attempt: n + 1, At: at, Error: s.cause(letter.Message)})
		}
		if err := d.AddDeadLetters(ctx, s.name, letter); err != nil {
			return err
		}
	}
	running.Go(func() { d.publish(ctx, s) })
	return nil
}

func demoMessage() *bus.Message {
	ref := fmt.Sprint(10000 + rand.N(90000))
	msg := bus.NewMessage(fmt.Appendf(nil, `{"ref":%s,"customer":"cus_%06x","total":{"cents":%d,"currency":"EUR"},"gift":false}`,
		ref, rand.N(1<<24), 500+rand.N(20000)))
	msg.Metadata.Set("ref", ref)
	msg.Metadata.Set("source", "storefront")
	return msg
}

// cause is the same at each attempt.
func (s service) cause(msg *bus.Message) string {
	ref := msg.Metadata.Get("ref")
	digit := int(ref[len(ref)-1] - '0')
	return strings.ReplaceAll(s.causes[digit*digit*len(s.causes)/90], "#", ref)
}

// publish sends in swells that outrun the workers for a while.
func (d *demo) publish(ctx context.Context, s service) {
	for tick := 0.0; pause(ctx, 200*time.Millisecond); tick++ {
		for range int(1.6 + 1.6*math.Sin(tick/20+float64(s.workers)) + 1.2*rand.Float64()) {
			msg := demoMessage()
			if len(s.causes) > 0 && rand.N(6) == 0 {
				d.mu.Lock()
				d.failures[msg.UUID] = 1 + int(1.6*rand.ExpFloat64())
				d.mu.Unlock()
			}
			if d.Publish(ctx, s.topic, msg) != nil {
				return
			}
		}
	}
}

func (d *demo) consume(ctx context.Context, s service, consumer bus.Consumer) {
	for {
		delivery, err := consumer.Next(ctx)
		if err != nil {
			return
		}
		pause(ctx, s.work)
		d.settle(s, delivery)
	}
}

func (d *demo) settle(s service, delivery bus.Delivery) {
	d.mu.Lock()
	defer d.mu.Unlock()
	msg, info := delivery.Message(), delivery.Info()
	left := d.failures[msg.UUID]
	delete(d.failures, msg.UUID)
	if left == 0 {
		delivery.Ack()
		return
	}
	if info = info.WithFailure(errors.New(s.cause(msg))); info.Attempt > len(demoTiers) {
		delivery.DeadLetter(info)
		return
	}
	tier := demoTiers[info.Attempt-1]
	info.Attempt++
	d.failures[msg.UUID], d.due[tier] = left-1, append(d.waiting(tier), time.Now().Add(tier))
	delivery.Retry(tier, info)
}

func (d *demo) waiting(tier time.Duration) []time.Time {
	d.due[tier] = slices.DeleteFunc(d.due[tier], time.Now().After)
	return d.due[tier]
}

// Status implements [bus.Inspector].
func (d *demo) Status(ctx context.Context, groups ...string) (bus.Status, error) {
	status, err := d.Transport.Status(ctx, groups...)
	d.mu.Lock()
	defer d.mu.Unlock()
	status.Delayed = nil
	for _, tier := range demoTiers {
		status.Delayed = append(status.Delayed, bus.Delayed{Name: tier.String(), Tier: tier, Count: len(d.waiting(tier))})
	}
	return status, err
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
