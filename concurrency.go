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
	"github.com/seawall-go/seawall/limiter"
)

// Concurrency bounds the requests in flight, over all of a client's models. A
// stream holds its slot until it ends; a call that is backing off or waiting
// for quota holds none.
//
// Calls wait by priority and then by arrival. One that could no longer be
// answered before its deadline is refused with [ErrOverloaded]. While more come
// than can be served in time, the newest go first, so that those that succeed are
// fast; calls without a deadline still get their turns.
//
// When several models are in use, each leaves the others the slots that they have
// lately needed, up to half of all, or more if it hangs. So one that hangs cannot
// take every slot.
type Concurrency struct {
	// Limit is the number of slots. The default is 50 for each endpoint, and [Off]
	// means no limit.
	Limit int
	// Queue is how many calls may wait for a slot, and how many for each model's
	// quota; past that a call fails at once. The default is 10,000. With Off no call
	// waits.
	Queue int
	// Adaptive moves the limit, from Limit, to where more load would only slow the
	// answers, between Min and Max. The defaults are 2 and 2,000.
	// With endpoints it finds a limit for each, and Max covers all together.
	Adaptive bool
	Min, Max int
}

const slotsPerEndpoint = 50

func (c *Concurrency) resolve(endpoints int) error {
	if c.Max > 0 && c.Limit == 0 && !c.Adaptive {
		return errors.New("Concurrency.Max bounds only an adaptive limit; set Concurrency.Limit, or Adaptive too")
	}
	if c.Max > 0 && c.Min > c.Max {
		return fmt.Errorf("Concurrency.Min is %d, above Concurrency.Max of %d; lower it or raise the other", c.Min, c.Max)
	}
	limit := slotsPerEndpoint * max(endpoints, 1)
	least := 2
	most := max(2000, limit, c.Limit, c.Min)
	if c.Adaptive && c.Max > 0 {
		limit = min(limit, c.Max)
		least = min(least, c.Max)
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
	c.Min = max(c.Min, 1)
	c.Max = min(unlimited(c.Max), math.MaxInt32)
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

// newSlots returns the client's slots, and gives each of several endpoints its own.
func (c *config) newSlots() *slots {
	n := c.concurrency
	s := &slots{limit: n.Limit, queue: waitq.Queue{Max: max(n.Queue, 0), Shed: true}}
	s.queue.Spare = s.spare
	s.client = s
	if !c.pooled {
		if n.Adaptive {
			s.adaptive = adaptive.New(n.Limit, n.Min, n.Max)
		}
		return s
	}

	if n.Adaptive {
		s.limit = n.Max
	}
	for _, e := range c.endpoints {
		e.slots = &slots{limit: e.limit, client: s}
		if n.Adaptive {
			most := min(unlimited(e.limit), n.Max)
			least := min(n.Min, most)
			initial := min(max(n.Limit/len(c.endpoints), least), most)
			e.slots.adaptive = adaptive.New(initial, least, most)
		}
	}
	return s
}

// slots is a semaphore whose size can change. The client's has the queue for slots;
// calls wait for an endpoint's at their lane's gate.
type slots struct {
	client *slots // the client's, which wakes the gates
	queue  waitq.Queue
	// leaving counts the waiters that are taking a slot and have not left the queue.
	leaving atomic.Int64
	// released counts the times that a slot may have come free, here or at an endpoint.
	released atomic.Int64
	watched  atomic.Bool // gates is not empty

	mu       sync.Mutex
	limit    int
	used     int
	overdue  int                  // of those used
	adaptive *adaptive.Controller // nil unless adaptive
	shares   []*slotShare         // of the models in use
	gates    map[*waitq.Queue]struct{}
}

// slot is one request's place. It is guarded by the lock of its slots.
type slot struct {
	held    bool
	overdue bool
	load    adaptive.Ticket

	// These are set on the client's slots only.
	share        *slotShare
	holder       *attempt
	older, newer *slot
}

// size returns the limit now. The caller holds s.mu.
func (s *slots) size() int {
	if s.adaptive != nil {
		return s.adaptive.Limit()
	}
	return unlimited(s.limit)
}

func (s *slots) hasRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used < s.size()
}

// spare returns how many waiters have a slot coming, and so take no room in the queue.
func (s *slots) spare() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.size()-s.used, 0) + int(s.leaving.Load())
}

// errOverShare ends the wait of a call whose model must leave the free slots to others.
var errOverShare = errors.New("the model has its share of the slots")

