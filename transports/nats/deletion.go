package nats

import (
	"github.com/nats-io/nats.go"

	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// deletionOf is the subject on which the server announces that a consumer was deleted.
func deletionOf(stream, consumer string) string {
	return "$JS.EVENT.ADVISORY.CONSUMER.DELETED." + stream + "." + consumer
}

// watchForDeletion covers the time in which every worker is busy. No pull is open then to
// bring the news, and the group misses whatever is published until it is declared again.
func (c *consumer) watchForDeletion() (stop func()) {
	sub, err := c.transport.conn.Subscribe(deletionOf(c.stream, c.name), func(*nats.Msg) { tasks.Poke(c.deleted) })
	if err != nil { // The connection is closed.
		return func() {}
	}
	return func() { _ = sub.Unsubscribe() }
}

// redeclare creates the consumer again if it has gone. One deletion can be reported twice.
func (c *consumer) redeclare(deleted bool) {
	log := c.transport.config.Logger
	remote, err := c.declare(c.closing)
	if err != nil && c.closing.Err() == nil {
		log.Warn("reprise: nats: could not resume consuming; trying again", "consumer", c.name, "error", err)
	}
	if !deleted && err != nil {
		return
	}
	if err == nil {
		if remote.CachedInfo().Created.Equal(c.created) {
			return
		}
		c.created = remote.CachedInfo().Created
		log.Warn("reprise: nats: the consumer was deleted, and has been declared again", "consumer", c.name)
	}
	c.disown()
}

// disown drops the deliveries of a deleted consumer. An ack names only a place, and in a
// stream that was made anew, another message has that place.
func (c *consumer) disown() {
	c.mu.Lock()
	for _, d := range c.held {
		if d.state == waiting {
			d.state = settled
			c.stash.Drop(&d.payload)
		}
	}
	clear(c.held)
	c.lastAck = ""
	c.mu.Unlock()
	if c.order != nil {
		c.order.abdicate()
	}
}
