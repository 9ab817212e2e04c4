// Package crashloop checks, for any transport, that a message which kills the
// process ends as a dead letter and takes no other with it. The process that dies
// is a copy of the test binary:
//
//	func init() { crashloop.ServeIfChild() }
//
//	func TestPoison(t *testing.T) { crashloop.Run(t, crashloop.Config{URL: url}) }
package crashloop

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/child"
)

const (
	healthyPerRoute = 10
	patience        = 3 * time.Minute

	// crashesPerPoison is three crashes to raise suspicion and two on trial, and as
	// many again for a transport that counts some of them late.
	crashesPerPoison = 10
)

// Config describes one run.
type Config struct {
	// URL is given to [bus.Open], here and in each child. It leads to an empty store.
	URL string

	// Poisons is how many messages kill the process. The default is one.
	Poisons int
}

// Run publishes poison among healthy messages, and more of those to another
// route. It restarts the consumer, as a supervisor would, until all are settled.
func Run(t *testing.T, cfg Config) {
	t.Helper()
	require.Empty(t, os.Getenv(urlVariable), "the test binary must call crashloop.ServeIfChild")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	transport, err := bus.Open(ctx, cfg.URL)
	require.NoError(t, err)
	defer transport.Close(context.WithoutCancel(ctx))

	l := &loop{t: t, url: cfg.URL, transport: transport, unhandled: map[string]bool{}}
	l.publish(ctx, poisoned, max(cfg.Poisons, 1))
	l.publish(ctx, bystander, 0)

	crashes := 0
	for l.runChild(ctx) {
		crashes++
		require.LessOrEqual(t, crashes, crashesPerPoison*len(l.poisons), "crashes")
	}
	t.Logf("%d crashes", crashes)
	assert.GreaterOrEqual(t, crashes, bus.SuspectAfter, "crashes")
	assert.Equal(t, l.poisons, l.dead(ctx, poisoned), "only poison is a dead letter")
	assert.Empty(t, l.dead(ctx, bystander), "dead letters of the other route")
}

type loop struct {
	t         *testing.T
	url       string
	transport bus.Transport
	poisons   []string        // sorted IDs
	unhandled map[string]bool // the IDs of healthy messages
}

// publish puts the poison near the front, with healthy messages on both sides.
func (l *loop) publish(ctx context.Context, group string, poisons int) {
	var msgs []*bus.Message
	for range healthyPerRoute {
		msg := bus.NewMessage([]byte("healthy"))
		msgs, l.unhandled[msg.UUID] = append(msgs, msg), true
	}
	for range poisons {
		msg := bus.NewMessage([]byte(poison))
		msgs, l.poisons = slices.Insert(msgs, 1, msg), append(l.poisons, msg.UUID)
	}
	slices.Sort(l.poisons)
	require.NoError(l.t, l.transport.Declare(ctx, bus.Group{Name: group, Patterns: []string{group}}))
	require.NoError(l.t, l.transport.Publish(ctx, group, msgs...))
}

// runChild runs one child until it dies, or stops it once everything is settled.
func (l *loop) runChild(ctx context.Context) (crashed bool) {
	t := l.t
	cmd, stop, err := child.Command(ctx, urlVariable, l.url)
	require.NoError(t, err)
	var log bytes.Buffer
	cmd.Stderr = &log
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	handled := make(chan string)
	go func() {
		defer close(handled)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			select {
			case handled <- lines.Text():
			case <-ctx.Done():
			}
		}
	}()
	settled := false
	for running := true; running; {
		var id string
		select {
		case id, running = <-handled:
			delete(l.unhandled, id)
		case <-time.After(200 * time.Millisecond):
			if settled = settled || l.settled(ctx); settled {
				_ = stop.Close() // It may be closed already.
			}
		}
	}

	err = cmd.Wait()
	require.NoError(t, ctx.Err(), "%d healthy messages are unhandled; the child's log:\n%s", len(l.unhandled), &log)
	if !cmd.ProcessState.Exited() {
		return true
	}
	require.NoError(t, err, "the child's log:\n%s", &log)
	require.True(t, settled, "the child stopped by itself; the test binary must call crashloop.ServeIfChild")
	return false
}

// settled reports whether each message has been handled or is a dead letter.
func (l *loop) settled(ctx context.Context) bool {
	dead := slices.Concat(l.dead(ctx, poisoned), l.dead(ctx, bystander))
	for id := range l.unhandled {
		if !slices.Contains(dead, id) {
			return false
		}
	}
	return !slices.ContainsFunc(l.poisons, func(id string) bool { return !slices.Contains(dead, id) })
}

// dead returns the sorted IDs of a group's dead letters. A crash may have stored one twice.
func (l *loop) dead(ctx context.Context, group string) (ids []string) {
	for letter, err := range l.transport.DeadLetters(ctx, group) {
		require.NoError(l.t, err)
		assert.Contains(l.t, letter.Error, "the process died")
		ids = append(ids, letter.Message.UUID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
