package seawall

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/seawall-go/seawall/internal/batch"
	"github.com/seawall-go/seawall/internal/dialect"
)

// batchErrors tells the batch scheduler what this package's errors mean.
type batchErrors struct{}

func (batchErrors) Classify(err error) batch.Class {
	e := asError(err)
	if !e.Retryable() {
		return batch.Class{Scope: narrowestScope(err)}
	}

	const overloaded = 529 // Anthropic's
	status := statusOf(err)
	op, _ := errors.AsType[*net.OpError](err)
	dialFailed := op != nil && (op.Op == "dial" || op.Op == "proxyconnect")
	circuitOpen := errors.Is(err, ErrCircuitOpen)
	throttled := errors.Is(err, ErrRateLimited)
	return batch.Class{
		Transient:   true,
		Unsent:      e.Attempts == 0 && (circuitOpen || errors.Is(err, ErrOverloaded)),
		Unreachable: dialFailed || throttled || errors.Is(err, ErrConnectTimeout),
		Unavailable: status == http.StatusBadGateway || status == http.StatusServiceUnavailable ||
			status == overloaded || ErrorKind(err) == "connection",
		Throttled:  throttled,
		RetryAfter: e.RetryAfter,
		HoldsAll:   !circuitOpen, // a breaker speaks for one model, and the provider for all
	}
}

// narrowestScope judges a fallback chain by its most hopeful step: one empty
// account does not stop a batch while another step can answer other requests.
func narrowestScope(err error) batch.Scope {
	steps := innermostErrors(err)
	if len(steps) < 2 {
		return scopeOf(err)
	}
	scope := batch.AllRequests
	for _, stepErr := range steps {
		scope = min(scope, scopeOf(stepErr))
	}
	return scope
}

// innermostErrors returns each *Error in err's tree that wraps no other. The error
// of a chain has one for each step.
func innermostErrors(err error) (found []*Error) {
	switch wrapper := err.(type) { //nolint:errorlint // this is the walk over the tree
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			found = append(found, innermostErrors(inner)...)
		}
	case interface{ Unwrap() error }:
		found = innermostErrors(wrapper.Unwrap())
	}
	if e, ok := err.(*Error); ok && found == nil { //nolint:errorlint // as above
		return []*Error{e}
	}
	return found
}

func scopeOf(err error) batch.Scope {
	switch {
	case errors.Is(err, context.Canceled):
		return batch.OneRequest
	case errors.Is(err, ErrAuth) && statusOf(err) == http.StatusForbidden:
		return batch.AllIfRepeated
	case errors.Is(err, ErrAuth), errors.Is(err, ErrQuotaExhausted), errors.Is(err, ErrClosed):
		return batch.AllRequests
	case lacksModel(err), errors.Is(err, ErrConnection), errors.Is(err, ErrProtocol):
		return batch.AllUnlessAnswered
	}
	return batch.OneRequest
}

// lacksModel reports a 404, or a 400 that says the model is unknown or retired.
func lacksModel(err error) bool {
	api, ok := errors.AsType[*APIError](err)
	return ok && dialect.ModelUnavailable(api.StatusCode, api.Code, api.Message)
}

func (batchErrors) Ended(ctx context.Context) error { return ended(ctx) }

// Stopped returns a copy of the cause's *Error that also matches ErrBatchStopped.
// The copy does not wrap the original, whose text would then appear twice.
func (batchErrors) Stopped(cause error) error {
	e := *asError(cause)
	switch direct := cause.(type) { //nolint:errorlint // another wrapper's own words must be kept
	case *Error:
		cause = e.Err
	case *batch.PauseError:
		cause = &batch.PauseError{Limit: direct.Limit, Err: asError(direct.Err).Err}
	}
	e.Err = fmt.Errorf("%w: %w", ErrBatchStopped, cause)
	return &e
}

// asError lets the errors of any Chatter be judged like those of a Client.
func asError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Err: err}
}

func statusOf(err error) int {
	if api, ok := errors.AsType[*APIError](err); ok {
		return api.StatusCode
	}
	return 0
}
