package bus_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

func TestNewMessagesHaveVersion7IDsThatSortByAge(t *testing.T) {
	older, newer := bus.NewMessage(nil), bus.NewMessage(nil)
	id, err := uuid.Parse(older.UUID)
	require.NoError(t, err)
	assert.Equal(t, uuid.Version(7), id.Version())
	assert.Less(t, older.UUID, newer.UUID)
}
