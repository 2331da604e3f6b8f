package pacer

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/moment"
)

// forever is longer than any wait, and is safe to add to a time.
const forever = 100 * 365 * 24 * time.Hour

// These bound the guess at a window whose length the headers do not give.
const (
	shortestGuess = time.Second
	longestGuess  = time.Minute
)

// A quota follows one of a provider's limits from its headers.
//
// Headers give what remained when a request arrived, and mostly the time until all
// is back, but not the kind of window. In a sliding window each charge comes back
// one window after it was made, and in a fixed one all come back at the reset; the
// quota assumes the later of the two. A token bucket refills steadily, and is known
// by a reset that is in proportion to what is missing.
type quota struct {
	ledger *ledger

	known   bool
	reading dialect.Window
	number  int64     // of the request whose reply gave the reading
	asOf    time.Time // when that was sent
	through int64     // the ledger's total, up to and including it
	heard   time.Time // when the reply came
	fullAt  time.Time // by then all that the reading counted is back
	// unsure is what was sent just before that request and is unanswered. It may
	// have arrived after it, and so be missing from the reading.
	unsure int64

	window time.Duration // the longest reset since the quota was last full
	floor  int64         // the ledger's total then: earlier charges cannot come back

	// These stand in for what a provider leaves out of its headers.
	guessedLimit  int64
	guessedPeriod time.Duration
	// backAfter is the soonest that a charge has been seen to be back. It is zero if one
	// has been counted for longer since, as happens in a fixed window.
	backAfter time.Duration

	bucket bucket
}

// observe takes a reading from the reply to the ledger's i-th request.
func (q *quota) observe(now time.Time, i int, w dialect.Window) {
	e := &q.ledger.entries[i]
	if w.Limit < 0 {
		q.guessedLimit = max(q.guessedLimit, w.Remaining+e.charge[w.Unit], 1)
		w.Limit = q.guessedLimit
	}
	if w.Remaining < w.Limit {
		// A small quota cannot spare the whole allowance for rounding.
		w.Remaining -= min(w.Rounding, w.Limit/20)
	}
	if e.number < q.number { // a later request has been answered already
		if q.known && q.overlaps(e) {
			q.reading.Remaining = min(q.reading.Remaining, w.Remaining)
			q.unsure = max(q.unsure-e.charge[w.Unit], 0)
		}
		return
	}

	// A reset counts from some moment between the request and its reply.
	reset := w.Reset
	from := now
	switch {
	case w.Dated:
		// The date may have been rounded up. To be early costs only a 429.
		reset = max(now.Add(w.Reset-time.Second).Sub(e.at), 1)
		from = e.at
	case w.Reset == 0:
		reset = q.period(e, w)
		from = e.at
	}
	if !q.known {
		q.window = 0
		q.floor = 0
	} else if !e.at.Before(q.asOf.Add(q.reading.Reset)) {
		q.window = 0
		q.floor = q.through
	}
	if w.Reset != 0 {
		q.bucket.observe(reset, w.Limit-w.Remaining, w.Bucket)
	}
	q.window = max(q.window, reset)
	q.known = reset > 0
	q.reading = w
	q.reading.Reset = reset
	q.number = e.number
	q.asOf = e.at
	q.through = e.through(w.Unit)
	q.heard = now
	q.fullAt = from.Add(reset)
	q.unsure = 0
	for ; i >= 0 && q.overlaps(&q.ledger.entries[i]); i-- {
		if e := &q.ledger.entries[i]; !e.answered {
			q.unsure += e.charge[w.Unit]
		}
	}
	if !q.bucket.steady {
		// What the reading says is missing shows how many of those it has counted.
		uncounted := q.through - q.oldestCounted() - q.missing()
		q.unsure = min(q.unsure, max(uncounted, 0))
	}
}

// period returns the length of the window where the headers give no reset. Unless
// they name it, it is at least the age of the oldest of our own requests that must
// still be counted, to explain most of what is missing. It is zero if they do not.
func (q *quota) period(e *entry, w dialect.Window) time.Duration {
	if w.Period > 0 {
		return w.Period
	}
	missing := w.Limit - w.Remaining
	recent := e.through(w.Unit) - q.ledger.totalAt(w.Unit, e.at.Add(-longestGuess))
	if recent < missing/2 { // half, since charges are estimates
		q.guessedPeriod = 0
		return 0
	}
	// The provider may count requests that we refunded, and those of other clients. To explain
	// those by older ones of ours would take any gap in our traffic for the window.
	ours := max(missing*2/3, 1)
	if oldest, ok := q.ledger.reached(w.Unit, e.through(w.Unit)-ours+1); ok {
		age := e.at.Sub(oldest)
		q.guessedPeriod = max(q.guessedPeriod, age)
		if age > q.backAfter {
			q.backAfter = 0
		}
	}
	// The charge before those is back already. A guess that is too short costs a 429,
	// but one that is too long would starve the traffic, so this bound wins.
	if before := e.through(w.Unit) - missing - e.charge[w.Unit]/2; before > 0 {
		if returned, ok := q.ledger.reached(w.Unit, before); ok {
			age := max(e.at.Sub(returned), shortestGuess)
			q.backAfter = min(cmp.Or(q.backAfter, age), age)
		}
	}
	q.guessedPeriod = q.boundPeriod(q.guessedPeriod)
	return q.guessedPeriod
}

