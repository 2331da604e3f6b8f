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
	forecastGrants, forecastMargin = 32, 1.5
)

// order holds the waiters and chooses the next one.
type order struct {
	ranks [3]struct {
		timed, patient list // with and without a deadline
		size, weight   int
	}
	seq int64

	size   int
	since  time.Time // when the queue was last empty
	grants int       // since then

	pressure    float64   // moving average of +1 an arrival and -1 a grant
	missedUntil time.Time // how long the last missed deadline counts as evidence
	passedOver  int       // grants since one went to the oldest patient waiter
	lastTimed   bool      // whether the last grant went to a waiter with a deadline
}

func rank(r Request) int { return cmp.Compare(r.Priority, 0) + 1 }

func (o *order) listOf(w *waiter) *list {
	r := &o.ranks[rank(w.Request)]
	if w.Deadline.IsZero() {
		return &r.patient
	}
	return &r.timed
}

func (o *order) add(w *waiter) {
	o.seq++
	if o.size++; o.size == 1 {
		o.since, o.grants = w.arrived, 0
	}
	o.ranks[rank(w.Request)].size++
	o.ranks[rank(w.Request)].weight += w.Weight
	o.pressure += (1 - o.pressure) * pressureGain
	l := o.listOf(w)
	if w.Front {
		w.seq = -o.seq
		l.insert(w, nil, l.front)
		return
	}
	w.seq = o.seq
	l.insert(w, l.back, nil)
}

func (o *order) remove(w *waiter) {
	o.size--
	o.ranks[rank(w.Request)].size--
	o.ranks[rank(w.Request)].weight -= w.Weight
	o.listOf(w).remove(w)
}

// record notes how w's wait ended, before w is removed.
func (o *order) record(w *waiter, result error) {
	if result == nil {
		o.pressure += (-1 - o.pressure) * pressureGain
		o.lastTimed = !w.Deadline.IsZero()
		o.grants++
		o.passedOver++
		if oldest := o.oldestPatient(); oldest == nil || oldest == w {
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

// overloaded needs pressure, and a miss that has happened or is sure to. A burst
// that drains in time has no misses, and a pool of workers with a stray miss has
// no pressure; in both, arrival order serves everyone.
func (o *order) overloaded(newest *waiter) bool {
	if o.pressure <= overloadPressure {
		return false
	}
	now := time.Now()
	drain := now.Sub(o.since).Seconds() * float64(o.size) / float64(max(o.grants, 1))
	return now.Before(o.missedUntil) || o.grants >= forecastGrants && drain > forecastMargin*newest.Deadline.Sub(now).Seconds()
}

// rescued reports whether w is owed its turn whatever its priority.
func (o *order) rescued(w *waiter) bool {
	return o.passedOver >= maxPassedOver && w == o.oldestPatient()
}

func (o *order) next(shed bool) *waiter {
	if w := o.oldestPatient(); w != nil && o.rescued(w) {
		return w
	}
	for i := len(o.ranks) - 1; i >= 0; i-- {
		r := &o.ranks[i]
		if r.timed.back != nil && shed && o.overloaded(r.timed.back) {
			// Not everyone can be served, and the newest has the most time left.
			if r.patient.front != nil && o.lastTimed {
				return r.patient.front
			}
			if r.timed.front.Front {
				return r.timed.front
			}
			return r.timed.back
		}
		if w := older(r.timed.front, r.patient.front); w != nil {
			return w
		}
	}
	return nil
}

func (o *order) oldestPatient() *waiter {
	var oldest *waiter
	for i := range o.ranks {
		oldest = older(oldest, o.ranks[i].patient.front)
	}
	return oldest
}

// newestBelow returns the waiter to evict in favour of r, if there is one.
func (o *order) newestBelow(r Request) *waiter {
	for i := range rank(r) {
		a, b := o.ranks[i].timed.back, o.ranks[i].patient.back
		if a == nil || b != nil && b.seq > a.seq {
			a = b
		}
		if a != nil {
			return a
		}
	}
	return nil
}

// ahead leaves out r's own weight, so that a full queue does not refuse
// large requests more readily than small ones.
func (o *order) ahead(r Request) (waiters, weight int) {
	for i := rank(r); i < len(o.ranks); i++ {
		waiters, weight = waiters+o.ranks[i].size, weight+o.ranks[i].weight
	}
	return waiters, weight
}

func older(a, b *waiter) *waiter {
	if a == nil || b != nil && b.seq < a.seq {
		return b
	}
	return a
}

type list struct{ front, back *waiter }

func (l *list) insert(w, prev, next *waiter) {
	l.link(prev, w)
	l.link(w, next)
}

func (l *list) remove(w *waiter) {
	l.link(w.prev, w.next)
	w.prev, w.next = nil, nil
}

// link makes a and b neighbours; nil stands for an end of the list.
func (l *list) link(a, b *waiter) {
	if a == nil {
		l.front = b
	} else {
		a.next = b
	}
	if b == nil {
		l.back = a
	} else {
		b.prev = a
	}
}
