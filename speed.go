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
	// speedGain is the weight of each new answer in the moving average.
	speedGain = 0.2
	// speedLasts is how long a speed is trusted without a new answer. A slow target
	// gets few requests, and must be able to show that it has recovered.
	speedLasts = time.Minute
	// A target that comes back starts at leastWarmth of its weight, and has all of
	// it after warmUp.
	warmUp      = 30 * time.Second
	leastWarmth = 0.1
)

// speed is what the balancer knows of how fast a target answers: a geometric
// moving average of its seconds for each token.
type speed struct {
	mu       sync.Mutex
	perToken float64
	seconds  float64 // the same average, of whole answers
	updated  time.Time
	back     time.Time // when the target last came back from a failure
}

// add learns from a finished attempt. One that did not get its whole answer can
// only show that the target is slower than was thought.
func (s *speed) add(a *attempt) {
	seconds := max(a.providerTime().Seconds(), 1e-3) // below that, it is our own noise
	perToken := seconds / float64(a.estimatedUsage().CompletionTokens+startupTokens)

	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := time.Since(s.updated) < speedLasts
	if a.failed != nil && (!fresh || seconds <= s.seconds) {
		return
	}
	if fresh {
		s.perToken *= math.Pow(perToken/s.perToken, speedGain)
		s.seconds *= math.Pow(seconds/s.seconds, speedGain)
	} else {
		s.perToken = perToken
		s.seconds = seconds
	}
	s.updated = time.Now()
}

// slowness returns the seconds for each token, or zero if that is unknown. silence
// is how long the target has had requests without answering one. Past twice its
// usual answer time that counts too, so that a hang shows before any timeout.
func (s *speed) slowness(silence time.Duration) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.updated.IsZero() || (silence == 0 && time.Since(s.updated) >= speedLasts) {
		return 0
	}
	return s.perToken * max(silence.Seconds()/(2*s.seconds), 1)
}

// restart forgets the speed of a target that has come back, and warms it up.
func (s *speed) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.updated = time.Time{}
	s.back = time.Now()
}

// warmth returns the fraction of its weight that the target has now.
func (s *speed) warmth() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(leastWarmth+time.Since(s.back).Seconds()/warmUp.Seconds(), 1)
}
