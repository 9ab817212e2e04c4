package rig

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A guard is a shell that runs a clean-up script when it is released or this process ends.
//
// It waits on a pipe, which the kernel closes however we die. Unlike Pdeathsig, that works on
// macOS, is not tied to the thread that forked, and can do more than send one signal.
type guard struct {
	shell *exec.Cmd
	pipe  io.Closer
}

func startGuard(script string, args ...string) (*guard, error) {
	shell := exec.Command("/bin/sh", append([]string{"-c", "read _; " + script, "guard"}, args...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := shell.Start(); err != nil {
		return nil, err
	}
	return &guard{shell: shell, pipe: pipe}, nil
}

// release runs the script and waits for it.
func (g *guard) release() {
	_ = g.pipe.Close()
	_ = g.shell.Wait() // a script may end by killing its own shell
}

// tempDir makes a directory that lasts until its guard is released.
func tempDir() (string, *guard, error) {
	dir, err := os.MkdirTemp("", "reprise-rig-")
	if err != nil {
		return "", nil, err
	}
	// If we were killed, a dying server may still be writing there, hence the second try.
	g, err := startGuard(`rm -rf "$1" || { sleep 1; rm -rf "$1"; }`, dir)
	if err != nil {
		_ = os.Remove(dir)
		return "", nil, err
	}
	return dir, g, nil
}

// A process is a server that cannot outlive us.
type process struct {
	os     *os.Process
	exited chan struct{}
}

// startProcess starts cmd in the process group of a guard that kills that group.
func startProcess(cmd *exec.Cmd) (*process, error) {
	g, err := startGuard("kill -KILL 0")
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, g.shell.Process.Pid
	if err := cmd.Start(); err != nil {
		g.release()
		return nil, err
	}
	p := &process{os: cmd.Process, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the server's log says more than its status
		g.release()
	}()
	return p, nil
}

// running is false for a nil process, which stands for one that was never started.
func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// stop asks the process to exit and waits. It kills the process if ctx ends first.
func (p *process) stop(ctx context.Context, signal syscall.Signal) error {
	if !p.running() {
		return nil
	}
	_ = p.os.Signal(signal) // fails only if it has just exited
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		p.kill()
		return ctx.Err()
	}
}

func (p *process) kill() {
	if p.running() {
		_ = p.os.Kill() // fails only if it has just exited
		<-p.exited
	}
}

// killFamily is kill for a server whose children leave its process group.
func (p *process) killFamily() {
	if !p.running() {
		return
	}
	_ = p.os.Signal(syscall.SIGSTOP) // so that it neither forks nor reaps, and the IDs stay its children's
	for _, child := range childrenOf(p.os.Pid) {
		_ = syscall.Kill(child, syscall.SIGKILL)
	}
	p.kill()
}

func childrenOf(pid int) (children []int) {
	list, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	if err != nil {
		list, _ = exec.Command("pgrep", "-P", strconv.Itoa(pid)).Output() // fails if there are none
	}
	for field := range strings.FieldsSeq(string(list)) {
		if child, err := strconv.Atoi(field); err == nil {
			children = append(children, child)
		}
	}
	return children
}

// output runs cmd and returns what it printed. An error includes its complaints.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = time.Second // a cancelled script may leave a child holding the pipes
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", filepath.Base(cmd.Path), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// poll calls check until it succeeds, or ctx ends and its last error is returned.
func poll(ctx context.Context, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
