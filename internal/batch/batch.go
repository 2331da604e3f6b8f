// Package batch runs a sequence of requests of any kind on a pool of workers, in
// bounded memory. A request that fails is run again later with a growing delay.
// When many fail, the batch pauses and sends one probe at a time, like a
// half-open circuit breaker.
//
// A request that breaks the provider and a provider that is broken give the same
// errors. The batch tells them apart by the other requests: a failure counts
// against its request only if a call that began later was answered.
package batch

import (
	"context"
	"iter"
	"time"
)

// Options configure [Run]. There are no defaults.
type Options struct {
	// Workers is the most calls at once. It must be positive.
	Workers int
	// Ordered yields the results in the order of the requests, and not as they end.
	Ordered bool
	// MaxPause is how long one pause may last before the batch stops. Unless it is
	// positive, the batch never pauses and runs nothing again.
	MaxPause time.Duration
	// OnPause, unless nil, is called with the cause when a pause begins, and with
	// nil when it ends. It runs on the goroutine that ranges over the results.
	OnPause func(cause error)
	// Errors is required.
	Errors Errors
}

// Result is the outcome of one request: a Response or an Err.
type Result[Req, Resp any] struct {
	// Index is the request's position, from 0.
	Index    int
	Request  Req
	Response Resp
	Err      error
}

// DefaultMaxPause is the MaxPause of callers in Go who give none.
const DefaultMaxPause = 10 * time.Minute

// heldPerWorker bounds the requests that are in flight, waiting to be run again
// or waiting for their turn in the order.
const heldPerWorker = 16

// Run calls call for each of reqs, several at once, and yields one result for each
// request that it takes. Nothing is called until the results are ranged over.
// Leaving the loop cancels the calls in flight and waits for them.
//
// The batch stops early on an error that every request would meet, a pause past
// MaxPause, or the end of ctx or of its step.Hint.Stop. Calls in flight may finish,
// unless ctx has ended. The other requests that it has taken, at least one if any
// was left, get an error from Errors.Stopped, and the rest of reqs is not read.
//
// reqs runs on another goroutine, which has ended when the loop does.
func Run[Req, Resp any](
	ctx context.Context, call func(context.Context, Req) (Resp, error), reqs iter.Seq[Req], o Options,
) iter.Seq[Result[Req, Resp]] {
	return func(yield func(Result[Req, Resp]) bool) {
		s := newScheduler(ctx, call, o)
		defer s.close()
		s.feed(reqs)
		s.run(yield)
	}
}
