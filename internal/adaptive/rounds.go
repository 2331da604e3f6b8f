package adaptive

import "math"

// The tuner finds how many requests the provider serves at once. With n in flight
// at a provider that serves C, a request takes max(1, n/C) times as long as it
// would alone, so C is n over that stretch. The stretch is measured in rounds: a
// round follows a group of requests sent under one limit, so no round judges a
// limit by requests from before it.
const (
	// headroom is the stretch aimed at. A short queue at the provider keeps its
	// slots busy, and keeps the stretch measurable.
	headroom = 1.5
	// A stretch below calm shows no queue. One above alarm may mean that the
	// provider has slowed for everyone, which a new baseline tells from overload.
	calm, alarm = 1.2, 2.5
	// busyShare of the limit in use makes a request a test of that limit.
	busyShare = 0.7
	// quorum is the share of a round that must report. The slowest are not waited for.
	quorum = 0.8
	// A baseline is measured at dipShare of the capacity, at least every
	// baselineEvery rounds, and after recheckAfter if it fell by more than doubt.
	dipShare, doubt             = 0.75, 0.05
	baselineEvery, recheckAfter = 20, 4
	// After a provider's refusals the limit holds for some rounds, twice as many each
	// time they recur, and then rises by small steps for trialRounds.
	shortestHold, longestHold, trialRounds = 2, 32, 3
)

type sample struct {
	sign    Outcome
	profile *profile
	load    float64
	seconds float64 // to the whole reply, or to a stream's first output
	tokens  float64 // generated in that time
}

type round struct {
	size, members int
	samples       []sample
	// baseline says that the round measures latency without a queue. While it
	// fills, the limit dips to dip, if that is set.
	baseline bool
	dip      int
	// above is the load of the baseline just before, if this round checks that one.
	above float64
}

// tuner is guarded by the lock of its slots.
type tuner struct {
	limit, least, most int
	round              *round
	noise              float64 // of one sample: variance over squared service time
	climbing           bool    // no queue has shown yet, so the limit doubles
	ceiling            ceiling
	hold, cautious     int // the rounds of the last hold, and those left of it and its trial
	sinceBaseline      int
	served, peak       int // so far, which matters until the first baseline
	started, dipped    bool
}

func newTuner(initial, least, most int) *tuner {
	t := &tuner{limit: initial, least: least, most: most, climbing: true}
	t.open(true, 0)
	return t
}

func (t *tuner) open(baseline bool, dip float64) {
	// Enough samples for an error of about 8%, but no more than the limit turns
	// over in a few service times.
	t.round = &round{baseline: baseline}
	turnover := 3 * t.limit
	if dip > 0 {
		t.round.dip = max(int(math.Round(dip)), t.least)
		turnover = 2 * t.round.dip
	}
	t.round.size = min(max(int(t.noise*150), turnover/12, 12), 200, max(turnover, 6))
}

// allowed returns the limit for the next request.
func (t *tuner) allowed() int {
	if r := t.round; r.dip > 0 && r.members < r.size {
		return min(r.dip, t.limit)
	}
	return t.limit
}

// enlist notes a new request, and makes it a sample of the round if that needs it.
// crowded says that others are about to follow, so that a low load will not last.
func (t *tuner) enlist(s *Ticket, crowded bool) {
	t.peak, s.number = max(t.peak, s.load), t.ceiling.note(s.load)
	if r := t.round; r.members < r.size && (r.baseline || !crowded || float64(s.load) >= 0.85*float64(t.limit)) {
		r.members++
		s.round = r
	}
}

func (t *tuner) report(s *Ticket, x sample) {
	r := s.round
	s.round = nil
	if x.sign == Refused {
		if most, found := t.ceiling.refuse(s.number); found {
			t.keepBelow(most)
		}
	}
	if x.sign == Served {
		x.profile.add(x)
		t.served++
	}
	if r != t.round {
		return
	}
	if r.samples = append(r.samples, x); r.members >= r.size && float64(len(r.samples)) >= quorum*float64(r.size) {
		t.judge(r)
	}
}

// keepBelow lowers the limit to the most that the provider takes at once.
func (t *tuner) keepBelow(most int) {
	if most == 0 { // it takes nothing: an outage, which says nothing of its size
		t.cautious, t.climbing = 0, true
		return
	}
	if most >= t.limit {
		return
	}
	t.set(float64(most))
	if t.cautious == 0 {
		t.hold = shortestHold
	} else if t.cautious < trialRounds {
		t.hold = min(2*t.hold, longestHold)
	}
	t.cautious, t.climbing = t.hold+trialRounds, false
	if !t.round.baseline {
		t.open(false, 0)
	}
}

