package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/moment"
	"github.com/seawall-go/seawall/internal/waitq"
)

var (
	// ErrQueueFull means that a queue had no room for a request, or gave its place
	// to one of higher priority.
	ErrQueueFull = errors.New("limiter: the queue is full")
	// ErrTooLate means that a request could not be admitted before its deadline or
	// within QueueOptions.MaxWait. It also matches [context.DeadlineExceeded].
	ErrTooLate = fmt.Errorf("limiter: the permits cannot be had in time: %w", context.DeadlineExceeded)
)

// QueueOptions configures a [Queue]. A zero field means the default. If one is
// below -1, every Wait fails with [ErrInvalid].
type QueueOptions struct {
	// Size bounds the waiters for one key, and Total those for all keys together.
	// The defaults are 10,000 and ten times Size. With -1 nobody waits.
	Size, Total int
	// MaxWait bounds each wait, on top of its context. By default, or with -1, only
	// the context does.
	MaxWait time.Duration
}

// A Queue makes requests wait for a limiter instead of being denied. The waiters
// for a key are served by priority and then by arrival. Nobody overtakes an equal,
// so a large request is not starved by small ones; for that to hold, all requests
// must go through the queue. Keys do not hold one another up.
//
// A Queue is safe for concurrent use and starts no goroutine.
type Queue struct {
	limiter Limiter
	opts    QueueOptions
	err     error // about opts

	mu    sync.Mutex
	lanes map[string]*lane
	total int
}

// A lane is one key's queue. It exists while somebody is in Wait for the key.
type lane struct {
	waitq.Queue
	users int          // under Queue.mu
	limit atomic.Int64 // in the last denial
}

// NewQueue returns a queue in front of l.
func NewQueue(l Limiter, o QueueOptions) *Queue {
	q := &Queue{limiter: l, lanes: map[string]*lane{}}
	switch {
	case l == nil:
		q.err = fmt.Errorf("%w: NewQueue needs a limiter", ErrInvalid)
	case o.Size < -1 || o.Total < -1:
		q.err = fmt.Errorf("%w: QueueOptions.Size and Total must be positive, zero or -1", ErrInvalid)
	case o.MaxWait < -1:
		q.err = fmt.Errorf("%w: QueueOptions.MaxWait must be positive, zero or -1", ErrInvalid)
	}
	o.Size = max(cmp.Or(o.Size, 10_000), 0)
	o.Total = max(cmp.Or(o.Total, 10*min(o.Size, math.MaxInt/10)), 0)
	q.opts = o
	return q
}

// Wait returns once r has been admitted, or with the limiter's error, the
// context's, [ErrQueueFull] or [ErrTooLate]. A failed wait charges nothing; its
// Decision is a denial whose RetryAfter is the least that remained to be waited,
// or zero if that is unknown.
//
// A wait that cannot end in time is refused without waiting. To judge that, Wait
// counts those ahead in the queue if the limiter is a [Forecaster], and does not
// count on their giving up or on refunds.
func (q *Queue) Wait(ctx context.Context, r Request) (Decision, error) {
	n, err := r.permits()
	if err := cmp.Or(q.err, err, ctx.Err()); err != nil {
		return Decision{}, err
	}
	ln, room := q.enter(r.Key)
	defer q.leave(r.Key, ln)

	var d Decision
	try := func() (bool, time.Duration, error) {
		got, err := q.limiter.Allow(ctx, r)
		d = got
		if d.Allowed || err != nil {
			return d.Allowed, 0, err
		}
		// Nothing would wake a waiter whose limiter names no time.
		wait := cmp.Or(max(d.RetryAfter, 0), 10*time.Millisecond)
		ln.limit.Store(int64(d.Limit))
		return false, wait, nil
	}
	// What may never fit should not learn so only at the head of the queue.
	waiters := ln.Len() > 0
	limit := ln.limit.Load()
	mayNeverFit := limit > 0 && int64(n) > limit
	if (waiters && mayNeverFit) || (!waiters && !room) {
		if ok, _, err := try(); ok || err != nil {
			return d, err
		}
	}
	if !room {
		return d, ErrQueueFull
	}

	// The weights of a full lane must not overflow their sum.
	weight := min(n, (math.MaxInt-1)/q.opts.Size)
	err = ln.Wait(ctx, waitq.Request{Priority: int(r.Priority), Weight: weight, Deadline: q.deadline(ctx)}, try)
	if err == nil {
		return d, nil
	}
	d = Decision{Limit: int(ln.limit.Load())}
	if late, ok := errors.AsType[*waitq.LateError](err); ok {
		d.RetryAfter = late.Wait
		err = ErrTooLate
	} else if errors.Is(err, waitq.ErrFull) {
		err = ErrQueueFull
	}
	d.ResetAfter = d.RetryAfter
	return d, err
}

func (q *Queue) deadline(ctx context.Context) time.Time {
	deadline, _ := ctx.Deadline()
	if q.opts.MaxWait > 0 {
		// A wait of exactly MaxWait is within it.
		most := time.Now().Add(min(q.opts.MaxWait, forever) + 1)
		return moment.Earliest(deadline, most)
	}
	return deadline
}

// Settle settles a decision with the limiter, and lets the next waiter use a
// refund at once. If the limiter is not a [Settler], the error matches
// [errors.ErrUnsupported].
func (q *Queue) Settle(ctx context.Context, r Request, d Decision, used int) error {
	s, ok := q.limiter.(Settler)
	if !ok {
		return fmt.Errorf("limiter: %T is not a Settler: %w", q.limiter, errors.ErrUnsupported)
	}
	err := s.Settle(ctx, r, d, used)
	if ln := q.lane(r.Key); ln != nil {
		ln.Wake()
	}
	return err
}

// Len returns the number of requests waiting for key.
func (q *Queue) Len(key string) int {
	if ln := q.lane(key); ln != nil {
		return ln.Len()
	}
	return 0
}

func (q *Queue) lane(key string) *lane {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lanes[key]
}

// enter returns the key's lane, and whether the caller may wait in it.
func (q *Queue) enter(key string) (*lane, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ln := q.lanes[key]
	if ln == nil {
		ln = &lane{Queue: waitq.Queue{Max: q.opts.Size}}
		if f, ok := q.limiter.(Forecaster); ok {
			ln.Forecast = func(ahead int) time.Duration { return f.MinWait(key, ahead+1) }
		}
		q.lanes[key] = ln
	}
	ln.users++
	q.total++
	return ln, q.opts.Size > 0 && q.total <= q.opts.Total
}

func (q *Queue) leave(key string, ln *lane) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total--
	ln.users--
	if ln.users == 0 {
		delete(q.lanes, key)
	}
}
