package rabbitmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/transports/internal/urls"
)

const managementTime = 10 * time.Second

var errNoManagement = errors.New("the URL has no management setting")

// defaultManagement guesses where the management API is, if AMQP is on its usual port too.
func defaultManagement(uri amqp.URI) string {
	switch {
	case uri.Scheme == "amqp" && uri.Port == 5672:
		return "http://" + net.JoinHostPort(uri.Host, "15672")
	case uri.Scheme == "amqps" && uri.Port == 5671:
		return "https://" + net.JoinHostPort(uri.Host, "15671")
	}
	return ""
}

func (a *broker) setManagement(value string) error {
	if u, err := url.Parse(value); value != "off" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("it must be off, or a URL such as http://host:15672")
	}
	a.management = strings.TrimSuffix(strings.TrimPrefix(value, "off"), "/")
	return nil
}

// ask reads a list from the management API, with the login in its URL or else the
// transport's. AMQP cannot list anything. In the path, {vhost} stands for the virtual host.
func ask[T any](ctx context.Context, a *broker, path string) (list []T, err error) {
	if a.management == "" {
		return nil, errNoManagement
	}
	ctx, cancel := context.WithTimeout(ctx, managementTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.management+"/api/"+strings.Replace(path, "{vhost}", url.PathEscape(a.vhost), 1), nil)
	if err != nil {
		return nil, err
	}
	api := urls.Endpoint(a.management)
	if own := request.URL.User; own != nil {
		password, _ := own.Password()
		request.SetBasicAuth(own.Username(), password)
	} else if login, ok := a.auth().(*amqp.PlainAuth); ok {
		request.SetBasicAuth(login.Username, login.Password)
	}
	response, err := (&http.Transport{TLSClientConfig: a.tls, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", api, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", api, response.Status)
	}
	return list, json.NewDecoder(response.Body).Decode(&list)
}

// A listedBinding is a binding as the management API has it.
type listedBinding struct {
	Source, Destination string
	Key                 string `json:"routing_key"`
}

func (t *Transport) listBindings(ctx context.Context) ([]listedBinding, error) {
	return ask[listedBinding](ctx, t.broker, "bindings/{vhost}")
}

// withoutManagement explains what is missing for want of the management API.
func withoutManagement(what string, err error) string {
	return fmt.Sprintf("%s without the management API (%v); add ?management=http://HOST:15672 to the URL", what, err)
}
