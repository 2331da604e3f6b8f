package seawall

import "time"

// This file says when an open breaker probes.

const (
	firstProbeAfter      = time.Second
	longestProbeInterval = 30 * time.Second
	// For the first youngOutage, probes are at most youngProbeInterval apart.
	youngOutage        = 2 * time.Minute
	youngProbeInterval = 12 * time.Second
	// One call in refusalsPerProbe probes early, so that heavy traffic loses less.
	refusalsPerProbe = 50

	// The end of a young outage is to be noticed within noticeWithin, except with a chance
	// of lateChance. For that, probes may come as close together as leastProbeGap.
	noticeWithin  = 13 * time.Second
	lateChance    = 0.02
	leastProbeGap = 2 * time.Second
)

// probeInterval returns the time to the next probe of something that has been failing
// for so long. Most trouble is brief, and the longer it has lasted the longer it will.
func probeInterval(age time.Duration) time.Duration {
	if age > youngOutage {
		return longestProbeInterval
	}
	return min(max(age/3, firstProbeAfter), youngProbeInterval)
}

// interval returns the time from a probe sent at that moment to the next.
func (b *breaker) interval(at time.Time) time.Duration {
	if b.flat {
		return b.cfg.OpenFor
	}
	age := at.Sub(b.openedAt)
	if age > youngOutage {
		return probeInterval(age)
	}
	return min(probeInterval(age), b.streak.probeGap())
}

// probeGap returns how far apart probes may be if a recovery is to be noticed in time. A
// probe takes a while to show that it is being answered. And where requests missed before
// the outage, probes will miss after it, so that it takes several.
func (s *streak) probeGap() time.Duration {
	toShow := min(s.answerTime, s.answeringAfter())
	probes := max(runLength(s.missShareBefore, lateChance), 1)
	gap := time.Duration(float64(noticeWithin-toShow) / probes)
	return min(max(gap, leastProbeGap), youngProbeInterval)
}

// sendProbe also says when a probe that hangs is replaced.
func (b *breaker) sendProbe(number int, now time.Time) {
	b.probe = number
	b.probedAt = now
	b.refusals = 0
	interval := b.interval(now)
	if b.streak.timingOut && !b.flat {
		// Each may hold a slot for as long as the failures did.
		interval = max(interval, min(b.streak.failTime, b.streak.probeGap()))
	}
	b.nextProbe = now.Add(interval)
}

// noteRefusal counts a call that failed for want of anywhere to go.
func (b *breaker) noteRefusal() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refusals++
	if b.flat || b.refusals < refusalsPerProbe || b.probe != 0 {
		return
	}
	if early := b.probedAt.Add(firstProbeAfter); early.Before(b.nextProbe) {
		b.nextProbe = early
	}
}
