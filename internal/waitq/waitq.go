// Package waitq is the module's one wait queue. It decides whose turn it is;
// what is waited for, a slot or a quota, is the caller's business.
//
// Only the waiter whose turn it is tries the resource, and it keeps the turn
// until it succeeds or leaves. Small requests therefore cannot starve a large
// one, and a try may be a network call, since it runs outside the lock. The
// exception is an overload with Shed, when some must miss their deadlines anyway.
//
// Within a priority, tenants get equal shares, by self-clocked fair queueing. The
// holder of the turn gives way only to a higher priority, or to a tenant that has
// had less than its share. Memory grows with the waiters, not with the tenants.
package waitq

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// ErrFull means that the queue had no room, or that the waiter lost its place
// to one of higher priority or of a tenant with fewer waiters.
var ErrFull = errors.New("the queue is full")

// LateError means that the wait could not end before the waiter's deadline.
type LateError struct {
	// Wait is the least that remained to be waited, or zero if unknown.
	Wait time.Duration
}

func (*LateError) Error() string { return "the wait cannot end before the deadline" }

// Try attempts to take the resource. If it fails without an error, wait is the
// time until it may succeed, or zero if only [Queue.Wake] can tell.
type Try func() (ok bool, wait time.Duration, err error)

// Request describes one waiter.
type Request struct {
	// Priority is negative for low, zero for normal and positive for high.
	Priority int
	// Weight is what the waiter adds to the backlog of those behind it, and what
	// its grant takes from its tenant's share. With zero, tenants share by turns.
	Weight int
	// Deadline is when the resource stops being of use. Zero means never.
	Deadline time.Time
	// Stale, unless zero, is when the waiter begins to lose its chance of being of use.
	// With Shed, newer waiters then go before it.
	Stale time.Time
	// Price, unless zero, is what the waiter is expected to use up before it is of use.
	// With Shed, the cheaper go first when not all can be served.
	Price float64
	// Front puts the waiter ahead of its own tenant's others: it has queued once
	// already. It gains nothing over other tenants.
	Front bool
	// Resume gives the turn back to a waiter that left with it, unless one of a
	// higher priority has come meanwhile.
	Resume bool
	// Tenant is whom the waiter is for.
	Tenant string
}

// A Queue orders waiters by priority, then fairly among tenants, then by arrival.
// It is safe for concurrent use. Its fields must not change after the first Wait.
type Queue struct {
	// Max bounds the number of waiters. With zero, nobody waits.
	Max int
	// Spare, if set, gives the number of waiters that are as good as served, and do
	// not count against Max. It is called under the queue's lock.
	Spare func() int
	// Backlog, if set, gives the least time that it takes to serve so many waiters
	// of that weight in all, after the resource is next available. It lets a hopeless
	// waiter be refused on arrival. It is called under the queue's lock.
	Backlog func(waiters, weight int) time.Duration
	// Forecast is like Backlog, but counts from now.
	Forecast func(weight int) time.Duration
	// Shed serves the newest waiter first while more arrive than can be served
	// before their deadlines, and keeps those without a deadline from starving.
	Shed bool

	size atomic.Int64

	mu      sync.Mutex
	order   order
	turn    *waiter
	readyAt time.Time // when the holder of the turn will try again
}

type waiter struct {
	Request
	arrived time.Time
	seq     int64
	wake    chan struct{}
	gone    bool // out of the queue; set by another goroutine, it means evicted

	lane              *lane
	inLane, inPatient node[waiter]
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Len returns the number of waiters.
func (q *Queue) Len() int { return int(q.size.Load()) }

// Wake makes the waiter whose turn it is try again. Call it after making the
// resource available.
func (q *Queue) Wake() {
	if q.size.Load() == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.turn != nil {
		q.turn.signal()
	}
}

// Wait calls try, on the calling goroutine, whenever it is the request's turn,
// until it succeeds. With nobody waiting it tries at once and allocates
// nothing. It returns nil, try's error, ctx.Err(), [ErrFull] or a [*LateError].
func (q *Queue) Wait(ctx context.Context, r Request, try Try) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if q.size.Load() == 0 {
		ok, wait, err := try()
		if ok || err != nil {
			return err
		}
		if r.misses(time.Now(), wait) {
			return &LateError{Wait: wait}
		}
	}
	w, err := q.join(r)
	if err != nil {
		return err
	}
	defer func() { q.leave(w, err) }()
	err = q.await(ctx, w, try)
	return err
}

