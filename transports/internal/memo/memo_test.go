package memo

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEndlessNewTopicsAreWorkedOutOnceAndNotKeptForEver(t *testing.T) {
	var m Topics[int]
	worked := 0
	for i := range most + 1 {
		for range 2 {
			assert.Equal(t, i, m.Get(strconv.Itoa(i), func() int { worked++; return i }))
		}
	}
	assert.Equal(t, most+1, worked)
	assert.LessOrEqual(t, len(m.known), most)
}
