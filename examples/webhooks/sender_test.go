package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/router/routertest"
)

// A network answers requests with no socket, so that virtual time can pass.
type network func(*http.Request) (*http.Response, error)

func (n network) RoundTrip(req *http.Request) (*http.Response, error) { return n(req) }

func reply(code int, header, value string) (*http.Response, error) {
	w := httptest.NewRecorder()
	if header != "" {
		w.Header().Set(header, value)
	}
	w.WriteHeader(code)
	return w.Result(), nil
}

func accept(*http.Request) (*http.Response, error) { return reply(http.StatusOK, "", "") }

// start registers the sender, and publishes n events, numbered from 1, for each customer.
func start(k *routertest.Kit, net network, n int, customers ...string) {
	newSender(net, endpointsAt("http://receivers.test")).register(k.Router)
	for i := range n {
		for _, customer := range customers {
			routertest.Publish(k, events, event{ID: strconv.Itoa(i + 1), Customer: customer})
		}
	}
}

// sent returns the event's ID and the time of each of a customer's attempts.
func sent(t *testing.T, k *routertest.Kit, customer string) (ids []string, at []time.Duration) {
	t.Helper()
	for _, attempt := range k.Attempts(group) {
		e, err := events.Decode(attempt.Message)
		require.NoError(t, err)
		if e.Customer == customer {
			ids, at = append(ids, e.ID), append(at, attempt.At)
		}
	}
	return ids, at
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for name, tt := range map[string]struct {
		header string
		want   time.Duration
	}{
		"seconds":                    {"90", 90 * time.Second},
		"a date":                     {"Sat, 01 Jan 2000 00:05:00 GMT", 5 * time.Minute},
		"a year, cut to the limit":   {"31536000", longestWait},
		"the past, left to schedule": {"Fri, 31 Dec 1999 00:00:00 GMT", time.Second},
		"nonsense, left to schedule": {"soon", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
				began := time.Now()
				start(k, func(req *http.Request) (*http.Response, error) {
					if time.Since(began) == 0 {
						return reply(http.StatusTooManyRequests, "Retry-After", tt.header)
					}
					return accept(req)
				}, 2, "acme")
				k.RunUntilIdle()

				ids, at := sent(t, k, "acme")
				require.Equal(t, []string{"1", "1", "2"}, ids)
				assert.Equal(t, tt.want, at[1])
			})
		})
	}
}

func TestEachCustomersEventsStayInOrderThroughFailures(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		calls := map[string]*int{"/acme": new(0), "/bolt": new(1)}
		start(k, func(req *http.Request) (*http.Response, error) {
			call := calls[req.URL.Path]
			if *call++; *call%2 == 0 {
				return reply(http.StatusInternalServerError, "", "")
			}
			return accept(req)
		}, 3, "acme", "bolt")
		k.RunUntilIdle()

		acme, _ := sent(t, k, "acme")
		bolt, _ := sent(t, k, "bolt")
		assert.Equal(t, []string{"1", "2", "2", "3", "3"}, acme)
		assert.Equal(t, []string{"1", "1", "2", "2", "3", "3"}, bolt)
	})
}

func TestRequestsKeepToTheRateOverAllCustomers(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		began, requests := time.Now(), make(chan time.Duration, 100)
		start(k, func(req *http.Request) (*http.Response, error) {
			requests <- time.Since(began)
			return accept(req)
		}, 25, customers...)
		k.RunUntilIdle()

		require.Len(t, requests, 100)
		for i := range 100 {
			assert.InDelta(t, float64(i)/perSecond, (<-requests).Seconds(), 0.001)
		}
	})
}

func TestAReceiverThatIsDownPausesItsCustomerAlone(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		down := true
		start(k, func(req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/dune" && down {
				return nil, errors.New("connection refused")
			}
			return accept(req)
		}, 100, "dune", "acme")

		k.Advance(11 * time.Second)
		acme, _ := sent(t, k, "acme")
		assert.Len(t, acme, 100, "the other customer is served at full rate")

		k.Advance(time.Minute)
		probes, _ := sent(t, k, "dune")
		assert.Equal(t, []string{"1", "1", "1", "1", "1", "1", "1"}, probes, "one event probes, ever more rarely")

		down = false
		k.RunUntilIdle()
		dune, _ := sent(t, k, "dune")
		require.Len(t, dune, len(probes)+100)
		for i, id := range dune[len(probes):] {
			assert.Equal(t, strconv.Itoa(i+1), id)
		}
		assert.Empty(t, k.DeadLetters(group))
	})
}

func TestAStoredErrorHasNoPartOfTheEndpointButItsHost(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		start(k, func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") }, 1, "dune")
		k.RunUntilIdle()

		letters := k.DeadLetters(group)
		require.Len(t, letters, 1)
		assert.Contains(t, letters[0].Error, "connection refused")
		assert.NotContains(t, letters[0].Error, "/dune")
	})
}

func TestAReceiverThatNeverAnswersIsGivenUpOnAfterADay(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		start(k, func(req *http.Request) (*http.Response, error) {
			<-req.Context().Done()
			return nil, req.Context().Err()
		}, 1, "dune")
		k.RunUntilIdle()

		letters := k.DeadLetters(group)
		require.Len(t, letters, 1)
		assert.Equal(t, 1+retries, letters[0].Attempts)
		assert.Contains(t, letters[0].Error, "timed out after 10s")
		assert.InDelta(t, 24, k.Elapsed().Hours(), 0.5)
	})
}

func TestWhatNoRetryWillHelpIsADeadLetterAtOnce(t *testing.T) {
	for customer, want := range map[string]string{"acme": "410 Gone", "bolt": "302 Found", "nobody": "has no endpoint"} {
		routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
			start(k, func(req *http.Request) (*http.Response, error) {
				switch req.URL.Path {
				case "/acme":
					return reply(http.StatusGone, "Retry-After", "5")
				case "/bolt":
					return reply(http.StatusFound, "Location", "/login")
				default:
					return accept(req)
				}
			}, 2, customer)
			k.RunUntilIdle()

			ids, _ := sent(t, k, customer)
			assert.Equal(t, []string{"1", "2"}, ids)
			letters := k.DeadLetters(group)
			require.Len(t, letters, 2)
			assert.Contains(t, letters[0].Error, want)
		})
	}
}
