// Package chatter holds what the packages that wrap a [seawall.Chatter] have in
// common: their errors, how to tell a canned or old answer, and how to add up calls.
package chatter

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/step"
)

// The values of Meta.Source for an answer that no model has just written.
const (
	SourceStatic = "static"
	SourceCache  = "cache"
)

// ErrNoAnswer is the error of a Chatter that returned nothing at all.
var ErrNoAnswer = fmt.Errorf("%w: the Chatter gave neither an answer nor an error", seawall.ErrProtocol)

// IsNil also catches the client that a failed seawall.New returns.
func IsNil(c seawall.Chatter) bool { return c == nil || c == (*seawall.Client)(nil) }

// Typed returns a new Error that stands for err.
func Typed(err error) *seawall.Error {
	e, ok := errors.AsType[*seawall.Error](err)
	switch {
	case !ok:
		return &seawall.Error{Err: err}
	case error(e) == err: //nolint:errorlint // what wraps it must be kept
		return new(*e)
	}
	return &seawall.Error{Meta: e.Meta, RetryAfter: e.RetryAfter, Err: err}
}

// Final returns err as an Error that is also [step.Final].
func Final(err error) *seawall.Error {
	e := Typed(err)
	e.Err = step.Final(e.Err)
	return e
}

// Ended explains why ctx is done, in the kinds that a client would use. It returns
// nil if ctx is not done.
func Ended(ctx context.Context) error {
	cause := context.Cause(ctx)
	switch {
	case cause == nil:
		return nil
	case !step.TimedOut(ctx):
		return cancelled(cause)
	case errors.Is(cause, seawall.ErrTimeout):
		return cause
	case errors.Is(cause, context.DeadlineExceeded):
		return fmt.Errorf("%w: %w", seawall.ErrTimeout, cause)
	}
	return fmt.Errorf("%w: %w: %w", seawall.ErrTimeout, ctx.Err(), cause)
}

// cancelled explains a cancellation. If something else's timeout caused it, the result
// has only the text of that.
func cancelled(cause error) error {
	switch {
	case errors.Is(cause, seawall.ErrTimeout), errors.Is(cause, context.DeadlineExceeded):
		return fmt.Errorf("%w: %s", context.Canceled, cause.Error())
	case errors.Is(cause, context.Canceled):
		return cause
	}
	return fmt.Errorf("%w: %w", context.Canceled, cause)
}

// DropExtra removes entries from req.Extra, where they would replace the fields
// of the same names. It does not modify the map, which is the caller's.
func DropExtra(req *seawall.ChatRequest, names ...string) {
	for _, name := range names {
		if _, ok := req.Extra[name]; ok {
			req.Extra = maps.Clone(req.Extra)
			delete(req.Extra, name)
		}
	}
}

// A Total adds up the calls that went into one answer.
type Total struct {
	Usage seawall.Usage
	// Meta is that of the last call, with the attempts of all. It is degraded if
	// any of them was.
	Meta seawall.Meta
}

// Add counts a call that was answered.
func (t *Total) Add(resp *seawall.ChatResponse) {
	t.Usage.PromptTokens += resp.Usage.PromptTokens
	t.Usage.CompletionTokens += resp.Usage.CompletionTokens
	t.Usage.TotalTokens += resp.Usage.TotalTokens
	t.Usage.CachedTokens += resp.Usage.CachedTokens
	t.Usage.ReasoningTokens += resp.Usage.ReasoningTokens
	t.Usage.CacheWriteTokens += resp.Usage.CacheWriteTokens
	t.Meta = t.Extend(resp.Meta)
}

// Extend returns m, which describes a later call, with the earlier calls counted in.
func (t *Total) Extend(m seawall.Meta) seawall.Meta {
	m.Attempts += t.Meta.Attempts
	if t.Meta.Degraded && !m.Degraded {
		m.Degraded = true
		m.Cause = t.Meta.Cause
	}
	return m
}
