package httplimit

import "time"

// maxMemo bounds a memo. When it is full, new entries are dropped. That request
// loses its priority; the rate limit still applies.
const maxMemo = 100_000

// A memo is a bounded map whose entries lapse. Its user locks it.
type memo[V any] map[uint64]lapsing[V]

type lapsing[V any] struct {
	value V
	until time.Time
}

func (m *memo[V]) get(id uint64, now time.Time) (value V, ok bool) {
	if e, ok := (*m)[id]; ok && now.Before(e.until) {
		return e.value, true
	}
	return value, false
}

// put keeps value until at least the given time, and reports whether there was room.
func (m *memo[V]) put(id uint64, value V, now, until time.Time) bool {
	if *m == nil {
		*m = memo[V]{}
	}
	// A range starts at a random entry, so this clears lapsed ones as fast as new
	// ones come.
	looks := 4
	for other, e := range *m {
		if !now.Before(e.until) {
			delete(*m, other)
		}
		looks--
		if looks == 0 {
			break
		}
	}
	old, known := (*m)[id]
	if !known && len(*m) >= maxMemo {
		return false
	}
	if old.until.After(until) {
		until = old.until
	}
	(*m)[id] = lapsing[V]{value, until}
	return true
}