func (r Request) stale(now time.Time) bool { return !r.Stale.IsZero() && now.After(r.Stale) }

func (r Request) misses(now time.Time, wait time.Duration) bool {
	return !r.Deadline.IsZero() && wait >= r.Deadline.Sub(now)
}

func (q *Queue) join(r Request) (*waiter, error) {
	now := time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()

	first := q.takesTurn(r)
	var wait time.Duration
	if !first && !r.Front && !r.Deadline.IsZero() && r.level() <= q.turn.level() {
		wait = q.leastWait(r, now)
	}
	if r.misses(now, wait) {
		return nil, &LateError{Wait: wait}
	}
	if over := q.Len() - q.Max; over >= 0 && (q.Spare == nil || over >= q.Spare()) {
		victim := q.order.victim(r)
		if victim == nil {
			return nil, ErrFull
		}
		q.remove(victim)
		victim.signal()
		first = q.takesTurn(r)
	}

	w := &waiter{Request: r, arrived: now, wake: make(chan struct{}, 1)}
	q.order.add(w)
	q.size.Add(1)
	if first {
		q.pass(w)
	}
	return w, nil
}

// takesTurn reports whether r goes before every waiter.
func (q *Queue) takesTurn(r Request) bool {
	if q.turn == nil || (r.Resume && r.level() >= q.turn.level()) {
		return true
	}
	if q.Shed && q.order.undercuts(r, q.turn) {
		return true
	}
	return q.order.precedes(r, q.turn)
}

// leastWait returns the time that it takes to serve those who would go before r.
func (q *Queue) leastWait(r Request, now time.Time) time.Duration {
	wait := max(q.readyAt.Sub(now), 0)
	if q.Backlog == nil && q.Forecast == nil {
		return wait
	}
	ahead := q.order.ahead(r)
	if q.Backlog != nil {
		wait += q.Backlog(ahead.waiters, ahead.weight)
	}
	if q.Forecast != nil {
		wait = max(wait, q.Forecast(ahead.weight))
	}
	return wait
}

func (q *Queue) await(ctx context.Context, w *waiter, try Try) error {
	var expired, retry <-chan time.Time
	if !w.Deadline.IsZero() {
		t := time.NewTimer(time.Until(w.Deadline))
		defer t.Stop()
		expired = t.C
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-expired:
			return &LateError{}
		case <-retry:
		case <-w.wake:
		}
		q.mu.Lock()
		evicted := w.gone
		mine := q.turn == w
		q.mu.Unlock()
		switch {
		case evicted:
			return ErrFull
		case ctx.Err() != nil:
			return ctx.Err()
		case w.misses(time.Now(), 0):
			return &LateError{}
		case !mine:
			continue
		}

		ok, wait, err := try()
		if ok || err != nil {
			return err
		}
		now := time.Now()
		if w.misses(now, wait) {
			return &LateError{Wait: wait}
		}
		retry = nil
		if wait > 0 {
			retry = time.After(wait)
			q.mu.Lock()
			if q.turn == w {
				q.readyAt = now.Add(wait)
			}
			q.mu.Unlock()
		}
	}
}

func (q *Queue) leave(w *waiter, result error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.gone {
		return
	}
	if result == nil {
		q.order.rankOf(w.Request).charge(w)
	}
	if q.Shed {
		q.order.record(w, result)
	}
	q.remove(w)
}

func (q *Queue) remove(w *waiter) {
	w.gone = true
	q.order.remove(w)
	q.size.Add(-1)
	if q.turn == w {
		q.pass(q.order.next(q.Shed))
	}
}

func (q *Queue) pass(w *waiter) {
	q.turn = w
	q.readyAt = time.Time{}
	if w != nil {
		w.signal()
	}
}
