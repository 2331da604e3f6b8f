package seawall

import (
	"slices"
	"sync"
	"time"
)

const (
	latenciesKept = 512
	// latenciesLast is the silence after which they no longer describe the provider.
	latenciesLast = 10 * time.Minute
)

// latencies holds the most recent durations of one kind.
type latencies struct {
	mu     sync.Mutex
	recent []time.Duration
	next   int
	sorted []time.Duration
	stale  int // additions since sorted was made
	latest time.Time
}

func (l *latencies) add(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Add(-d).Sub(l.latest) > latenciesLast {
		l.recent, l.next, l.sorted = l.recent[:0], 0, l.sorted[:0]
	}
	l.latest = now
	l.stale++
	if len(l.recent) < latenciesKept {
		l.recent = append(l.recent, d)
		return
	}
	l.recent[l.next] = d
	l.next = (l.next + 1) % latenciesKept
}

// quantile returns zero while there are fewer than least durations. Of several it
// never returns the longest, which may be a freak.
func (l *latencies) quantile(q float64, least int) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.recent) < max(least, 1) || time.Since(l.latest) > latenciesLast {
		return 0
	}
	if l.stale > len(l.sorted)/16 {
		l.sorted = append(l.sorted[:0], l.recent...)
		slices.Sort(l.sorted)
		l.stale = 0
	}
	return l.sorted[min(int(q*float64(len(l.sorted))), max(len(l.sorted)-2, 0))]
}
