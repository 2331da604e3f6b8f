// Package step lets a fallback chain or a batch tell the client, through the
// context and any wrappers between them, that a call is part of something larger.
package step

import (
	"context"
	"errors"
	"time"
)

// A Timeout is the cause with which a chain or a cache cancels a call that has had
// its time. It matches [context.DeadlineExceeded].
type Timeout interface {
	error
	StepTimeout()
}

// TimedOut reports whether ctx has ended because its own time ran out. A cause that
// only wraps a timeout is that of something else, such as a sibling in an errgroup.
func TimedOut(ctx context.Context) bool {
	_, own := context.Cause(ctx).(Timeout) //nolint:errorlint // one that is wrapped is someone else's
	return own || errors.Is(ctx.Err(), context.DeadlineExceeded)
}

// Hint describes the step that a call belongs to.
type Hint struct {
	// Alternative says that a later step can give a real answer. The client then
	// does not retry after a timeout, nor queue behind requests that are timing out.
	Alternative bool
	// Hurry says that there is a later step, if only a canned one. The client then
	// starts no long wait for the provider or a quota.
	Hurry bool
	// By is when the step will be given up unless output has begun, or zero. The
	// client starts no wait that ends later. A stream's limit cannot be a context
	// deadline, which would cut a healthy answer; the chain cancels the context
	// instead, with a [Timeout] as the cause.
	By time.Time
	// Next is when another step will start beside this one, or zero. A nested chain
	// divides the time until then.
	Next time.Time
	// Owner keeps the caller's headers from other providers than the first. It may be nil.
	Owner *Owner
	// Stop, unless nil, ends the call gently: once it is done the call ends its
	// waits and sends nothing more, but a request on the wire may finish.
	Stop context.Context
}

type key struct{}

// With returns a context that carries h.
func With(ctx context.Context, h Hint) context.Context {
	return context.WithValue(ctx, key{}, h)
}

// From returns the hint in ctx, or the zero Hint.
func From(ctx context.Context) Hint {
	h, _ := ctx.Value(key{}).(Hint)
	return h
}

// Alone returns a context for calls that no other step can stand in for, such as
// those of a tool. They wait and retry as if there were no chain or batch, but the
// caller's headers are still kept from other providers.
func Alone(ctx context.Context) context.Context {
	return With(ctx, Hint{Owner: From(ctx).Owner})
}
