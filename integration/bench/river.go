package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"
)

const (
	riverWorkers = 2000
	riverPending = "river_job WHERE state IN ('available', 'running', 'retryable')"
)

var riverWorking = fmt.Sprintf("%d workers, 1 ms fetch cooldown", riverWorkers)

// A riverJob holds its payload as text, which spares it base64.
type riverJob struct {
	ID      string `json:"id"`
	Payload string `json:"payload"`
}

func (riverJob) Kind() string { return topic }

// riverClient drives River on any driver. It inserts with a client of its own,
// because the consumer's short cooldown would also make inserts notify more often.
type riverClient[Tx any] struct {
	driver   riverdriver.Driver[Tx]
	inserter *river.Client[Tx]
}

func openRiver[Tx any](ctx context.Context, driver riverdriver.Driver[Tx]) (client, error) {
	silent := slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: silent})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	inserter, err := river.NewClient(driver, &river.Config{Logger: silent})
	return riverClient[Tx]{driver, inserter}, err
}

func (c riverClient[Tx]) publish(ctx context.Context, msgs []message) (err error) {
	jobs := make([]river.InsertManyParams, len(msgs))
	for i, msg := range msgs {
		jobs[i].Args = riverJob{msg.id, string(msg.payload)}
	}
	if len(jobs) == 1 {
		_, err = c.inserter.Insert(ctx, jobs[0].Args, nil)
	} else {
		_, err = c.inserter.InsertManyFast(ctx, jobs)
	}
	return err
}

func (c riverClient[Tx]) consume(ctx context.Context, handle handler) (func() error, error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverJob]) error {
		return handle(message{id: job.Args.ID, payload: []byte(job.Args.Payload)})
	}))
	consumer, err := river.NewClient(c.driver, &river.Config{
		Logger:            slog.New(slog.DiscardHandler),
		Workers:           workers,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverWorkers}},
		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: 5 * time.Millisecond,
		JobTimeout:        -1, // none
	})
	if err != nil {
		return nil, err
	}
	return func() error { return consumer.Stop(context.WithoutCancel(ctx)) }, consumer.Start(ctx)
}
