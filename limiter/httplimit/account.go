package httplimit

import (
	"slices"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// An account is what is known of a key that has been refused lately.
type account struct {
	refusal   limiter.Decision
	refusedAt time.Time
	// Low requests of lowCost or more are refused unasked until lowUntil.
	lowCost           int
	lowUntil, lowFits time.Time

	holds     []hold
	waryUntil time.Time
}

// A hold sets permits aside for a ticket, against requests that arrive later.
type hold struct {
	ticket, number uint64
	permits        int
	until          time.Time
}

func (a *account) dropLapsed(now time.Time) {
	a.holds = slices.DeleteFunc(a.holds, func(h hold) bool {
		if now.Before(h.until) {
			return false
		}
		a.waryUntil = h.until.Add(waryFor)
		return true
	})
}

// heldAgainst returns the permits that c must leave, or whether some are its own.
func (a *account) heldAgainst(c claim) (permits int, own bool) {
	for _, h := range a.holds {
		if h.ticket == c.ticket {
			return 0, true
		}
		if h.number < c.number {
			permits = sum(permits, h.permits)
		}
	}
	return permits, false
}

func (a *account) refusalAt(now time.Time) limiter.Decision {
	d := a.refusal
	age := now.Sub(a.refusedAt)
	d.RetryAfter = max(d.RetryAfter-age, 0)
	d.ResetAfter = max(d.ResetAfter-age, 0)
	return d
}
