package rabbitmq_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// roles names a transport's connections.
var roles = []string{"publishing", "consuming"}

// A newsLog records a transport's events.
type newsLog struct {
	mu     sync.Mutex
	events []rabbitmq.Event
}

func (n *newsLog) record(e rabbitmq.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.events = append(n.events, e)
}

func (n *newsLog) of(kind rabbitmq.EventKind, role string) []rabbitmq.Event {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.events), func(e rabbitmq.Event) bool { return e.Kind != kind || e.Connection != role })
}

// await waits for at least count events of a kind on one connection, and returns all so far.
func (n *newsLog) await(t *testing.T, kind rabbitmq.EventKind, role string, count int) []rabbitmq.Event {
	t.Helper()
	require.Eventually(t, func() bool { return len(n.of(kind, role)) >= count }, patience, 5*time.Millisecond, "%d × %s: %s", count, role, kind)
	return n.of(kind, role)
}

func TestAnOutageReachesTheHookWithItsEndpointAndFailuresInARow(t *testing.T) {
	s := onMain(t)
	proxy := rig.NewProxy(t, s.node.Addr())
	endpoint := "amqp://" + proxy.Addr() + "/" + rig.VHostOf(s.url)
	var news newsLog
	tr := s.openURL(proxy.URL(s.url), rabbitmq.Config{OnEvent: news.record})
	s.declare(tr, "billing", "#")

	for outage := range 2 { // The second shows that the counts start again.
		earlier := map[string]int{}
		for _, role := range roles {
			earlier[role] = len(news.of(rabbitmq.ConnectFailed, role))
		}
		proxy.Refuse()
		proxy.Cut()
		for _, role := range roles {
			news.await(t, rabbitmq.ConnectFailed, role, earlier[role]+2)
		}
		for i := range 2 {
			err := publishWithin(t, tr, 50*time.Millisecond, "order.placed", 1)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, proxy.Addr(), "the error says why")
			failed := news.await(t, rabbitmq.SendFailed, "publishing", 2*outage+i+1)[2*outage+i]
			assert.Equal(t, endpoint, failed.Endpoint)
			assert.Equal(t, i+1, failed.Failures)
			assert.ErrorIs(t, failed.Err, context.DeadlineExceeded)
		}
		proxy.Accept()

		for _, role := range roles {
			restored := news.await(t, rabbitmq.ConnectionRestored, role, outage+1)[outage]
			run := slices.Concat(news.of(rabbitmq.ConnectionLost, role)[outage:], news.of(rabbitmq.ConnectFailed, role)[earlier[role]:])
			for i, e := range run {
				assert.Equal(t, endpoint, e.Endpoint)
				assert.Equal(t, i+1, e.Failures)
				assert.Error(t, e.Err)
			}
			assert.Equal(t, rabbitmq.Event{Kind: rabbitmq.ConnectionRestored, Endpoint: endpoint, Connection: role, Failures: len(run)}, restored)
		}
		s.publish(tr, "order.placed", 1)
	}
}

func TestASendThatFailsInAnOutageNamesTheNodeThatWasLost(t *testing.T) {
	s := onMain(t)
	first, second := rig.NewProxy(t, s.node.Addr()), rig.NewProxy(t, s.node.Addr())
	var news newsLog
	first.Refuse()
	tr := s.openURL(withSetting(t, first.URL(s.url), "node", second.Addr()), rabbitmq.Config{OnEvent: news.record})
	second.Refuse()
	second.Cut()
	news.await(t, rabbitmq.ConnectionLost, "publishing", 1)
	require.Error(t, publishWithin(t, tr, 50*time.Millisecond, "order.placed", 1))
	assert.Contains(t, news.await(t, rabbitmq.SendFailed, "publishing", 1)[0].Endpoint, second.Addr())
}

func TestABadHookHarmsNothing(t *testing.T) {
	t.Parallel()
	for name, misbehave := range map[string]func(*testing.T){
		"stuck":     func(t *testing.T) { <-t.Context().Done() },
		"panicking": func(*testing.T) { panic("a bad hook") },
	} {
		t.Run(name, func(t *testing.T) {
			s := onMain(t)
			proxy := rig.NewProxy(t, s.node.Addr())
			var news newsLog
			var billing spy
			tr := s.openURL(proxy.URL(s.url), rabbitmq.Config{OnEvent: func(e rabbitmq.Event) {
				news.record(e)
				misbehave(t)
			}})
			stop := s.serve(tr, func(r *router.Router) { r.Handle("billing", "#", billing.handler(nil)) })

			proxy.Refuse()
			proxy.Cut()
			var publishers sync.WaitGroup
			for range 1500 { // more events than the hook's backlog holds
				publishers.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
					defer cancel()
					assert.Error(t, tr.Publish(ctx, "order.placed", bus.NewMessage(nil)))
				})
			}
			publishers.Wait()
			proxy.Accept()
			billing.awaitIDs(t, 1, s.publish(tr, "order.placed", 10))
			if name == "panicking" {
				news.await(t, rabbitmq.SendFailed, "publishing", 2)
			}
			stop()
			require.NoError(t, tr.Close(t.Context()))
		})
	}
}

