package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
)

// An event is something that a customer has asked to be told about.
type event struct {
	ID       string `json:"id"` // the same on every attempt, so that a receiver can drop duplicates
	Customer string `json:"customer"`
	Type     string `json:"type"`
}

var events = bus.NewTopic[event]("demo.webhook.event").WithKey(func(e event) string { return e.Customer })

const (
	group       = "demo-webhooks"
	perSecond   = 10        // requests, over all customers
	longestWait = time.Hour // between attempts, whatever a receiver asks for
	retries     = 35        // about a day's worth
)

// A sender posts each event to its customer's endpoint.
type sender struct {
	client    *http.Client
	endpoints map[string]string // by customer
}

func newSender(network http.RoundTripper, endpoints map[string]string) *sender {
	// Following a redirect would turn the POST into a GET, and lose the event.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &sender{&http.Client{Transport: network, CheckRedirect: stay}, endpoints}
}

// register adds the sender's route. It is ordered by customer, which also makes the
// pause: while a receiver is down, its oldest event probes it on the schedule and the
// rest wait, spending no attempts. A circuit breaker would pause every customer.
func (s *sender) register(r *router.Router) {
	router.On(r, group, events, s.send, router.Ordered(), router.Use(
		middleware.Retry(middleware.Exponential(time.Second, 2, longestWait, retries)),
		middleware.RateLimit(rate.NewLimiter(perSecond, 1)),
		middleware.Timeout(10*time.Second),
	))
}

func (s *sender) send(ctx context.Context, e event) error {
	endpoint, ok := s.endpoints[e.Customer]
	if !ok {
		return bus.Permanent(fmt.Errorf("customer %q has no endpoint", e.Customer))
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(bus.MessageFrom(ctx).Payload))
	if err != nil {
		return bus.Permanent(fmt.Errorf("customer %q has an endpoint that is not a URL", e.Customer))
	}
	req.Header.Set("Content-Type", "application/json")

	resp, err := s.client.Do(req)
	if err != nil { // It quotes the URL, which is often the customer's secret, and errors are stored.
		return fmt.Errorf("post to %s: %w", req.URL.Host, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // A connection is reused only once its body is read.
	return verdict(resp)
}

// verdict says what a receiver's answer means for the event.
func verdict(resp *http.Response) error {
	code := resp.StatusCode
	if code/100 == 2 {
		return nil
	}
	err := fmt.Errorf("the receiver answered %s", resp.Status)
	if code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests {
		return bus.Permanent(err)
	}
	if wait := bus.ParseRetryAfter(resp.Header.Get("Retry-After")); wait > 0 {
		return bus.RetryAfter(err, min(wait, longestWait))
	}
	return err
}
