package dashboard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/dashboard"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
	"github.com/reprisebus/reprise/transports/memory"
)

var then = time.Date(2030, 1, 31, 9, 30, 0, 0, time.UTC)

// A store counts what the dashboard asks of it. Its listing can be replaced.
type store struct {
	*memory.Transport
	listings, statuses atomic.Int32
	listing            iter.Seq2[bus.DeadLetter, error]
}

func (s *store) DeadLetters(ctx context.Context, group string, filters ...bus.Filter) iter.Seq2[bus.DeadLetter, error] {
	if s.listings.Add(1); s.listing != nil {
		return s.listing
	}
	return s.Transport.DeadLetters(ctx, group, filters...)
}

func (s *store) Status(ctx context.Context, groups ...string) (bus.Status, error) {
	s.statuses.Add(1)
	return s.Transport.Status(ctx, groups...)
}

func newStore(t *testing.T, letters ...bus.DeadLetter) *store {
	s := &store{Transport: memory.New()}
	t.Cleanup(func() { require.NoError(t, s.Close(context.WithoutCancel(t.Context()))) })
	require.NoError(t, s.Declare(t.Context(), bus.Group{Name: "billing", Patterns: []string{"order.*"}}))
	require.NoError(t, s.AddDeadLetters(t.Context(), "billing", letters...))
	return s
}

func (s *store) billing(t *testing.T) bus.GroupStatus {
	status, err := s.Transport.Status(t.Context(), "billing")
	require.NoError(t, err)
	return status.Groups[0]
}

func letter(id, failure, payload string) bus.DeadLetter {
	return bus.DeadLetter{Message: &bus.Message{UUID: id, Payload: []byte(payload)}, Topic: "order.placed", Attempts: 1, Error: failure, DeadAt: then}
}

// ask makes a request in process. The headers are names and values in turn.
func ask(h http.Handler, request string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, nil)
	r.RemoteAddr = "127.0.0.1:1234"
	r.Host = "localhost:7373"
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

type answer struct {
	State, Error, Payload, Format string
	Total, Count, Bytes, Shown    int
	Causes                        []ops.Cause
	Status                        bus.Status
	ReadOnly                      bool `json:"read_only"`
}

func read(t *testing.T, h http.Handler, request string) (a answer) {
	t.Helper()
	w := ask(h, request)
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &a))
	return a
}

func TestItWorksUnderAnyPrefixStrippedOrNot(t *testing.T) {
	h := dashboard.New(newStore(t), dashboard.Options{})
	for _, mounted := range []http.Handler{h, http.StripPrefix("/ops/api", h), http.StripPrefix("/ops/api/", h)} {
		require.Contains(t, ask(mounted, "GET /ops/api/").Body.String(), "<title>Reprise")
		require.Contains(t, ask(mounted, "GET /ops/api/app.js").Header().Get("Content-Type"), "javascript")
		require.Len(t, read(t, mounted, "GET /ops/api/api/status").Status.Groups, 1)
	}
	require.Equal(t, "./bus/", ask(http.StripPrefix("/ops/bus", h), "GET /ops/bus").Header().Get("Location"))
}

func TestViewersShareOneStatusAndOneScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, letter("a", "timeout after 5 s", "first"))
		h := dashboard.New(s, dashboard.Options{})
		require.Equal(t, "none", read(t, h, "GET /api/causes?group=billing").State)
		read(t, h, "POST /api/scan?group=billing")
		require.NoError(t, s.AddDeadLetters(t.Context(), "billing", letter("b", "timeout after 7 s", "")))
		for range 60 {
			for range 5 {
				require.Equal(t, 2, read(t, h, "GET /api/status").Status.Groups[0].Dead)
				require.Equal(t, 1, read(t, h, "GET /api/causes?group=billing").Total)
			}
			time.Sleep(time.Second)
		}
		require.Equal(t, "first", read(t, h, "GET /api/letter?group=billing&id=a&dead_at=2030-01-31T09:30:00Z").Payload)
		require.EqualValues(t, 60, s.statuses.Load())
		require.EqualValues(t, 1, s.listings.Load())
		require.Equal(t, 2, read(t, h, "POST /api/scan?group=billing").Causes[0].Count)
	})
}