func TestAHookMayCloseTheTransport(t *testing.T) {
	s := onMain(t)
	proxy := rig.NewProxy(t, s.node.Addr())
	opened, closed := make(chan bus.Transport, 1), make(chan error, 1)
	closeOnce := sync.OnceFunc(func() { closed <- (<-opened).Close(t.Context()) })
	opened <- s.openURL(proxy.URL(s.url), rabbitmq.Config{OnEvent: func(rabbitmq.Event) { closeOnce() }})
	proxy.Cut()
	select {
	case err := <-closed:
		require.NoError(t, err)
	case <-time.After(patience):
		require.FailNow(t, "Close did not return")
	}
}

// A transcript collects everything that a user could print.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (w *transcript) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(p)
}

func (w *transcript) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}

func transcribe[T any](w *transcript, value T) {
	_, _ = fmt.Fprintf(w, "%v %+v %#v\n", value, value, value)
}

func TestNoPasswordShowsThroughRefusalsAndOutages(t *testing.T) {
	s := onMain(t)
	const secret = "Hunter2Secret" // in every password, however that is escaped
	user, password := "user-"+rand.Text(), secret+"/@ "+secret
	require.NoError(t, s.node.AddUser(t.Context(), user, password))
	permit := func(pattern string) {
		require.NoError(t, s.node.SetPermissions(t.Context(), rig.VHostOf(s.url), user, rig.Permissions{Configure: pattern, Write: pattern, Read: pattern}))
	}
	proxy := rig.NewProxy(t, s.node.Addr())
	login := func(scheme, password, vhost string) string {
		return (&url.URL{Scheme: scheme, User: url.UserPassword(user, password), Host: proxy.Addr(), Path: vhost}).String()
	}
	good := login("amqp", password, rig.VHostOf(s.url))

	var all transcript
	var news newsLog
	cfg := rabbitmq.Config{
		Logger: slog.New(slog.NewTextHandler(&all, &slog.HandlerOptions{Level: slog.LevelDebug})),
		OnEvent: func(e rabbitmq.Event) {
			transcribe(&all, e)
			transcribe(&all, e.Err)
			news.record(e)
		},
	}
	refuse := func(url string, wait time.Duration) {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		defer cancel()
		_, err := rabbitmq.New(ctx, url, cfg)
		require.Error(t, err)
		transcribe(&all, err)
		_, err = bus.Open(ctx, url)
		require.Error(t, err)
		transcribe(&all, err)
	}
	refuse(good, patience) // The user may not use the virtual host yet.
	permit("")
	refuse(good, patience)
	permit(".*")
	refuse(login("amqp", secret+"wrong", rig.VHostOf(s.url)), patience)
	refuse(login("amqp", password, "missing"), patience)
	refuse(login("amqps", password, rig.VHostOf(s.url)), 300*time.Millisecond)
	refuse(login("ampq", password, rig.VHostOf(s.url)), patience)
	refuse(good+"?heartbeat=soon", patience)
	for _, unescaped := range []string{"/", "?", "#", "%", " "} {
		refuse("amqp://"+user+":"+secret+unescaped+secret+"@"+proxy.Addr(), patience)
	}

	tr := s.openURL(good, cfg)
	transcribe(&all, cfg)
	transcribe(&all, tr)
	proxy.Refuse()
	proxy.Cut()
	news.await(t, rabbitmq.ConnectionLost, "publishing", 1)
	refuse(good, 200*time.Millisecond)
	transcribe(&all, publishWithin(t, tr, 100*time.Millisecond, "order.placed", 1))
	transcribe(&all, tr)

	// The login is withdrawn during the outage, and then put back.
	_, err := s.node.Eval(t.Context(), fmt.Sprintf(`rabbit_auth_backend_internal:change_password(<<%q>>, <<"other">>, <<"test">>)`, user))
	require.NoError(t, err)
	proxy.Accept()
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(news.of(rabbitmq.ConnectFailed, "publishing"), func(e rabbitmq.Event) bool {
			return strings.Contains(e.Err.Error(), "ACCESS_REFUSED")
		})
	}, patience, 10*time.Millisecond)
	transcribe(&all, publishWithin(t, tr, 100*time.Millisecond, "order.placed", 1))
	_, err = s.node.Eval(t.Context(), fmt.Sprintf(`rabbit_auth_backend_internal:change_password(<<%q>>, <<%q>>, <<"test">>)`, user, password))
	require.NoError(t, err)
	news.await(t, rabbitmq.ConnectionRestored, "publishing", 1)
	require.NoError(t, tr.Close(t.Context()))
	transcribe(&all, tr)

	assert.Contains(t, all.String(), "connection lost")
	assert.NotContains(t, all.String(), secret)
}
