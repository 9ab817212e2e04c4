package formats_test

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

type natsStream struct {
	Config    jetstream.StreamConfig     `json:"config"`
	Consumers []jetstream.ConsumerConfig `json:"consumers,omitempty"`
	Messages  []natsMessage              `json:"messages"`
}

type natsMessage struct {
	Subject string      `json:"subject"`
	Header  nats.Header `json:"header"`
	Data    []byte      `json:"data"`
}

func TestNATSStreamsOfEveryReleaseOpen(t *testing.T) {
	t.Parallel()
	eachSample(t, "nats.json", func(t *testing.T) []byte {
		url, js := newJetStream(t)
		transport := testbus.Open(t, url)
		fill(t, transport)
		closeNow(t, transport)
		return toJSON(t, dumpStreams(t, js))
	}, func(t *testing.T, sample []byte) {
		url, js := newJetStream(t)
		loaded, streams := time.Now(), fromJSON[[]natsStream](t, sample)
		for _, stream := range streams {
			loadStream(t, js, stream)
		}
		drain(t, testbus.Open(t, url), loaded)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			for _, s := range streams {
				stream, err := js.Stream(t.Context(), s.Config.Name)
				require.NoError(c, err)
				require.Zero(c, stream.CachedInfo().State.Msgs, "messages in %s that were never read", s.Config.Name)
			}
		}, testbus.Patience, 20*time.Millisecond)
	})
}

func newJetStream(t *testing.T) (url string, js jetstream.JetStream) {
	t.Helper()
	server := rig.NewNATS(t, rig.NATSConfig{})
	conn, err := server.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err = jetstream.New(conn)
	require.NoError(t, err)
	return server.URL(), js
}

func dumpStreams(t *testing.T, js jetstream.JetStream) (dumps []natsStream) {
	t.Helper()
	serversOwn := func(key, _ string) bool { return strings.HasPrefix(key, "_nats.") }
	streams := js.ListStreams(t.Context())
	for info := range streams.Info() {
		maps.DeleteFunc(info.Config.Metadata, serversOwn)
		dump := natsStream{Config: info.Config}
		stream, err := js.Stream(t.Context(), info.Config.Name)
		require.NoError(t, err)
		consumers := stream.ListConsumers(t.Context())
		for consumer := range consumers.Info() {
			maps.DeleteFunc(consumer.Config.Metadata, serversOwn)
			if consumer.Config.Durable != "" {
				dump.Consumers = append(dump.Consumers, consumer.Config)
			}
		}
		require.NoError(t, consumers.Err())
		for seq := info.State.FirstSeq; seq <= info.State.LastSeq; seq++ {
			if m, err := stream.GetMsg(t.Context(), seq); !errors.Is(err, jetstream.ErrMsgNotFound) {
				require.NoError(t, err)
				dump.Messages = append(dump.Messages, natsMessage{m.Subject, m.Header, m.Data})
			}
		}
		dumps = append(dumps, dump)
	}
	require.NoError(t, streams.Err())
	return dumps
}

func loadStream(t *testing.T, js jetstream.JetStream, dump natsStream) {
	t.Helper()
	stream, err := js.CreateStream(t.Context(), dump.Config)
	require.NoError(t, err)
	for _, config := range dump.Consumers {
		_, err := stream.CreateConsumer(t.Context(), config)
		require.NoError(t, err)
	}
	for _, m := range dump.Messages {
		if m.Header.Get("Nats-Schedule") != "" {
			m.Header.Set("Nats-Schedule", "@at "+time.Now().Add(ahead).UTC().Format(time.RFC3339Nano))
		}
		_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data})
		require.NoError(t, err)
	}
}
