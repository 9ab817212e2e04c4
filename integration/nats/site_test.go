package nats_test

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
)

const patience, tick = 90 * time.Second, 20 * time.Millisecond

// A site is an empty namespace on a server.
type site struct {
	t         testing.TB
	server    *rig.NATS
	namespace string
	url       string // It has a query, so settings can follow an ampersand.
}

func newSite(t testing.TB, server *rig.NATS) *site {
	namespace := strings.ToLower(rand.Text()[:10])
	return &site{t: t, server: server, namespace: namespace, url: server.URL() + "?namespace=" + namespace}
}

func sharedSite(t testing.TB) *site { return newSite(t, sharedServer(t)) }

func clusterSite(t testing.TB, cluster *rig.NATSCluster) *site {
	s := newSite(t, cluster.Nodes[0])
	for _, node := range cluster.Nodes[1:] {
		s.url += "&node=" + node.Addr()
	}
	return s
}

func (s *site) mainStream() string  { return strings.ToUpper(s.namespace) }
func (s *site) delayStream() string { return s.mainStream() + "~DELAY" }
func (s *site) deadStream() string  { return s.mainStream() + "~DEAD" }

// jetStream is a plain client, as another program would have.
func (s *site) jetStream() jetstream.JetStream {
	s.t.Helper()
	conn, err := s.server.Connect()
	require.NoError(s.t, err)
	s.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(s.t, err)
	return js
}

// awaitStored waits until a stream holds exactly n messages.
func (s *site) awaitStored(name string, n uint64) {
	s.t.Helper()
	ctx, js := patient(s.t), s.jetStream()
	for ; ; time.Sleep(tick) {
		stream, err := js.Stream(ctx, name)
		require.NoError(s.t, err, "%s should come to hold %d messages", name, n)
		if stream.CachedInfo().State.Msgs == n {
			return
		}
	}
}

// patient returns a context that ends if a test has waited too long.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// sideBySide runs subtests that mostly wait all at once, whatever the number of processors.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}

func open(t testing.TB, url string) bus.Transport {
	t.Helper()
	transport, err := bus.Open(patient(t), url)
	require.NoError(t, err)
	closeAtEnd(t, transport)
	return transport
}

func closeAtEnd(t testing.TB, transport bus.Transport) {
	t.Cleanup(func() { assert.NoError(t, transport.Close(context.WithoutCancel(t.Context()))) })
}

// group takes the topic of its own name.
func group(name string) bus.Group { return bus.Group{Name: name, Patterns: []string{name}} }

func message(id string) *bus.Message {
	msg := bus.NewMessage(nil)
	msg.UUID = id
	return msg
}

// numbered returns messages whose IDs count from 0.
func numbered(n int) (msgs []*bus.Message, ids []string) {
	for i := range n {
		msgs, ids = append(msgs, message(strconv.Itoa(i))), append(ids, strconv.Itoa(i))
	}
	return msgs, ids
}

func consume(t testing.TB, transport bus.Transport, g bus.Group) bus.Consumer {
	t.Helper()
	consumer, err := transport.Consume(patient(t), g, bus.ConsumeOptions{Concurrency: 1})
	require.NoError(t, err)
	return consumer
}

func next(t testing.TB, consumer bus.Consumer) bus.Delivery {
	t.Helper()
	d, err := consumer.Next(patient(t))
	require.NoError(t, err)
	return d
}

// receive acknowledges n messages and returns their IDs.
func receive(t testing.TB, consumer bus.Consumer, n int) (ids []string) {
	t.Helper()
	for range n {
		d := next(t, consumer)
		ids = append(ids, d.Message().UUID)
		d.Ack()
	}
	return ids
}

// assertDelivers sends one message through a new group.
func assertDelivers(t testing.TB, transport bus.Transport) {
	t.Helper()
	consumer := consume(t, transport, group("probe"))
	require.NoError(t, transport.Publish(patient(t), "probe", message("hello")))
	assert.Equal(t, []string{"hello"}, receive(t, consumer, 1))
	require.NoError(t, consumer.Close(patient(t)))
}
