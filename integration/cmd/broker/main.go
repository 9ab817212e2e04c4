// Broker runs a throwaway RabbitMQ on loopback and prints its URL. Ctrl-C stops it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/reprisebus/reprise/integration/rig"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	broker, err := rig.StartRabbit(ctx, rig.RabbitConfig{Management: true})
	if err != nil {
		return err
	}
	defer broker.Close()

	fmt.Printf("RabbitMQ %s is running. Ctrl-C stops it and deletes its data.\n", broker.Version())
	fmt.Printf("Management UI: %s\n\n", broker.ManagementURL())
	fmt.Printf("export REPRISE_URL=%s\n", broker.URL())
	<-ctx.Done()
	return nil
}
