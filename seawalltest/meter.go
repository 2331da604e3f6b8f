package seawalltest

import (
	"math"
	"time"
)

// A meter counts what has been spent of one limit. It shares no code with
// package limiter, so that a fault there cannot hide itself here.
type meter interface {
	// wait is the time until cost fits. cost is at most the limit.
	wait(now time.Time, cost int) time.Duration
	take(now time.Time, cost int)
	remaining(now time.Time) int
}

func newMeter(q Quota, limit int) meter {
	if q.Refill == TokenBucket {
		return &bucket{limit: limit, interval: float64(q.Window) / float64(limit)}
	}
	return &window{limit: limit, length: q.Window, fixed: q.Refill == FixedWindow}
}

// A window keeps each charge until it expires.
type window struct {
	limit, used int
	length      time.Duration
	fixed       bool
	charges     []charge // oldest first
}

type charge struct {
	expires time.Time
	cost    int
}

func (w *window) remaining(now time.Time) int {
	for len(w.charges) > 0 && !w.charges[0].expires.After(now) {
		w.used -= w.charges[0].cost
		w.charges = w.charges[1:]
	}
	return w.limit - w.used
}

func (w *window) wait(now time.Time, cost int) time.Duration {
	short := cost - w.remaining(now)
	if short <= 0 {
		return 0
	}
	last := len(w.charges) - 1
	if cost < w.limit { // the whole limit needs no search
		for last = 0; short > w.charges[last].cost; last++ {
			short -= w.charges[last].cost
		}
	}
	return w.charges[last].expires.Sub(now)
}

func (w *window) take(now time.Time, cost int) {
	if w.fixed {
		now = now.Truncate(w.length)
	}
	w.charges = append(w.charges, charge{now.Add(w.length), cost})
	w.used += cost
}

// A bucket gets one unit back in each interval.
type bucket struct {
	limit    int
	interval float64   // in nanoseconds
	full     time.Time // when all of it is back
}

func (b *bucket) debt(now time.Time) time.Duration { return max(b.full.Sub(now), 0) }

func (b *bucket) timeFor(units int) time.Duration { return time.Duration(float64(units) * b.interval) }

func (b *bucket) remaining(now time.Time) int {
	return max(b.limit-int(math.Ceil(float64(b.debt(now))/b.interval)), 0)
}

func (b *bucket) wait(now time.Time, cost int) time.Duration {
	return max(b.debt(now)-b.timeFor(b.limit-cost), 0)
}

func (b *bucket) take(now time.Time, cost int) { b.full = now.Add(b.debt(now) + b.timeFor(cost)) }