func TestAScanShowsItsFirstCausesAtOnceAndKeepsLittle(t *testing.T) {
	const total = 100_000
	s, begun, proceed := newStore(t), make(chan struct{}), make(chan struct{})
	s.listing = func(yield func(bus.DeadLetter, error) bool) {
		payload := strings.Repeat("x", 1024)
		for i := 0; i < total && yield(letter(fmt.Sprint(i), "timeout", payload), nil); i++ {
			if i == 49 {
				close(begun)
				<-proceed
			}
		}
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	h, before := dashboard.New(s, dashboard.Options{}), heap()
	var scanning sync.WaitGroup
	scanning.Go(func() { ask(h, "POST /api/scan?group=billing") })
	<-begun
	partial, joined := read(t, h, "GET /api/causes?group=billing"), read(t, h, "POST /api/scan?group=billing")
	close(proceed)
	scanning.Wait()

	require.Equal(t, "running", partial.State)
	require.Equal(t, 50, partial.Causes[0].Count)
	require.Equal(t, partial, joined)
	require.Less(t, heap()-before, int64(8<<20), "the payloads come to 100 MB")
	require.Equal(t, total, read(t, h, "GET /api/causes?group=billing").Total)
	require.EqualValues(t, 1, s.listings.Load())
}

func TestAListingFinishesAfterItsViewerHasLeft(t *testing.T) {
	h := dashboard.New(newStore(t, letter("a", "x", ""), letter("b", "x", "")), dashboard.Options{})
	gone, leave := context.WithCancel(t.Context())
	leave()
	scan := httptest.NewRequestWithContext(gone, "POST", "http://localhost/api/scan?group=billing", nil)
	scan.RemoteAddr = "127.0.0.1:1234"
	h.ServeHTTP(httptest.NewRecorder(), scan)
	require.Equal(t, 2, read(t, h, "GET /api/causes?group=billing").Total)
}

func TestAChangeTakesOnlyWhatWasChosen(t *testing.T) {
	twin := letter("a", "refused", "twin")
	twin.DeadAt = then.Add(time.Second)
	s := newStore(t, letter("a", "refused", "original"), twin, letter("b", "timeout 1", ""), letter("c", "timeout 2", ""))
	h := dashboard.New(s, dashboard.Options{AllowChanges: true})
	for _, query := range []string{"", "&all=true&limit=-1", "&all=true&limit=x", "&id=a&dead_at=today"} {
		require.Equal(t, http.StatusBadRequest, ask(h, "POST /api/delete?group=billing"+query).Code, query)
	}
	require.Equal(t, http.StatusNotFound, ask(h, "GET /api/delete?group=billing&all=true").Code)
	read(t, h, "POST /api/scan?group=billing")
	require.Equal(t, 1, read(t, h, "POST /api/delete?group=billing&id=a&dead_at=2030-01-31T09:30:01Z").Count)
	require.Equal(t, http.StatusNotFound, ask(h, "GET /api/letter?group=billing&id=a&dead_at=2030-01-31T09:30:01Z").Code)
	require.Equal(t, 1, read(t, h, "POST /api/replay?group=billing&cause=timeout+%23&limit=1").Count)
	require.Equal(t, 1, s.billing(t).Ready)

	var left []string
	for letter, err := range bus.ReadDeadLetters(ask(h, "GET /api/export?group=billing").Body) {
		require.NoError(t, err)
		left = append(left, letter.Message.UUID+":"+string(letter.Message.Payload))
	}
	require.Equal(t, []string{"a:original", "c:"}, left)
}

func TestABrokenListingIsNeverTakenForAWholeOne(t *testing.T) {
	s := newStore(t)
	s.listing = func(yield func(bus.DeadLetter, error) bool) {
		_ = yield(letter("a", "x", strings.Repeat("x", 10_000)), nil) && yield(bus.DeadLetter{}, errors.New("connection lost"))
	}
	h := dashboard.New(s, dashboard.Options{})
	require.Equal(t, "connection lost", read(t, h, "POST /api/scan?group=billing").Error)
	require.PanicsWithValue(t, http.ErrAbortHandler, func() { ask(h, "GET /api/export?group=billing") })
}

func TestHostilePayloadsAreServedAsBoundedData(t *testing.T) {
	const markup = "<script>alert(1)</script>\x1b[2J\u202e"
	h := dashboard.New(newStore(t,
		letter("markup", markup, markup), letter("binary", "x", "\xff\x00"), letter("long", "x", strings.Repeat("€", 100_000)),
	), dashboard.Options{})
	for _, request := range []string{"POST /api/scan?group=billing", "GET /api/letter?group=billing&id=markup", "GET /api/letter?group=%3Cscript%3E&id=a"} {
		w := ask(h, request)
		require.Equal(t, "application/json", w.Header().Get("Content-Type"))
		require.Equal(t, "nosniff", w.Header().Get("X-Content-Type-Options"))
		require.NotContains(t, w.Body.String(), "<")
		require.NotContains(t, w.Body.String(), "\x1b")
	}
	require.Equal(t, markup, read(t, h, "GET /api/letter?group=billing&id=markup").Payload)
	require.Contains(t, read(t, h, "GET /api/letter?group=billing&id=binary").Payload, "ff 00")
	long := read(t, h, "GET /api/letter?group=billing&id=long")
	require.Equal(t, 300_000, long.Bytes)
	require.Equal(t, strings.Repeat("€", 64<<10/3), long.Payload)
	require.Equal(t, "attachment; filename=billing.jsonl", ask(h, "GET /api/export?group=billing").Header().Get("Content-Disposition"))
}

func TestTheDemoRetriesThroughTiersAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		demo, err := dashboard.Demo(ctx)
		require.NoError(t, err)
		h, used := dashboard.New(demo, dashboard.Options{}), map[time.Duration]bool{}
		for range 120 {
			time.Sleep(time.Second)
			for _, tier := range read(t, h, "GET /api/status").Status.Delayed {
				if tier.Count > 0 {
					used[tier.Tier] = true
				}
			}
		}
		require.GreaterOrEqual(t, len(used), 3)
		require.Len(t, read(t, h, "POST /api/scan?group=billing").Causes, 3)
		require.Equal(t, 3, read(t, h, "POST /api/scan?group=(parked)").Total)
		stop()
		synctest.Wait()
		require.ErrorIs(t, demo.Ping(t.Context()), bus.ErrClosed)
	})
}
