package otel

import (
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprisebus/reprise/bus"
)

// other is OpenTelemetry's name for a value outside the known ones.
const other = "_OTHER"

// The operations, as the conventions name them.
const (
	send    = "send"
	process = "process"
)

// A flow is one topic being sent, or being processed by one group.
type flow struct{ operation, group, topic string }

// labels describe a flow. They are built once, in the forms that the SDK takes,
// so that measuring a message that succeeds allocates nothing.
type labels struct {
	spanName string
	span     []trace.SpanStartOption
	add      []metric.AddOption
	record   []metric.RecordOption
	attrs    []attribute.KeyValue
}

func newLabels(system string, f flow) *labels {
	attrs := []attribute.KeyValue{
		semconv.MessagingSystemNameKey.String(system),
		semconv.MessagingOperationName(f.operation),
		semconv.MessagingOperationTypeKey.String(f.operation),
		semconv.MessagingDestinationName(f.topic),
	}
	kind := trace.SpanKindProducer
	if f.operation == process {
		kind = trace.SpanKindConsumer
		attrs = append(attrs, semconv.MessagingConsumerGroupName(f.group))
	}
	set := metric.WithAttributes(attrs...)
	return &labels{
		spanName: f.operation + " " + f.topic,
		span:     []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithAttributes(attrs...)},
		add:      []metric.AddOption{set},
		record:   []metric.RecordOption{set},
		attrs:    attrs,
	}
}

// failedWith returns the flow's attributes together with the type of err.
func (l *labels) failedWith(err error) metric.MeasurementOption {
	return metric.WithAttributes(append(slices.Clip(l.attrs), errorType(err))...)
}

// A labelCache bounds the number of series. Each group has an allowance of its
// own, so one that takes thousands of topics leaves the rest their names.
type labelCache struct {
	system    string
	maxTopics int

	mu    sync.RWMutex
	flows map[flow]*labels
	named map[string]int // how many topics each group has named
}

func newLabelCache(system string, maxTopics int) *labelCache {
	return &labelCache{system: system, maxTopics: maxTopics, flows: map[flow]*labels{}, named: map[string]int{}}
}

// of returns a flow's labels, and whether this is their first use.
func (c *labelCache) of(f flow) (l *labels, first bool) {
	c.mu.RLock()
	l = c.flows[c.bounded(f)]
	c.mu.RUnlock()
	if l != nil {
		return l, false
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	f = c.bounded(f)
	if first = c.flows[f] == nil; first {
		c.flows[f] = newLabels(c.system, f)
		if f.topic != other {
			c.named[f.group]++
		}
	}
	return c.flows[f], first
}

// bounded returns the flow that f is counted under.
func (c *labelCache) bounded(f flow) flow {
	if c.flows[f] == nil && (c.named[f.group] >= c.maxTopics || bus.CheckTopic(f.topic) != nil) {
		f.topic = other
	}
	return f
}
