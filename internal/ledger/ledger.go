// Package ledger holds tenants to caps on what they spend, by reserving the most
// that a request can cost and then settling at what it did cost.
//
// A reservation is granted while what is spent and reserved is below the cap. If
// no cost exceeds its reservation, the cap is therefore passed by less than one
// request's cost, and all of it can be spent. A request is refused once what is
// spent has reached the cap. When only reservations are in its way, it waits.
package ledger

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/waitq"
)

// Money is an amount in billionths of the unit of the user's prices.
type Money int64

// Max is the largest amount. The sum of two does not overflow.
const Max Money = 4e18

// FromUnits returns the nearest amount between zero and Max.
func FromUnits(units float64) Money { return Money(min(max(math.Round(units*1e9), 0), float64(Max))) }

// Units returns m in the unit of the prices.
func (m Money) Units() float64 { return float64(m) / 1e9 }

// Plus returns the sum, or Max if that is less.
func (m Money) Plus(more Money) Money { return min(m+more, Max) }

// A Period is a day or a month of the calendar in UTC.
type Period struct {
	// Name is as "2026-03" or "2026-03-09".
	Name string
	End  time.Time
}

// PeriodAt returns the day or the month that t is in.
func PeriodAt(t time.Time, daily bool) Period {
	t = t.UTC()
	year, month, day := t.Date()
	if daily {
		return Period{t.Format(time.DateOnly), time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)}
	}
	return Period{t.Format("2006-01"), time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)}
}

// An Account is one tenant's spending in one period. The cap is no part of it, so
// changing a cap keeps what was spent.
type Account struct {
	Tenant string
	Period Period
}

// A Hold is a reservation. Call it once, with the real cost, to settle it.
type Hold func(ctx context.Context, cost Money)

// A Book keeps accounts. It is safe for concurrent use.
type Book interface {
	// Reserve sets amount aside if the account's spending and reservations are below
	// limit. The error is [ErrReserved] or a [*CapError] if they are not.
	Reserve(ctx context.Context, a Account, amount, limit Money) (Hold, error)
	// Charge adds a cost for which nothing was reserved.
	Charge(ctx context.Context, a Account, cost Money)
	// Spent returns the account's spending, without its reservations.
	Spent(ctx context.Context, a Account) (Money, error)
}

var (
	// ErrReserved means that what remains of the cap is reserved for other requests.
	ErrReserved = errors.New("the rest of the cap is reserved for calls in progress")
	// ErrFull means that a book has no room for another account.
	ErrFull = errors.New("the ledger has no room for another tenant")
)

// A CapError means that there is nothing left to spend.
type CapError struct {
	// Wait is the time until there may be.
	Wait time.Duration
	// Outage is why the accounts cannot be reached, if only that is in the way.
	Outage error
}

func (e *CapError) Error() string {
	if e.Outage != nil {
		return "this process may spend no more until the ledger is back: " + e.Outage.Error()
	}
	return "the tenant has spent its cap"
}

const (
	// recheck is how often a waiter asks again. A settlement in another process, or the
	// end of a period, wakes nobody here.
	recheck = 100 * time.Millisecond
	// longestTurn bounds the wait of the first in line. The reservation in its way may
	// be its own caller's, for a stream inside whose loop it was made.
	longestTurn = 10 * time.Minute
)

// A Ledger is a Book in which requests can wait for reservations. The zero value
// keeps its accounts in memory. It is safe for concurrent use.
type Ledger struct {
	shared Book
	memory memory

	mu     sync.Mutex
	queues map[string]*queue // by tenant
}

// A queue exists while somebody is in Reserve for its tenant.
type queue struct {
	waitq.Queue
	users int // under Ledger.mu
}

// New returns a ledger whose accounts are in b.
func New(b Book) *Ledger { return &Ledger{shared: b} }

func (l *Ledger) book() Book {
	if l.shared != nil {
		return l.shared
	}
	return &l.memory
}

// NoLimit is the Limit of a tenant whose spending is only counted.
const NoLimit Money = -1

// A Request asks for a reservation.
type Request struct {
	Tenant        string
	Daily         bool
	Amount, Limit Money
	// Priority and Deadline are as in [waitq.Request].
	Priority int
	Deadline time.Time
	// MaxWaiters is the most of the tenant's requests that may wait, this one included.
	MaxWaiters int
}

// Reserve returns a hold, and how long it waited for the tenant's other
// reservations. The error is the Book's, or one of [waitq.Queue.Wait]'s. The cost
// will count in the period of the reservation.
func (l *Ledger) Reserve(ctx context.Context, r Request) (hold Hold, waited time.Duration, err error) {
	if r.Limit == NoLimit {
		a := Account{r.Tenant, PeriodAt(time.Now(), r.Daily)}
		return func(ctx context.Context, cost Money) { l.book().Charge(ctx, a, cost) }, 0, nil
	}
	if r.Limit == 0 {
		return nil, 0, &CapError{Wait: time.Until(PeriodAt(time.Now(), r.Daily).End)}
	}
	q, room := l.enter(r)
	defer l.leave(r.Tenant, q)

	began := time.Now()
	blocked := q.Len() > 0
	var settle Hold
	var firstRefused time.Time
	try := func() (ok bool, wait time.Duration, err error) {
		// To reserve more than the limit would hold back nothing more.
		settle, err = l.book().Reserve(ctx, Account{r.Tenant, PeriodAt(time.Now(), r.Daily)}, min(r.Amount, r.Limit), r.Limit)
		if !errors.Is(err, ErrReserved) {
			return err == nil, 0, err
		}
		blocked = true
		if !room {
			return false, 0, waitq.ErrFull
		}
		if firstRefused.IsZero() {
			firstRefused = time.Now()
		}
		if time.Since(firstRefused) >= longestTurn {
			return false, 0, &waitq.LateError{}
		}
		return false, recheck, nil
	}
	if room {
		err = q.Wait(ctx, waitq.Request{Priority: r.Priority, Deadline: r.Deadline}, try)
	} else {
		_, _, err = try()
	}
	if blocked && room {
		waited = time.Since(began)
	}
	if err != nil {
		return nil, waited, err
	}
	return func(ctx context.Context, cost Money) {
		settle(ctx, cost)
		l.wake(r.Tenant)
	}, waited, nil
}

// Spent returns what the tenant has spent in this day or month.
func (l *Ledger) Spent(ctx context.Context, tenant string, daily bool) (Money, error) {
	return l.book().Spent(ctx, Account{tenant, PeriodAt(time.Now(), daily)})
}

// enter returns the tenant's queue, and whether r may wait in it.
func (l *Ledger) enter(r Request) (q *queue, room bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q = l.queues[r.Tenant]
	if q == nil {
		if l.queues == nil {
			l.queues = map[string]*queue{}
		}
		// Clients that share a ledger each bring their own bound.
		q = &queue{Queue: waitq.Queue{Max: math.MaxInt}}
		l.queues[r.Tenant] = q
	}
	q.users++
	return q, q.users <= r.MaxWaiters
}

func (l *Ledger) leave(tenant string, q *queue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q.users--
	if q.users == 0 {
		delete(l.queues, tenant)
	}
}

func (l *Ledger) wake(tenant string) {
	l.mu.Lock()
	q := l.queues[tenant]
	l.mu.Unlock()
	if q != nil {
		q.Wake()
	}
}
