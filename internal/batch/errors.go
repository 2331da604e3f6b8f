package batch

import (
	"context"
	"fmt"
	"time"
)

// Errors reads the errors of a batch's calls, and makes the batch's own.
type Errors interface {
	// Classify says what the error of a call means.
	Classify(error) Class
	// Ended explains why a context is done.
	Ended(context.Context) error
	// Stopped returns the error for a request that is left unanswered because of cause.
	Stopped(cause error) error
}

// Client is what batches need to know about a seawall client. The root package sets
// it when it is initialized: this package cannot import the root, and the root
// should not export it.
var Client struct {
	Errors Errors
	// Workers returns the default number of workers for a seawall.Chatter.
	Workers func(chatter any) int
}

// Scope says how many requests would meet an error that no retry mends. A greater
// value is a wider scope.
type Scope int

const (
	// OneRequest is the scope of a bad request.
	OneRequest Scope = iota
	// AllUnlessAnswered is that of a 404, which is a wrong address or model unless
	// some other request has been answered.
	AllUnlessAnswered
	// AllIfRepeated is that of a 403, which may also be a firewall's opinion of
	// one prompt.
	AllIfRepeated
	// AllRequests is that of a wrong key or an empty account.
	AllRequests
)

// Class is what the scheduler needs to know about an error. The zero Class is a
// bad request. Scope is for errors that are not Transient, and the fields after
// Transient for those that are.
type Class struct {
	Scope Scope
	// Transient says that the same request might succeed later.
	Transient bool
	// Unsent says that the client refused the call, which so shows nothing.
	Unsent bool
	// Unreachable says that the provider did not look at the request.
	Unreachable bool
	// Unavailable says that the error is seldom the doing of a request, like a 503.
	Unavailable bool
	// Throttled says that a rate limit refused the request.
	Throttled bool
	// RetryAfter is how long this request will go on being refused, or zero.
	RetryAfter time.Duration
	// HoldsAll says that RetryAfter applies to the other requests too.
	HoldsAll bool
}

// PauseError is the cause with which a batch stops when a pause is too long.
type PauseError struct {
	Limit time.Duration
	// Err is the latest error from the provider.
	Err error
}

func (e *PauseError) Error() string {
	return fmt.Sprintf("the pause would outlast its limit (MaxPause) of %v: %v", e.Limit, e.Err)
}

// Unwrap returns e.Err.
func (e *PauseError) Unwrap() error { return e.Err }
