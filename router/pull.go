package router

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
)

// fetching is how a consumer gets its messages.
type fetching bool

const (
	push fetching = false
	pull fetching = true
)

// Pull handles up to n ready messages of each route, and returns how many it
// took in all. It is for jobs that run and exit, in place of [Router.Run], and
// may be called again. It fetches nothing ahead, so it is slower than Run.
//
// It does not wait for retries or scheduled messages that are not yet due, and
// a route that is or becomes paused takes no more. If ctx
// ends first, it drains as Run does and returns the context's error.
func (r *Router) Pull(ctx context.Context, n int) (int, error) {
	if n < 1 {
		return 0, fmt.Errorf("cannot pull %d messages; use PullAll for no limit", n)
	}
	consumers, err := r.connect(ctx, pull)
	if err != nil {
		return 0, err
	}
	var taken atomic.Int64
	routes, ctx := errgroup.WithContext(ctx)
	for rt, consumer := range consumers {
		routes.Go(func() error {
			defer rt.hangUp(ctx, consumer)
			rationed := &ration{Consumer: consumer, taken: &taken}
			rationed.left.Store(int64(n))
			if err := rt.work(ctx, rationed); !errors.Is(err, errPaused) {
				return err
			}
			return nil
		})
	}
	err = routes.Wait()
	return int(taken.Load()), err
}

// PullAll is [Router.Pull] with no limit: it returns once no route has a message ready.
func (r *Router) PullAll(ctx context.Context) (int, error) {
	return r.Pull(ctx, math.MaxInt)
}

// A ration is a consumer that runs empty after so many deliveries.
type ration struct {
	bus.Consumer
	left  atomic.Int64
	taken *atomic.Int64
}

func (r *ration) Next(ctx context.Context) (d bus.Delivery, err error) {
	if err = bus.ErrEmpty; r.left.Add(-1) >= 0 {
		d, err = r.Consumer.Next(ctx)
	}
	if err != nil {
		r.left.Add(1)
		return nil, err
	}
	r.taken.Add(1)
	return d, nil
}
