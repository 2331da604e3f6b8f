package adaptive

import "math"

// accept takes a pace that the load does not change as the provider's own.
func (p *policy) accept(m measurement) {
	p.baseline = (p.last.pace + m.pace) / 2
	p.confirmed = true
	p.sinceProbe = 0
	if load := max(p.last.load, m.load); load >= busyShare*float64(p.limit) {
		p.set(max(float64(p.limit), 2*load))
	}
}

// halve makes the next round a probe.
func (p *policy) halve(m measurement) {
	p.probe = p.bound(m.load / 2)
	p.sinceProbe = 0
}

// rebase takes the baseline from a probe.
func (p *policy) rebase(m measurement) {
	canHalve := p.bound(m.load/2) < p.bound(m.load)
	queued := canHalve && p.probeQueued(m)
	if queued {
		p.baseline = min(m.pace, p.baseline)
	} else if m.pace < p.goal() || !canHalve {
		p.baseline = min(m.pace, mostRise*p.baseline)
	}
	p.set(p.fit(m))
	if queued || (canHalve && m.pace > p.goal()) {
		p.halve(m)
		return
	}
	p.confirmed = true
}

// probeQueued reports whether halving gained more than the headroom, so that the
// probe may have had a queue too.
func (p *policy) probeQueued(m measurement) bool {
	if !p.experiment.mostlyQueue() {
		return false
	}
	gain := p.last.pace / m.pace
	if !p.confirmed {
		return gain > headroom
	}
	// A needless probe idles the provider, so the gain must be from near the goal,
	// and clear of the noise.
	noise := 0.05 + math.Hypot(p.last.err, m.err)
	return p.last.pace < noiseBand*p.goal() && gain > headroom*(1+noise)
}
