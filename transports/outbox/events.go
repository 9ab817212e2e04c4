package outbox

import (
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// An Event is a failed send, or the first success after one.
type Event struct {
	Endpoint string // the destination, without credentials
	Topic    string
	Message  *bus.Message // as it was published
	Err      error        // nil for a recovery

	// Outage says that the destination could not be reached, as opposed to refusing
	// this message. An outage pauses the outbox and spends no message's retries.
	Outage bool
	// Attempt counts this message's refusals, or the outage's probes, from 1.
	Attempt int
	// Failures counts the endpoint's failures in a row. Sends that an outage catches
	// together count as one. For a recovery it is how many there were.
	Failures int
	// NextTry is when the message is sent again, or the next probe at the latest.
	NextTry time.Time
	// Last says that there is no next try: the message is now a dead letter.
	Last bool
}

// Recovered reports whether the event is a success after failures.
func (e Event) Recovered() bool { return e.Err == nil }

// AfterFailures returns a listener for [Config.OnEvent] that tells you once when n
// sends in a row have failed, and once when the endpoint has then recovered.
func AfterFailures(n int, tell func(Event)) func(Event) {
	var told atomic.Bool
	return func(e Event) {
		failing := !e.Recovered()
		if failing && e.Failures < n {
			return
		}
		if told.Swap(failing) != failing {
			tell(e)
		}
	}
}
