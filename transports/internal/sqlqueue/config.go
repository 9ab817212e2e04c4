package sqlqueue

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Config holds the settings of a SQL transport. Its zero value is the safe
// default. Where a setting can also be given in the URL's query, the URL wins.
type Config struct {
	// Lease is how long after a process dies its messages are delivered again. It is
	// renewed while a handler runs. The default is 30 s, and the least is 1 s. In the
	// URL: lease=30s.
	Lease time.Duration

	// Unroutable says what becomes of a published message that no group takes. The
	// default is an error. In the URL: unroutable=error, park or drop.
	Unroutable bus.UnroutablePolicy

	// InboxRetention is how long an inbox remembers an ID. A duplicate that comes
	// later takes effect again. The default is 7 days. In the URL: inbox_retention=168h.
	InboxRetention time.Duration

	// NoMigrate fails to open a database whose schema is missing or old, and leaves it as
	// it is. The default creates or migrates the schema. In the URL: migrate=false.
	NoMigrate bool

	// Logger gets background failures. The default is [slog.Default].
	Logger *slog.Logger
}

// TakeSettings moves the settings that are ours from a URL's query into cfg.
func TakeSettings(query url.Values, cfg *Config) error {
	duration := func(field *time.Duration) func(string) error {
		return func(text string) (err error) {
			*field, err = time.ParseDuration(text)
			return err
		}
	}
	for name, set := range map[string]func(string) error{
		"lease":           duration(&cfg.Lease),
		"inbox_retention": duration(&cfg.InboxRetention),
		"migrate": func(text string) error {
			migrate, err := strconv.ParseBool(text)
			cfg.NoMigrate = !migrate
			return err
		},
		"unroutable": func(text string) error { return cfg.Unroutable.UnmarshalText([]byte(text)) },
	} {
		if query.Has(name) {
			if err := set(query.Get(name)); err != nil {
				return fmt.Errorf("the URL's setting %s: %w", name, err)
			}
			query.Del(name)
		}
	}
	return nil
}

func (c *Config) complete() error {
	c.Lease = cmp.Or(c.Lease, 30*time.Second)
	c.InboxRetention = cmp.Or(c.InboxRetention, 7*24*time.Hour)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Lease < time.Second || c.InboxRetention < 0 {
		return fmt.Errorf("the lease is %v and the inbox's retention %v; they must be at least 1s and above zero", c.Lease, c.InboxRetention)
	}
	return nil
}
