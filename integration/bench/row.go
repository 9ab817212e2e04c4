package main

import "context"

// A backend is a place for messages to wait, with the rows that are measured on it.
type backend interface {
	// name starts the names of its rows.
	name() string
	// rows is called first, so that a backend with no chosen row never starts.
	rows() []row
	// start readies the server, and describes it for the report.
	start(ctx context.Context) (description string, err error)
	stop()
	// site makes an empty place for Reprise, which lasts as long as the run.
	site(ctx context.Context, r *run) (url string, q queue, err error)
	// bareClient is what the wide rows compare with.
	bareClient() contender
}

// A row is one comparison.
type row struct {
	name, title string
	messages    int // at scale 1
	shape
	work       workload
	metric     metric   // what the contenders are ranked by
	details    []metric // shown beside it
	slow       bool     // runs only with -slow
	rounds     int      // the most that it is played, if set
	contenders []contender
	targets    []target
}

// with returns the row as change leaves it.
func (r row) with(change func(*row)) row {
	change(&r)
	return r
}

// A role is the part that a contender plays in a row's ratios.
type role string

const (
	subject role = "reprise"
	peer    role = "best peer"
	bare    role = "bare"
	control role = "control" // Reprise again, spared the row's difficulty
	aside   role = "aside"   // shown, but in no ratio
	nobody  role = ""        // what a metric is held against if it is a ratio already
)

// A contender is one library at one setting.
type contender struct {
	role          role
	name, setting string
	work          workload // replaces the row's, if set
	scale         float64  // multiplies the row's messages, if set

	// open connects to a fresh, empty queue. It leaves the undoing to r.atEnd.
	open func(ctx context.Context, r *run) (client, queue, error)
}

// asControl returns the contender as the control of a row, doing other work.
func (c contender) asControl(setting string, work workload) contender {
	c.role, c.name, c.setting, c.work = control, "control", setting, work
	return c
}

// tenth returns the contender as a control with a tenth of the messages.
func (c contender) tenth() contender {
	c.scale = 0.1
	return c.asControl("a tenth", nil)
}

// asAside returns the contender as one that the row's targets do not name.
func (c contender) asAside() contender {
	c.role, c.setting = aside, c.setting+"; in no ratio"
	return c
}

// Unless a row says otherwise, there is one topic, which one group takes.
const (
	topic = "order.placed"
	group = "work"
)

// A client drives one library.
type client interface {
	// publish returns once the messages are stored. Many goroutines may call it
	// at once. The caller keeps the slice.
	publish(ctx context.Context, msgs []message) error
	// consume returns once it has subscribed. Calling stop, once, sends the last
	// acks and waits for the handlers.
	consume(ctx context.Context, handle handler) (stop func() error, err error)
}

// A handler's error asks the client for a retry.
type handler func(message) error

// A queue is the backend's own view of a run's messages, so that no contender is
// taken at its word.
type queue interface {
	// held counts the messages that wait for a consumer.
	held(ctx context.Context) (int, error)
	// settle returns once every ack has taken effect. It may stop the consumer
	// to find out.
	settle(ctx context.Context, stop func() error) error
}
