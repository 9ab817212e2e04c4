package command_test

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
)

// channel is a client that knows nothing of Reprise.
func (s *site) channel() *amqp.Channel {
	conn, err := amqp.Dial(s.brokerURL())
	require.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	require.NoError(s, err)
	return ch
}

func (s *site) brokerURL() string {
	broker, _, _ := strings.Cut(s.url, "?")
	return broker
}

func (s *site) awaitQueues(what string, done func([]rig.Queue) bool) {
	s.await(what, func() bool {
		queues, err := rabbit.Queues(s.Context(), rig.VHostOf(s.brokerURL()))
		return err == nil && done(queues)
	})
}

func TestExportAndImportKeepForeignHeaderTypes(t *testing.T) {
	t.Parallel()
	s := newSite(t, rabbitURL(t))
	headers := amqp.Table{
		"count": int32(7), "big": int64(1<<62 + 1), "ratio": 0.5, "flag": true, "raw": []byte{0, 0xff},
		"when": time.Unix(1_900_000_000, 0), "price": amqp.Decimal{Scale: 2, Value: 1999}, "nested": amqp.Table{"n": int16(1)},
	}
	ch := s.channel()
	require.NoError(t, ch.Publish("reprise", "order.placed", true, false, amqp.Publishing{Headers: headers, ContentType: "text/csv", Body: []byte("a,b")}))
	s.consume(func(d bus.Delivery) bool {
		d.DeadLetter(d.Info().WithFailure(errors.New("not JSON")))
		return false
	})

	export := s.run("dead export billing")
	s.run("dead delete billing --all --yes")
	s.start(export, "dead import billing").exits(0)
	s.run("dead replay billing --all")

	got, ok, err := ch.Get("billing", true)
	require.NoError(t, err)
	require.True(t, ok)
	assert.Equal(t, "text/csv", got.ContentType)
	for name, want := range headers {
		assert.Equal(t, want, got.Headers[name], name)
	}
}

func TestDoctorFindsAConflictingPolicyAndAJammedTier(t *testing.T) {
	t.Parallel()
	s := newSite(t, rabbitURL(t))
	s.run("publish order.placed {} --after 100ms")
	s.awaitStatus(func(g bus.GroupStatus) bool { return g.Ready == 1 })
	s.await("a probe to pass", func() bool {
		return strings.Contains(s.start("", "doctor").finish().out, "probes passed through 1 tiers")
	})

	require.NoError(t, rabbit.SetPolicy(s.Context(), rig.VHostOf(s.brokerURL()), "short", "^billing$", `{"max-length": 1}`))
	s.await("billing to be full", func() bool { return s.transport.Publish(s.Context(), "order.placed", bus.NewMessage(nil)) != nil })
	s.start(strings.Repeat("{}\n", 200), "publish order.placed --after 100ms").exits(0)
	s.awaitQueues("the tier to jam", func(queues []rig.Queue) bool {
		return slices.ContainsFunc(queues, func(q rig.Queue) bool { return q.DeadLettering >= 100 })
	})

	var report string
	s.await("the management API to show the policy", func() bool {
		report = s.fails(7, "doctor").out
		return strings.Contains(report, "a policy sets max-length to 1 on queue billing")
	})
	assert.Regexp(t, `tier reprise.delay.v1.100 is jammed.*\n +fix: make room`, report)

	require.NoError(t, rabbit.SetPolicy(s.Context(), rig.VHostOf(s.brokerURL()), "short", "^billing$", `{"overflow": "drop-head"}`))
	s.await("doctor to find the overflow", func() bool {
		return strings.Contains(s.start("", "doctor").finish().out, `a policy sets overflow to "drop-head" on queue billing`)
	})
}

func TestWithoutTheManagementAPIGroupsAreNamedAndTailIsForced(t *testing.T) {
	t.Parallel()
	s := newSite(t, rabbit.VHost(t)+"?management=off")
	assert.Contains(t, s.start("", "status").exits(0).err, "groups must be named")
	assert.Regexp(t, `billing +0 +0 +0 +\?`, s.run("status billing"))
	assert.Contains(t, s.run("doctor billing"), "went unchecked")
	assert.Contains(t, s.fails(2, "tail order.*").err, "--force")

	tail := s.start("", "tail order.* --force --limit 1 --json")
	tail.awaitLine(tail.err)
	s.run("publish order.placed hello")
	assert.Equal(t, "hello", decode[struct{ Payload string }](s, tail.exits(0).out).Payload)
	s.awaitQueues("the watcher's queue to go", func(queues []rig.Queue) bool {
		return !slices.ContainsFunc(queues, func(q rig.Queue) bool { return strings.Contains(q.Name, "watch") })
	})
}

func TestTheManagementAPIGetsItsOwnLoginOrTheBrokersAndNeitherIsShown(t *testing.T) {
	t.Parallel()
	s := newSite(t, rabbitURL(t))
	api, err := url.Parse(rabbit.ManagementURL())
	require.NoError(t, err)
	statusAs := func(login *url.Userinfo) string {
		api.User = login
		return s.run("status --json --url", s.brokerURL()+"?management="+url.QueryEscape(api.String()))
	}
	assert.Contains(t, statusAs(nil), "billing")
	refused := statusAs(url.UserPassword("guest", "hunter2"))
	assert.Contains(t, refused, "401")
	assert.NotContains(t, refused, "hunter2")
}
