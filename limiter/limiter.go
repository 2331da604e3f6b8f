// Package limiter provides keyed, weighted rate limiters behind one interface.
//
// Use [NewSlidingLog] unless you have a reason not to: it is exact, so it can
// guard someone else's limit. [NewSlidingWindow] comes within 3% of it in fixed
// memory. [NewSlidingCounter] and [NewFixedWindow] are smaller still and less
// accurate. [NewTokenBucket] bounds an average and a burst, [NewLeakyBucket]
// spaces requests evenly, and [NewAdaptive] finds its own rate from a signal of
// load. A [Queue] turns any of them from refusing to waiting.
//
// Every limiter is safe for concurrent use, starts no goroutine and needs no
// closing. Each key has the whole rate to itself.
package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrTooLarge means that a request asks for more than the limiter can ever
	// admit at once.
	ErrTooLarge = errors.New("limiter: the request can never fit")
	// ErrInvalid means that a rate, an option or a request is out of range.
	ErrInvalid = errors.New("limiter: invalid argument")
)

// maxPer keeps sums of a few periods far from overflow.
const maxPer = 10 * 366 * 24 * time.Hour

// A Rate is N permits in each period of length Per.
type Rate struct {
	N   int
	Per time.Duration
}

// PerSecond returns the rate of n permits a second.
func PerSecond(n int) Rate { return Rate{N: n, Per: time.Second} }

// PerMinute returns the rate of n permits a minute.
func PerMinute(n int) Rate { return Rate{N: n, Per: time.Minute} }

// String returns the rate in the form "60 per 1m0s".
func (r Rate) String() string { return fmt.Sprintf("%d per %v", r.N, r.Per) }

// Validate returns an error that matches [ErrInvalid] unless N and Per are
// positive and Per is at most ten years.
func (r Rate) Validate() error {
	if r.N <= 0 || r.Per <= 0 || r.Per > maxPer {
		return fmt.Errorf("%w: the rate is %v; Rate.N and Rate.Per must be positive, and Per at most ten years", ErrInvalid, r)
	}
	return nil
}

// Priority says who goes first in a [Queue]. The limiters themselves treat all
// priorities alike.
type Priority int

// The priorities. The zero value is Normal.
const (
	Low Priority = iota - 1
	Normal
	Critical
)

// String returns "low", "normal" or "critical".
func (p Priority) String() string {
	return [...]string{"low", "normal", "critical"}[cmp.Compare(p, Normal)+1]
}

// A Request asks for permits.
type Request struct {
	// Key says whose limit to charge. Any string will do, the empty one too.
	Key string
	// N is the number of permits. Zero means one; a negative N is an error.
	N        int
	Priority Priority
}

func (r Request) permits() (int, error) {
	if r.N < 0 {
		return 0, fmt.Errorf("%w: Request.N is %d; use Settle to give permits back", ErrInvalid, r.N)
	}
	return max(r.N, 1), nil
}

// A Decision is a limiter's answer.
type Decision struct {
	// Allowed says that the permits were charged. A denial charges nothing.
	Allowed bool
	// Limit is the key's limit at present, and Remaining is how many permits it
	// could take now, after this decision.
	Limit, Remaining int
	// RetryAfter is, on a denial, the time until the same request fits if nobody
	// else takes permits. ResetAfter is the time until the whole limit is free.
	RetryAfter, ResetAfter time.Duration
	// Receipt identifies the charge to Settle. It means nothing to anyone else.
	Receipt uint64
}

// A Limiter decides at once whether a request may go ahead.
type Limiter interface {
	// Allow charges the request's permits if they fit. A denial is not an error;
	// a request that can never fit is, and matches [ErrTooLarge].
	Allow(context.Context, Request) (Decision, error)
}

// A Settler is a Limiter whose charges can be corrected once the real cost is
// known.
type Settler interface {
	Limiter
	// Settle replaces the charge that d recorded for r by used, which may be less
	// or more. Zero is a full refund. More than the limit is a debt that delays
	// later requests. A charge that no longer counts against the limit has nothing
	// to refund, and what was used beyond it is charged now.
	//
	// Settle each decision at most once. Settling a denial does nothing.
	Settle(ctx context.Context, r Request, d Decision, used int) error
}

// A Forecaster is a Limiter that can look beyond the next request. A [Queue]
// uses it to refuse a hopeless wait on arrival. All the limiters of this module
// are Forecasters.
type Forecaster interface {
	Limiter
	// MinWait returns a lower bound on the time that it takes from now to admit n
	// permits for key, in any number of requests, if none is refunded. It charges
	// nothing and does not block.
	MinWait(key string, n int) time.Duration
}

// A Factory makes a limiter for a rate.
type Factory func(Rate) (Settler, error)
