package rabbitmq

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheURLSetsTheAddressAndOverridesTheConfig(t *testing.T) {
	cfg := Config{Namespace: "from-code", ConnectionName: "kept"}
	a, err := parseURL("amqps://app:p%40ss@one/shop%2Feu?node=two:5671&namespace=staging&heartbeat=3&max_payload=1024", &cfg)
	require.NoError(t, err)
	assert.Equal(t, []string{"one:5671", "two:5671"}, a.nodes)
	assert.Equal(t, "amqps://two:5671/shop%2Feu", a.endpoint(a.nodes[1]))
	assert.Equal(t, "\x00app\x00p@ss", a.auth().Response())
	assert.Equal(t, 3*time.Second, a.heartbeat)
	assert.Equal(t, Config{Namespace: "staging", ConnectionName: "kept", MaxPayload: 1024}, cfg)
	assert.NotContains(t, fmt.Sprintf("%+v %#v", a, a), "p@ss")
}

func TestABadURLNamesTheCauseButNotThePassword(t *testing.T) {
	for url, cause := range map[string]string{
		"amqp://app:s3cr3t@host:port":               "not of the form",
		"amqp://app:s3cr3t%zz@host":                 "percent-encode",
		"amqp://app:12/s3cr3t@host":                 "percent-encode",
		"amqp://app:12?s3cr3t@host":                 "percent-encode",
		"amqp://app:12#s3cr3t@host":                 "percent-encode",
		"amqp://app:x@s3cr3t/y@host":                "percent-encode",
		"amqp://app:s3cr3t@host?hartbeat=1":         `unknown setting "hartbeat"`,
		"amqp://app:s3cr3t@host?heartbeat=0":        "heartbeat",
		"amqp://app:s3cr3t@host?node=other":         "not host:port",
		"amqp://app:s3cr3t@host?namespace=a.b":      "namespace",
		"amqp://app:s3cr3t@host?cacertfile=ca.pem":  "use amqps://",
		"amqps://app:s3cr3t@host?cacertfile=url.go": "no PEM certificate",
	} {
		var cfg Config
		_, err := parseURL(url, &cfg)
		if err == nil {
			err = cfg.complete()
		}
		require.ErrorContains(t, err, cause, url)
		assert.NotContains(t, err.Error(), "s3cr3t")
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("@host:5672/vhost?heartbeat=5")
	f.Add("/x@host")
	f.Fuzz(func(t *testing.T, rest string) {
		const password = "Zq8s3cr3t"
		if strings.Contains(rest, password) {
			return
		}
		a, err := parseURL("amqp://app:"+password+rest+"@host", &Config{})
		if err != nil {
			assert.NotContains(t, err.Error(), password)
		} else {
			assert.NotContains(t, a.endpoint(a.nodes[0])+a.user, password)
		}
	})
}
