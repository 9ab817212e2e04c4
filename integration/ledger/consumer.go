package ledger

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/child"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
)

const urlVariable = "REPRISE_LEDGER_CONSUMER_URL"

// A receipt is a consumer's word that it has finished with a message: the number in four bytes,
// and then one of these. It is written to a pipe before the handler returns, in one piece, so the
// kernel has it before the transport can acknowledge, and SIGKILL cannot take it back.
const (
	wasHandled byte = iota
	wasGivenUp

	receiptSize = 5
)

var errPlanned = errors.New("a planned failure")

// ServeIfConsumer returns at once, unless [Run] started this process as a consumer.
// It then consumes until the run or its process ends, and exits.
func ServeIfConsumer() { child.Serve(urlVariable, serve) }

func serve(url string) error {
	ctx := child.Lifeline()
	err := child.WithTransport(ctx, url, func(t bus.Transport) error {
		r := router.New(t, router.Logger(slog.New(slog.DiscardHandler)))
		r.Use(middleware.Retry(middleware.Delays(FirstDelay, SecondDelay)))
		r.Handle(Group, topic, handle)
		return r.Run(ctx)
	})
	if errors.Is(err, context.Canceled) { // The run ended while this consumer was starting.
		return nil
	}
	return err
}

func handle(ctx context.Context, msg *bus.Message) error {
	number, attempt := numberOf(msg), bus.InfoFrom(ctx).Attempt
	if number%8 == 0 { // Faults should find handlers at work, and acks out of order.
		time.Sleep(5 * time.Millisecond)
	}
	switch {
	case attempt > failures(number):
		sendReceipt(number, wasHandled)
		return nil
	case attempt == lastAttempt:
		sendReceipt(number, wasGivenUp)
	}
	return errPlanned
}

func sendReceipt(number int, outcome byte) {
	if _, err := os.Stdout.Write(append(binary.BigEndian.AppendUint32(nil, uint32(number)), outcome)); err != nil {
		os.Exit(1)
	}
}

// A consumer is a process that runs [ServeIfConsumer].
type consumer struct {
	cmd      *exec.Cmd
	lifeline io.Closer // its standard input, which also closes if we are killed
	expected atomic.Bool
	gone     chan struct{} // it has exited, and all its receipts are in the book
	err      error
}

func (s *Scene) startConsumer() (*consumer, error) {
	cmd, lifeline, err := child.Command(context.Background(), urlVariable, s.config.URL)
	if err != nil {
		return nil, err
	}
	c := &consumer{cmd: cmd, lifeline: lifeline, gone: make(chan struct{})}
	var log bytes.Buffer
	c.cmd.Stderr = &log
	receipts, err := c.cmd.StdoutPipe()
	if err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start a consumer: %w", err)
	}

	go func() {
		defer close(c.gone)
		var receipt [receiptSize]byte
		for in := bufio.NewReader(receipts); ; {
			if _, err := io.ReadFull(in, receipt[:]); err != nil {
				break
			}
			s.book.finished(int(binary.BigEndian.Uint32(receipt[:])), receipt[4])
		}
		err := c.cmd.Wait()
		tail := log.Bytes()[max(log.Len()-16<<10, 0):]
		if err != nil {
			c.err = fmt.Errorf("a consumer failed: %w\n%s", err, tail)
		}
		if !c.expected.Load() {
			s.abort(fmt.Errorf("a consumer ended by itself (%v), as it also does if TestMain lacks ServeIfConsumer", c.cmd.ProcessState))
		}
	}()
	return c, nil
}

func (c *consumer) stop() error {
	c.expected.Store(true)
	_ = c.lifeline.Close() // It is closed already if the process has gone.
	<-c.gone
	return c.err
}

// KillConsumer is the fault that ends a consumer with SIGKILL and starts another in its place.
func KillConsumer() Fault {
	return Fault{Name: "kill a consumer", Strike: func(_ context.Context, s *Scene) error {
		i := s.random.IntN(len(s.consumers))
		victim := s.consumers[i]
		victim.expected.Store(true)
		if err := victim.cmd.Process.Kill(); err != nil {
			return err
		}
		<-victim.gone
		next, err := s.startConsumer()
		if err == nil {
			s.consumers[i] = next
		}
		return err
	}}
}
