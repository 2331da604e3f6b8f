// Package adaptive moves a concurrency limit to what a provider can serve.
package adaptive

import (
	"sync"
	"sync/atomic"
	"time"
)

// An Outcome is what a request shows of the provider's load.
type Outcome int

// The outcomes. All but Began end the request.
const (
	Unknown  Outcome = iota // it failed or was cancelled, for a reason that is not load
	Began                   // a stream gave its first output
	Served                  // the answer is whole
	TimedOut                // the provider was too slow
	Refused                 // 429 or 503
)

// A Class is a group of requests whose times can be compared.
type Class struct {
	Model  string
	Stream bool
}

// A Sample is what became of one request.
type Sample struct {
	Outcome Outcome
	Class   Class
	// First is the time to a stream's first output or to a whole plain answer, and
	// Rest the time that a stream then spent waiting for the provider.
	First, Rest time.Duration
	Tokens      int // in the answer, or zero if unknown
}

// A Ticket stands for one request. The zero value stands for none.
type Ticket struct {
	number, load int
	round        *round
}

// A Controller finds the limit for one provider. It is safe for concurrent use,
// and calls nothing while it holds its lock.
type Controller struct {
	limit, target atomic.Int64

	mu       sync.Mutex
	tuner    *tuner
	profiles map[Class]*profile
}

// New returns a Controller that starts at initial, and stays from least to most.
func New(initial, least, most int) *Controller {
	c := &Controller{tuner: newTuner(initial, least, most), profiles: map[Class]*profile{}}
	c.publish()
	return c
}

// Limit returns how many requests may be in flight now. It takes no lock. Any of
// Begin, Report and Drop may change it.
func (c *Controller) Limit() int { return int(c.limit.Load()) }

// Target returns the limit to show to users. It takes no lock.
func (c *Controller) Target() int { return int(c.target.Load()) }

func (c *Controller) publish() {
	c.limit.Store(int64(c.tuner.allowed()))
	c.target.Store(int64(c.tuner.limit))
}

// Begin notes a request that has taken a slot. inFlight includes it, and crowded
// says that other requests are waiting for one.
func (c *Controller) Begin(inFlight int, crowded bool) Ticket {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := Ticket{load: inFlight}
	c.tuner.enlist(&t, crowded)
	c.publish()
	return t
}

// Drop gives up a ticket whose request was not sent. It does nothing to one whose
// end has been reported, so it can be called whenever a slot is released.
func (c *Controller) Drop(t *Ticket) {
	if t.round == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t.round.members--
	*t = Ticket{}
	c.publish()
}

// Report says what became of a request, and returns the Target before and after.
func (c *Controller) Report(t *Ticket, s Sample) (from, to int) {
	const maxClasses = 1024
	c.mu.Lock()
	defer c.mu.Unlock()
	from = c.tuner.limit
	p := c.profiles[s.Class]
	if p == nil {
		if len(c.profiles) == maxClasses {
			clear(c.profiles)
		}
		p = new(profile)
		c.profiles[s.Class] = p
	}
	x := sample{sign: s.Outcome, profile: p, load: float64(t.load), seconds: s.First.Seconds(), tokens: float64(s.Tokens)}
	if s.Outcome == Began {
		x.sign = Served
	}
	if s.Outcome == Served && s.Class.Stream {
		p.addTail(s.Rest.Seconds())
	} else {
		c.tuner.report(t, x)
	}
	c.publish()
	return from, c.tuner.limit
}
