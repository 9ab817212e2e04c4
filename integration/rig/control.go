package rig

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Ctl runs rabbitmqctl against the node and returns its output. A call costs about a second of
// CPU, against milliseconds for the other methods.
func (r *Rabbit) Ctl(ctx context.Context, args ...string) (string, error) {
	return r.tool(ctx, "rabbitmqctl", args)
}

// QueuesCtl is Ctl for rabbitmq-queues.
func (r *Rabbit) QueuesCtl(ctx context.Context, args ...string) (string, error) {
	return r.tool(ctx, "rabbitmq-queues", args)
}

func (r *Rabbit) tool(ctx context.Context, name string, args []string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(r.cluster.release.sbin, name), args...)
	cmd.Env = r.env()
	out, err := output(cmd)
	if err != nil {
		return "", fmt.Errorf("rig: on %s: %w", r.name, err)
	}
	return out, nil
}

// SetMemoryAlarm raises or clears the node's memory alarm, which blocks connections that publish.
func (r *Rabbit) SetMemoryAlarm(ctx context.Context, on bool) error {
	change := "rabbit_alarm:clear_alarm({resource_limit, memory, node()})"
	if on {
		change = "rabbit_alarm:set_alarm({{resource_limit, memory, node()}, []})"
	}
	// The change is asynchronous; a call to the same process returns only once it has been made.
	return r.do(ctx, change+", rabbit_alarm:get_alarms()")
}

// SyncDeclarations writes the node's registry of quorum queues to disk. The broker does that
// up to 500 ms late, and a queue whose node is killed in between does not come back.
func (r *Rabbit) SyncDeclarations(ctx context.Context) error {
	return r.do(ctx, "[ok = dets:sync(Table) || Table <- dets:all()]")
}

// Eval evaluates comma-separated Erlang expressions on the node and returns the last value as
// Erlang prints it.
func (r *Rabbit) Eval(ctx context.Context, exprs string) (string, error) {
	return eval[string](ctx, r, `unicode:characters_to_binary(io_lib:format("~0tp", [begin `+exprs+` end]))`)
}

// do evaluates Erlang expressions for their effect.
func (r *Rabbit) do(ctx context.Context, exprs string) error {
	_, err := eval[bool](ctx, r, exprs+", true")
	return err
}

// The value comes back as JSON, in base64 because erl_call does not keep text outside ASCII.
const evalExpr = `
	try begin %s end of
		RigValue -> io:put_chars(["ok ", base64:encode(iolist_to_binary(rabbit_json:encode(RigValue)))])
	catch
		RigClass:RigReason -> io:format("~p: ~p", [RigClass, RigReason])
	end.
`

// eval evaluates Erlang expressions on the node and decodes the last value. It uses erl_call,
// a small C program, so it starts no Erlang VM and needs no plugin.
func eval[T any](ctx context.Context, r *Rabbit, exprs string) (T, error) {
	var value T
	cmd := exec.CommandContext(ctx, filepath.Join(r.cluster.release.erlang, "erl_call"),
		"-address", r.distPort.addr(), "-R", "-fetch_stdout", "-e")
	cmd.Env = r.env()
	cmd.Stdin = strings.NewReader(fmt.Sprintf(evalExpr, exprs))
	out, err := output(cmd)
	if err != nil {
		return value, fmt.Errorf("rig: on %s: %w", r.name, err)
	}
	out = strings.TrimSuffix(strings.TrimSpace(out), "{ok, ok}") // erl_call's own verdict
	encoded, ok := strings.CutPrefix(out, "ok ")
	if !ok {
		return value, fmt.Errorf("rig: on %s: %s", r.name, out)
	}
	answer := base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))
	if err := json.NewDecoder(answer).Decode(&value); err != nil {
		return value, fmt.Errorf("rig: read the answer of %s: %w", r.name, err)
	}
	return value, nil
}

// binary writes s as an Erlang expression that gives the same bytes.
func binary(s string) string {
	return `base64:decode("` + base64.StdEncoding.EncodeToString([]byte(s)) + `")`
}
