package pacer

import (
	"math"
	"sort"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
)

// maxSpends bounds a quota's memory of what was sent.
const maxSpends = 1 << 15

// A quota follows one of a provider's quotas from its rate-limit headers.
//
// Headers give what remained when a request arrived, and the time until all is
// back, but not the kind of window. The room now is what remained, less what has
// been sent since, plus what has come back. In a sliding window each charge comes
// back one window after it was made, and in a fixed one all come back at the
// reset; the quota assumes the later of the two. A bucket refills steadily, and
// gives itself away by a reset that is in proportion to what is missing.
type quota struct {
	spends []spend // oldest first
	total  int64

	known   bool
	reading dialect.Window
	number  int64     // of the request whose reply gave the reading
	asOf    time.Time // when that was sent
	through int64     // total, up to and including it
	heard   time.Time
	// unsure is what was sent just before that request and is unanswered. It may
	// have arrived after it, and so be missing from the reading.
	unsure int64

	window time.Duration // the longest reset since the quota was last full
	floor  int64         // total at that time: earlier charges cannot come back

	ratio            float64 // nanoseconds of reset for each missing unit
	fewest, most     int64   // the range of missing units over which that has held
	perUnit          float64 // its highest value there, since Remaining is rounded down
	refillsGradually bool
}

type spend struct {
	at            time.Time
	number        int64
	before, total int64 // running sums without and with it
	answered      bool
}

// usable leaves out the -1 and 0 that some providers send for "unknown".
func usable(w dialect.Window) bool { return w.Remaining >= 0 && w.Reset > 0 && w.Limit != 0 }

func (g *quota) spend(now time.Time, number, n int64) {
	// A reply may take minutes, and its reading needs the window before it.
	keep := now.Add(-g.window - 2*time.Minute)
	for len(g.spends) > 0 && (len(g.spends) >= maxSpends || g.spends[0].at.Before(keep)) {
		g.spends = g.spends[1:]
	}
	g.spends = append(g.spends, spend{at: now, number: number, before: g.total, total: g.total + n})
	g.total += n
}

// search returns the index of the first spend that satisfies f.
func (g *quota) search(f func(spend) bool) int {
	return sort.Search(len(g.spends), func(i int) bool { return f(g.spends[i]) })
}

func (g *quota) find(number int64) (int, bool) {
	i := g.search(func(s spend) bool { return s.number >= number })
	return i, i < len(g.spends) && g.spends[i].number == number
}

func (g *quota) observe(now time.Time, number int64, w dialect.Window) {
	i, ok := g.find(number)
	if !ok {
		return
	}
	s := g.spends[i]
	g.spends[i].answered = true
	if number < g.number { // a later request has been answered already
		if g.known && usable(w) && g.overlaps(s) {
			g.reading.Remaining = min(g.reading.Remaining, w.Remaining)
			g.unsure = max(g.unsure-(s.total-s.before), 0)
		}
		return
	}
	if !usable(w) {
		g.known, g.number = false, number
		return
	}
	if !g.known {
		g.window, g.floor = 0, 0
	} else if !s.at.Before(g.asOf.Add(g.reading.Reset)) {
		g.window, g.floor = 0, g.through
	}
	g.window = max(g.window, w.Reset)
	g.known, g.reading, g.number, g.asOf, g.through, g.heard = true, w, number, s.at, s.total, now
	g.unsure = 0
	for ; i >= 0 && g.overlaps(g.spends[i]); i-- {
		if s := g.spends[i]; !s.answered {
			g.unsure += s.total - s.before
		}
	}

	if missing := w.Limit - w.Remaining; missing > 0 {
		ratio := float64(w.Reset) / float64(missing)
		if math.Abs(ratio-g.ratio) > g.ratio/10 {
			g.ratio, g.perUnit, g.fewest, g.most = ratio, ratio, missing, missing
		}
		g.perUnit, g.fewest, g.most = max(g.perUnit, ratio), min(g.fewest, missing), max(g.most, missing)
	}
	g.refillsGradually = g.most > 0 && g.most >= 2*g.fewest
}

// overlaps reports whether s was sent so shortly before the request of the reading
// that the two may have arrived in either order.
func (g *quota) overlaps(s spend) bool { return g.asOf.Sub(s.at) <= slack(g.window) }

// refused records a 429 for a request of n units, which the provider said would
// fit after asked.
func (g *quota) refused(now time.Time, number, n int64, w dialect.Window, asked time.Duration) {
	if i, ok := g.find(number); ok {
		// It took nothing, so nothing of it will come back.
		if number < g.number && g.overlaps(g.spends[i]) {
			g.unsure = max(g.unsure-n, 0)
		}
		g.total -= n
		g.spends[i].total -= n
		for j := i + 1; j < len(g.spends); j++ {
			g.spends[j].before -= n
			g.spends[j].total -= n
		}
		if g.number >= number {
			g.through -= n
		}
	}
	if usable(w) {
		g.observe(now, number, w)
	}
	// If the provider expects room much sooner than the quota does, it knows better.
	short := n - g.reading.Remaining
	if g.known && asked > 0 && short > 0 && g.wait(now, n, forever) > asked+asked/4+slack(g.window) {
		g.ratio, g.perUnit, g.refillsGradually = 0, float64(asked)/float64(short), true
	}
}

// wait returns how long it is until n units fit. A reading holds for at most
// maxWait, so that one odd header cannot shut a model off for a day.
func (g *quota) wait(now time.Time, n int64, maxWait time.Duration) time.Duration {
	limit := g.reading.Limit
	short := n + g.total - g.through + g.unsure - g.reading.Remaining
	if !g.known || short <= 0 || limit > 0 && n > limit {
		return 0 // if it can never fit, the provider will say so
	}
	at := g.heard.Add(g.reading.Reset) // by then all that the reading counted is back
	if g.refillsGradually {
		refill := time.Duration(min(float64(short)*g.perUnit, float64(forever)))
		at = g.asOf.Add(refill + slack(refill))
	} else {
		// What came back while that request was on its way is in the reading already.
		left := g.search(func(s spend) bool { return s.at.Add(g.window - slack(g.window)).After(g.asOf) })
		if left < len(g.spends) {
			at = earlier(at, g.returnOf(max(g.spends[left].before, g.floor)+short))
		}
	}
	// What was sent since the reading must fit in the limit by itself.
	if over := g.total + n - limit; limit > 0 && over > g.through {
		if back := g.returnOf(over); back.After(at) {
			at = back
		}
	}
	return earlier(at, g.heard.Add(maxWait)).Sub(now)
}

// returnOf returns when all the charges up to a running sum will have come back.
func (g *quota) returnOf(total int64) time.Time {
	i := g.search(func(s spend) bool { return s.total >= total })
	if i == len(g.spends) {
		return g.heard.Add(forever)
	}
	return g.spends[i].at.Add(g.window + slack(g.window))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// forever is longer than any wait, and is safe to add to a time.
const forever = 100 * 365 * 24 * time.Hour

// slack allows for the time between our count of a request and the provider's.
func slack(window time.Duration) time.Duration { return min(window/50, 250*time.Millisecond) }

// left returns what remains after all that has been sent, or -1 if that is unknown.
func (g *quota) left(now time.Time) int64 {
	if !g.known || now.After(g.heard.Add(g.reading.Reset)) {
		return -1
	}
	return max(g.reading.Remaining-(g.total-g.through)-g.unsure, 0)
}
