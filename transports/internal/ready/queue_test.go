package ready

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprisebus/reprise/bus"
)

func TestAQueueBehavesLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q, model, serial := New[int](), []int{}, 0
		several := func(do func()) func(*rapid.T) {
			return func(t *rapid.T) {
				for range rapid.IntRange(1, 40).Draw(t, "times") {
					serial++
					do()
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"Push": several(func() {
				q.Push(serial)
				model = append(model, serial)
			}),
			"PushFront": several(func() {
				q.PushFront(serial)
				model = slices.Insert(model, 0, serial)
			}),
			"Pop": several(func() {
				if len(model) > 0 {
					item, err := q.Pop(t.Context(), nil)
					require.NoError(t, err)
					require.Equal(t, model[0], item)
					model = model[1:]
				}
			}),
			"Drain": func(t *rapid.T) {
				require.Equal(t, model, q.Drain())
				model = []int{}
			},
			"": func(t *rapid.T) {
				require.Equal(t, len(model), q.Len())
				first, ok := q.Peek()
				require.Equal(t, len(model) > 0, ok)
				if ok {
					require.Equal(t, model[0], first)
				}
			},
		})
	})
}

type popped struct {
	item int
	err  error
}

// sleepIn starts a Pop and returns once it has finished or fallen asleep.
func sleepIn(ctx context.Context, q *Queue[int], closed <-chan struct{}) <-chan popped {
	result := make(chan popped, 1)
	go func() {
		item, err := q.Pop(ctx, closed)
		result <- popped{item, err}
	}()
	synctest.Wait()
	return result
}

func TestPopWaitsForAnItemItsContextOrAClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, closed := New[int](), make(chan struct{})
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, shut, patient := sleepIn(ctx, q, nil), sleepIn(t.Context(), q, closed), sleepIn(t.Context(), q, nil)

		cancel()
		assert.ErrorIs(t, (<-cancelled).err, context.Canceled)
		close(closed)
		assert.ErrorIs(t, (<-shut).err, bus.ErrClosed)
		q.Push(7)
		assert.Equal(t, popped{item: 7}, <-patient)
	})
}

func TestABurstWakesAsManySleepersAsItHasItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New[int]()
		var sleepers []<-chan popped
		for range 10 {
			sleepers = append(sleepers, sleepIn(t.Context(), q, nil))
		}
		for i := range 7 {
			q.Push(i)
		}
		synctest.Wait()

		var items []int
		for _, result := range sleepers {
			if len(result) > 0 {
				items = append(items, (<-result).item)
			}
		}
		assert.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5, 6}, items)
	})
}

func TestASleeperThatLeavesAsAnItemArrivesStrandsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New[int]()
		for i := range 200 {
			ctx, cancel := context.WithCancel(t.Context())
			leaving, staying := sleepIn(ctx, q, nil), sleepIn(t.Context(), q, nil)
			go cancel()
			q.Push(i)
			if (<-leaving).err == nil {
				q.Push(i)
			}
			require.Equal(t, popped{item: i}, <-staying)
		}
	})
}

func TestConcurrentWorkersTakeEachItemOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers, each = 8, 1000
		q, taken := New[int](), make([]int, workers*each)
		var all sync.WaitGroup
		for worker := range workers {
			all.Go(func() {
				for range each {
					item, _ := q.Pop(t.Context(), nil)
					taken[item]++
				}
			})
			all.Go(func() {
				for i := range each {
					q.Push(worker*each + i)
				}
			})
		}
		all.Wait()
		assert.Equal(t, slices.Repeat([]int{1}, len(taken)), taken)
	})
}

func TestAnEmptiedQueueLetsGoOfALargeBacklogsMemory(t *testing.T) {
	q := New[int]()
	for i := range keptSize + 1 {
		q.Push(i)
	}
	require.Len(t, q.Drain(), keptSize+1)
	assert.Nil(t, q.ring)

	q.PushFront(7)
	assert.Equal(t, []int{7}, q.Drain())
}
