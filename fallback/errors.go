package fallback

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
)

var errNoAnswer = fmt.Errorf("%w: the step gave neither an answer nor an error", seawall.ErrProtocol)

// worthAnother is the default for Options.When.
func worthAnother(err error) bool {
	// A retired model is the step's fault, not the request's.
	api, _ := errors.AsType[*seawall.APIError](err)
	bad := errors.Is(err, seawall.ErrBadRequest) && (api == nil || api.StatusCode != http.StatusNotFound)
	return !bad && !errors.Is(err, context.Canceled) && !errors.Is(err, seawall.ErrContentFilter)
}

// tooSlow is the cause with which a step is given up. Since it matches
// context.DeadlineExceeded, a client counts it against the breaker.
type tooSlow struct {
	limit  time.Duration
	advice string
}

func (e tooSlow) Error() string {
	return fmt.Sprintf("given up after %v without output; %s", e.limit.Round(time.Millisecond), e.advice)
}

func (tooSlow) Unwrap() []error { return []error{seawall.ErrTimeout, context.DeadlineExceeded} }

// ended explains why ctx is done, in the kinds that a client would use.
func ended(ctx context.Context) error {
	cause := context.Cause(ctx)
	switch {
	case errors.Is(cause, seawall.ErrTimeout), errors.Is(cause, context.Canceled):
		return cause
	case errors.Is(cause, context.DeadlineExceeded):
		return fmt.Errorf("%w: %w", seawall.ErrTimeout, cause)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%w: %w: %w", seawall.ErrTimeout, ctx.Err(), cause)
	}
	return fmt.Errorf("%w: %w", context.Canceled, cause)
}

// explain returns the error of a step that ran under ctx. A step that is not a
// client may return ctx.Err(), which would pass off a timeout as a cancellation.
func explain(ctx context.Context, err error) error {
	if _, typed := errors.AsType[*seawall.Error](err); !typed && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return ended(ctx)
	}
	return err
}

// typed returns a new Error that stands for err.
func typed(err error) *seawall.Error {
	e, ok := errors.AsType[*seawall.Error](err)
	switch {
	case !ok:
		return &seawall.Error{Err: err}
	case error(e) == err: //nolint:errorlint // what wraps it must be kept
		return new(*e)
	}
	return &seawall.Error{Meta: e.Meta, RetryAfter: e.RetryAfter, Err: err}
}

// causes are the failures of one call, in order.
type causes []*seawall.Error

// join returns one error that matches all of c, which is not empty.
func (c causes) join() *seawall.Error {
	if len(c) == 1 {
		return new(*c[0])
	}
	all := &seawall.Error{Err: slices.Clone(c)}
	var waits []time.Duration
	for _, e := range c {
		all.Attempts += e.Attempts
		if e.Source != "" {
			all.Source, all.RequestID = e.Source, e.RequestID
		}
		if e.Retryable() {
			waits = append(waits, e.RetryAfter)
		}
	}
	if len(waits) > 0 {
		all.RetryAfter = slices.Min(waits) // one step is enough for an answer
	}
	return all
}

func (c causes) Error() string {
	texts := make([]string, len(c))
	for i, e := range c {
		texts[i] = fmt.Sprint(e.Err)
		if _, nested := e.Err.(causes); !nested && e.Source != "" { //nolint:errorlint // only its own text names sources
			texts[i] = e.Source + ": " + texts[i]
		}
	}
	return strings.Join(texts, "; then ")
}

// Unwrap leads with the cause that seawall.ErrorKind and Error.Retryable should
// go by: a cancellation, or else the first that may pass.
func (c causes) Unwrap() []error {
	lead := slices.IndexFunc(c, func(e *seawall.Error) bool { return errors.Is(e, context.Canceled) })
	if lead < 0 {
		lead = max(slices.IndexFunc(c, (*seawall.Error).Retryable), 0)
	}
	errs := []error{c[lead]}
	for i, e := range c {
		if i != lead {
			errs = append(errs, e)
		}
	}
	return errs
}

// degrade returns m as it reads after the failures in c.
func (c causes) degrade(m seawall.Meta) seawall.Meta {
	if len(c) == 0 {
		return m
	}
	for _, e := range c {
		m.Attempts += e.Attempts
	}
	if m.Cause != nil {
		c = append(slices.Clip(c), typed(m.Cause))
	}
	m.Degraded, m.Cause = true, c.join()
	return m
}
