package adaptive

import "math"

// timeouts bounds the limit where requests run out of time before the pace reaches
// its goal. Each timeout takes about a slot away, and answers give slots back, the
// faster the longer it is since the last timeout. That settles where a few requests
// in a hundred are lost. Clients that share a server all see their own timeouts, so
// they need no common baseline to agree on its load.
type timeouts struct {
	most    float64 // the bound; infinite if there is none
	answers float64 // since the last timeout
	// The mean and the longest time of recent answers, in seconds.
	usual, longest float64
	lateShare      float64 // of recent requests
}

// gain is that of the moving averages.
const gain = 1.0 / 16

// answered notes an answer that took so many seconds.
func (t *timeouts) answered(seconds float64) {
	const growth = 0.003 // slots for this answer, times those since the last timeout
	t.usual += (seconds - t.usual) * gain
	t.longest = max(0.99*t.longest, seconds)
	t.answers++
	t.lateShare -= t.lateShare * gain
	t.most += min(growth*t.answers, 1)
}

// note takes a request that was given up after so many seconds, and reports whether
// a faster pace would have saved it. One that was given less than the usual time had
// an impatient caller, and one that took far longer than any answer was hung.
func (t *timeouts) note(seconds float64) bool {
	if seconds < t.usual || seconds > 1.5*t.longest {
		return false
	}
	t.lateShare += (1 - t.lateShare) * gain
	return true
}

// lower cuts the bound for a late request that was sent at that load. inUse is the
// most that are in flight at present.
func (t *timeouts) lower(load, inUse float64) {
	t.answers = 0
	t.most = min(t.most, inUse)
	// A larger client gives up more, so that shares even out.
	step := 0.8 * math.Pow(t.most/10, 0.6)
	// Timeouts go on for a while after a cut, from requests that were sent before it.
	lowest := min(t.most, max(load/4, 1))
	t.most = max(t.most-step, lowest)
}

// timedOut notes a request that was sent at that load and given up after so many
// seconds, when inFlight others were running.
func (p *policy) timedOut(seconds float64, load, inFlight int) {
	if !p.timeouts.note(seconds) {
		return
	}
	if p.timeouts.lateShare > manyLate && !p.experiment.loadMatters() && p.untilDoubt == 0 {
		// One of several clients on a full server cannot see its own effect. They all
		// see the timeouts, so they can lower their loads together and see that.
		p.experiment.forget()
		p.untilDoubt = 2 * probeEvery
	}
	if p.started() && p.experiment.loadMatters() {
		inUse := min(float64(p.limit), 1.1*float64(max(load, inFlight)))
		p.timeouts.lower(float64(load), inUse)
	}
}

// cutInVain reports whether requests still time out with most of the load gone, and
// nothing has ever shown that the load matters.
func (p *policy) cutInVain(m measurement) bool {
	e := &p.experiment
	lowest := max(p.least, p.lastGood/6)
	cut := p.lastGood > lowest && p.target() <= lowest && m.load <= float64(lowest)
	return cut && p.timeouts.lateShare > manyLate && e.loadMatters() && !e.loadShown()
}

// restore undoes cuts that were in vain.
func (p *policy) restore(m measurement) {
	p.experiment.ruleOut(m)
	p.timeouts.most = math.Inf(1)
	p.untilDoubt = 4 * probeEvery
	p.baseline = m.pace
	p.slowRounds = 0
	p.limit = p.lastGood
}
