package sqlite_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/sqlite"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleTransport_Inbox() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "reprise")
	check(err)
	defer os.RemoveAll(folder)
	t, err := sqlite.New(ctx, "sqlite://"+folder+"/shop.db", sqlite.Config{})
	check(err)
	defer t.Close(ctx)
	_, err = t.DB().Exec(`CREATE TABLE charges (item TEXT)`)
	check(err)

	r := router.New(t)
	r.Handle("billing", "order.placed", t.Inbox(func(ctx context.Context, tx *sql.Tx, msg *bus.Message) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO charges VALUES (?)`, string(msg.Payload))
		return err
	}))
	check(t.Declare(ctx, bus.Group{Name: "billing", Patterns: []string{"order.placed"}}))

	order := bus.NewMessage([]byte("tea"))
	check(t.Publish(ctx, "order.placed", order, order))
	delivered, err := r.PullAll(ctx)
	check(err)

	var charges int
	check(t.DB().QueryRow(`SELECT count(*) FROM charges`).Scan(&charges))
	fmt.Println(delivered, "deliveries,", charges, "charge")
	// Output: 2 deliveries, 1 charge
}
