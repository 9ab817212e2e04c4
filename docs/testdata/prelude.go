// Package prelude declares what a fragment in the docs may use without declaring it.
// The imports must stay in one group, since fragments get that too.
package prelude

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"testing"
	"time"

	wlog "github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rabbitmq/amqp091-go"
	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
	billing "github.com/reprisebus/reprise/examples/testing"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/middleware/otel"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/router/health"
	"github.com/reprisebus/reprise/router/routertest"
	"github.com/reprisebus/reprise/transports/outbox"
	"github.com/reprisebus/reprise/transports/postgres"
	"github.com/reprisebus/reprise/transports/rabbitmq"
	"github.com/reprisebus/reprise/transports/sqlite"
	"github.com/reprisebus/reprise/transports/transporttest"
	"github.com/reprisebus/reprise/transports/watermill"
)

type Order struct {
	ID       int
	Customer string
}

var (
	ctx       context.Context
	err       error
	n         int
	id, url   string
	yesterday time.Time
	logger    *slog.Logger
	mux       *http.ServeMux
	tx        *sql.Tx

	t        bus.Transport
	r        *router.Router
	k        *routertest.Kit
	msg      *bus.Message
	order    Order
	schedule middleware.Schedule

	charge, record, post bus.Handler
)
