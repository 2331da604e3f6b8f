package limiter

import (
	"container/heap"
	"hash/maphash"
	"time"
)

// linger is how long an expired entry is kept for the next key that needs one, so
// that a key which expires between its requests costs no allocation.
const linger = time.Minute

// A table holds the keys in use and forgets them as they expire.
//
// It keeps a hash of each key, so that a key's length costs no memory. The hash
// is seeded at random: a new key meets one of 100,000 others once in 10^14 times,
// and the two then share a limit.
type table struct {
	seed    maphash.Seed
	entries map[uint64]*entry
	order   byExpiry
}

type entry struct {
	meter
	id            uint64
	index         int // in table.order
	born, expires time.Duration
	// due is what table.order sorts by. It may lag behind expires, which spares a
	// busy key a trip down the heap on every decision.
	due time.Duration
}

func (t *table) init() {
	t.seed = maphash.MakeSeed()
	t.entries = map[uint64]*entry{}
}

func (t *table) id(key string) uint64 { return maphash.String(t.seed, key) }

func (t *table) len() int { return len(t.order) }

// find returns the key's entry, unless it has expired.
func (t *table) find(id uint64, now time.Duration) *entry {
	if e := t.entries[id]; e != nil && e.expires > now {
		return e
	}
	return nil
}

// open returns the key's entry, or nil if that takes more than limit entries. The
// caller sets its expiry.
func (t *table) open(id uint64, now time.Duration, limit int, newMeter func() meter) *entry {
	// Dropping two keys a call outpaces adding one, and keeps every call short.
	t.sweep(now-linger, 2)
	e := t.entries[id]
	switch {
	case e != nil:
		if e.expires <= now {
			e.born = now
		}
		return e
	case t.len() > 0 && t.first().expires <= now:
		e = t.first()
		t.remove(e)
	case t.len() < limit:
		e = &entry{meter: newMeter()}
	default:
		return nil
	}
	e.id = id
	e.born = now
	e.expires = now
	e.due = now
	t.entries[id] = e
	heap.Push(&t.order, e)
	return e
}

func (t *table) remove(e *entry) {
	delete(t.entries, e.id)
	heap.Remove(&t.order, e.index)
}

func (t *table) expireAt(e *entry, at time.Duration) {
	e.expires = at
	if at < e.due {
		t.reorder(e)
	}
}

func (t *table) reorder(e *entry) {
	e.due = e.expires
	heap.Fix(&t.order, e.index)
}

// sweep looks at up to n keys that are due, and forgets those that have expired.
func (t *table) sweep(now time.Duration, n int) {
	for ; n > 0 && len(t.order) > 0 && t.order[0].due <= now; n-- {
		if e := t.order[0]; e.expires <= now {
			t.remove(e)
		} else {
			t.reorder(e)
		}
	}
}

// first returns the key that expires first. The table must not be empty.
func (t *table) first() *entry {
	for t.order[0].due < t.order[0].expires {
		t.reorder(t.order[0])
	}
	return t.order[0]
}

type byExpiry []*entry

func (h *byExpiry) Len() int           { return len(*h) }
func (h *byExpiry) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *byExpiry) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index = i
	s[j].index = j
}

func (h *byExpiry) Push(x any) {
	e, _ := x.(*entry)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *byExpiry) Pop() any {
	s := *h
	last := len(*h) - 1
	e := s[last]
	s[last] = nil
	*h = s[:last]
	return e
}
