package main

import (
	"context"
	"encoding/json"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// bareBatch is how many messages the bare client takes in one transaction.
const bareBatch = 1000

// The bare client's settings, as the tables show them.
const (
	bareTaking  = "deletes 1,000 in a transaction that commits once they are handled"
	bareSharing = "concurrent publishers share a commit"
)

// A bareTable is a queue in SQL written by hand. It keeps the guarantee, but has
// no leases, routing, delays or retries.
type bareTable interface {
	// insert stores the messages in one commit.
	insert(ctx context.Context, msgs []message) error
	// take deletes up to bareBatch messages, and commits once it has handled them.
	take(ctx context.Context, handle handler) (taken int, err error)
}

// packed returns metadata as JSON, or nil if there is none.
func packed(metadata map[string]string) (text []byte) {
	if len(metadata) > 0 {
		text, _ = json.Marshal(metadata) // Strings always encode.
	}
	return text
}

// handleRow handles a row of ID, payload and packed metadata.
func handleRow(scan func(...any) error, handle handler) error { //nolint:forbidigo // The libraries fix the signature.
	var msg message
	var metadata []byte
	err := scan(&msg.id, &msg.payload, &metadata)
	if err == nil && metadata != nil {
		err = json.Unmarshal(metadata, &msg.metadata)
	}
	if err != nil {
		return err
	}
	return handle(msg)
}

// A bareSQLClient forms the next commit while the last is in flight.
type bareSQLClient struct {
	bareTable
	writing sync.Mutex
	stored  chan struct{} // wakes the consumer, which is in the same process

	mu   sync.Mutex
	next *sharedCommit
}

func newBareSQLClient(table bareTable) client {
	return &bareSQLClient{bareTable: table, stored: make(chan struct{}, 1)}
}

type sharedCommit struct {
	msgs []message
	done chan struct{}
	err  error
}

// publish leaves the writing of a commit to the first caller that joins it.
func (c *bareSQLClient) publish(ctx context.Context, msgs []message) error {
	commit, first := c.join(msgs)
	if first {
		c.writing.Lock()
		runtime.Gosched() // Those that the last commit woke are about to join.
		c.mu.Lock()
		c.next = nil
		c.mu.Unlock()
		commit.err = c.insert(ctx, commit.msgs)
		close(commit.done)
		select {
		case c.stored <- struct{}{}:
		default:
		}
		c.writing.Unlock()
	}
	<-commit.done
	return commit.err
}

func (c *bareSQLClient) join(msgs []message) (_ *sharedCommit, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first = c.next == nil; first {
		c.next = &sharedCommit{done: make(chan struct{})}
	}
	c.next.msgs = append(c.next.msgs, msgs...)
	return c.next, first
}

func (c *bareSQLClient) consume(ctx context.Context, handle handler) (func() error, error) {
	running, stop := context.WithCancel(ctx)
	var worker errgroup.Group
	worker.Go(func() error {
		for running.Err() == nil {
			taken, err := c.take(ctx, handle)
			if err != nil {
				return err
			}
			if taken == 0 {
				select {
				case <-c.stored:
				case <-running.Done():
				}
			}
		}
		return nil
	})
	return func() error {
		stop()
		return worker.Wait()
	}, nil
}
