package rag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/seawall-go/seawall"
)

const (
	defaultMaxAbandoned = 1000

	// whereDepth is the least that a retriever is asked for with conditions, so
	// that some hits remain if it ignores them.
	whereDepth = 50
)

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

// retrieve calls r under g. It returns hits only with no error or ErrPartial, and
// only those that meet q.Where, which r may not know.
func (g *guard) retrieve(ctx context.Context, r Retriever, q Query) ([]Hit, error) {
	q, tests, err := q.check()
	if err != nil {
		return nil, err
	}
	asked := q.clone() // an abandoned call may read it after the caller has it back
	if len(tests) > 0 {
		asked.K = max(q.K, whereDepth)
	}
	hits, err := guarded(ctx, g, func() ([]Hit, error) { return r.Retrieve(ctx, asked) })
	switch {
	case err != nil && !errors.Is(err, ErrPartial):
		return nil, err
	case err == nil && len(hits) == 0:
		// Some stores answer a passed deadline with no hits and no error.
		return nil, expired(ctx)
	}
	meets := tests.Matcher()
	hits = slices.DeleteFunc(slices.Clone(hits), func(h Hit) bool { return !meets(h.Metadata) })
	return hits[:min(len(hits), q.K)], err
}
