package seawall

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/step"
)

// The kinds of failure, for [errors.Is]. A call that its context ended matches
// the context's error too.
var (
	// ErrAuth means that the provider refused the key or its permissions.
	ErrAuth = errors.New("not authorized")
	// ErrQuotaExhausted means that the account's money or daily quota is spent.
	ErrQuotaExhausted = errors.New("quota exhausted")
	// ErrSpendLimit is the ErrQuotaExhausted of a tenant whose spend cap has no room
	// for the call. It says nothing about the provider or about other tenants.
	ErrSpendLimit = fmt.Errorf("spend %w", ErrQuotaExhausted)
	// ErrRateLimited means that the provider, or a [Quota], throttled the call.
	ErrRateLimited = errors.New("rate limited")
	// ErrContextLength means that the input is too long for the model.
	ErrContextLength = errors.New("context length exceeded")
	// ErrContentFilter means that the provider's moderation refused the request.
	ErrContentFilter = errors.New("refused by a content filter")
	// ErrBadRequest means that the request is wrong in some other way.
	ErrBadRequest = errors.New("bad request")
	// ErrServer means that the provider reported a failure of its own.
	ErrServer = errors.New("server error")
	// ErrConnection means that a connection could not be made, or broke.
	ErrConnection = errors.New("connection failed")
	// ErrInterrupted means that the reply ended before the answer did.
	ErrInterrupted = errors.New("interrupted")
	// ErrProtocol means that the reply could not be understood, or was too large.
	ErrProtocol = errors.New("protocol error")
	// ErrCircuitOpen means that the model's [Breaker] refused the call.
	ErrCircuitOpen = errors.New("circuit open")
	// ErrOverloaded means that the queue was full, or too slow for the deadline.
	ErrOverloaded = errors.New("overloaded")
	// ErrClosed means that the client was closed.
	ErrClosed = errors.New("client closed")
	// ErrTimeout means that any of the [Timeouts], or the caller's deadline, passed.
	ErrTimeout = errors.New("timeout")
	// ErrConnectTimeout is the ErrTimeout of Timeouts.Connect.
	ErrConnectTimeout = fmt.Errorf("connect %w", ErrTimeout)
	// ErrReadTimeout is the ErrTimeout of Timeouts.Read and Timeouts.FirstToken.
	ErrReadTimeout = fmt.Errorf("read %w", ErrTimeout)
)

var kinds = []struct {
	err       error
	label     string
	transient bool
}{
	{context.Canceled, "canceled", false},
	{ErrClosed, "closed", false},
	{ErrCircuitOpen, "circuit_open", true},
	{ErrOverloaded, "overloaded", true},
	{ErrAuth, "auth", false},
	{ErrSpendLimit, "spend_limit", false},
	{ErrQuotaExhausted, "quota_exhausted", false},
	{ErrRateLimited, "rate_limited", true},
	{ErrContextLength, "context_length", false},
	{ErrContentFilter, "content_filter", false},
	{ErrBadRequest, "bad_request", false},
	{ErrServer, "server", true},
	{ErrInterrupted, "interrupted", true},
	{ErrConnection, "connection", true},
	{ErrProtocol, "protocol", false},
	{ErrConnectTimeout, "connect_timeout", true},
	{ErrReadTimeout, "read_timeout", true},
	{ErrTimeout, "timeout", true},
	{context.DeadlineExceeded, "timeout", true},
}

// ErrorKind names the kind of err with one of a fixed set of labels, such as
// "rate_limited", "read_timeout", "canceled" or "other". It is "" for nil. Use it
// in logs and metrics: an error's text may quote the provider, and so the prompt.
func ErrorKind(err error) string {
	if err == nil {
		return ""
	}
	if f, ok := errors.AsType[*failure](err); ok {
		err = f.kind
	}
	for _, k := range kinds {
		if errors.Is(err, k.err) {
			return k.label
		}
	}
	return "other"
}

// Error is the type of every error that a call returns. It matches one of the
// kinds, and keeps the last real cause: a call that the breaker stopped between
// retries matches both [ErrCircuitOpen] and what its last attempt met.
type Error struct {
	Meta
	// RetryAfter is how long the provider, the quota or the breaker will go on
	// refusing, or zero if that is unknown.
	RetryAfter time.Duration
	Err        error
}

func (e *Error) Error() string {
	if e.Attempts > 1 {
		return fmt.Sprintf("seawall: %v (%d attempts)", e.Err, e.Attempts)
	}
	return fmt.Sprintf("seawall: %v", e.Err)
}

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// Retryable reports whether the same request might succeed later.
func (e *Error) Retryable() bool {
	if step.IsFinal(e.Err) {
		return false
	}
	if f, ok := errors.AsType[*failure](e.Err); ok {
		return f.retry
	}
	for _, k := range kinds {
		if errors.Is(e.Err, k.err) {
			return k.transient
		}
	}
	return false
}

// APIError is an error as the provider reported it, with credentials removed.
type APIError struct {
	// StatusCode is that of the HTTP reply: 200 for an error inside a success.
	StatusCode int
	// Code and Type may be empty. A numeric code is given in decimal.
	Code, Type, Message string
	// Header is that of the HTTP reply, and Body is its body or the stream event.
	Header http.Header
	Body   []byte
}

func (e *APIError) Error() string {
	s := fmt.Sprintf("HTTP %d", e.StatusCode)
	if e.Code != "" {
		s += " (" + e.Code + ")"
	}
	if e.Message != "" {
		s += ": " + e.Message
	}
	return s
}

// failure is a classified error, as it travels inside the engine.
type failure struct {
	kind   error
	cause  error         // may be nil
	advice string        // what happened and what to do, where cause does not say
	retry  bool          // the same request may succeed later
	wait   time.Duration // but not before this
	also   error         // a second kind that it matches, if any
	broken bool          // the provider is at fault, so the breaker counts it
	// holdUntil is set on a breaker's refusal: until then the outage is young enough
	// to be worth waiting out.
	holdUntil time.Time
}

func (f *failure) Error() string {
	s := f.kind.Error()
	if f.cause != nil {
		s += ": " + f.cause.Error()
	}
	if f.advice != "" && f.cause != nil {
		s = strings.TrimRight(s, ".。") + "; " + f.advice
	} else if f.advice != "" {
		s += ": " + f.advice
	}
	return s
}

func (f *failure) Is(target error) bool {
	return errors.Is(f.kind, target) || errors.Is(f.also, target)
}
func (f *failure) Unwrap() error { return f.cause }

// badRequest is the error for a request that is refused before it is sent.
func badRequest(format string, args ...any) *failure {
	return &failure{kind: ErrBadRequest, cause: fmt.Errorf(format, args...)}
}

// foreignCause is an error of the user's that explains one of ours. It can be
// matched, except as a timeout: it was something else that timed out.
type foreignCause struct{ error }

func (c *foreignCause) Is(target error) bool {
	timeouts := []error{context.DeadlineExceeded, ErrTimeout, ErrConnectTimeout, ErrReadTimeout}
	return !slices.Contains(timeouts, target) && errors.Is(c.error, target)
}

// As hides a failure inside the cause, which is that of another call.
func (c *foreignCause) As(target any) bool {
	if _, ours := target.(**failure); ours {
		return false
	}
	return errors.As(c.error, target)
}
