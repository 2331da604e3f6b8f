package limiter

import (
	"slices"
	"sort"
	"time"
)

// A SlidingLog admits at most N permits in any interval of length Per, and
// denies nothing that would fit. It remembers each admission for one period.
type SlidingLog struct{ keyed }

// NewSlidingLog returns a SlidingLog. Errors match [ErrInvalid].
func NewSlidingLog(r Rate, opts ...Option) (*SlidingLog, error) {
	c, err := configure(config{rate: r}, opts)
	if err != nil {
		return nil, err
	}
	l := new(SlidingLog)
	l.init(c, r.N, func() meter { return &window{Rate: r} })
	return l, nil
}

// A SlidingWindow is a [SlidingLog] in fixed memory. It groups successive
// admissions into buckets, each of at most a twentieth of the limit, and counts
// half of the bucket that is leaving the window. Whatever the traffic, its count
// is therefore within 2.5% of the limit of the true one. (Buckets of equal time
// have no such bound, since one of them can hold the whole limit.)
type SlidingWindow struct{ keyed }

// NewSlidingWindow returns a SlidingWindow; see also [WithBuckets]. Errors match
// [ErrInvalid].
func NewSlidingWindow(r Rate, opts ...Option) (*SlidingWindow, error) {
	c, err := configure(config{rate: r, buckets: defaultBuckets}, opts)
	if err != nil {
		return nil, err
	}
	l := new(SlidingWindow)
	l.init(c, r.N, func() meter { return &window{Rate: r, grain: r.N / c.buckets} })
	return l, nil
}

// A window is the meter of both. With a grain of zero, each run is one admission.
type window struct {
	Rate
	grain int   // the most permits that admissions may share a run for
	runs  []run // oldest first; those before head have left the window
	head  int
	left  int // the total of the last run to leave
}

// A run is one or more successive admissions.
type run struct {
	first, last time.Duration
	stamp       time.Duration // of the first admission
	total       int           // of this run and all before it; it may wrap around
}

// before returns the total of the runs before run i.
func (w *window) before(i int) int {
	if i == w.head {
		return w.left
	}
	return w.runs[i-1].total
}

func (w *window) size(i int) int { return w.runs[i].total - w.before(i) }

// from returns the permits in run i and those after it.
func (w *window) from(i int) int { return w.before(len(w.runs)) - w.before(i) }

// early returns how many of run i's permits are taken to leave with its first.
func (w *window) early(i int) int { return min(w.size(i), w.grain) / 2 }

func (w *window) level(now time.Duration) int {
	for w.head < len(w.runs) && w.runs[w.head].last+w.Per <= now {
		w.left = w.runs[w.head].total
		w.head++
	}
	level := w.from(w.head)
	if level > 0 && w.runs[w.head].first+w.Per <= now {
		level -= w.early(w.head)
	}
	return level
}

func (w *window) until(now time.Duration, target int) time.Duration {
	if w.from(w.head) <= target {
		return 0
	}
	// Run i is the one whose leaving reaches the target.
	i := len(w.runs) - 1
	if target > 0 {
		i = w.head + sort.Search(i-w.head, func(j int) bool { return w.from(w.head+j+1) <= target })
	}
	at := w.runs[i].last
	if w.from(i)-w.early(i) <= target {
		at = w.runs[i].first
	}
	return max(at+w.Per-now, 0)
}

func (w *window) add(now, stamp time.Duration, n int) uint64 {
	end := len(w.runs)
	if i := end - 1; i >= w.head && n <= w.grain-w.size(i) && now < w.runs[i].first+w.Per {
		w.runs[i].last = now
		w.runs[i].total += n
		return uint64(stamp)
	}
	total := w.before(end) + n
	if end == cap(w.runs) && w.head > end/8 {
		w.runs = slices.Delete(w.runs, 0, w.head)
		w.head = 0
	}
	w.runs = append(w.runs, run{first: now, last: now, stamp: stamp, total: total})
	return uint64(stamp)
}

func (w *window) amend(_ time.Duration, receipt uint64, charged, delta int) bool {
	live := w.runs[w.head:]
	i := w.head + sort.Search(len(live), func(j int) bool { return uint64(live[j].stamp) > receipt }) - 1
	if i < w.head {
		return false
	}
	if w.grain == 0 {
		// The log knows each charge, so it can make a repeated settlement harmless.
		if uint64(w.runs[i].stamp) != receipt {
			return false
		}
		delta += charged - w.size(i)
	}
	delta = max(delta, -w.size(i))
	for j := i; j < len(w.runs); j++ {
		w.runs[j].total += delta
	}
	if w.size(i) == 0 {
		w.runs = slices.Delete(w.runs, i, i+1)
	} else {
		w.merge(i + 1)
	}
	w.merge(i)
	return true
}

// merge joins run i to the one before it if both fit in a grain. Refunds could
// otherwise leave any number of nearly empty runs.
func (w *window) merge(i int) {
	if i > w.head && i < len(w.runs) && w.size(i-1)+w.size(i) <= w.grain {
		w.runs[i-1].last, w.runs[i-1].total = w.runs[i].last, w.runs[i].total
		w.runs = slices.Delete(w.runs, i, i+1)
	}
}

func (w *window) minWait(now time.Duration, n int) time.Duration {
	// A run can leave early by half a grain, and a later one can take its place.
	most := max(w.N+w.grain, w.N)
	whole := (n - 1) / most
	return w.until(now, most-(n-whole*most)) + periods(whole, w.Per)
}
