package nats

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// erase deletes letters of one scan, and counts only those that were still there.
func (t *Transport) erase(ctx context.Context, subject string, letters []letter) (int, error) {
	if n := len(letters); n > 1 && letters[n-1].ordinal-letters[0].ordinal == n-1 {
		oldest, err := t.dead.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(subject))
		if err == nil && oldest.Sequence >= letters[0].Sequence { // No other letter is before them or among them.
			return t.purge(ctx, subject, letters[n-1].Sequence)
		}
	}
	var deleted atomic.Int64
	var requests errgroup.Group
	requests.SetLimit(64)
	for _, l := range letters {
		requests.Go(func() error {
			return t.persist(ctx, func(ctx context.Context) error {
				err := t.dead.DeleteMsg(ctx, l.Sequence)
				if err == nil {
					deleted.Add(1)
				} else if _, gone := t.dead.GetMsg(ctx, l.Sequence); errors.Is(gone, jetstream.ErrMsgNotFound) {
					return nil
				}
				return err
			})
		})
	}
	err := requests.Wait()
	return int(deleted.Load()), err
}

// purge deletes a subject's messages up to and including one. The client's own Purge does not say how many.
func (t *Transport) purge(ctx context.Context, subject string, upTo uint64) (int, error) {
	request, _ := json.Marshal(jetstream.StreamPurgeRequest{Subject: subject, Sequence: upTo + 1}) // It always encodes.
	var answer struct {
		Purged int                 `json:"purged"`
		Error  *jetstream.APIError `json:"error"`
	}
	err := t.persist(ctx, func(ctx context.Context) error {
		reply, err := t.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.PURGE."+t.layout.deadStream(), request)
		if answer.Error = nil; err == nil {
			err = json.Unmarshal(reply.Data, &answer)
		}
		if answer.Error != nil {
			return answer.Error
		}
		return err
	})
	return answer.Purged, err
}
