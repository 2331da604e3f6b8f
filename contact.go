package seawall

import (
	"sync"
	"time"
)

// This file says when one of several targets has gone silent, and when to probe one
// that is avoided. A probe of a hung or slow target may cost a whole call, and other
// targets are doing the work, so probes are rarer here than a breaker alone would have them.

const (
	// A target that is avoided gets one in requestsPerProbe of its route's requests.
	// In light traffic it gets one after probeBackoff times as long as it has failed so
	// far, and at least every longestNeglect.
	requestsPerProbe = 200
	probeBackoff     = 3
	longestNeglect   = 90 * time.Second

	// A target is never taken for silent before leastSilence, nor before its route has
	// timed silenceSamples answers.
	leastSilence   = 5 * time.Second
	silenceSamples = 10
)

// contact records a target's latest request and answer.
type contact struct {
	mu     sync.Mutex
	number int64 // of the latest request, among those of the route
	sent   time.Time

	unansweredSince time.Time // when the first request after the latest answer was sent
	// inVain is for how long, since that answer, there were requests in flight that have
	// ended without one. It is counted up to countedTo.
	inVain    time.Duration
	countedTo time.Time
}

func (c *contact) noteRequest(r *route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.number = r.requests.Add(1)
	c.sent = time.Now()
	if c.unansweredSince.IsZero() {
		c.unansweredSince = c.sent
	}
}

func (c *contact) noteAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unansweredSince = time.Time{}
	c.inVain = 0
	c.countedTo = time.Now()
}

// noteNoAnswer counts a request that has just ended. It may have been its caller who gave
// up, which tells the breaker nothing.
func (c *contact) noteNoAnswer(took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inVain += min(took, time.Since(c.countedTo))
	c.countedTo = time.Now()
}

func (c *contact) waitedInVain() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.inVain
}

// neglected reports whether the target has gone without a request for so long that what
// is known of it needs checking.
func (c *contact) neglected(r *route) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return r.requests.Load()-c.number >= requestsPerProbe || time.Since(c.sent) >= longestNeglect
}

// worthProbing reports whether to spend a request on a target that has been failing.
func (c *contact) worthProbing(r *route) bool {
	if c.neglected(r) {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unansweredSince.IsZero() || time.Since(c.sent) >= probeBackoff*c.sent.Sub(c.unansweredSince)
}

// silent reports whether t has kept requests waiting for longer than answers take, there
// or elsewhere, without answering a later one. That shows a hang long before a timeout does.
func (t *target) silent(r *route) bool {
	silence := max(t.breaker.silence(), t.contact.waitedInVain())
	if silence < leastSilence {
		return false
	}
	slow := max(r.plain.Quantile(0.98, silenceSamples), r.firstOutput.Quantile(0.98, silenceSamples))
	return slow > 0 && silence > max(slow+slow/4, 2*t.speed.usualWait())
}
