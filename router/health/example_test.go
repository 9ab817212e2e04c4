package health_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/router/health"
	"github.com/reprisebus/reprise/transports/memory"
)

func ExampleHandler() {
	t := memory.New()
	defer t.Close(context.Background())
	r := router.New(t)
	r.Handle("billing", "order.*", func(context.Context, *bus.Message) error { return nil })

	mux := http.NewServeMux()
	mux.Handle("GET /readyz", health.Handler{Router: r})
	probe := func(when string) {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/readyz", nil))
		fmt.Print(when, ": ", response.Code, " ", response.Body)
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		<-r.Running()
		probe("running")
	}()
	if err := r.Run(ctx); err != nil {
		fmt.Println(err)
	}
	probe("stopped")
	// Output:
	// running: 200 ready
	// stopped: 503 not ready
}
