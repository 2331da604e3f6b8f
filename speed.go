package seawall

import (
	"math"
	"sync"
	"time"
)

const (
	// startupTokens counts the wait for a first token as so many more tokens, so
	// that short and long answers can be compared.
	startupTokens = 32
	// A new sample has speedGain of the weight in a moving average. It has more when
	// the average is old, and all of it after speedLasts.
	speedGain  = 0.2
	speedLasts = time.Minute
	// progressEvery is how much waiting for a stream's outputs makes one sample.
	progressEvery = 2 * time.Second
	// A target that comes back starts at leastWarmth of its weight, and has all of
	// it after warmUp.
	warmUp      = 30 * time.Second
	leastWarmth = 0.1
)

// speed is what the balancer knows of how fast a target answers: a geometric
// moving average of its seconds for each token.
type speed struct {
	mu       sync.Mutex
	perToken float64 // zero if unknown
	// The same averages of the seconds to a reply or a first output, and to the end.
	wait, whole float64
	updated     time.Time
	back        time.Time // when the target last came back from a failure
}

// add learns from a finished attempt.
func (s *speed) add(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case a.failed == nil:
		s.wait = s.average(s.wait, measurable(a.latency))
		s.whole = s.average(s.whole, measurable(a.providerTime()))
		s.addSample(secondsPerToken(a.providerTime(), a))
	case a.answered:
		s.addBound(secondsPerToken(a.providerTime(), a))
	case s.whole > 0:
		// Its length is unknown, so it counts as an answer of the usual length.
		s.addBound(s.perToken * a.took.Seconds() / s.whole)
	}
}

// noteProgress learns from a stream that has just waited gap for an output. One that
// drips passes every timeout, and would otherwise count only at its end.
func (a *attempt) noteProgress(gap time.Duration) {
	waited := a.watchdog.waited
	if len(a.call.route.targets) == 1 || waited/progressEvery == (waited-gap)/progressEvery {
		return
	}
	s := &a.target.speed
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addBound(secondsPerToken(waited, a))
}

func secondsPerToken(d time.Duration, a *attempt) float64 {
	return measurable(d) / float64(a.estimatedUsage().CompletionTokens+startupTokens)
}

// measurable returns d in seconds, but no less than our own noise.
func measurable(d time.Duration) float64 { return max(d, time.Millisecond).Seconds() }

// addBound takes a sample from an answer that is not whole, which can only show that the
// target is slower than was thought. The caller holds s.mu.
func (s *speed) addBound(perToken float64) {
	if perToken > s.perToken {
		s.addSample(perToken)
	}
}

func (s *speed) addSample(perToken float64) {
	s.perToken = s.average(s.perToken, perToken)
	s.updated = time.Now()
}

func (s *speed) average(old, sample float64) float64 {
	if old == 0 {
		return sample
	}
	age := time.Since(s.updated).Seconds() / speedLasts.Seconds()
	return old * math.Pow(sample/old, min(max(age, speedGain), 1))
}

// slowness returns the seconds for each token, or zero if that is unknown.
func (s *speed) slowness() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.perToken
}

// usualWait returns the time to a reply or a first output, or zero if that is unknown.
func (s *speed) usualWait() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Duration(s.wait * float64(time.Second))
}

// restart forgets the speed of a target that has come back, and warms it up.
func (s *speed) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.perToken = 0
	s.wait = 0
	s.whole = 0
	s.back = time.Now()
}

// warmth returns the fraction of its weight that the target has now.
func (s *speed) warmth() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(leastWarmth+time.Since(s.back).Seconds()/warmUp.Seconds(), 1)
}
