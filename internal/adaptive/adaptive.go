// Package adaptive moves a concurrency limit to what a provider can serve. It is
// congestion control by delay and by loss, as in TCP, with a baseline that is
// measured by experiment, as in BBR.
//
// The principle is that slowness counts against our load only as far as less load
// would remove it. The Controller compares the pace of answers at different loads,
// and halves the load for a round when it needs a comparison. Where the load makes a
// difference, it holds answers to 1.6 times what they take at half the load, and
// lowers the limit further while requests time out. Where it makes none, the
// provider is slow for reasons of its own, and the limit grows with the demand.
//
//   - round.go and timing.go measure the pace, corrected for the length of answers.
//   - experiment.go finds out whether the load changes it.
//   - policy.go sets the limit from both, and probe.go the baseline.
//   - timeouts.go bounds the limit while requests run out of time.
//   - ceiling.go finds the cap of a provider that refuses in place of slowing down.
package adaptive

import (
	"sync"
	"sync/atomic"
	"time"
)

// SampleTokens is how much of a stream is timed, after its first output. The
// Controller need not wait for the end of a long answer to know its pace.
const SampleTokens = 48

// With fullShare of the limit in use, it is the limit that sets the load.
const fullShare = 0.85

// An Outcome is what a request shows of the provider's load.
type Outcome int

// The outcomes. All but Flowing end the request.
const (
	Unknown  Outcome = iota // it failed or was cancelled, for a reason that is not load
	Flowing                 // a stream has given SampleTokens, and goes on
	Served                  // the answer is whole
	TimedOut                // the provider was too slow
	Refused                 // 429 or 503
)

// A Class is a group of requests whose times can be compared.
type Class struct {
	Model  string
	Stream bool
}

// A Sample is what has become of one request.
type Sample struct {
	Outcome Outcome
	Class   Class
	// First is the wait for a plain answer or for a stream's first output, whether
	// or not it came. Rest is how long a stream has waited for the provider since.
	First, Rest time.Duration
	// Tokens is the length of a plain answer, or zero if that is unknown. For a
	// stream it is the length of what came after the first output.
	Tokens int
}

func (s Sample) seconds() float64 { return (s.First + s.Rest).Seconds() }

// A Ticket stands for one request. The zero value stands for none. It is guarded
// by its Controller's lock.
type Ticket struct {
	number int    // in order of sending
	load   int    // the requests in flight then, itself included
	round  *round // that waits for its sample, if any
}

// leaveRound lets another request give the sample that this one has not.
func (t *Ticket) leaveRound() {
	if t.round != nil {
		t.round.members--
		t.round = nil
	}
}

// A Controller finds the limit for one provider. It is safe for concurrent use,
// and calls nothing while it holds its lock.
type Controller struct {
	limit, target atomic.Int64

	mu       sync.Mutex
	policy   policy
	ceiling  ceiling
	round    *round
	timings  timings
	variance float64 // of a sample, over recent rounds
	sent     int
	inFlight int // at the latest Begin
}

// New returns a Controller that starts at initial, and stays from least to most.
func New(initial, least, most int) *Controller {
	c := &Controller{policy: newPolicy(initial, least, most), timings: timings{}}
	c.openRound()
	return c
}

// Limit returns how many requests may be in flight now. It takes no lock, and
// changes only in Report.
func (c *Controller) Limit() int { return int(c.limit.Load()) }

// Target returns the limit to show to users. It is above Limit while a baseline is
// being measured, and otherwise the same. It takes no lock.
func (c *Controller) Target() int { return int(c.target.Load()) }

// Begin notes a request that has taken a slot. inFlight includes it, and crowded
// says that other requests are waiting for one.
func (c *Controller) Begin(inFlight int, crowded bool) Ticket {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sent++
	c.inFlight = inFlight
	t := Ticket{number: c.sent, load: inFlight}
	c.ceiling.note(t.number, inFlight)
	// A low load that is about to rise says nothing of the limit. The first round
	// wants just that, since it is the first baseline.
	rising := crowded && float64(inFlight) < fullShare*float64(c.Limit())
	if (!rising || !c.policy.started()) && c.round.join() {
		t.round = c.round
	}
	return t
}

// Drop stops waiting for a sample of a request. Call it whenever a slot is released,
// since the request may not have been sent. Its end can still be reported.
func (c *Controller) Drop(t *Ticket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.leaveRound()
}

// Report says what has become of a request, and returns the Target before and after.
// It ignores a request that has ended, and Flowing if no sample is wanted.
func (c *Controller) Report(t *Ticket, s Sample) (from, to int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	from = c.Target()
	if t.number == 0 || (s.Outcome == Flowing && t.round == nil) {
		return from, from
	}
	switch s.Outcome {
	case Flowing:
		c.sample(t, s)
	case Served:
		c.policy.timeouts.answered(s.seconds())
		c.timings.of(s.Class).ended(s)
		c.sample(t, s)
	case TimedOut:
		c.policy.timedOut(s.seconds(), t.load, c.inFlight)
		c.timings.of(s.Class).ended(s)
		c.sample(t, s)
	case Refused:
		c.refused(t)
	case Unknown:
	}
	t.leaveRound()
	if s.Outcome != Flowing {
		*t = Ticket{}
	}
	c.publish()
	return from, c.Target()
}

func (c *Controller) sample(t *Ticket, s Sample) {
	if t.round == c.round {
		// Its load was between that at its start and that now.
		c.round.add(s, float64(t.load+c.inFlight)/2)
	} else {
		c.round.overtaken++
	}
	t.round = nil
	if !c.round.complete(c.Limit()) {
		return
	}
	m := c.round.measure(c.timings, c.policy.last.pace)
	m.full = m.load >= fullShare*float64(c.Limit())
	most := c.ceiling.next(c.policy.limit)
	c.policy.judge(m)
	c.policy.limit = min(c.policy.limit, most)
	c.variance += (m.variance - c.variance) / 2
	c.openRound()
}

func (c *Controller) refused(t *Ticket) {
	most, found := c.ceiling.refuse(t.number, c.Target())
	if found {
		c.policy.set(float64(most))
	}
}

func (c *Controller) openRound() {
	c.publish()
	var timed float64
	if c.policy.holding() {
		timed = c.policy.last.timed
	}
	c.round = newRound(c.Limit(), c.variance, timed)
}

func (c *Controller) publish() {
	c.limit.Store(int64(c.policy.allowed()))
	c.target.Store(int64(c.policy.target()))
}
