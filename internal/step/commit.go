package step

import (
	"context"
	"sync/atomic"
)

type commitKey struct{}

// Commit is called before a side effect, such as running a tool. It tells the
// chains around the call that this step must be the only one: they cancel the
// others, and start no more. It reports false if the step has already lost to
// another, and the side effect must then not happen.
func Commit(ctx context.Context) bool {
	commit, _ := ctx.Value(commitKey{}).(func() bool)
	return commit == nil || commit()
}

// OnCommit returns a context in which [Commit] calls f. To pass the commit
// outward, f calls Commit with ctx. It must be safe for concurrent use.
func OnCommit(ctx context.Context, f func() bool) context.Context {
	return context.WithValue(ctx, commitKey{}, f)
}

// Watch returns a context that records in committed whether a [Commit] under it
// has succeeded.
func Watch(ctx context.Context) (_ context.Context, committed *atomic.Bool) {
	committed = new(atomic.Bool)
	return OnCommit(ctx, func() bool {
		if !Commit(ctx) {
			return false
		}
		committed.Store(true)
		return true
	}), committed
}
