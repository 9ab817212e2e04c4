package rabbitmq

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/transports/internal/tasks"
)

const (
	readBufferSize  = 64 << 10
	keptWriteBuffer = 4 << 20
)

// A socket is the network connection as the AMQP client sees it.
//
// Write never blocks. It appends to a buffer that one goroutine flushes, so
// concurrent publishers share system calls, and a broker that has stopped reading
// cannot hold a caller past its deadline. The lanes bound what is buffered.
//
// It hides the deadline methods, which the client would call for every frame,
// and sets the read deadline itself once for each system call.
type socket struct {
	conn    net.Conn // perhaps TLS
	tcp     net.Conn
	reader  *bufio.Reader
	silence atomic.Int64 // how long the broker may say nothing, as a time.Duration
	wake    chan struct{}
	closed  chan struct{}
	once    sync.Once

	mu      sync.Mutex
	pending []byte
	err     error // the first that the network gave
}

func newSocket(conn, tcp net.Conn, silence time.Duration) *socket {
	s := &socket{conn: conn, tcp: tcp, wake: make(chan struct{}, 1), closed: make(chan struct{})}
	s.silence.Store(int64(silence))
	s.reader = bufio.NewReaderSize(readerFunc(s.fill), readBufferSize)
	return s
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s *socket) Read(p []byte) (int, error) { return s.reader.Read(p) }

func (s *socket) fill(p []byte) (int, error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(time.Duration(s.silence.Load()))) // If this fails, so does the read.
	n, err := s.conn.Read(p)
	if err != nil {
		_ = s.fail(err)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, amqp.ErrClosed
	}
	s.pending = append(s.pending, p...)
	tasks.Poke(s.wake)
	return len(p), nil
}

// flush writes until the socket is closed. What gathers during one write goes
// out in the next, so nothing waits for a timer.
func (s *socket) flush() {
	var out []byte
	for {
		select {
		case <-s.wake:
		case <-s.closed:
			return
		}
		s.mu.Lock()
		out, s.pending = s.pending, out[:0]
		s.mu.Unlock()
		if len(out) == 0 {
			continue
		}
		if _, err := s.conn.Write(out); err != nil {
			_ = s.fail(err) // The reader is about to fail too, and may yet learn why.
			return
		}
		if cap(out) > keptWriteBuffer {
			out = nil
		}
	}
}

// fail records err unless another came first, and returns the first.
func (s *socket) fail(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
	return s.err
}

// Close closes the TCP connection directly, since a TLS goodbye could block.
func (s *socket) Close() error {
	_ = s.fail(net.ErrClosed)
	s.once.Do(func() { close(s.closed) })
	return s.tcp.Close()
}
