package billing_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	billing "github.com/reprisebus/reprise/examples/testing"
	"github.com/reprisebus/reprise/router/routertest"
)

var (
	order   = billing.Order{ID: "A-17", Cents: 1250, Currency: "EUR"}
	errDown = errors.New("connection refused")
)

func TestAnOrderIsRetriedAfter1And2And4Seconds(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		billing.Register(k.Router, k.Transport, &fakeBank{outage: errDown})
		routertest.Publish(k, billing.OrderPlaced, order)
		k.RunUntilIdle()

		attempts := k.Attempts("billing")
		for i, at := range []time.Duration{0, time.Second, 3 * time.Second, 7 * time.Second} {
			require.Equal(t, at, attempts[i].At)
			require.ErrorIs(t, attempts[i].Err, errDown)
		}
		require.Len(t, k.DeadLetters("billing"), 1)
	})
}

func TestAnOrderIsPaidOnceTheBankIsBack(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		bank := &fakeBank{outage: errDown}
		billing.Register(k.Router, k.Transport, bank)
		routertest.Publish(k, billing.OrderPlaced, order)
		k.Advance(2 * time.Second)
		require.Empty(t, k.Published("order.paid"))

		bank.outage = nil
		k.Advance(time.Second)
		require.Equal(t, []billing.Order{order}, routertest.Published(k, billing.OrderPaid))
	})
}

func TestAnOrderIsChargedOnceWhateverGoesWrong(t *testing.T) {
	for name, inject := range map[string]func(*routertest.Kit){
		"a duplicate":            func(k *routertest.Kit) { k.Duplicate("billing", 1) },
		"a crash before the ack": func(k *routertest.Kit) { k.CrashBeforeAck("billing", 1) },
		"failing publishes":      func(k *routertest.Kit) { k.FailPublishes("order.paid", 2, errDown) },
		"a lost confirm":         func(k *routertest.Kit) { k.LoseConfirms("order.paid", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
				bank := &fakeBank{}
				billing.Register(k.Router, k.Transport, bank)
				inject(k)
				routertest.Publish(k, billing.OrderPlaced, order)
				k.RunUntilIdle()

				require.Greater(t, len(k.Attempts("billing")), 1)
				require.Equal(t, map[string]int{"A-17": 1250}, bank.charged)
				require.NotEmpty(t, k.Published("order.paid"))
				for _, paid := range k.Published("order.paid") {
					require.Equal(t, "paid-A-17", paid.Message.UUID)
				}
			})
		})
	}
}

// The file is a dead letter as it is exported, here from before charge knew about "eur".
func TestALowerCaseCurrencyIsCharged(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		bank := &fakeBank{}
		billing.Register(k.Router, k.Transport, bank)
		k.Replay(routertest.LoadDeadLetters(t, "testdata/lower-case-currency.jsonl")...)
		k.RunUntilIdle()

		require.Empty(t, k.DeadLetters("billing"))
		require.Equal(t, map[string]int{"B-204": 4999}, bank.charged)
	})
}

type fakeBank struct {
	outage error

	mu      sync.Mutex
	charged map[string]int // cents, by key
}

func (b *fakeBank) Charge(_ context.Context, key string, cents int, currency string) error {
	if b.outage != nil {
		return b.outage
	}
	if currency != "EUR" {
		return fmt.Errorf("unknown currency %q", currency)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.charged == nil {
		b.charged = map[string]int{}
	}
	b.charged[key] = cents
	return nil
}
