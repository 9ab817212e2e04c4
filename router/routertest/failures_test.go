package routertest_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router/routertest"
)

// mustFail runs a test in a process of its own, and checks that it fails with these words.
func mustFail(t *testing.T, name string, test func(*testing.T, *routertest.Kit), words ...string) {
	const child = "ROUTERTEST_CHILD"
	t.Run(name, func(t *testing.T) {
		if os.Getenv(child) != "" {
			routertest.Run(t, test, quiet)
			return
		}
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		out, _ := cmd.CombinedOutput()
		require.Equal(t, 1, cmd.ProcessState.ExitCode(), "it must fail, without a panic:\n%s", out)
		for _, want := range words {
			require.Contains(t, string(out), want)
		}
		require.Less(t, strings.Count(string(out), "\n"), 70, "a failure must be short enough to read")
	})
}

func runningOne(handler bus.Handler) func(*testing.T, *routertest.Kit) {
	return func(_ *testing.T, k *routertest.Kit) {
		k.Router.Handle("billing", "order", handler)
		k.Publish("order", message("m1"))
		k.RunUntilIdle()
	}
}

func TestARunWithNoEndFailsClearly(t *testing.T) {
	const repeats = `message m1 on "order" has reached group "billing" 10000 times`
	mustFail(t, "snooze", runningOne(returning(bus.Snooze(time.Minute))), repeats, "attempt 1: snoozed, due in 1m0s", "9951 more")
	mustFail(t, "snooze with no delay", runningOne(returning(bus.Snooze(0))), repeats)
	mustFail(t, "snooze for years", runningOne(returning(bus.Snooze(bus.MaxDelay))), "not idle after 100 years")
	mustFail(t, "pause", runningOne(returning(bus.Pause(errDown, time.Second))), repeats, errDown.Error())
	mustFail(t, "retry", runningOne(returning(bus.RetryAfter(errDown, time.Second))), repeats, "is at attempt 10001")
	mustFail(t, "hang", runningOne(func(ctx context.Context, _ *bus.Message) error {
		<-ctx.Done()
		return ctx.Err()
	}), "a handler has not returned after 24h", "billing got order m1")
	mustFail(t, "publish in a circle", func(_ *testing.T, k *routertest.Kit) {
		k.Limits.Deliveries = 100
		k.Router.Handle("echo", "ping", func(ctx context.Context, _ *bus.Message) error {
			return k.Transport.Publish(ctx, "ping", bus.NewMessage(nil))
		})
		k.Publish("ping", message("m1"))
		k.Advance(time.Second)
	}, `not idle after 100 deliveries, the latest on "ping" to group "echo"`)
}

func TestAFailingTestPrintsItsTimeline(t *testing.T) {
	mustFail(t, "error", func(t *testing.T, k *routertest.Kit) {
		runningOne(returning(errDown))(t, k)
		t.Error("not what was wanted")
	}, "published order m1", `attempt 1: dead letter: "the bank is down"`)
}

func TestMistakesInATestFailIt(t *testing.T) {
	loading := func(content string) func(*testing.T, *routertest.Kit) {
		return func(t *testing.T, _ *routertest.Kit) {
			path := filepath.Join(t.TempDir(), "dead.jsonl")
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
			routertest.LoadDeadLetters(t, path)
		}
	}
	mustFail(t, "wiring", runningOne(nil), `the router did not start: group "billing": the handler is nil`)
	mustFail(t, "topic", func(_ *testing.T, k *routertest.Kit) { k.Publish("order", message("m1")) }, "no group takes this topic")
	mustFail(t, "attempts", func(_ *testing.T, k *routertest.Kit) { k.Attempts("nobody") }, `no such group on this router: "nobody"`)
	mustFail(t, "dead letters", func(_ *testing.T, k *routertest.Kit) { k.DeadLetters("nobody") }, `no such group: "nobody"`)
	mustFail(t, "unspent fault", func(_ *testing.T, k *routertest.Kit) { k.Duplicate("nobody", 2) }, `Duplicate("nobody") still had 2 to go`)
	mustFail(t, "backwards", func(_ *testing.T, k *routertest.Kit) { k.Advance(-time.Second) }, "cannot advance by -1s")
	mustFail(t, "empty file", loading("\n"), "dead.jsonl holds no dead letter")
	mustFail(t, "damaged file", loading("\n{"), "dead.jsonl: line 2: invalid dead letter")
}
