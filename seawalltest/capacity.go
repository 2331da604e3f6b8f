package seawalltest

import (
	"cmp"
	"math"
	"time"
)

const queuePerSlot = 20

// slots is the provider's capacity. It runs on timers, apart from the
// requests' goroutines, because work goes on after its client has left.
type slots struct {
	limit   int
	serving map[*job]*time.Timer
	queue   []*job
}

// A job is one request's claim on a slot.
type job struct {
	req                 *Request
	tokens              int
	delay, gap, service time.Duration
	start               time.Time // set before started is closed
	started             chan struct{}
}

func (j *job) timeFor(tokens int) time.Duration {
	return j.delay + j.gap*time.Duration(max(tokens-1, 0))
}

func (j *job) await(tokens int, wait waitFunc) error {
	if err := wait(j.started); err != nil {
		return err
	}
	return waitUntil(j.start.Add(j.timeFor(tokens)), wait)
}

// abandon does nothing: the work goes on.
func (*job) abandon() {}

// SetCapacity changes [Options].Capacity. Requests that are already queued or
// being served are kept. It panics if n is negative.
func (s *Server) SetCapacity(n int) {
	require(n >= 0, "Capacity must not be negative")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots.limit = n
	s.dispatch(time.Now())
}

// enqueue claims a slot for an answer of so many tokens. It returns nil if the
// queue is full. s.mu is held.
func (s *Server) enqueue(c *call, r Reply, tokens int) *job {
	if s.slots.limit > 0 && len(s.slots.queue)/queuePerSlot >= s.slots.limit {
		s.stats.Overflowed++
		return nil
	}
	delayScale := s.logNormal(s.opts.Sigma)
	gapScale := delayScale
	if s.opts.ChunkSigma > 0 {
		gapScale = s.logNormal(s.opts.ChunkSigma)
	}
	j := &job{
		req:     c.recorded,
		tokens:  tokens,
		delay:   time.Duration(float64(cmp.Or(r.Delay, s.opts.Delay)) * delayScale),
		gap:     time.Duration(float64(cmp.Or(r.ChunkDelay, s.opts.ChunkDelay)) * gapScale),
		start:   time.Now(),
		started: make(chan struct{}),
	}
	j.service = j.timeFor(tokens)
	s.slots.queue = append(s.slots.queue, j)
	s.dispatch(j.start)
	return j
}

// logNormal draws a factor whose mean is 1. s.mu is held.
func (s *Server) logNormal(sigma float64) float64 {
	return math.Exp(sigma*s.rand.NormFloat64() - sigma*sigma/2)
}

// dispatch fills the slots that have been free since the given time. Dating a
// start from then keeps late timers from eating into capacity. s.mu is held.
func (s *Server) dispatch(free time.Time) {
	q := &s.slots
	for len(q.queue) > 0 && (q.limit == 0 || len(q.serving) < q.limit) && s.closed.Err() == nil {
		j := q.queue[0]
		q.queue[0] = nil
		q.queue = q.queue[1:]
		if free.After(j.start) {
			j.start = free
		}
		j.req.Started = j.start
		j.req.Service = j.service
		s.generated += int64(j.tokens)
		s.stats.Busy += j.service
		close(j.started)
		if j.service <= 0 {
			continue
		}
		end := j.start.Add(j.service)
		q.serving[j] = time.AfterFunc(time.Until(end), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(q.serving, j)
			s.dispatch(end)
		})
	}
}

func (q *slots) stop() {
	for _, t := range q.serving {
		t.Stop()
	}
	clear(q.serving)
	q.queue = nil
}
