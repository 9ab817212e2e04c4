// Package sweep paces the replay and deletion of dead letters.
package sweep

import (
	"context"
	"iter"
	"time"
)

const (
	// spacing is how long a chosen letter may wait for others to share its batch, so
	// that a filter that paces itself paces the replay.
	spacing = 20 * time.Millisecond
	// finishTime is how long chosen letters get to arrive once the caller has stopped.
	finishTime = 2 * time.Second
)

// Choose yields, in batches, the letters of a page that are chosen. It puts no more
// to the filter once ctx has ended, but still yields those that it chose.
func Choose[T any](ctx context.Context, page []T, chosen func(T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(page) > 0 && ctx.Err() == nil {
			var batch []T
			for began := time.Now(); len(page) > 0 && ctx.Err() == nil && time.Since(began) < spacing; page = page[1:] {
				if chosen(page[0]) {
					batch = append(batch, page[0])
				}
			}
			if len(batch) > 0 && !yield(batch) {
				return
			}
		}
	}
}

// Finishing returns a context that outlasts ctx by a moment. What has been chosen is
// seen through under it, so that stopping leaves a true count and no duplicates.
func Finishing(ctx context.Context) (context.Context, context.CancelFunc) {
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(finishTime, cancel) })
	return finishing, func() {
		stop()
		cancel()
	}
}
