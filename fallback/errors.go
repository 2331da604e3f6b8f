package fallback

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/step"
)

// worthAnother is the default for Options.When.
func worthAnother(err error) bool {
	if errors.Is(err, context.Canceled) || errors.Is(err, seawall.ErrContentFilter) {
		return false
	}
	return everyCause(err, func(err error) bool {
		// One provider or protocol may refuse what another takes. A bad request that
		// comes from neither is a mistake in the program.
		_, fromProvider := errors.AsType[*seawall.APIError](err)
		return !errors.Is(err, seawall.ErrBadRequest) || fromProvider || errors.Is(err, errors.ErrUnsupported)
	})
}

// blamesRequest reports whether err says that the request itself is bad, and not
// that the model is retired or unloaded.
func blamesRequest(err error) bool {
	return everyCause(err, func(err error) bool {
		api, ok := errors.AsType[*seawall.APIError](err)
		if ok && dialect.ModelUnavailable(api.StatusCode, api.Code, api.Message) {
			return false
		}
		return errors.Is(err, seawall.ErrBadRequest)
	})
}

func isSpendLimit(err *seawall.Error) bool { return errors.Is(err, seawall.ErrSpendLimit) }

// everyCause reports whether test holds for err or, if that is the error of a
// nested chain, for the error of each of its steps.
func everyCause(err error, test func(error) bool) bool {
	nested, ok := errors.AsType[causes](err)
	if !ok {
		return test(err)
	}
	return nested.count(func(err error) bool { return everyCause(err, test) }) == len(nested)
}

// tooSlow says that a step has had its time. As the cause of its cancellation it
// lets the client's breaker learn of a hang.
type tooSlow struct {
	limit  time.Duration
	advice string
}

func (e tooSlow) Error() string {
	return fmt.Sprintf("no output after %v; %s", e.limit.Round(time.Millisecond), e.advice)
}

func (tooSlow) Unwrap() []error { return []error{seawall.ErrTimeout, context.DeadlineExceeded} }

// StepTimeout makes it a [step.Timeout].
func (tooSlow) StepTimeout() {}

// expired hands a caller's timeout on to a call that runs under another context.
type expired struct{ error }

func (e expired) Unwrap() error { return e.error }

// StepTimeout makes it a [step.Timeout].
func (expired) StepTimeout() {}

// causeOf returns the cause with which to end a call that ran for the sake of ctx.
func causeOf(ctx context.Context) error {
	if step.TimedOut(ctx) {
		return expired{chatter.Ended(ctx)}
	}
	return context.Cause(ctx)
}

// explain returns the error of a step that ran under ctx. A step that is not a
// client may return ctx.Err(), which would pass off a timeout as a cancellation.
func explain(ctx context.Context, err error) error {
	if _, typed := errors.AsType[*seawall.Error](err); !typed && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return chatter.Ended(ctx)
	}
	return err
}

// causes are the failures of one call, in order.
type causes []*seawall.Error

func (c causes) count(test func(error) bool) int {
	n := 0
	for _, e := range c {
		if test(e) {
			n++
		}
	}
	return n
}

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
			all.Source = e.Source
			all.RequestID = e.RequestID
		}
		if e.Retryable() {
			waits = append(waits, e.RetryAfter)
		}
	}
	if i := slices.IndexFunc(c, isSpendLimit); i >= 0 {
		all.RetryAfter = c[i].RetryAfter // until then no provider is asked past that step
	} else if len(waits) > 0 {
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
// go by: a cancellation or a spend limit, which no retry gets past, or else the
// first that may pass.
func (c causes) Unwrap() []error {
	lead := slices.IndexFunc(c, func(e *seawall.Error) bool { return errors.Is(e, context.Canceled) || isSpendLimit(e) })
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
		c = append(slices.Clip(c), chatter.Typed(m.Cause))
	}
	m.Degraded = true
	m.Cause = c.join()
	return m
}