func (t *tuner) judge(r *round) {
	var count [Refused + 1]float64
	var load float64
	all, limit := float64(len(r.samples)), float64(t.limit)
	for _, x := range r.samples {
		count[x.sign]++
		load += x.load / all
	}
	switch {
	case count[TimedOut] >= all/2:
		// The provider is still working on what was given up, so it needs room.
		t.set(min(limit, max(load/4, limit/8)))
		t.climbing = true
		t.open(false, 0)
	case count[Served] < all/2:
		t.open(r.baseline, float64(r.dip))
	case r.baseline:
		t.rebase(r, load)
	default:
		t.steer(r, load, load >= busyShare*limit)
	}
}

// rebase takes r's latencies as those of a provider without a queue.
func (t *tuner) rebase(r *round, load float64) {
	stretch := t.stretch(r)
	rose, fell := stretch > headroom, stretch < 1/calm
	weight := 0.5 // where the old baseline holds, two measurements beat one
	if stretch > calm || fell {
		weight = 1
	}
	setBaselines(r.samples, weight)
	if fell && r.above > 0 {
		// Less load gave faster answers, so that load had a queue, and the limit is
		// known to be too high without a slow round under it.
		t.set(min(float64(t.limit), headroom*r.above*stretch))
	}
	first := !t.started
	t.started, t.sinceBaseline, t.climbing = true, 0, t.climbing || rose

	switch guess := float64(t.served) / quorum; {
	case first && t.peak >= t.limit && alarm*guess < float64(t.limit):
		// Without a queue, those sent just after the first round would have been served
		// with it. Few were, and there is no time to wait for a round of the others.
		t.set(guess)
		t.sinceBaseline = baselineEvery
		t.open(false, 0)
	case (rose || fell) && r.dip > t.least:
		// One of the two baselines had a queue in it, and so may the new one.
		t.open(true, load/2)
		t.round.above = load
	case r.dip > 0 && stretch < 1-doubt:
		// Too small a fall to tell from noise, so it is measured again soon.
		t.sinceBaseline = baselineEvery - recheckAfter
		t.open(false, 0)
	default:
		t.open(false, 0)
	}
}

func (t *tuner) steer(r *round, load float64, busy bool) {
	stretch, limit := t.stretch(r), float64(t.limit)
	capacity := load / max(stretch, 1)
	t.sinceBaseline++
	switch {
	case !busy && (stretch < alarm || load < 4):
		// The limit is not what holds the traffic back, so it is not being tested.
		if stretch < calm || load < 4 {
			setBaselines(r.samples, 0.25)
			t.sinceBaseline = 0
		}
		t.open(false, 0)
		return
	case stretch > headroom:
		t.set(min(limit, max(headroom*capacity, load/8)))
		t.climbing = false
	case t.cautious > 0:
		if t.cautious--; t.cautious < trialRounds {
			t.set(limit + 1 + limit/10)
		}
		t.climbing = t.cautious == 0
	case t.climbing && stretch < (calm+headroom)/2:
		t.set(max(limit, 2*capacity))
	default:
		t.set(max(limit, headroom*capacity))
		t.climbing = stretch < calm
	}
	// The first baseline has the cost of new connections in it, and of a cold start.
	if stretch > alarm || stretch < 1/headroom || t.sinceBaseline >= baselineEvery || !t.dipped && !t.climbing {
		t.dipped = true
		t.open(true, dipShare*capacity)
		return
	}
	t.open(false, 0)
}

func (t *tuner) set(limit float64) {
	t.limit = int(min(max(math.Round(limit), float64(t.least)), float64(t.most)))
}

// stretch returns how many times longer r's requests took than they would alone.
func (t *tuner) stretch(r *round) float64 {
	var n, excess, noise float64
	for _, x := range r.samples {
		if x.sign == Served && x.profile.based {
			n++
			excess += x.profile.excess(x)
			noise += x.profile.noise()
		}
	}
	setBaselines(r.samples, 0)
	if n == 0 {
		return 1
	}
	t.noise = noise / n
	return max(1+excess/n, 0.1)
}
