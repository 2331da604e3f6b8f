package waitq

import (
	"cmp"
	"context"
	"errors"
	"time"
)

const (
	// pressureGain makes pressure follow the last few hundred events.
	pressureGain = 1.0 / 256
	// overloadPressure is reached when arrivals exceed grants by a tenth.
	overloadPressure = 0.05
	// maxPassedOver is how many grants may go by while a waiter without a
	// deadline gets none.
	maxPassedOver = 100
	// After forecastGrants, the pace of grants foretells a miss if the queue would
	// take forecastMargin times longer than its newest waiter has.
	forecastGrants = 32
	forecastMargin = 1.5
)

// order holds the waiters and chooses the next one: by priority, then fairly among
// tenants, and then by arrival.
type order struct {
	ranks   [3]rank      // lowest first
	patient list[waiter] // all without a deadline, oldest first
	seq     int64

	size   int
	since  time.Time // when the queue was last empty
	grants int       // since then

	pressure    float64   // moving average of +1 an arrival and -1 a grant
	missedUntil time.Time // how long the last missed deadline counts as evidence
	passedOver  int       // grants since one went to the oldest patient waiter
}

// level returns the index of r's rank.
func (r Request) level() int { return cmp.Compare(r.Priority, 0) + 1 }

func (o *order) rankOf(r Request) *rank { return &o.ranks[r.level()] }

func (o *order) add(w *waiter) {
	if o.size == 0 {
		o.since = w.arrived
		o.grants = 0
	}
	o.size++
	o.pressure += (1 - o.pressure) * pressureGain
	o.seq++
	w.seq = o.seq
	if w.Front {
		w.seq = -o.seq
	}
	o.rankOf(w.Request).push(w)
	switch {
	case !w.Deadline.IsZero():
	case w.Front:
		o.patient.pushFront(&w.inPatient, w)
	default:
		o.patient.pushBack(&w.inPatient, w)
	}
}

func (o *order) remove(w *waiter) {
	o.size--
	o.rankOf(w.Request).remove(w)
	o.patient.remove(&w.inPatient)
}

// record notes how w's wait ended, as evidence of overload, before w is removed.
func (o *order) record(w *waiter, result error) {
	if result == nil {
		o.pressure += (-1 - o.pressure) * pressureGain
		o.grants++
		o.passedOver++
		if oldest := o.patient.front(); oldest == nil || oldest == w {
			o.passedOver = 0
		}
		return
	}
	_, late := errors.AsType[*LateError](result)
	if !w.Deadline.IsZero() && (late || errors.Is(result, context.DeadlineExceeded)) {
		if until := time.Now().Add(w.Deadline.Sub(w.arrived)); until.After(o.missedUntil) {
			o.missedUntil = until
		}
	}
}

// overloaded reports whether l's waiters cannot all be served in time. That needs
// pressure, and a miss that has happened or is sure to. A burst that drains in time
// has no misses, and a pool of workers with a stray miss has no pressure; in both,
// arrival order serves everyone. A waiter that has gone stale is evidence enough.
func (o *order) overloaded(l *lane) bool {
	newest := l.timed.back()
	if newest == nil {
		return false
	}
	now := time.Now()
	if l.timed.front().stale(now) {
		return true
	}
	if o.pressure <= overloadPressure {
		return false
	}
	if now.Before(o.missedUntil) {
		return true
	}
	drain := now.Sub(o.since).Seconds() * float64(o.size) / float64(max(o.grants, 1))
	return o.grants >= forecastGrants && drain > forecastMargin*newest.Deadline.Sub(now).Seconds()
}

// rescued reports whether w is owed its turn whatever its priority.
func (o *order) rescued(w *waiter) bool {
	return o.passedOver >= maxPassedOver && w == o.patient.front()
}

func (o *order) next(shed bool) *waiter {
	if w := o.patient.front(); w != nil && o.rescued(w) {
		return w
	}
	for i := len(o.ranks) - 1; i >= 0; i-- {
		r := &o.ranks[i]
		if r.waiters == 0 {
			continue
		}
		l := r.first()
		if !shed || !o.overloaded(l) {
			return l.oldest()
		}
		// Tenants that have had nothing yet have equal claims, so among them too the
		// newest goes first. This keeps answers fast when each call is its own tenant.
		if newest := r.unserved.back(); l.inUnserved.value != nil && newest.timed.back() != nil {
			l = newest
		}
		return l.nextInOverload()
	}
	return nil
}

// precedes reports whether r, which has not joined yet, is to take the turn from
// its holder: it has a higher priority, or it is another tenant's and due earlier.
func (o *order) precedes(r Request, holder *waiter) bool {
	if o.rescued(holder) {
		return false
	}
	if r.level() != holder.level() {
		return r.level() > holder.level()
	}
	return r.Tenant != holder.Tenant && o.rankOf(r).finishOf(r) < holder.lane.finish
}

// undercuts reports whether r, which has not joined yet, is to take the turn from a dearer
// waiter of its own lane, since not all can be served.
func (o *order) undercuts(r Request, holder *waiter) bool {
	if r.Deadline.IsZero() || holder.Deadline.IsZero() || r.level() != holder.level() || r.Tenant != holder.Tenant {
		return false
	}
	return r.Price < holder.Price && o.overloaded(holder.lane)
}

// victim returns the waiter to evict in favour of r, if there is one: the newest
// of the tenant with the most waiters, at the lowest priority. At r's own priority
// that tenant must be left with no fewer than r's.
func (o *order) victim(r Request) *waiter {
	for i := range r.level() {
		if o.ranks[i].waiters > 0 {
			return o.ranks[i].longest().newest()
		}
	}
	own := o.rankOf(r)
	if own.waiters > 0 && own.longest().waiters > own.waiting(r.Tenant)+1 {
		return own.longest().newest()
	}
	return nil
}

// ahead returns what would be served before r. It leaves out r's own weight, so
// that a full queue does not refuse large requests more readily than small ones.
func (o *order) ahead(r Request) load {
	sum := o.rankOf(r).ahead(r)
	for i := r.level() + 1; i < len(o.ranks); i++ {
		sum.add(o.ranks[i].load)
	}
	return sum
}
