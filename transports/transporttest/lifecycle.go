package transporttest

import (
	"context"
	"crypto/rand"
	"regexp"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// lifecycle checks Open and Close.
type lifecycle struct{}

func (lifecycle) OpenFailsAtOnceOnABadURL(t *scene) {
	if len(t.config.BadURLs) == 0 {
		t.Skip("the config gives no bad URL")
	}
	for _, url := range t.config.BadURLs {
		assert.False(t, t.failToOpen(url, patience/4), "Open kept trying %s", url)
	}
}

func (lifecycle) OpenFailsAtOnceOnBadCredentials(t *scene) {
	if t.config.BadCredentialsURL == "" {
		t.Skip("the config gives no URL with bad credentials")
	}
	assert.False(t, t.failToOpen(t.config.BadCredentialsURL, patience/4), "Open kept trying")
}

func (lifecycle) OpenWaitsForAServerUntilItsContextEnds(t *scene) {
	if t.config.UnreachableURL == "" {
		t.Skip("the config gives no unreachable URL")
	}
	assert.True(t, t.failToOpen(t.config.UnreachableURL, 2*silence), "Open gave up early")
	assert.NoError(t, t.ctx.Err(), "Open outlasted its context")
}

var passwordIn = regexp.MustCompile(`://[^:/@]*:(.+)@`)

// failToOpen expects an error that keeps the password to itself, and reports
// whether Open used up its time.
func (t *scene) failToOpen(url string, limit time.Duration) (waited bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	ctx, cancel := context.WithDeadline(t.ctx, deadline)
	defer cancel()
	client, err := bus.Open(ctx, url)
	if err == nil {
		t.closeAtEnd(client.Close)
		t.Fatalf("Open accepted %s", url)
	}
	if password := passwordIn.FindStringSubmatch(url); password != nil {
		assert.NotContains(t, err.Error(), password[1])
	}
	return !time.Now().Before(deadline)
}

func (lifecycle) EveryCallAfterCloseFailsWithErrClosed(t *scene) {
	group := bus.Group{Name: billing, Patterns: []string{placed}}
	t.declare(billing, placed)
	require.NoError(t, t.client.Close(t.ctx))

	assert.ErrorIs(t, t.client.Publish(t.ctx, placed, order()), bus.ErrClosed)
	assert.ErrorIs(t, t.client.PublishAfter(t.ctx, time.Second, placed, order()), bus.ErrClosed)
	assert.ErrorIs(t, t.client.Declare(t.ctx, group), bus.ErrClosed)
	_, err := t.client.Consume(t.ctx, group, bus.ConsumeOptions{Concurrency: 1})
	assert.ErrorIs(t, err, bus.ErrClosed)
	t.expectLetterOperationsToFail(billing, bus.ErrClosed)
}

func (lifecycle) ASecondCloseIsHarmless(t *scene) {
	consumer := t.consume(billing, placed)
	concurrent := make(chan error, 1)
	go func() { concurrent <- t.client.Close(t.ctx) }()

	assert.NoError(t, t.client.Close(t.ctx))
	assert.NoError(t, await(t, "the other Close", concurrent))
	assert.NoError(t, t.client.Close(t.ctx))
	assert.NoError(t, consumer.Close(t.ctx))
}

func (lifecycle) CloseClosesTheConsumers(t *scene) {
	waiting := t.waitInNext(t.consume(billing, placed))
	time.Sleep(silence)
	require.NoError(t, t.client.Close(t.ctx))

	assert.ErrorIs(t, await(t, "Next to return", waiting), bus.ErrClosed)
}

func (lifecycle) CloseFinishesTheVerbsAlreadyCalledAndReleasesTheRest(t *scene) {
	if !t.config.Durable {
		t.Skip("nothing outlasts the Close of a transport that is not durable")
	}
	consumer := t.consume(billing, placed)
	t.publish(placed, orders(4)...)
	acked, retried, dead, held := t.next(consumer), t.next(consumer), t.next(consumer), t.next(consumer)
	acked.Ack()
	retried.Retry(never, retried.Info())
	dead.DeadLetter(dead.Info().WithFailure(errDeclined))
	t.restart()

	assert.Equal(t, []string{dead.Message().UUID}, letterIDs(t.list(billing)))
	bills := t.serve(billing, placed, succeed)
	t.expectSame(held.Message(), bills.next().msg)
	t.expectNoCalls(bills)
}

// A goroutine inherits the profiler labels of the one that started it, which
// tells this client's goroutines from those of the tests running beside it.
func (lifecycle) NoGoroutineOutlivesClose(t *scene) {
	label, open := rand.Text(), t.config.NewStore(t.TB)
	pprof.Do(t.ctx, pprof.Labels("transporttest", label), func(context.Context) {
		t.open = open
		t.client = t.connect()
		t.bury(placed, errDeclined, orders(2)...)
		t.replay(billing, bus.All())
		t.publishAfter(never, placed, order())
		consumer := t.consume(billing, placed)
		retried, _ := t.next(consumer), t.next(consumer)
		retried.Retry(never, retried.Info())
		require.NoError(t, t.client.Close(t.ctx))
	})

	// A goroutine that Close waited for may still be on its way out.
	for len(t.goroutines(label)) > 0 && t.ctx.Err() == nil {
		time.Sleep(silence)
	}
	assert.Empty(t, t.goroutines(label))
}

// goroutines returns the stacks of the goroutines that carry a profiler label.
func (t *scene) goroutines(label string) (stacks []string) {
	t.Helper()
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, label) {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func (lifecycle) PingSucceedsUntilClose(t *scene) {
	require.NoError(t, t.client.Ping(t.ctx))
	require.NoError(t, t.client.Close(t.ctx))
	require.ErrorIs(t, t.client.Ping(t.ctx), bus.ErrClosed)
}
