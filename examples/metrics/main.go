// Command metrics serves Prometheus metrics and a readiness probe for a service
// that keeps itself busy with orders, some of which fail.
//
//	go run ./examples/metrics
//	curl -s localhost:9464/metrics | grep reprise_
//	curl -i localhost:9464/readyz
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/middleware/otel"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/router/health"
	_ "github.com/reprisebus/reprise/transports/all"
)

func main() {
	port := flag.String("port", "9464", "the loopback port to serve on")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", *port))
	if err == nil {
		fmt.Printf("serving http://%s/metrics and /readyz\n", listener.Addr())
		err = run(ctx, listener, cmp.Or(os.Getenv("REPRISE_URL"), "memory://"))
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "metrics:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, listener net.Listener, url string) (err error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	telemetry, err := otel.New(otel.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))})
	if err != nil {
		return err
	}

	connecting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	t, err := bus.Open(connecting, url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close(context.WithoutCancel(ctx))) }()

	r := router.New(t, router.Logger(slog.New(slog.DiscardHandler))) // The metrics tell it all.
	r.Use(telemetry.Process, middleware.Retry(middleware.Delays(100*time.Millisecond, 200*time.Millisecond)))
	router.On(r, "demo-billing", orderPlaced, charge)

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /readyz", health.Handler{Router: r})

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return r.Run(ctx) })
	tasks.Go(func() error { return serve(ctx, listener, mux) })
	tasks.Go(func() error {
		select {
		case <-r.Running():
			return placeOrders(ctx, bus.Intercept(t, telemetry.Send))
		case <-ctx.Done():
			return nil
		}
	})
	return tasks.Wait()
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
