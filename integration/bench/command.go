package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// commandRows time the built command from its start to its exit.
func commandRows(b backend, usual int) []row {
	batched := b.bareClient()
	batched.work = publishing{goroutines: 1, batch: 500}
	letters := func(name, title string, work workload) row {
		return wideRow(b, name, title, 3*usual, work, reprise(b), reprise(b).tenth()).with(level)
	}
	return []row{
		wideRow(b, "command-publish", "reprise publish, from JSON Lines", 3*usual, publishCommand{}, reprise(b), batched),
		letters("command-list", "reprise dead list, ten times the letters", listCommand{}),
		letters("command-replay", "reprise dead replay, ten times the letters", replayCommand{}),
	}
}

type publishCommand struct{}

func (publishCommand) do(ctx context.Context, r *run) (sample, error) {
	lines := bytes.Repeat(fmt.Appendf(nil, "%q\n", r.payload[2:]), r.messages)
	s, _, err := r.command(ctx, lines, "publish", topic)
	return s, errors.Join(err, r.expectHeld(ctx))
}

type listCommand struct{}

func (listCommand) do(ctx context.Context, r *run) (sample, error) {
	if err := r.bury(ctx); err != nil {
		return sample{}, err
	}
	s, out, err := r.command(ctx, nil, "dead", "list", group, "--limit", "0")
	if listed := strings.Count(out, idPrefix); err == nil && listed != r.messages {
		err = fmt.Errorf("%d of %d letters were listed", listed, r.messages)
	}
	return s, err
}

type replayCommand struct{}

func (replayCommand) do(ctx context.Context, r *run) (sample, error) {
	if err := r.bury(ctx); err != nil {
		return sample{}, err
	}
	s, _, err := r.command(ctx, nil, "dead", "replay", group, "--all")
	return s, errors.Join(err, r.expectHeld(ctx))
}

// bury stores the run's messages as dead letters.
func (r *run) bury(ctx context.Context) error {
	letters := make([]bus.DeadLetter, r.messages)
	for i := range letters {
		letters[i] = bus.DeadLetter{Message: toWatermill([]message{r.message(i)})[0], Topic: topic, Attempts: 4, Error: errScripted.Error()}
	}
	for batch := range slices.Chunk(letters, 500) {
		if err := r.client.(*repriseClient).transport.AddDeadLetters(ctx, group, batch...); err != nil {
			return err
		}
		r.progress.Add(1)
	}
	return nil
}

func (r *run) command(ctx context.Context, input []byte, args ...string) (sample, string, error) {
	binary, err := r.build(ctx, "github.com/reprisebus/reprise", "./cmd/reprise", "build")
	if err != nil {
		return sample{}, "", err
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env, cmd.Stdin = append(os.Environ(), "REPRISE_URL="+r.client.(*repriseClient).url), bytes.NewReader(input)
	return r.timedProcess(cmd)
}

// build runs "go build" or "go test -c" on a package, the first time that a series needs it.
func (r *run) build(ctx context.Context, module, pkg string, verb ...string) (binary string, err error) {
	r.waiting.Store(true) // A process reports no progress either.
	binary = filepath.Join(r.scratch, filepath.Base(pkg))
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find %s: %w", module, err)
	}
	cmd := exec.CommandContext(ctx, "go", append(verb, "-o", binary, pkg)...)
	cmd.Dir = string(bytes.TrimSpace(dir))
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w: %s", pkg, err, out)
	}
	return binary, nil
}

// timedProcess is timed for a process. Its peak is of resident memory, and its
// allocations are unknown.
func (r *run) timedProcess(cmd *exec.Cmd) (s sample, output string, err error) {
	var out, complaint bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &complaint
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return s, "", err
	}
	// Its rusage would include the memory of this process, which forked it.
	peak := watchPeak(func() uint64 {
		kib, _ := strconv.ParseUint(find(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), `VmHWM:\s+(\d+)`), 10, 64)
		return kib << 10
	})
	if err = cmd.Wait(); err != nil {
		err = fmt.Errorf("%w: %s%.500s", err, &complaint, &out)
	}
	s = r.sampleOf(time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	s.PeakHeap = peak()
	return s, out.String(), err
}

// kitRow times a test that uses the kit, in a process of its own since it needs a testing.T.
func kitRow() row {
	subject := contender{role: subject, name: "reprise", setting: "defaults", open: func(context.Context, *run) (client, queue, error) { return nil, nil, nil }}
	return wideRow(inProcess{}, "kit", "The test kit, ten times the messages, each retried at 1, 2 and 4 s", 20_000, kitTest{}, subject, subject.tenth()).with(level)
}

type kitTest struct{}

func (kitTest) do(ctx context.Context, r *run) (sample, error) {
	binary, err := r.build(ctx, "github.com/reprisebus/reprise/integration", "./bench/kit", "test", "-c")
	if err != nil {
		return sample{}, err
	}
	s, _, err := r.timedProcess(exec.CommandContext(ctx, binary, "-messages", strconv.Itoa(r.messages)))
	return s, err
}
