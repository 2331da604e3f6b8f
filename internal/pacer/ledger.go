package pacer

import (
	"sort"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
)

// maxEntries bounds a ledger.
const maxEntries = 1 << 15

// amounts holds a number for each unit.
type amounts [dialect.UnknownUnit]int64

// A ledger lists the requests that were sent, with running totals of their charges.
type ledger struct {
	entries []entry // oldest first
	sent    int64   // the number of the newest
	total   amounts
}

type entry struct {
	at             time.Time
	number         int64
	charge, before amounts // its own, and the total before it
	answered       bool
}

// through returns the running total up to and including e.
func (e *entry) through(u dialect.Unit) int64 { return e.before[u] + e.charge[u] }

// add enters a request, and returns its number.
func (l *ledger) add(now time.Time, charge amounts) int64 {
	l.sent++
	l.entries = append(l.entries, entry{at: now, number: l.sent, charge: charge, before: l.total})
	for u, n := range charge {
		l.total[u] += n
	}
	return l.sent
}

// forget drops the entries from before a time, and makes room for one more.
func (l *ledger) forget(before time.Time) {
	for len(l.entries) > 0 && (len(l.entries) >= maxEntries || l.entries[0].at.Before(before)) {
		l.entries = l.entries[1:]
	}
}

// find returns the index of a request, if it is still there.
func (l *ledger) find(number int64) (int, bool) {
	newer := l.sent - number
	return len(l.entries) - 1 - int(newer), newer < int64(len(l.entries))
}

// refund takes the charge of the i-th entry out of the totals.
func (l *ledger) refund(i int) {
	e := &l.entries[i]
	for u, n := range e.charge {
		l.total[u] -= n
		for j := i + 1; j < len(l.entries); j++ {
			l.entries[j].before[u] -= n
		}
	}
	e.charge = amounts{}
	e.answered = true
}

// totalAt returns the running total of what had been sent by a time.
func (l *ledger) totalAt(u dialect.Unit, t time.Time) int64 {
	i := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].at.After(t) })
	if i == len(l.entries) {
		return l.total[u]
	}
	return l.entries[i].before[u]
}

// reached returns when the running total reached a sum, if it has.
func (l *ledger) reached(u dialect.Unit, sum int64) (time.Time, bool) {
	i := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].through(u) >= sum })
	if i == len(l.entries) {
		return time.Time{}, false
	}
	return l.entries[i].at, true
}
