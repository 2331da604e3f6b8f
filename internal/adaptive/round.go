package adaptive

import (
	"math"
	"time"
)

// A round times a group of requests that were sent under one limit, so that no
// limit is judged by requests from before it.
type round struct {
	size, members int
	samples       []Sample
	loads         float64 // the sum of those at which the samples were sent
	overtaken     int     // reports from other requests
}

// newRound returns a round that is large enough for samples of that variance. timed
// is the share of an answer's time that a sample covers, or zero for a quick round.
func newRound(limit int, variance, timed float64) *round {
	const (
		wantedError    = 0.08
		smallest       = 12
		largest        = 200
		smallestIfSlow = 6
		enoughSpread   = 40
	)
	forVariance := int(min(variance/(wantedError*wantedError), largest))
	// Under a high limit, more samples cost little time.
	cheap := limit / 4
	// Requests that are sent together meet the same queue, and so err together. A round
	// must wait for its samples anyway, so it can collect them for about as long.
	spread := min(int(timed*float64(limit)), enoughSpread)
	size := min(max(smallest, forVariance, cheap, spread), largest)
	// Under a low limit, a round lasts no more than three turnovers of the slots.
	size = min(size, max(3*limit, smallestIfSlow))
	return &round{size: size}
}

// join reports whether the round takes one more request.
func (r *round) join() bool {
	if r.members == r.size {
		return false
	}
	r.members++
	return true
}

func (r *round) add(s Sample, load float64) {
	r.samples = append(r.samples, s)
	r.loads += load
}

// complete reports whether the round can be measured. It does not wait for the
// slowest fifth, nor for requests that hang while the other slots turn over often.
func (r *round) complete(limit int) bool {
	if r.overtaken > 8*(limit+r.size) {
		return len(r.samples) > 0
	}
	return 5*len(r.samples) >= 4*r.size
}

// A measurement is the result of a round.
type measurement struct {
	load float64 // the mean number of requests in flight
	full bool    // the limit held the load down
	// lost is the share of requests that timed out with nothing to show, though they
	// had waited as long as any that was answered. If it is 1, the rest is unknown.
	lost float64
	// pace is the time that answers took, over the time that their timings expect.
	pace     float64
	variance float64 // of one sample, as a share of the pace
	timed    float64 // the share of the answers' time that the samples cover
	err      float64 // the standard error, as a share of the pace
}

// measure returns the round's result, and updates the timings of its classes.
// usual is the pace to assume if all of them are new.
func (r *round) measure(all timings, usual float64) measurement {
	m := measurement{load: r.loads / float64(len(r.samples)), lost: r.lost(), pace: usual}
	classes := map[Class][]Sample{}
	for _, s := range r.samples {
		if !s.empty() {
			classes[s.Class] = append(classes[s.Class], s)
		}
	}
	var known, pace, variance float64
	for class, samples := range classes {
		if t := all.of(class); t.known() {
			n := float64(len(samples))
			classPace, classVariance := t.compare(samples)
			known += n
			pace += n * classPace
			variance += n * classVariance
		}
	}
	if known > 0 {
		m.pace = pace / known
		m.variance = variance / known
		m.err = math.Sqrt(m.variance / known)
	}
	for class, samples := range classes {
		m.timed += all.of(class).timedShare(samples) * float64(len(samples)) / float64(len(r.samples))
		all.of(class).learn(samples, m.pace)
	}
	return m
}

func (s Sample) empty() bool { return s.Outcome == TimedOut && s.Tokens == 0 }

func (r *round) lost() float64 {
	var answered, lost float64
	var slowest time.Duration
	for _, s := range r.samples {
		if !s.empty() {
			answered++
			slowest = max(slowest, s.First)
		}
	}
	for _, s := range r.samples {
		if s.empty() && s.First >= slowest {
			lost++
		}
	}
	return lost / (answered + lost)
}
