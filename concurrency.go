package seawall

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/adaptive"
	"github.com/seawall-go/seawall/internal/waitq"
)

// Concurrency bounds the requests in flight, over all of a client's models. A
// stream holds its slot until it ends; a call that is backing off or waiting
// for quota holds none.
//
// Calls wait by priority and then by arrival. One that could no longer be
// answered before its deadline is refused with [ErrOverloaded]. While more come
// than can be served in time, the newest go first, so that those that succeed are
// fast; calls without a deadline still get their turns.
type Concurrency struct {
	// Limit is the number of slots. The default is 50, and [Off] means no limit.
	Limit int
	// Queue is how many calls may wait for a slot, and how many for each model's
	// quota; past that a call fails at once. The default is 10,000. With Off no call
	// waits.
	Queue int
	// Adaptive moves the limit, from Limit, to about one and a half times what the
	// provider serves at once, between Min and Max. The defaults are 2 and 2,000.
	Adaptive bool
	Min, Max int
}

func (c *Concurrency) resolve() error {
	if c.Max > 0 && c.Limit == 0 && !c.Adaptive {
		return errors.New("Concurrency.Max bounds only an adaptive limit; set Concurrency.Limit, or Adaptive too")
	}
	if c.Max > 0 && c.Min > c.Max {
		return fmt.Errorf("Concurrency.Min is %d, above Concurrency.Max of %d; lower it or raise the other", c.Min, c.Max)
	}
	limit, least, most := 50, 2, max(2000, c.Limit, c.Min)
	if c.Adaptive && c.Max > 0 {
		limit, least = min(limit, c.Max), min(least, c.Max)
	}
	if c.Adaptive {
		limit = max(limit, c.Min)
	}
	if c.Limit > 0 {
		least = min(least, c.Limit)
	}
	err := errors.Join(
		setting("Concurrency.Limit", &c.Limit, limit),
		setting("Concurrency.Queue", &c.Queue, 10_000),
		setting("Concurrency.Min", &c.Min, least),
		setting("Concurrency.Max", &c.Max, most),
	)
	c.Min, c.Max = max(c.Min, 1), min(unlimited(c.Max), math.MaxInt32)
	if err == nil && c.Adaptive && (c.Limit < c.Min || c.Limit > c.Max) {
		return fmt.Errorf("Concurrency.Limit is %d; with Adaptive it must be between Concurrency.Min (%d) and Concurrency.Max (%d)", c.Limit, c.Min, c.Max)
	}
	return err
}

// most returns the number of connections that are worth keeping.
func (c Concurrency) most() int {
	if c.Adaptive || c.Limit == Off {
		return c.Max
	}
	return c.Limit
}

// slots is a semaphore whose size can change, behind the wait queue.
type slots struct {
	queue waitq.Queue
	// leaving counts the waiters that are taking a slot and have not left the queue.
	leaving atomic.Int64

	mu       sync.Mutex
	limit    int
	used     int
	adaptive *adaptive.Controller // nil unless adaptive
}

// slot is one request's place.
type slot struct {
	held bool
	load adaptive.Ticket
}

func newSlots(c Concurrency) *slots {
	s := &slots{limit: c.Limit, queue: waitq.Queue{Max: max(c.Queue, 0), Shed: true}}
	s.queue.Spare = s.spare
	if c.Adaptive {
		s.adaptive = adaptive.New(c.Limit, c.Min, c.Max)
	}
	return s
}

// free returns the slots that may be taken now. The caller holds s.mu.
func (s *slots) free() int {
	if s.adaptive != nil {
		return s.adaptive.Limit() - s.used
	}
	return unlimited(s.limit) - s.used
}

// spare returns how many waiters have a slot coming, and so take no room in the queue.
func (s *slots) spare() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.free(), 0) + int(s.leaving.Load())
}

// wait queues for a slot. Each time that it is the request's turn, check may end
// the wait with an error.
func (s *slots) wait(ctx context.Context, r waitq.Request, into *slot, check func() error) error {
	err := s.queue.Wait(ctx, r, func() (bool, time.Duration, error) {
		if err := check(); err != nil {
			return false, 0, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.takeLocked(into) {
			s.leaving.Add(1)
		}
		return into.held, 0, nil
	})
	if err == nil {
		s.leaving.Add(-1)
	}
	return err
}

// take fills in a free slot if there is one.
func (s *slots) take(into *slot) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(into)
}

func (s *slots) takeLocked(into *slot) bool {
	if s.free() <= 0 {
		return false
	}
	s.used++
	*into = slot{held: true}
	if s.adaptive != nil {
		into.load = s.adaptive.Begin(s.used, s.queue.Len() > 1)
	}
	return true
}

func (s *slots) release(held *slot) {
	if !held.held {
		return
	}
	s.mu.Lock()
	s.used--
	if s.adaptive != nil {
		s.adaptive.Drop(&held.load)
	}
	*held = slot{}
	s.mu.Unlock()
	s.queue.Wake()
}

func (s *slots) status() (limit, used int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.adaptive != nil {
		return s.adaptive.Target(), s.used
	}
	return s.limit, s.used
}
