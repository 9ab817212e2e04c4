package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"
)

// AddVHost makes a fresh virtual host that the guest user may do anything in, and returns its URL.
func (r *Rabbit) AddVHost(ctx context.Context) (string, error) {
	name := "test-" + strings.ToLower(rand.Text()[:10])
	if err := r.do(ctx, fmt.Sprintf(`ok = rabbit_vhost:add(%s, <<"rig">>)`, binary(name))); err != nil {
		return "", err
	}
	if err := r.SetPermissions(ctx, name, "guest", Permissions{".*", ".*", ".*"}); err != nil {
		return "", err
	}
	return r.URL() + name, nil
}

// DeleteVHost deletes a virtual host with all its queues.
func (r *Rabbit) DeleteVHost(ctx context.Context, vhost string) error {
	return r.do(ctx, fmt.Sprintf(`ok = rabbit_vhost:delete(%s, <<"rig">>)`, binary(vhost)))
}

// VHost returns the URL of a fresh virtual host that lasts as long as the test, so that tests can
// share a node. If the test fails it shows the node's log.
func (r *Rabbit) VHost(t testing.TB) string {
	t.Helper()
	amqpURL, err := r.AddVHost(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		r.logIfFailed(t)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 10*time.Second)
		defer cancel()
		_ = r.DeleteVHost(ctx, VHostOf(amqpURL)) // the test may have left the node down
	})
	return amqpURL
}

// Permissions are regular expressions over the names of queues and exchanges.
// An empty one allows nothing.
type Permissions struct {
	Configure, Write, Read string
}

// AddUser makes a user, who may do nothing until SetPermissions says otherwise.
func (r *Rabbit) AddUser(ctx context.Context, user, password string) error {
	return r.do(ctx, fmt.Sprintf(`ok = rabbit_auth_backend_internal:add_user(%s, %s, <<"rig">>)`,
		binary(user), binary(password)))
}

// SetPermissions replaces what a user may do in a virtual host.
func (r *Rabbit) SetPermissions(ctx context.Context, vhost, user string, p Permissions) error {
	return r.do(ctx, fmt.Sprintf(`ok = rabbit_auth_backend_internal:set_permissions(%s, %s, %s, %s, %s, <<"rig">>)`,
		binary(user), binary(vhost), binary(p.Configure), binary(p.Write), binary(p.Read)))
}

// SetPolicy applies a JSON definition, such as {"max-length": 10}, to the queues that match pattern.
func (r *Rabbit) SetPolicy(ctx context.Context, vhost, name, pattern, definition string) error {
	return r.do(ctx, fmt.Sprintf(`ok = rabbit_policy:parse_set(%s, %s, %s, %s, <<"0">>, <<"queues">>, <<"rig">>)`,
		binary(vhost), binary(name), binary(pattern), binary(definition)))
}

// VHostOf returns the name of the virtual host in an AMQP URL.
func VHostOf(amqpURL string) string {
	if name := strings.TrimPrefix(mustParse(amqpURL).Path, "/"); name != "" {
		return name
	}
	return "/"
}

func withHost(rawURL, addr string) *url.URL {
	u := mustParse(rawURL)
	u.Host = addr
	return u
}

// mustParse is for URLs that came from the rig, where a bad one is a mistake in the test.
func mustParse(rawURL string) *url.URL {
	u, err := url.Parse(rawURL)
	if err != nil {
		panic(fmt.Errorf("rig: %w", err))
	}
	return u
}
