package seawall

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

const (
	// demandMemory is the time constant of a model's mean demand for slots.
	demandMemory = 10 * time.Second
	// shareLasts is how long after its last request a model counts as in use.
	shareLasts = time.Minute
	// maxShares bounds the models for which slots are kept.
	maxShares = 64
	// A model in use is left at least one slot in slotsPerReserve.
	slotsPerReserve = 25
)

// A slotShare is one model's demand for the client's slots. Each model leaves the
// others what they need, so that one which hangs cannot stop them all. It is guarded
// by the lock of the slots.
type slotShare struct {
	held, waiting int
	newest        *slot   // of those held, which are linked from new to old
	mean          float64 // of held plus waiting
	updated       time.Time
	priority      limiter.Priority // of its latest call
	listed        bool             // in slots.shares

	// hanging says that its requests are timing out, so that slots are of no use to it.
	// It needs no lock.
	hanging atomic.Bool
}

// meanAt returns the mean demand, brought up to now.
func (s *slotShare) meanAt(now time.Time) float64 {
	elapsed := now.Sub(s.updated).Seconds()
	weight := elapsed / (elapsed + demandMemory.Seconds())
	return s.mean + weight*(float64(s.held+s.waiting)-s.mean)
}

// reserve returns the slots that other models leave to this one. It is the square-root
// staffing rule: the mean demand, and three standard deviations of Poisson arrivals.
func (s *slotShare) reserve(now time.Time, limit int) int {
	if s.hanging.Load() {
		return limit / slotsPerReserve
	}
	mean := s.meanAt(now)
	return max(int(mean+3*math.Sqrt(mean)), s.held+s.waiting, limit/slotsPerReserve)
}

func (s *slotShare) idle(now time.Time) bool {
	return s.held+s.waiting == 0 && now.Sub(s.updated) > shareLasts
}

// noteDemand is called before a share's demand changes. The caller holds s.mu.
func (s *slots) noteDemand(share *slotShare) {
	now := time.Now()
	share.mean = share.meanAt(now)
	share.updated = now
	if share.listed {
		return
	}
	s.dropIdleShares(now)
	if len(s.shares) < maxShares {
		share.listed = true
		s.shares = append(s.shares, share)
	}
}

func (s *slots) dropIdleShares(now time.Time) {
	s.shares = slices.DeleteFunc(s.shares, func(share *slotShare) bool {
		share.listed = !share.idle(now)
		return !share.listed
	})
}

func (s *slots) addWaiting(share *slotShare, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteDemand(share)
	share.waiting += n
}

func (s *slots) heldBy(share *slotShare) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return share.held
}

// allows reports whether a call of that priority may take another slot for share's
// model. A model can have half of them unless it hangs, and leaves none to lower
// priorities.
func (s *slots) allows(share *slotShare, priority limiter.Priority) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	share.priority = priority
	return share.held < s.allowance(share)
}

// allowance returns how many slots share's model may hold. The caller holds s.mu.
func (s *slots) allowance(share *slotShare) int {
	limit := s.size()
	least := limit - limit/2
	if share.hanging.Load() {
		least = max(limit/slotsPerReserve, 1)
	}
	if share.held < least || len(s.shares) < 2 {
		return math.MaxInt // only the limit applies
	}
	now := time.Now()
	s.dropIdleShares(now)
	reserved := 0
	for _, other := range s.shares {
		if other != share && other.priority >= share.priority {
			reserved += other.reserve(now, limit)
		}
	}
	if reserved == 0 {
		return math.MaxInt
	}
	return max(limit-reserved, least)
}

// overShare returns the holders of the slots of any model, other than share's, that has
// more than its allowance. That happens when a model is first needed after another has
// taken every slot. Each model's newest come first.
func (s *slots) overShare(share *slotShare) []*attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	var holders []*attempt
	for _, other := range slices.Clone(s.shares) { // allowance may drop some
		if other == share || other.held <= s.allowance(other) {
			continue
		}
		for held := other.newest; held != nil; held = held.older {
			holders = append(holders, held.holder)
		}
	}
	return holders
}

func (s *slotShare) add(held *slot) {
	s.held++
	held.older = s.newest
	if s.newest != nil {
		s.newest.newer = held
	}
	s.newest = held
}

func (s *slotShare) remove(held *slot) {
	s.held--
	if held.older != nil {
		held.older.newer = held.newer
	}
	if held.newer != nil {
		held.newer.older = held.older
	} else {
		s.newest = held.older
	}
	held.older = nil
	held.newer = nil
}