// boundPeriod holds a guess to what the readings allow.
func (q *quota) boundPeriod(guess time.Duration) time.Duration {
	longest := min(cmp.Or(q.backAfter, longestGuess), longestGuess)
	return min(max(guess, shortestGuess), longest)
}

// overlaps reports whether e was sent so shortly before the request of the reading
// that the two may have arrived in either order.
func (q *quota) overlaps(e *entry) bool { return q.asOf.Sub(e.at) <= Slack(q.window) }

// refund takes out a request that the provider refused.
func (q *quota) refund(e entry) {
	n := e.charge[q.reading.Unit]
	if e.number < q.number && q.overlaps(&e) {
		q.unsure = max(q.unsure-n, 0)
	}
	if e.number <= q.number {
		q.through -= n
	}
}

// refused corrects the reckoning by a 429 for a request of n units, which the
// provider said would fit after asked.
func (q *quota) refused(now time.Time, n int64, asked time.Duration) {
	short := n - q.reading.Remaining
	if !q.known || asked <= 0 || short <= 0 {
		return
	}
	if q.guessedPeriod > 0 {
		q.correctPeriod(now.Add(asked), short)
		return
	}
	// If the provider expects room much sooner than we do, it refills steadily.
	if q.wait(now, n, forever) > asked+asked/4+Slack(q.window) {
		// asked may be only the end of a unit's time, so a named period is a better guide.
		named := min(q.reading.Period, longestGuess)
		perUnit := max(float64(asked)/float64(short), float64(named)/float64(q.reading.Limit))
		q.bucket = bucket{perUnit: perUnit, steady: true}
	}
}

// correctPeriod learns the window from a time at which short more units will be back.
// They are the oldest that are counted, and come back one window after they were charged.
// The 429 may have had another cause than this quota, so the readings bound the result.
func (q *quota) correctPeriod(back time.Time, short int64) {
	made, ok := q.ledger.reached(q.reading.Unit, q.through-q.missing()+short)
	if !ok {
		return
	}
	period := q.boundPeriod(back.Sub(made))
	q.guessedPeriod = period
	q.window = period
	q.reading.Reset = period
	q.fullAt = q.asOf.Add(period)
}

// unread returns the charges that the reading does not include.
func (q *quota) unread() int64 { return q.ledger.total[q.reading.Unit] - q.through + q.unsure }

// oldestCounted returns the ledger's total before the charges that the reading
// counted. What came back while its request was on its way is in it already.
func (q *quota) oldestCounted() int64 {
	return max(q.ledger.totalAt(q.reading.Unit, q.asOf.Add(Slack(q.window)-q.window)), q.floor)
}

// missing returns what was used of the quota at the reading.
func (q *quota) missing() int64 { return q.reading.Limit - q.reading.Remaining }

// wait returns how long it is until n units fit. A reading holds for at most
// maxWait, so that one odd header cannot shut a model off for a day.
func (q *quota) wait(now time.Time, n int64, maxWait time.Duration) time.Duration {
	short := n + q.unread() - q.reading.Remaining
	if !q.known || short <= 0 {
		return 0
	}
	if n > q.reading.Limit && q.reading.Limit != q.guessedLimit {
		return 0 // it can never fit, and the provider will say so
	}
	at := moment.Earliest(q.fullAt, q.returnOf(q.oldestCounted()+short))
	if q.bucket.steady {
		refill := time.Duration(min(float64(short)*q.bucket.perUnit, float64(forever)))
		at = q.asOf.Add(refill + Slack(refill))
	}
	// What was sent since the reading must fit in the limit by itself.
	over := q.ledger.total[q.reading.Unit] + min(n, q.reading.Limit) - q.reading.Limit
	if over > q.through && !q.reading.Bucket {
		at = moment.Latest(at, q.returnOf(over))
	}
	return moment.Earliest(at, q.heard.Add(maxWait)).Sub(now)
}

// returnOf returns when all the charges up to a running total will have come back.
func (q *quota) returnOf(total int64) time.Time {
	made, ok := q.ledger.reached(q.reading.Unit, total)
	if !ok {
		return q.heard.Add(forever)
	}
	return made.Add(q.window + Slack(q.window))
}

// left returns the room that there is now.
func (q *quota) left(now time.Time) int64 {
	limit := q.reading.Limit
	expired := q.ledger.totalAt(q.reading.Unit, now.Add(-q.window))
	var back int64
	switch {
	case q.bucket.steady:
		back = int64(min(float64(now.Sub(q.asOf))/q.bucket.perUnit, float64(limit+q.unread())))
	case now.After(q.fullAt):
		back = q.missing() + q.unsure + max(expired-q.through, 0)
	default:
		back = max(expired-q.oldestCounted(), 0)
	}
	return min(max(q.reading.Remaining-q.unread()+back, 0), limit)
}

// Slack allows for the time between our count of a request and the provider's.
func Slack(window time.Duration) time.Duration { return min(window/50, 250*time.Millisecond) }
