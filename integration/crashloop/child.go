package crashloop

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/child"
	"github.com/reprisebus/reprise/router"
)

// urlVariable holds the child's URL, and marks a process as a child.
const urlVariable = "REPRISE_CRASHLOOP_URL"

// The child has two routes. Each group takes the topic of its own name.
const (
	poisoned  = "poisoned"
	bystander = "bystander"
)

// poison is the payload that kills the child.
const poison = "poison"

// Healthy messages take longer than the poison, so that some are always being
// handled when the process dies.
const (
	poisonTime  = 20 * time.Millisecond
	healthyTime = 60 * time.Millisecond
)

// ServeIfChild returns at once, unless [Run] started this process. Then it
// consumes until its input ends or a message kills it, and never returns. Call it
// from TestMain or an init function, in a package that imports the transport.
func ServeIfChild() { child.Serve(urlVariable, serve) }

func serve(url string) error {
	ctx := child.Lifeline()
	return child.WithTransport(ctx, url, func(t bus.Transport) error {
		r := router.New(t)
		r.Handle(poisoned, poisoned, handle, router.Concurrency(4))
		r.Handle(bystander, bystander, handle, router.Concurrency(4))
		return r.Run(ctx)
	})
}

// handle prints the ID of each message that it survives.
func handle(_ context.Context, msg *bus.Message) error {
	if string(msg.Payload) == poison {
		time.Sleep(poisonTime)
		self, _ := os.FindProcess(os.Getpid()) // It cannot fail for a running process.
		_ = self.Kill()
		select {}
	}
	time.Sleep(healthyTime)
	_, err := fmt.Println(msg.UUID)
	return err
}