// wait queues for a slot for a. Each time that it is the request's turn, check may end
// the wait with an error, or say when to look again if no slot comes free.
func (s *slots) wait(ctx context.Context, r waitq.Request, a *attempt, check func() (time.Duration, error)) error {
	share := &a.call.route.share
	s.addWaiting(share, 1)
	defer s.addWaiting(share, -1)
	s.queue.Wake() // the first in the queue may be over its share now

	err := s.queue.Wait(ctx, r, func() (bool, time.Duration, error) {
		again, err := check()
		if err != nil {
			return false, 0, err
		}
		if !s.allows(share, limiter.Priority(r.Priority)) {
			return false, 0, errOverShare
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		taken := s.takeLocked(a)
		if taken {
			s.leaving.Add(1)
		}
		return taken, again, nil
	})
	if err == nil {
		s.leaving.Add(-1)
	}
	return err
}

// take gives a a free slot, if there is one.
func (s *slots) take(a *attempt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(a)
}

func (s *slots) takeLocked(a *attempt) bool {
	if s.used >= s.size() {
		return false
	}
	s.used++
	into := &a.endpointSlot
	if s == s.client {
		into = &a.slot
		into.holder = a
		into.share = &a.call.route.share
		s.noteDemand(into.share)
		into.share.add(into)
	}
	into.held = true
	if s.adaptive != nil {
		crowded := s.client.queue.Len() > 1 || s.client.watched.Load()
		into.load = s.adaptive.Begin(s.used, crowded)
	}
	return true
}

// release gives a slot back, unless it has been given back already.
func (s *slots) release(held *slot) {
	if s.free(held) {
		s.wake()
	}
}

// giveBack is release for a slot that was taken only for a moment, by a call that then
// lacked something else. It wakes no gate, or that call would be woken to try again.
func (s *slots) giveBack(held *slot) {
	if s.free(held) {
		s.queue.Wake()
	}
}

func (s *slots) free(held *slot) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !held.held {
		return false
	}
	held.held = false
	s.used--
	if held.overdue {
		s.overdue--
	}
	if held.share != nil {
		s.noteDemand(held.share)
		held.share.remove(held)
	}
	if s.adaptive != nil {
		s.adaptive.Drop(&held.load)
	}
	return true
}

// wake tells whoever waits for a slot that one may be free.
func (s *slots) wake() {
	c := s.client
	c.released.Add(1)
	c.queue.Wake()
	if !c.watched.Load() {
		return
	}
	for _, gate := range c.watchingGates() {
		gate.Wake()
	}
}

// wakeOnRelease has gate woken whenever a slot comes free, for as long as it has waiters.
// released is what s.released was before the gate found no slot.
func (s *slots) wakeOnRelease(gate *waitq.Queue, released int64) {
	s.mu.Lock()
	if s.gates == nil {
		s.gates = map[*waitq.Queue]struct{}{}
	}
	s.gates[gate] = struct{}{}
	s.watched.Store(true)
	s.mu.Unlock()
	if s.released.Load() != released {
		gate.Wake()
	}
}

// watchingGates returns the gates that have waiters, and forgets the others.
func (s *slots) watchingGates() []*waitq.Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	var gates []*waitq.Queue
	for gate := range s.gates {
		if gate.Len() > 0 {
			gates = append(gates, gate)
		} else {
			delete(s.gates, gate)
		}
	}
	s.watched.Store(len(gates) > 0)
	return gates
}

// overdueShare is the fraction of the slots that overdue requests may keep while calls wait.
const overdueShare = 0.2

// reclaims marks a slot's request as overdue, and reports whether to cut it. If so, it
// stops counting as overdue, so that no more are cut than need to be.
func (s *slots) reclaims(held *slot) bool {
	waiting := s.client.queue.Len() > 0 || len(s.client.watchingGates()) > 0
	s.mu.Lock()
	defer s.mu.Unlock()
	if !held.held {
		return false
	}
	if !held.overdue {
		held.overdue = true
		s.overdue++
	}
	if !waiting || float64(s.overdue) <= overdueShare*float64(s.size()) {
		return false
	}
	held.overdue = false
	s.overdue--
	return true
}

// status returns the limit to show to users, and the slots in use.
func (s *slots) status() (limit, used int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.adaptive != nil {
		return s.adaptive.Target(), s.used
	}
	return s.limit, s.used
}
