package seawall

import (
	"fmt"
	"time"
)

// This file is the default read timeout. A fixed one cannot tell a long answer from a
// hang, so the default looks at what the provider is doing for other requests. A request
// that is slower than that explains is overdue. It may run on while its slot is not
// needed, since cutting it might throw an answer away.

const (
	// longestOverdue is when a request is cut even if nobody needs its slot.
	longestOverdue = 10 * time.Minute
	// overdueRecheck is how often an overdue request is judged again.
	overdueRecheck = 2 * time.Second
	// retryReadFactor lengthens the read timeout of the first retry after one, in case
	// the answer was only long, unless the provider has been silent for that long already.
	retryReadFactor = 3

	// leastHang is the least time after which a request is cut for another model's sake.
	leastHang = 3 * time.Second

	// A stream drips while its gaps are over leastDripGap, and dripFactor times the usual.
	leastDripGap = time.Second
	dripFactor   = 10
)

// errOverdue is the reason for an early retry.
var errOverdue = &failure{kind: ErrReadTimeout, retry: true, advice: "no reply yet, and the deadline leaves time for just one more request"}

// elastic reports whether k's plain replies get the default read timeout.
func (k *call) elastic() bool { return k.defaultRead && !k.info.Stream && k.generates() }

// answerLimit returns the time that a has for a whole reply or a first output, before
// any extension.
func (a *attempt) answerLimit() time.Duration {
	k := a.call
	limit := k.options.Timeouts.answer(k.info.Stream)
	if k.timeouts > 0 && k.getsLongerTry(a.target.breaker.longestFailure()) {
		return retryReadFactor * limit
	}
	return limit
}

// mayOnlyBeSlow reports whether k is about to have its longer try at a model that has never
// been seen to answer. Until then, its timeouts may mean only that all its answers are long.
func (k *call) mayOnlyBeSlow(longestFailure time.Duration) bool {
	return k.getsLongerTry(longestFailure) && k.route.plain.Quantile(0.5, 1) == 0
}

func (k *call) getsLongerTry(longestFailure time.Duration) bool {
	return k.elastic() && k.timeouts == 1 && longestFailure < retryReadFactor*k.options.Timeouts.Read
}

// extension returns how much longer a plain request with that number may run, now that its
// time is up, or zero. It runs on the watchdog's goroutine.
func (a *attempt) extension(number int, age time.Duration) time.Duration {
	k := a.call
	if !k.elastic() || age >= longestOverdue {
		return 0
	}
	times := &k.route.plain
	if usual := 2 * times.Quantile(0.95, 1); age < usual {
		return min(usual, longestOverdue) - age
	}
	answeredAt, overtaken := a.target.breaker.answeredAfter(number)
	if !overtaken || time.Since(answeredAt) >= k.options.Timeouts.Read {
		return 0 // the provider is silent
	}
	if longest := 2 * times.Quantile(1, 1); age >= longest && a.slotIsNeeded() {
		return 0
	}
	return min(overdueRecheck, time.Until(answeredAt.Add(k.options.Timeouts.Read)))
}

// slotIsNeeded marks a as overdue, and reports whether it should give up its slot.
func (a *attempt) slotIsNeeded() bool {
	if own := a.target.endpoint.slots; own != nil && own.reclaims(&a.endpointSlot) {
		return true
	}
	return a.call.client.slots.reclaims(&a.slot)
}

// reclaimFromHungModel cuts a request that seems to hang, if its model holds slots that
// should be left to k's. It reports whether any model holds such slots.
func (k *call) reclaimFromHungModel() bool {
	holders := k.client.slots.overShare(&k.route.share)
	// With more time than that, k can wait for the read timeout to free a slot.
	deadline := k.deadline()
	hurry := !deadline.IsZero() && deadline.Sub(k.start) < 2*defaultTimeouts.Read
	for _, a := range holders {
		if a.watchdog.cutIfHung(hurry) {
			break
		}
	}
	return len(holders) > 0
}

// seemsHung reports whether a request with that number has waited too long for an answer,
// at a provider that has answered none sent after it. With no answers to judge by, it says
// so only to a caller in a hurry. It runs on another call's goroutine.
func (a *attempt) seemsHung(number int, age time.Duration, hurry bool) bool {
	k := a.call
	if !k.defaultRead || !k.defaultAttempts || k.once {
		return false
	}
	if k.info.Stream && k.options.Timeouts.FirstToken != 0 {
		return false
	}
	if _, overtaken := a.target.breaker.answeredAfter(number); overtaken {
		return false
	}
	if next := k.hint.Next; !next.IsZero() && !time.Now().Before(next) {
		return true // its chain has another step running
	}
	usual := 2 * k.route.answerTimes(k.info.Stream).Quantile(0.95, 1)
	return age >= max(usual, leastHang) && (usual > 0 || hurry)
}

// earlyRetryAfter returns when to retry k's request without cancelling it, or zero. A
// request that runs on past the read timeout may have hung after all. So it is retried at
// the last moment when a usual answer would still meet the deadline.
func (k *call) earlyRetryAfter() time.Duration {
	deadline := k.deadline()
	if !k.elastic() || deadline.IsZero() || k.tries >= k.options.MaxAttempts || k.client.cfg.explicit.budget {
		return 0
	}
	left := time.Until(deadline)
	if left <= k.options.Timeouts.Read {
		return 0
	}
	times := &k.route.plain
	slow := times.Quantile(0.98, hedgeSamples)
	after := left - 2*slow - time.Second
	if slow == 0 || after < k.options.Timeouts.Read || after < 2*times.Quantile(1, 1) {
		return 0
	}
	return after
}

// checkDrip returns an error for a stream that should give up its slot, after a gap of
// that length. Such a stream passes every idle timeout, and may take hours.
func (a *attempt) checkDrip(gap time.Duration) error {
	k := a.call
	if !k.defaultRead || (gap < leastDripGap && a.dripped == 0) {
		return nil
	}
	usual := k.route.gaps.Quantile(0.5, 1)
	// A pause among quick outputs is soon paid off, so only a lasting drip adds up.
	allowed := max(leastDripGap, dripFactor*usual)
	a.dripped = max(a.dripped+gap-allowed, 0)
	if a.dripped < k.options.Timeouts.Read || gap < allowed {
		return nil
	}
	if !a.slotIsNeeded() && (usual == 0 || a.dripped < longestOverdue) {
		return nil
	}
	return &failure{
		kind: ErrReadTimeout, retry: true, broken: true,
		advice: fmt.Sprintf("the stream has slowed to one output in %v; set Timeouts.Read to allow that", gap.Round(time.Second)),
	}
}
