package pacer

import "time"

// These are natural logarithms of the odds that a pause is needed. They weigh a provider
// that refuses nine in ten requests during a pause against one that refuses three in ten.
const (
	firstOdds     = 2.0
	oddsIfRefused = 1.1
	oddsIfPassed  = -1.95
	// At sureOdds no request is sent to find out. Each new pause adds oddsPerPause, so
	// that one is sent again now and then.
	sureOdds     = 4.0
	oddsPerPause = -0.15
	leastOdds    = -9.0

	// The share of requests that pass during a pause is a moving average with passGain.
	firstPassShare = 0.2
	leastPassShare = 0.1
	passGain       = 1.0 / 16

	// A probe has passed once it has lasted twice as long as the latest 429 did, and this
	// much more.
	probeMargin = 50 * time.Millisecond

	// When a pause ends, firstWave requests go at once. The rest wait until those could
	// have been refused, but at most longestWave. Otherwise each slot that a client has
	// would draw one more 429.
	firstWave   = 50
	longestWave = 500 * time.Millisecond
)

// A pause holds a model's requests back after a 429. That is right when a quota is spent,
// since they would be refused too. But a provider that is short of capacity refuses a share
// of the requests at random, and a pause after each would stop nearly all traffic.
//
// A sequential probability ratio test tells the two apart. From the second pause on, single
// requests go during a pause while the odds are unclear. If they pass, pauses are lifted,
// until the requests sent during them are mostly refused again.
type pause struct {
	until time.Time
	count int     // the pauses so far
	odds  float64 // that a pause is needed

	passShare   float64
	confirmed   bool          // a probe of this pause was refused
	probeUntil  time.Time     // when the latest probe will have passed
	refusalTime time.Duration // how long the latest 429 took to come
	wave        int           // the requests sent since the pause ended
	recent      recentCount   // of the requests sent during pauses, and not refused
}

// verdictTime is how long a request must last to have passed.
func (p *pause) verdictTime() time.Duration { return 2*p.refusalTime + probeMargin }

// recentCount counts events in this interval and the one before.
type recentCount struct {
	since             time.Time
	current, previous int
}

// add counts an event, and returns how many came before it.
func (c *recentCount) add(now time.Time, interval time.Duration) int {
	if age := now.Sub(c.since); age > interval {
		c.previous = c.current
		if age > 2*interval {
			c.previous = 0
		}
		c.current = 0
		c.since = now
	}
	before := c.previous + c.current
	c.current++
	return before
}

// remove takes back one event, the oldest.
func (c *recentCount) remove() {
	if c.previous > 0 {
		c.previous--
	} else if c.current > 0 {
		c.current--
	}
}

// left returns how long the pause still holds requests that do not probe.
func (p *pause) left(now time.Time) time.Duration {
	if p.odds >= 0 {
		return max(p.until.Sub(now), 0)
	}
	return max(min(p.until.Sub(now), p.probeUntil.Sub(now)), 0)
}

// wait returns how long a request must wait.
func (p *pause) wait(now time.Time, cost Cost) time.Duration {
	if p.wave >= firstWave && p.odds >= 0 {
		waveEnd := p.until.Add(min(p.verdictTime(), longestWave))
		return max(waveEnd.Sub(now), 0)
	}
	left := p.left(now)
	if !cost.MayProbe || p.count < 2 {
		return left
	}
	unsure := p.odds < sureOdds && !p.confirmed
	// A request that cannot outwait the pause has nothing to lose, and a small one may fit.
	lastChance := !cost.By.IsZero() && !p.until.Before(cost.By) && p.passShare >= leastPassShare
	if unsure || lastChance {
		return max(min(left, p.probeUntil.Sub(now)), 0)
	}
	return left
}

// send notes a request, and reports whether it goes during a pause. Such a request counts
// as passed until it is refused, since a plain answer takes long to come.
func (p *pause) send(now time.Time) bool {
	if !now.Before(p.until) {
		p.wave++
		return false
	}
	if p.odds >= 0 {
		p.probeUntil = now.Add(p.verdictTime())
	}
	// A refusal takes back its request's pass, so passes that may yet be refused count in full.
	undecided := p.recent.add(now, p.verdictTime())
	p.odds = max(p.odds+oddsIfPassed, leastOdds+oddsIfPassed*float64(undecided))
	p.passShare += (1 - p.passShare) * passGain
	return true
}

// refuse starts or lengthens a pause, after a 429 to the request with that mark.
func (p *pause) refuse(now time.Time, mark Mark, length time.Duration) {
	if !mark.sent.IsZero() {
		p.refusalTime = now.Sub(mark.sent)
	}
	switch {
	case mark.inPause:
		p.recent.remove()
		p.odds = min(p.odds-oddsIfPassed+oddsIfRefused, sureOdds+oddsIfRefused)
		p.passShare = max(p.passShare-passGain, 0)
		p.confirmed = p.odds >= 0
		p.probeUntil = time.Time{}
	case p.count == 0:
		p.count = 1
		p.odds = firstOdds
		p.passShare = firstPassShare
	case !now.Before(p.until):
		p.count++
		p.confirmed = false
		if p.odds >= sureOdds {
			p.odds += oddsPerPause
		}
	}
	if until := now.Add(length); until.After(p.until) {
		p.until = until
		p.wave = 0
	}
}
