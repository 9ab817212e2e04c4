// Package dashboard_test drives the dashboard in headless Chromium.
package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/dashboard"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/transports/memory"
)

// A tab waits for what it is asked to find.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	program, err := rig.Chromium()
	require.NoError(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.WindowSize(1280, 1000), chromedp.DisableGPU, chromedp.StartTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	require.NoError(t, chromedp.Do(ctx, chromedp.Navigate(url)))
	return tab{t, ctx}
}

func (b tab) click(selector string) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS(selector))), selector)
}

func (b tab) holds(condition string) bool {
	b.t.Helper()
	met, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("!!("+condition+")"))
	require.NoError(b.t, err, condition)
	return met
}

func (b tab) await(condition string) {
	b.t.Helper()
	for !b.holds(condition) {
		time.Sleep(20 * time.Millisecond)
	}
}

func (b tab) see(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

func TestAnOperatorFindsADeadLetterAndReplaysIt(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'">`
	transport, billing := memory.New(), bus.Group{Name: "billing", Patterns: []string{"order.*"}}
	t.Cleanup(func() { _ = transport.Close(context.WithoutCancel(t.Context())) })
	consumer, err := transport.Consume(t.Context(), billing, bus.ConsumeOptions{Concurrency: 1})
	require.NoError(t, err)
	add := func(id, failure, payload string) {
		require.NoError(t, transport.AddDeadLetters(t.Context(), "billing", bus.DeadLetter{
			Message: &bus.Message{UUID: id, Payload: []byte(payload)}, Topic: "order.placed", Attempts: 2,
			History: []bus.Failure{{Attempt: 1, Error: "connection refused"}, {Attempt: 2, Error: failure}},
		}))
	}
	for i := range 3 {
		add(fmt.Sprint("other-", i), fmt.Sprintf("order %d timed out", i), "{}")
	}
	add("wanted", "card declined "+markup, markup+"\x1b[2J\u202e")

	var scans, polls atomic.Int32
	page := dashboard.New(transport, dashboard.Options{AllowChanges: true, Token: "sesame"})
	server := httptest.NewServer(http.StripPrefix("/ops/bus", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/scan":
			scans.Add(1)
		case "/api/status":
			polls.Add(1)
		}
		page.ServeHTTP(w, r)
	})))
	t.Cleanup(server.Close)
	b := openTab(t, server.URL+"/ops/bus/?token=sesame")

	b.click("a.row")
	b.see(".flush .head small", "4 dead letters")
	b.see(".cause", "order # timed out")
	b.await(`location.search === ''`)

	// A new letter brings an offer, and no rescan.
	add("late", "order 9 timed out", "{}")
	b.see(".stale", "The count is now 5")
	for seen := polls.Load(); polls.Load() == seen; time.Sleep(20 * time.Millisecond) {
		require.NoError(t, b.ctx.Err())
	}
	require.EqualValues(t, 1, scans.Load())
	b.click(".stale button")
	b.see(".flush .head small", "5 dead letters")

	require.NoError(t, chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS("[name=search]"), "declined\r")))
	b.see(".flush .head small", "1 dead letter found")
	b.click(".sample")
	b.see("#letter pre", markup+"U+001B[2JU+202E")
	b.see("#letter .timeline", "connection refused")
	b.see("#letter .timeline", markup)
	b.await(`document.title === 'Reprise' && document.images.length === 1`)

	b.click("#letter .replay")
	b.click("#confirm .go")
	b.see("#toast", "Replayed 1 dead letter.")
	delivery, err := consumer.Next(b.ctx)
	require.NoError(t, err)
	require.Equal(t, "wanted", delivery.Message().UUID)
	delivery.Ack()

	b.see(".flush .empty", "Nothing matches")
	b.click("h1 a")
	b.click("a.row")
	b.see(".flush .head small", "4 dead letters")
	b.click(".flush > .head .delete")
	b.see("#confirm", "Delete 4 dead letters?")
	b.click("#confirm .go")
	b.see(".flush .empty", "No dead letters")
}
