//go:build soak

package rabbitmq_test

import "testing"

func TestSoakAMillionQueuedLeaveTheConsumersMemoryFlat(t *testing.T) {
	consumeBacklog(t, 1_000_000, 256)
}
