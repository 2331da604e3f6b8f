// Package latency remembers how long recent answers took. It keeps the last 512
// in a ring, reads quantiles from a sorted copy, and corrects for an answer's
// length with a least-squares line of time against tokens.
package latency

import (
	"math"
	"slices"
	"sync"
	"time"
)

const (
	kept = 512
	// expiry is the silence after which old answers no longer describe the provider.
	expiry = 10 * time.Minute
)

// A Record holds the most recent times of one kind of answer. The zero value is
// empty and ready. It is safe for concurrent use, and must not be copied.
type Record struct {
	mu     sync.Mutex
	recent []Answer
	next   int // the oldest, once the ring is full
	latest time.Time

	// The summary is rebuilt when a sixteenth of the answers are newer than it.
	sorted []time.Duration
	line   Line
	added  int
}

// duration converts seconds, to the nanosecond and far from overflow.
func duration(seconds float64) time.Duration {
	const longest = 365 * 24 * 3600
	return time.Duration(math.Round(min(seconds, longest) * float64(time.Second)))
}

// Add records an answer that took d. tokens is its length, or zero if unknown.
func (r *Record) Add(d time.Duration, tokens int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if sent := now.Add(-d); sent.Sub(r.latest) > expiry {
		r.recent = r.recent[:0]
		r.sorted = r.sorted[:0]
		r.next = 0
	}
	r.latest = now
	r.added++
	answer := Answer{Seconds: d.Seconds(), Tokens: float64(tokens)}
	if len(r.recent) < kept {
		r.recent = append(r.recent, answer)
		return
	}
	r.recent[r.next] = answer
	r.next = (r.next + 1) % kept
}

// Quantile returns the time within which the share q of answers came, or zero
// while there are fewer than least of them. Of several answers it never returns
// the slowest, which may be an outlier.
func (r *Record) Quantile(q float64, least int) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.summarize(least) {
		return 0
	}
	secondSlowest := max(len(r.sorted)-2, 0)
	return r.sorted[min(int(q*float64(len(r.sorted))), secondSlowest)]
}

// Expected returns the usual time of an answer of that many tokens, or zero if
// there are no recent answers. Where either that length or those of the recorded
// answers are unknown, it returns the median.
func (r *Record) Expected(tokens int) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.summarize(1) {
		return 0
	}
	if tokens <= 0 || r.line.Mean.Tokens == 0 {
		return r.sorted[(len(r.sorted)-1)/2]
	}
	return duration(r.line.seconds(float64(tokens)))
}

// summarize brings the summary up to date, and reports whether there are at
// least that many recent answers.
func (r *Record) summarize(least int) bool {
	if len(r.recent) < max(least, 1) || time.Since(r.latest) > expiry {
		return false
	}
	if r.added <= len(r.sorted)/16 {
		return true
	}
	r.added = 0
	r.sorted = r.sorted[:0]
	for _, a := range r.recent {
		r.sorted = append(r.sorted, duration(a.Seconds))
	}
	slices.Sort(r.sorted)
	r.line = Fit(r.recent)
	return true
}
