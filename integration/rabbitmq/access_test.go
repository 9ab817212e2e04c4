package rabbitmq_test

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// loginURL makes a user of the site's virtual host.
func (s *site) loginURL(p rig.Permissions) string {
	s.t.Helper()
	user := rand.Text()
	require.NoError(s.t, s.node.AddUser(s.t.Context(), user, "password"))
	require.NoError(s.t, s.node.SetPermissions(s.t.Context(), rig.VHostOf(s.url), user, p))
	u, err := url.Parse(s.url)
	require.NoError(s.t, err)
	u.User = url.UserPassword(user, "password")
	return u.String()
}

// liveWholeLife takes a message through scheduling, a retry, a dead letter, a replay and deletion.
func (s *site) liveWholeLife(tr bus.Transport) {
	s.t.Helper()
	billing := s.failing(tr, "billing", "order.*")
	require.NoError(s.t, tr.PublishAfter(s.t.Context(), 250*time.Millisecond, "order.placed", bus.NewMessage(nil)))
	s.publish(tr, "order.placed", 1)
	s.awaitLetters(tr, "billing", 2)
	_, err := tr.Replay(s.t.Context(), "billing", bus.All())
	require.NoError(s.t, err)
	billing.await(s.t, 8)
	s.awaitLetters(tr, "billing", 2)
	_, err = tr.DeleteDeadLetters(s.t.Context(), "billing", bus.All())
	require.NoError(s.t, err)
	s.awaitLetters(tr, bus.Parked, 0)
	s.awaitEmpty()
}

func TestALoginLimitedToAPrefixWorks(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		const prefix = `^shop($|\.)`
		login := s.loginURL(rig.Permissions{Configure: prefix, Write: prefix, Read: prefix})
		s.liveWholeLife(s.openURL(login+"?namespace=shop", rabbitmq.Config{}))

		_, err := rabbitmq.New(t.Context(), login, rabbitmq.Config{Logger: quiet})
		require.ErrorContains(t, err, "ACCESS_REFUSED")
	})
}

func TestALoginThatMayDeclareNothingWorksOnPreparedTopology(t *testing.T) {
	groups := []bus.Group{{Name: "billing", Patterns: []string{"order.*"}}, {Name: "slow", Patterns: []string{"report"}}}
	cfg := rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"slow": {Topology: ownQueue("reports", nil)}}}
	const longest = 300 * time.Millisecond
	for name, prepare := range map[string]func(*testing.T, *site){
		"by a call": func(t *testing.T, s *site) {
			require.NoError(t, s.open(cfg).Prepare(t.Context(), longest, groups...))
		},
		"by a definitions file": func(t *testing.T, s *site) {
			definitions, err := rabbitmq.Definitions(rig.VHostOf(s.url), cfg, longest, groups...)
			require.NoError(t, err)
			file := filepath.Join(t.TempDir(), "definitions.json")
			require.NoError(t, os.WriteFile(file, definitions, 0o600))
			_, err = s.node.Eval(t.Context(), `{ok, Text} = file:read_file("`+file+`"), ok = rabbit_definitions:import_raw(Text)`)
			require.NoError(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachVersion(t, func(t *testing.T, s *site) {
				prepare(t, s)
				assert.Len(t, s.tiers(), 12)
				tr := s.openURL(s.loginURL(rig.Permissions{Write: ".*", Read: ".*"})+"?declare=false", cfg)
				s.liveWholeLife(tr)

				require.ErrorContains(t, tr.PublishAfter(t.Context(), time.Hour, "report", bus.NewMessage(nil)), "no tier for a delay of 1h")
				require.ErrorContains(t, tr.Declare(t.Context(), bus.Group{Name: "new", Patterns: []string{"#"}}), `find queue "new"`)
				s.serve(tr, func(r *router.Router) {
					r.Handle("slow", "report", func(context.Context, *bus.Message) error { return bus.RetryAfter(assert.AnError, time.Hour) })
				})
				s.publish(tr, "report", 1)
				assert.Contains(t, s.awaitLetters(tr, "slow", 1)[0].Error, "no tier for a delay of 1h")

				// A login that may declare agrees with all of it.
				admin := s.open(cfg)
				require.NoError(t, admin.Prepare(t.Context(), longest, groups...))
				s.awaitLetters(admin, "slow", 1)
			})
		})
	}
}

func TestTLSWithAPrivateCAAndAClientCertificate(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewRabbit(t, rig.RabbitConfig{TLS: true}))
	secure, certs := s.node.TLSURL(s.url), s.node.Certs()
	files := url.Values{"cacertfile": {certs.CAFile}, "certfile": {certs.CertFile}, "keyfile": {certs.KeyFile}}

	s.liveWholeLife(s.openURL(secure+"?"+files.Encode(), rabbitmq.Config{}))
	s.publish(s.openURL(secure, rabbitmq.Config{TLS: certs.ClientConfig()}), "order.placed", 1)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := rabbitmq.New(ctx, secure, rabbitmq.Config{Logger: quiet})
	require.ErrorContains(t, err, "certificate signed by unknown authority")
	_, err = rabbitmq.New(ctx, secure+"?cacertfile="+url.QueryEscape(certs.CAFile), rabbitmq.Config{Logger: quiet})
	require.ErrorContains(t, err, "certificate required")
	require.NoError(t, ctx.Err(), "neither should be tried again")
}

func TestConnectionsAreNamedAndAMissingVirtualHostFailsAtOnce(t *testing.T) {
	s := onMain(t)
	s.openURL(s.url+"?connection_name=billing-7", rabbitmq.Config{})
	names, err := s.node.Eval(t.Context(), `[catch rabbit_reader:info(P, [client_properties]) || P <- rabbit_networking:local_connections()]`)
	require.NoError(t, err)
	assert.Contains(t, names, "billing-7 (publishing)")
	assert.Contains(t, names, "billing-7 (consuming)")

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err = rabbitmq.New(ctx, s.url+"-missing", rabbitmq.Config{Logger: quiet})
	require.ErrorContains(t, err, "not found")
	require.NoError(t, ctx.Err())
}
