package main

import (
	"bufio"
	"net"
	"sync"
	"time"
)

// A joiningConn spares the bare client system calls. It reads in large pieces,
// and what is written during one write goes out together in the next.
type joiningConn struct {
	net.Conn
	reader  *bufio.Reader
	flusher sync.WaitGroup

	mu       sync.Mutex
	pending  []byte
	spare    []byte // the flusher's alone
	flushing bool
}

func dialJoining(network, addr string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, addr, 10*time.Second)
	if err != nil {
		return nil, err
	}
	return &joiningConn{Conn: conn, reader: bufio.NewReaderSize(conn, 64<<10)}, nil
}

func (c *joiningConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// SetReadDeadline does nothing, since the client calls it for every frame.
func (c *joiningConn) SetReadDeadline(time.Time) error { return nil }

func (c *joiningConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = append(c.pending, p...)
	if !c.flushing {
		c.flushing = true
		c.flusher.Go(c.flush)
	}
	return len(p), nil
}

func (c *joiningConn) flush() {
	for c.take() {
		if _, err := c.Conn.Write(c.spare); err != nil {
			_ = c.Conn.Close() // The client hears of it from its next read.
			return
		}
	}
}

// take moves what is pending to spare, and reports whether there was any.
func (c *joiningConn) take() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spare, c.pending = c.pending, c.spare[:0]
	c.flushing = len(c.spare) > 0
	return c.flushing
}

func (c *joiningConn) Close() error {
	defer c.flusher.Wait()
	return c.Conn.Close()
}
