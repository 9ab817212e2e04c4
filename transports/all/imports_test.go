package all_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/reprisebus/reprise/"

func TestImportsPointAtBusAndEachDriverBringsOnlyItsOwnClient(t *testing.T) {
	const (
		rabbitmq  = `|amqp091|transports/rabbitmq`
		sqlite    = `|modernc\.org`
		postgres  = `|jackc/pgx`
		nats      = `|nats-io`
		telemetry = `|opentelemetry`
		sql       = sqlite + postgres + `|sqlqueue`
		everyone  = rabbitmq + sql + nats + telemetry
		drivers   = module + `(router|middleware)`
	)
	for pkg, forbidden := range map[string]string{
		"bus":                 module + `[^b]` + everyone,
		"router":              module + `(middleware|transports)` + everyone,
		"middleware":          module + `(router|transports)` + everyone,
		"transports/memory":   drivers + everyone,
		"transports/rabbitmq": drivers + sql + nats + telemetry,
		"transports/sqlite":   drivers + rabbitmq + postgres + nats + telemetry,
		"transports/postgres": drivers + rabbitmq + sqlite + nats + telemetry,
		"transports/nats":     drivers + rabbitmq + sql + telemetry,
	} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+pkg).Output()
		require.NoError(t, err)
		require.Contains(t, string(out), module+"bus")
		unwanted := regexp.MustCompile(forbidden)
		for dependency := range strings.FieldsSeq(string(out)) {
			assert.NotRegexp(t, unwanted, dependency, "%s imports it", pkg)
		}
	}
}
