// Reprise shows what a message bus holds and what is failing, and replays dead letters
// safely. docs/command.md is its manual.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	_ "github.com/reprisebus/reprise/transports/all"
)

func main() {
	// A closed pipe must not kill a listing: on RabbitMQ only a finished one keeps the order.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // The first signal stops the work in good order, and a second kills.

	a := &app{console: console{in: os.Stdin, out: os.Stdout, err: os.Stderr}}
	os.Exit(a.run(ctx, os.Args[1:]))
}
