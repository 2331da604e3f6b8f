package httplimit

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

const (
	// holdGrace is how long after the stated time a ticket's permits stay set aside.
	holdGrace = 2 * time.Second
	// maxHolds bounds the tickets of one key that have permits set aside.
	maxHolds = 100
	// waryFor is how long a key sets aside no more than the reserve once a holder
	// has failed to return. Clients that ignore tickets would otherwise keep the
	// whole limit idle.
	waryFor = time.Minute
	// recheck is how soon to ask again when a refund may make room.
	recheck = 50 * time.Millisecond
)

var seed = maphash.MakeSeed()

// A gate is the user's limiter, except that a request must leave room for those
// with a better claim. A Limiter cannot be asked without being charged, so the gate
// charges, looks at what remains, and refunds.
type gate struct {
	limiter limiter.Limiter
	reserve float64
	// sequence orders holds and arrivals, to which a clock may give the same time.
	sequence atomic.Uint64

	mu       sync.Mutex
	accounts memo[*account]
}

// A claim is a request's standing. It reaches the gate through the queue in the
// context.
type claim struct {
	number uint64 // from gate.sequence
	low    bool
	ticket uint64 // zero without one
}

type claimKey struct{}

// with runs f on the key's account, if it has one.
func (g *gate) with(key string, now time.Time, f func(*account)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a, ok := g.accounts.get(maphash.String(seed, key), now); ok {
		a.dropLapsed(now)
		f(a)
	}
}

// update runs f on the key's account, and keeps that until the time that f returns.
func (g *gate) update(key string, now time.Time, f func(*account) time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id := maphash.String(seed, key)
	a, ok := g.accounts.get(id, now)
	if !ok {
		a = new(account)
	}
	a.dropLapsed(now)
	g.accounts.put(id, a, now, f(a))
}

func (g *gate) lastRefusal(key string) (d limiter.Decision, ok bool) {
	now := time.Now()
	g.with(key, now, func(a *account) {
		d = a.refusalAt(now)
		ok = true
	})
	return d, ok
}

// Allow serves the queue.
func (g *gate) Allow(ctx context.Context, r limiter.Request) (limiter.Decision, error) {
	c, _ := ctx.Value(claimKey{}).(claim)
	return g.decide(ctx, r, c)
}

// MinWait is the limiter's, or else zero.
func (g *gate) MinWait(key string, n int) time.Duration {
	if f, ok := g.limiter.(limiter.Forecaster); ok {
		return f.MinWait(key, n)
	}
	return 0
}

func (g *gate) decide(ctx context.Context, r limiter.Request, c claim) (d limiter.Decision, err error) {
	settler, refunds := g.limiter.(limiter.Settler)
	var held int
	var own, refused bool
	now := time.Now()
	g.with(r.Key, now, func(a *account) {
		held, own = a.heldAgainst(c)
		d = a.refusalAt(now)
		switch {
		case r.N > d.Limit: // the limiter will say whether it can ever fit
		case c.low && r.N >= a.lowCost && now.Before(a.lowUntil):
			refused = true
			d.RetryAfter = a.lowFits.Sub(now)
		case held > 0 && !refunds:
			refused = true
			d.RetryAfter = a.holds[len(a.holds)-1].until.Sub(now)
		}
	})
	if refused {
		return d, nil
	}
	d, err = g.limiter.Allow(ctx, r)
	if err != nil {
		return d, err
	}
	leave := held
	if c.low {
		// A request too large to leave the whole reserve needs the whole limit.
		leave = sum(held, max(min(g.reserveOf(d.Limit), d.Limit-r.N), 0))
	}
	if d.Allowed && d.Remaining >= leave {
		return d, nil
	}

	paid := d
	intruded := d.Allowed
	if intruded && refunds {
		if err := settler.Settle(context.WithoutCancel(ctx), r, d, 0); err != nil {
			return d, err
		}
		d.Remaining = min(sum(d.Remaining, r.N), d.Limit)
	}
	d.Allowed = false
	if leave > 0 {
		if wait := g.MinWait(r.Key, sum(r.N, leave)); wait > 0 {
			d.RetryAfter = max(d.RetryAfter, wait)
		} else if intruded {
			d.RetryAfter = d.ResetAfter
		}
	}
	g.update(r.Key, now, func(a *account) time.Time {
		a.refusal = d
		a.refusedAt = now
		if c.low && intruded {
			// Each try takes permits for a moment, which a flood would keep from others.
			a.lowCost = r.N
			a.lowUntil = now.Add(min(d.RetryAfter, recheck))
			a.lowFits = now.Add(d.RetryAfter)
			if !refunds {
				a.lowCost = 1
				a.lowUntil = a.lowFits
			}
		}
		return now.Add(max(d.RetryAfter, time.Second))
	})
	if intruded && !refunds {
		return paid, nil
	}
	if own {
		// What is missing may be a charge that is about to be refunded.
		d.RetryAfter = min(d.RetryAfter, recheck)
	}
	return d, nil
}

func (g *gate) reserveOf(limit int) int { return int(g.reserve * float64(limit)) }

// promise returns a ticket for a request that was refused with d, due when it fits
// behind those that wait and those with tickets, and sets its permits aside if it may.
func (g *gate) promise(r limiter.Request, d limiter.Decision, waiting int, now time.Time) (t ticket) {
	g.update(r.Key, now, func(a *account) time.Time {
		number := g.sequence.Add(1)
		held, _ := a.heldAgainst(claim{number: number})
		held = sum(held, r.N)
		t = newTicket(now.Add(ceilSeconds(max(d.RetryAfter, g.MinWait(r.Key, sum(held, waiting)), 1))))
		most := d.Limit
		if now.Before(a.waryUntil) {
			most = g.reserveOf(d.Limit)
		}
		if held <= most && len(a.holds) < maxHolds {
			a.holds = append(a.holds, hold{t.id, number, r.N, t.due.Add(holdGrace)})
		}
		return t.due.Add(holdGrace + waryFor)
	})
	return t
}

// release ends the hold of a ticket that has been used.
func (g *gate) release(key string, ticket uint64) {
	g.with(key, time.Now(), func(a *account) {
		a.holds = slices.DeleteFunc(a.holds, func(h hold) bool { return h.ticket == ticket })
	})
}
