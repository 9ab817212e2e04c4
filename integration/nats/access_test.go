package nats_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/transports/nats"
)

// refusal opens a URL that must fail without being waited for.
func refusal(t *testing.T, url string) error {
	t.Helper()
	ctx := testbus.Patient(t)
	_, err := bus.Open(ctx, url)
	require.Error(t, err, url)
	require.NoError(t, ctx.Err(), "%s is not worth waiting for: %v", url, err)
	return err
}

func TestTLSNeedsTrustAClientCertificateAndThePassword(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewNATS(t, rig.NATSConfig{TLS: true}))
	certs := s.server.Certs()
	trust := "&cacertfile=" + url.QueryEscape(certs.CAFile)
	identity := "&certfile=" + url.QueryEscape(certs.CertFile) + "&keyfile=" + url.QueryEscape(certs.KeyFile)
	testbus.AssertDelivers(t, testbus.Open(t, s.url+trust+identity))

	configured, err := nats.New(testbus.Patient(t), s.url, nats.Config{Options: []natsgo.Option{natsgo.Secure(certs.ClientConfig())}})
	require.NoError(t, err)
	testbus.CloseAtEnd(t, configured)
	testbus.AssertDelivers(t, configured)

	require.ErrorContains(t, refusal(t, s.url+identity), "certificate")
	require.ErrorIs(t, refusal(t, "tls://app:wrong@"+s.server.Addr()+"?"+trust+identity), natsgo.ErrAuthorization)
	require.ErrorIs(t, refusal(t, strings.Replace(sharedSite(t).url, "nats:", "tls:", 1)), natsgo.ErrSecureConnWanted)
	_ = refusal(t, s.url+trust) // The wording depends on whether the alert or the hang-up is seen first.
}

func TestAnOlderServerIsRefusedByItsVersion(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, `INFO {"version":"2.12.4","proto":1,"headers":true,"jetstream":true,"max_payload":1048576}`+"\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if lines.Text() == "PING" {
				fmt.Fprint(conn, "PONG\r\n")
			}
		}
	})
	require.ErrorContains(t, refusal(t, "nats://"+listener.Addr().String()), `version "2.12.4", and Reprise needs 2.14 or later`)
}

func TestNoErrorOfOpeningShowsThePassword(t *testing.T) {
	t.Parallel()
	for _, form := range []string{
		"nats://app:s3cr3t@ADDR",
		"nats://s3cr3t@ADDR",
		"nats://app:s3cr3t@s3cr3t@ADDR",
		"nats://app:s3cr3t#s3cr3t@ADDR",
		"nats://app:s3cr3t?s3cr3t@ADDR",
		"nats://app:s3cr3t/s3cr3t@ADDR",
		"nats://app:s3cr3t s3cr3t@ADDR",
		"nats://app:s3cr3t%zz@ADDR",
		"nats://app:s3cr3t@ADDR,nats://app:s3cr3t@ADDR",
		"nats://ADDR?password=s3cr3t",
		"nats://ADDR?node=app:s3cr3t@ADDR",
		"nats://ADDR?node=app:s3cr3t%25zz%40ADDR",
		"nats://app:s3cr3t@ADDR?creds=missing.creds",
		"nats://app:s3cr3t@ADDR?nkey=missing.nk",
		"tls://app:s3cr3t@ADDR?cacertfile=missing.pem",
	} {
		err := refusal(t, strings.ReplaceAll(form, "ADDR", rig.SharedNATS(t).Addr()))
		assert.NotContains(t, err.Error(), "s3cr3t", form)
	}
}

func TestNoOutageAndNoPrintingShowsThePassword(t *testing.T) {
	t.Parallel()
	ctx, s := testbus.Patient(t), sharedSite(t)
	link := rig.NewProxy(t, s.server.Addr())
	parsed, err := url.Parse(s.url)
	require.NoError(t, err)
	password, _ := parsed.User.Password()

	log := make(testbus.LogLines, 100)
	cfg := nats.Config{Logger: slog.New(slog.NewJSONHandler(log, nil)), Options: []natsgo.Option{natsgo.UserInfo("app", password)}}
	transport, err := nats.New(ctx, link.URL(s.url), cfg)
	require.NoError(t, err)
	testbus.CloseAtEnd(t, transport)
	for _, verb := range []string{"%v", "%+v", "%#v"} {
		assert.NotContains(t, fmt.Sprintf(verb+verb, cfg, transport), password, verb)
	}
	awaitLine := func(text string) {
		for line := ""; !strings.Contains(line, text); {
			select {
			case line = <-log:
				assert.NotContains(t, line, password)
			case <-ctx.Done():
				t.Fatalf("%q was not logged", text)
			}
		}
	}

	link.Refuse()
	link.Cut()
	awaitLine("connection lost")
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	for _, err := range []error{transport.Ping(ctx), transport.Publish(brief, "work", testbus.Message("never")), transport.Declare(brief, testbus.Group("work"))} {
		require.Error(t, err)
		assert.NotContains(t, err.Error(), password)
	}
	link.Accept()
	awaitLine("connection restored")
	testbus.AssertDelivers(t, transport)
}
