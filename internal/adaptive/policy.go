package adaptive

import "math"

const (
	// headroom is the pace aimed at, over the baseline. On a server with slots, the
	// short queue keeps them all busy. On one that batches, it is about where more
	// load stops adding much throughput.
	headroom = 1.6
	// A pace within noiseBand of the baseline shows no load at all.
	noiseBand = 1.2
	// A pace of alarm times the goal is tested by a probe before it is acted on.
	alarm = 1.4
	// busyShare of the limit in use makes a round a test of that limit.
	busyShare = 0.7
	// With someLate of the requests timing out, slowness does harm. With manyLate, a
	// finding that the load is not to blame is put to the test again.
	someLate = 0.12
	manyLate = 0.4
	// probeEvery is the most rounds at the limit between probes.
	probeEvery = 12
	// mostRise bounds what one probe adds to the baseline. Clients that share a server
	// would otherwise take each other's load for its normal pace.
	mostRise = 1.25
)

// A policy sets the limit from each round's measurement. A probe is a round at half
// the load.
type policy struct {
	limit, least, most int
	probe              int // the limit for a probe, while one runs
	sinceProbe         int
	lastGood           int // the latest limit at which answers came in good time

	baseline float64 // the pace at half the load; zero before the first round
	// confirmed says that the baseline is known to have no long queue in it.
	confirmed  bool
	slowRounds int // in a row, above the goal
	untilDoubt int // the rounds before timeouts may undo the experiment's finding again

	last       measurement
	experiment experiment
	timeouts   timeouts
}

func newPolicy(initial, least, most int) policy {
	return policy{
		limit: initial, least: least, most: most,
		last:     measurement{pace: 1},
		timeouts: timeouts{most: math.Inf(1)},
	}
}

func (p *policy) started() bool { return p.baseline > 0 }

func (p *policy) goal() float64 { return headroom * p.baseline }

// target returns the limit, leaving a probe aside.
func (p *policy) target() int { return p.bound(min(float64(p.limit), p.timeouts.most)) }

// allowed returns the limit for the next request.
func (p *policy) allowed() int {
	if p.probe > 0 {
		return min(p.probe, p.target())
	}
	return p.target()
}

func (p *policy) bound(limit float64) int {
	return int(min(max(math.Round(limit), float64(p.least)), float64(p.most)))
}

func (p *policy) set(limit float64) { p.limit = p.bound(limit) }

// judge sets the limit after a round.
func (p *policy) judge(m measurement) {
	probed := p.probe > 0
	p.probe = 0
	p.untilDoubt = max(p.untilDoubt-1, 0)
	mostlyLost := m.lost >= 0.5
	switch {
	case mostlyLost && m.lost < 1 && p.cutInVain(m):
		p.restore(m)
	case m.lost == 1 || (mostlyLost && p.started() && p.experiment.loadMatters()):
		// Too little was answered to show a pace. The provider may still be working on
		// what was given up, so it needs room.
		limit := float64(p.limit)
		p.set(min(limit, max(m.load/4, limit/8)))
		p.experiment.disturbed = true
		return
	case !p.started():
		p.baseline = m.pace
		p.experiment.reference = m
	default:
		p.follow(m, probed)
	}
	p.last = m
	if m.pace <= p.goal() && p.timeouts.lateShare < someLate {
		p.lastGood = p.target()
	}
}

// follow takes a round that has a pace, once there is a baseline to compare it with.
func (p *policy) follow(m measurement, probed bool) {
	effect := p.experiment.observe(p.last, m)
	if !p.experiment.loadMatters() {
		p.timeouts.most = math.Inf(1)
	}
	if high := m.pace * (1 + m.err); high < p.baseline/noiseBand {
		p.baseline = high
		p.confirmed = false
	}
	p.slowRounds++
	if m.pace <= p.goal() || effect == none {
		p.slowRounds = 0
	}

	switch {
	case effect == none && m.pace > p.goal() && p.experiment.loadShown() && !probed:
		// This contradicts earlier rounds. Where answers come in waves, the pace moves in
		// steps, and it may take a halving to move it.
		p.halve(m)
	case effect == none && (m.pace > p.goal() || !p.experiment.loadMatters()):
		p.accept(m)
	case probed:
		p.rebase(m)
	default:
		if effect == none && m.pace < noiseBand*p.baseline {
			p.confirmed = true
		}
		p.steer(m)
	}
}

// fit returns the load that would give the goal, if pace is in proportion to load.
// The half slot more favours the smaller of the clients that share a server.
func (p *policy) fit(m measurement) float64 { return m.load*p.goal()/m.pace + 0.5 }

// steer moves the limit after an ordinary round.
func (p *policy) steer(m measurement) {
	e := &p.experiment
	busy := m.load >= busyShare*float64(p.target())
	slow := m.pace > p.goal()
	late := p.timeouts.lateShare > someLate
	// Where load has made no difference so far, more load is the cheaper experiment.
	// It gets two rounds to show that it still makes none.
	harmless := !e.loadMatters() && p.slowRounds <= 2
	if harmless && late {
		p.sinceProbe++
	}

	switch {
	case e.disturbed && (harmless || (slow && !e.loadShown())):
		// The pace has just changed. A steady round is needed to compare with.
	case harmless && late && (e.thin() || p.sinceProbe >= probeEvery):
		// Others may have lowered their load just as we raised ours, and hidden its
		// effect. That mistake would starve them, so it is checked.
		p.halve(m)
	case !busy && (harmless || !slow || !late):
		// All the demand is being served. A lower limit would only move the wait to our queue.
	case harmless || m.pace < noiseBand*p.baseline:
		p.set(max(float64(p.limit), 2*m.load))
	case !e.loadMatters() || p.unexplained(m):
		p.halve(m)
	default:
		p.approach(m)
	}
}

// unexplained reports whether m is too slow to trust the baseline. One slow round
// that the load accounts for is only a step too far.
func (p *policy) unexplained(m measurement) bool {
	e := &p.experiment
	overshot := p.confirmed && e.loadShown() && !e.disturbed && p.last.pace < p.goal()
	return m.pace > alarm*p.goal() && !overshot
}

// approach moves the limit toward the goal, and starts a probe when one is due.
func (p *policy) approach(m measurement) {
	if m.pace > p.goal() {
		p.set(min(float64(p.limit), p.fit(m)))
	} else {
		p.set(max(float64(p.limit), p.fit(m)))
	}
	p.sinceProbe++
	if p.sinceProbe >= probeEvery || !p.confirmed {
		p.halve(m)
	}
}

// holding reports whether the next round is to keep a limit near its goal. Such a
// round should be exact, and any other quick.
func (p *policy) holding() bool {
	return p.confirmed && p.probe == 0 && p.experiment.loadMatters() && p.last.pace <= alarm*p.goal()
}
