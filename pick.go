package seawall

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/balance"
)

// standing is how willing a call is to use a target, from most to least.
type standing int

const (
	probeDue   standing = iota // it has been failing, and it is time to find out if it still is
	sound                      // nothing is known against it
	degraded                   // it is in doubt, so it is used only if the sound ones have no room
	lastResort                 // it is set aside, so it is used only if nothing else can be
	refused                    // its breaker does not let the call through
)

// standing returns how t stands with k, and for a refusal the error.
func (t *target) standing(k *call) (standing, *failure) {
	s, refusal := t.breaker.standing(k)
	if len(k.route.targets) == 1 {
		return s, refusal
	}
	for _, aside := range t.asides() {
		switch other := aside.standing(); {
		case other == lastResort:
			s = max(s, lastResort)
		case other == probeDue && s == sound:
			s = probeDue
		}
	}
	if s == probeDue && t.breaker.flat {
		return s, nil // Breaker.OpenFor says when
	}
	if s == probeDue || (s == sound && t.silent(k.route)) {
		if t.contact.worthProbing(k.route) {
			return probeDue, nil
		}
		return degraded, nil
	}
	return s, refusal
}

// A shortage says what a call has to wait for. The zero value is nothing.
type shortage struct {
	reason string        // a WaitEvent.Reason
	wait   time.Duration // zero for a slot
}

// ofQuota reports whether the call waits for a quota or a pause, and not for a slot.
func (s shortage) ofQuota() bool { return s.reason == reasonQuota || s.reason == reasonCooldown }

// or returns the shortage of a call that needs only one of s and other to end.
func (s shortage) or(other shortage) shortage {
	switch {
	case s.reason == "":
		return other
	case other.reason == "":
		return s
	case other.wait < s.wait: // a slot, which may come free at any time, is the soonest
		return other
	}
	return s
}

// shortage returns what keeps t from taking k now. It cannot ask t's quota, since
// that would charge it.
func (t *target) shortage(k *call) shortage {
	if until, asked := k.notBefore[t.endpoint.account]; asked && time.Now().Before(until) {
		return shortage{reasonCooldown, time.Until(until)}
	}
	if wait := t.pacer.Wait(k.cost); wait > 0 {
		return t.pacerShortage(wait)
	}
	if slots := t.endpoint.slots; slots != nil && !slots.hasRoom() {
		return shortage{reason: reasonQueue}
	}
	return shortage{}
}

func (t *target) pacerShortage(wait time.Duration) shortage {
	if t.pacer.Paused() > 0 {
		return shortage{reasonCooldown, wait}
	}
	return shortage{reasonQuota, wait}
}

// bestStanding returns the standing of the best target that k may use. If every
// breaker refuses k, the error is that of the first to let calls through again.
func (k *call) bestStanding() (standing, *failure) {
	best := refused
	var soonest *failure
	for _, t := range k.lane.targets {
		if slices.Contains(k.excluded, t) {
			continue
		}
		s, refusal := t.standing(k)
		best = min(best, s)
		if refusal != nil && (soonest == nil || refusal.wait < soonest.wait) {
			soonest = refusal
		}
	}
	if best < refused {
		return best, nil
	}
	return refused, soonest
}

// choice is a target that has room, and what ranks it against the others.
type choice struct {
	target   *target
	standing standing
}

// pick returns the target for k's next attempt, which is not one in skip. If none
// has room it returns what they lack, which is nothing if there is none to wait for.
func (k *call) pick(skip []*target) (*target, shortage) {
	worst := degraded
	if len(k.lane.targets) > 1 {
		best, _ := k.bestStanding()
		worst = min(max(best, degraded), lastResort)
	} else if len(k.route.targets) > 1 {
		worst = lastResort
	}

	var lack shortage
	best := make([]choice, 0, 8)
	for _, t := range k.lane.targets {
		if slices.Contains(skip, t) || slices.Contains(k.excluded, t) {
			continue
		}
		s, _ := t.standing(k)
		if s > worst {
			continue
		}
		if short := t.shortage(k); short.reason != "" {
			lack = lack.or(short)
			continue
		}
		c := choice{t, s}
		order := 0
		if len(best) > 0 {
			order = k.compare(c, best[0])
		}
		if order < 0 {
			best = best[:0]
		}
		if order <= 0 {
			best = append(best, c)
		}
	}
	if len(best) == 0 {
		return nil, lack
	}
	return k.balance(best), shortage{}
}

// compare orders two choices by what comes before balancing, the better first.
func (k *call) compare(a, b choice) int {
	prefer := func(f func(choice) bool) int { return boolRank(f(a)) - boolRank(f(b)) }
	return cmp.Or(
		prefer(func(c choice) bool { return c.target == k.resendTo }),
		prefer(func(c choice) bool { return !slices.Contains(k.failedAt, c.target) }),
		cmp.Compare(max(a.standing, sound), max(b.standing, sound)),
		prefer(func(c choice) bool { return c.target.endpoint.origin == k.home }),
		cmp.Compare(a.target.endpoint.tier, b.target.endpoint.tier),
		// A first attempt makes the probe, since it has retries left if that fails.
		prefer(func(c choice) bool { return (c.standing == probeDue) == (k.tries == 0) }),
	)
}

func boolRank(preferred bool) int {
	if preferred {
		return 0
	}
	return 1
}

// balance chooses among targets that rank alike.
func (k *call) balance(choices []choice) *target {
	if len(choices) == 1 {
		return choices[0].target
	}
	candidates := make([]balance.Candidate, 0, 8)
	for _, c := range choices {
		t := c.target
		_, load := t.endpoint.slots.status()
		slowness := t.speed.slowness()
		if t.contact.neglected(k.route) {
			slowness = 0 // so that a slow target can show that it has recovered
		}
		candidates = append(candidates, balance.Candidate{
			ID:       t.endpoint.id,
			Weight:   float64(t.endpoint.weight) * t.speed.warmth(),
			Load:     load,
			Slowness: slowness,
			Room:     t.pacer.Room().Share,
		})
	}
	key := rand.Uint64()
	if affinity := k.options.Affinity; affinity != "" {
		key = balance.Hash(affinity)
	}
	return choices[balance.Pick(candidates, key)].target
}

// fits reports whether t can serve k at all.
func (k *call) fits(t *target) bool {
	if k.only != nil && !k.only(t) {
		return false
	}
	if k.relayed || len(k.options.Header) == 0 {
		return true
	}
	// The call's own headers may hold a key, which must reach one account only.
	return t.endpoint.account == k.client.cfg.endpoints[0].account
}

// unserved is the error for a call that no endpoint can serve.
func (k *call) unserved() *failure {
	f := badRequest("%w %q", errNoEndpoint, k.info.Model)
	f.advice = "add it to an endpoint's Models"
	if len(k.options.Header) > 0 {
		f.advice = "a call with CallOptions.Header stays on the first endpoint's account, so add it to Models there"
	}
	return f
}
