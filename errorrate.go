package seawall

import (
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"
)

const rateBuckets = 10

// errorRate says when too many of the requests in a rolling window have failed. It is
// guarded by the lock of its breaker.
//
// gobreaker has the window. It books an outcome where its request started, and so loses
// any that is slower than the window, so it is told of a request only when that ends.
type errorRate struct {
	cfg    Breaker
	window *gobreaker.CircuitBreaker[struct{}]
	starts startCounter
	total  tally
	judged rateTicket // the failure that is being booked
}

type tally struct{ successes, failures int }

// rateTicket stands for a request that the rate counts. The zero value is for one that
// it does not.
type rateTicket struct {
	counted bool
	bucket  int64
	before  tally
}

// start begins with an empty window.
func (r *errorRate) start(cfg Breaker) {
	width := max(cfg.Window/rateBuckets, 1)
	r.cfg = cfg
	r.starts = startCounter{origin: time.Now(), width: width}
	r.window = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Interval:     width * rateBuckets,
		BucketPeriod: width,
		ReadyToTrip:  r.exceeded,
	})
}

func (r *errorRate) send(now time.Time) rateTicket {
	return rateTicket{counted: true, bucket: r.starts.add(now), before: r.total}
}

func (r *errorRate) succeed(t rateTicket) {
	if t.counted {
		r.total.successes++
		r.book(nil)
	}
}

var errBooked = errors.New("failure")

// fail reports whether the rate is now too high.
func (r *errorRate) fail(t rateTicket) bool {
	if !t.counted {
		return false
	}
	r.total.failures++
	r.judged = t
	r.book(errBooked)
	return r.window.State() == gobreaker.StateOpen
}

func (r *errorRate) forget(t rateTicket) {
	if t.counted {
		r.starts.remove(t.bucket)
	}
}

func (r *errorRate) book(result error) {
	_, _ = r.window.Execute(func() (struct{}, error) { return struct{}{}, result }) // it returns result
}

func (r *errorRate) exceeded(c gobreaker.Counts) bool {
	ended := int(c.TotalSuccesses + c.TotalFailures)
	if r.cfg.ErrorRate == Off || ended < r.cfg.MinRequests {
		return false
	}
	// Requests still in flight count as not failed, so that the quick failures of a burst
	// are weighed against all of it.
	if !r.over(int(c.TotalFailures), max(ended, r.starts.sum(time.Now()))) {
		return false
	}
	// A timeout can take longer than the window. By the time it is recorded, the successes
	// sent beside it have expired and the rate looks too high. So also check the rate over
	// everything that ended since this request was sent.
	failures := r.total.failures - r.judged.before.failures
	successes := r.total.successes - r.judged.before.successes
	return r.over(failures, failures+successes)
}

func (r *errorRate) over(failures, all int) bool {
	return float64(failures)/float64(all) >= r.cfg.ErrorRate
}

// startCounter counts the requests sent within the rolling window.
type startCounter struct {
	origin time.Time
	width  time.Duration
	bucket int64 // the newest
	counts [rateBuckets]int
}

// roll empties the buckets that have left the window.
func (s *startCounter) roll(now time.Time) {
	newest := int64(now.Sub(s.origin) / s.width)
	for i := max(s.bucket, newest-rateBuckets) + 1; i <= newest; i++ {
		s.counts[i%rateBuckets] = 0
	}
	s.bucket = newest
}

// add counts a request, and returns its bucket.
func (s *startCounter) add(now time.Time) int64 {
	s.roll(now)
	s.counts[s.bucket%rateBuckets]++
	return s.bucket
}

// remove takes a request out of its bucket, if that is still in the window.
func (s *startCounter) remove(bucket int64) {
	if s.bucket-bucket < rateBuckets {
		s.counts[bucket%rateBuckets]--
	}
}

func (s *startCounter) sum(now time.Time) int {
	s.roll(now)
	sum := 0
	for _, n := range s.counts {
		sum += n
	}
	return sum
}
