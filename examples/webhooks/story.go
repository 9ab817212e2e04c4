package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
)

var customers = []string{"acme", "bolt", "cogs", "dune"}

func endpointsAt(base string) map[string]string {
	endpoints := map[string]string{}
	for _, customer := range customers {
		endpoints[customer] = base + "/" + customer
	}
	return endpoints
}

// A story publishes two events for each customer, and plays their receivers.
type story struct {
	out   io.Writer
	began time.Time
	done  chan struct{} // closed once nothing is awaited

	mu      sync.Mutex
	calls   map[string]int  // by customer
	awaited map[string]bool // by event ID, since a durable transport may also hold an earlier run's
}

func newStory(out io.Writer) *story {
	return &story{out: out, began: time.Now(), done: make(chan struct{}), calls: map[string]int{}, awaited: map[string]bool{}}
}

// tell publishes the events, and waits until every one has been accepted.
func (s *story) tell(ctx context.Context, p bus.Publisher) error {
	var all []event
	s.mu.Lock()
	for _, kind := range []string{"invoice.sent", "invoice.paid"} {
		for _, customer := range customers {
			e := event{ID: rand.Text(), Customer: customer, Type: kind}
			all, s.awaited[e.ID] = append(all, e), true
		}
	}
	s.mu.Unlock()

	if err := events.Publish(ctx, p, all...); err != nil {
		return err
	}
	select {
	case <-s.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ServeHTTP answers as the event's customer would, and prints what it said.
func (s *story) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var e event
	if err := json.NewDecoder(req.Body).Decode(&e); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	s.calls[e.Customer]++
	code, retryAfter := answer(e.Customer, s.calls[e.Customer])
	said := fmt.Sprint(code, " ", http.StatusText(code))
	if retryAfter != "" {
		w.Header().Set("Retry-After", retryAfter)
		said += ", Retry-After: " + retryAfter
	}
	w.WriteHeader(code)
	fmt.Fprintf(s.out, "%4.1fs  %s  %s  %s\n", time.Since(s.began).Seconds(), e.Customer, e.Type, said)

	if code == http.StatusOK && s.awaited[e.ID] {
		if delete(s.awaited, e.ID); len(s.awaited) == 0 {
			close(s.done)
		}
	}
}

// answer is the plot: acme is well, bolt is busy, cogs is under maintenance, and dune is down.
func answer(customer string, call int) (code int, retryAfter string) {
	switch {
	case customer == "bolt" && call == 1:
		return http.StatusTooManyRequests, "2"
	case customer == "cogs" && call == 1:
		return http.StatusServiceUnavailable, time.Now().Add(3 * time.Second).UTC().Format(http.TimeFormat)
	case customer == "dune" && call <= 2:
		return http.StatusBadGateway, ""
	default:
		return http.StatusOK, ""
	}
}
