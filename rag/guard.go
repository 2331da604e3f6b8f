package rag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
)

const defaultMaxAbandoned = 1000

// A guard holds one dependency to its deadlines. Go cannot stop a call that
// ignores its context, so the guard walks away from it, and starts no more while
// too many are still running.
type guard struct {
	limit     int64 // zero is the default
	abandoned atomic.Int64
}

// guarded runs f in a goroutine, and returns when f does or ctx ends. A panic
// becomes an error.
func guarded[T any](ctx context.Context, g *guard, f func() (T, error)) (T, error) {
	var zero T
	if err := expired(ctx); err != nil {
		return zero, err
	}
	if n := g.abandoned.Load(); n >= cmp.Or(g.limit, defaultMaxAbandoned) {
		return zero, fmt.Errorf("%w: %d earlier calls are still running past their deadlines; make them obey their context",
			seawall.ErrOverloaded, n)
	}
	var (
		value   T
		err     error
		settled atomic.Bool // by whichever is first: f's return or the caller's
		done    = make(chan struct{})
	)
	go func() {
		returned := false
		defer func() {
			if !returned { // also true of runtime.Goexit
				err = fmt.Errorf("%w: %v\n%s", ErrPanic, recover(), debug.Stack())
			}
			if settled.Swap(true) {
				g.abandoned.Add(-1)
			}
			close(done)
		}()
		value, err = f()
		returned = true
	}()
	select {
	case <-done:
	case <-ctx.Done():
		if !settled.Swap(true) {
			g.abandoned.Add(1)
			return zero, ctx.Err()
		}
	}
	return value, err
}

// retrieve calls r under g. It returns hits only with no error or ErrPartial.
func (g *guard) retrieve(ctx context.Context, r Retriever, q Query) ([]Hit, error) {
	hits, err := guarded(ctx, g, func() ([]Hit, error) { return r.Retrieve(ctx, q) })
	switch {
	case err != nil && !errors.Is(err, ErrPartial):
		return nil, err
	case err == nil && len(hits) == 0:
		// Some stores answer a passed deadline with no hits and no error.
		return nil, expired(ctx)
	}
	return hits[:min(len(hits), q.K)], err
}

// expired is ctx.Err, without waiting for the deadline's timer to fire.
func expired(ctx context.Context) error {
	err := ctx.Err()
	if deadline, ok := ctx.Deadline(); err == nil && ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return err
}

// early returns a context that ends before ctx's deadline by 1/share of the time
// left, or by most if that is less, so that the caller can still use a result.
func early(ctx context.Context, share int, most time.Duration) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/time.Duration(share), most)))
}
