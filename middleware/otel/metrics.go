package otel

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
)

type metrics struct {
	sent, consumed, retries, deadLetters    metric.Int64Counter
	sendDuration, processDuration, lateness metric.Float64Histogram
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	// The conventions advise these. The SDK's own would put all of 0 to 5 s in one bucket.
	durations := metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .075, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10)

	sent, sentErr := messagingconv.NewClientSentMessages(meter)
	consumed, consumedErr := messagingconv.NewClientConsumedMessages(meter)
	sendDuration, sendErr := messagingconv.NewClientOperationDuration(meter, durations)
	processDuration, processErr := messagingconv.NewProcessDuration(meter, durations)

	retries, retriesErr := meter.Int64Counter("reprise.retries", metric.WithUnit("{message}"),
		metric.WithDescription("Number of failed attempts that will be retried."))
	deadLetters, deadErr := meter.Int64Counter("reprise.dead_letters", metric.WithUnit("{message}"),
		metric.WithDescription("Number of failed attempts that made a dead letter."))
	lateness, latenessErr := meter.Float64Histogram("reprise.retry.lateness", metric.WithUnit("s"),
		metric.WithDescription("Time from when a retry was due until it was handled."),
		metric.WithExplicitBucketBoundaries(.001, .005, .01, .05, .1, .5, 1, 5, 10, 60, 300, 1800))

	return &metrics{
		sent: sent.Inst(), consumed: consumed.Inst(), retries: retries, deadLetters: deadLetters,
		sendDuration: sendDuration.Inst(), processDuration: processDuration.Inst(), lateness: lateness,
	}, errors.Join(sentErr, consumedErr, sendErr, processErr, retriesErr, deadErr, latenessErr)
}
