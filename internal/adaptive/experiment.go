package adaptive

import "math"

// An experiment finds out whether our own load changes the provider's pace. It
// compares rounds whose loads differ by half or more, for whatever reason, and keeps
// a moving estimate of the elasticity: the change in the logarithm of the pace over
// that in the logarithm of the load. That is 0 for a provider with capacity to
// spare, and 1 for a full queue that is all our own.
type experiment struct {
	reference measurement // the round to compare with
	// disturbed says that the latest round's pace changed by more than its load can
	// explain. Such a round is a mixture of before and after, and is not compared.
	disturbed bool
	// The elasticity is paceChange over loadChange.
	paceChange, loadChange float64
}

// An effect is what a change of load did to the pace.
type effect int

const (
	unclear effect = iota
	none
	some
)

// leastElasticity is low, since one of ten clients on a full server sees no more.
const leastElasticity = 0.1

// loadMatters is true until there is evidence to the contrary.
func (e *experiment) loadMatters() bool {
	const evidence = 0.5 // about one halving
	return e.paceChange > leastElasticity*(e.loadChange-evidence)
}

// observe takes the round m, which followed last.
func (e *experiment) observe(last, m measurement) effect {
	const (
		leastLoadChange = 0.4  // a factor of 1.5
		leastJump       = 0.25 // of the pace, to count as a disturbance
		leastEffect     = 0.05
		steep           = 0.7 // an elasticity
		keep            = 0.85
	)
	load, pace, noise := change(last, m)
	margin := max(leastJump, 1.5*noise)
	wasDisturbed := e.disturbed
	explained := load
	if last.full && math.Abs(load) >= leastLoadChange {
		// A provider seldom changes just as the limit does, so suspect the limit first.
		explained *= 2
	}
	e.disturbed = pace > max(explained, 0)+margin || pace < min(explained, 0)-margin
	if e.disturbed || wasDisturbed {
		e.reference = m
		return unclear
	}
	earlier := last
	if math.Abs(load) < leastLoadChange {
		// Small steps add up, so look further back.
		earlier = e.reference
		load, pace, noise = change(e.reference, m)
	}
	if math.Abs(load) < leastLoadChange {
		return unclear
	}
	e.reference = m
	if !earlier.full && load > 0 && pace > steep*load {
		// Slower answers raise the load by themselves, by Little's law. Only a rise
		// that the limit let in shows which is the cause.
		return unclear
	}
	if load < 0 {
		load = -load
		pace = -pace
	}

	e.paceChange = keep*e.paceChange + min(max(pace-noise, 0), load)
	e.loadChange = keep*e.loadChange + load
	margin = max(leastEffect, 1.5*noise)
	if pace < margin && margin > steep*load {
		return unclear // the noise could hide a queue
	}
	if pace < margin {
		return none
	}
	if pace > steep*load && pace > 2*margin {
		// The load has reached a queue. That it did not matter below says nothing here.
		e.paceChange = max(e.paceChange, 2*leastElasticity*e.loadChange)
	}
	return some
}

// change returns the logarithms of b's load and pace over a's, and the standard
// error of the second.
func change(a, b measurement) (load, pace, noise float64) {
	return math.Log(b.load / a.load), math.Log(b.pace / a.pace), math.Hypot(a.err, b.err)
}

// forget discards the evidence, so that the load is taken to matter.
func (e *experiment) forget() {
	e.paceChange = 0
	e.loadChange = 0
}

// ruleOut records that the load does not matter, as three halvings would show.
func (e *experiment) ruleOut(m measurement) { *e = experiment{reference: m, loadChange: 2} }

// thin reports whether the estimate rests on less than about two halvings.
func (e *experiment) thin() bool { return e.loadChange < 1.2 }

// loadShown is false until there is evidence that the load matters.
func (e *experiment) loadShown() bool { return e.paceChange > 2*leastElasticity*e.loadChange }

// mostlyQueue reports whether, for all that is known, more load only adds waiting.
func (e *experiment) mostlyQueue() bool { return e.paceChange >= 0.6*e.loadChange }
