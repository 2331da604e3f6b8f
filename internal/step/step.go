// Package step lets a fallback chain or a batch tell the client, through the
// context and any wrappers between them, that a call is part of something larger.
package step

import (
	"context"
	"sync/atomic"
	"time"
)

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
	// instead, with a cause that matches [context.DeadlineExceeded].
	By time.Time
	// Owner is shared by all the steps of one call, nested chains included.
	Owner *Owner
	// Stop, unless nil, ends the call gently: once it is done the call ends its
	// waits and sends nothing more, but a request on the wire may finish.
	Stop context.Context
}

// Owner remembers the first provider that a call was meant for. The call's own
// headers, which may hold credentials, go to that provider only.
type Owner struct{ origin atomic.Pointer[string] }

// Claim reports whether origin is the first provider to have asked.
func (o *Owner) Claim(origin string) bool {
	o.origin.CompareAndSwap(nil, &origin)
	return *o.origin.Load() == origin
}

// Follow takes other's provider, unless o has one. It is for a call that was
// merged into another, and so never reached a client.
func (o *Owner) Follow(other *Owner) { o.origin.CompareAndSwap(nil, other.origin.Load()) }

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
