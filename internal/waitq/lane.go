package waitq

import "time"

// maxCost keeps sums of costs far from overflow.
const maxCost = 1 << 30

// cost is what a grant takes from its tenant's share.
func (r Request) cost() int64 { return int64(min(max(r.Weight, 1), maxCost)) }

// A load is a number of waiters and their weight in all.
type load struct{ waiters, weight int }

func (l *load) add(more load) {
	l.waiters += more.waiters
	l.weight += more.weight
}

// A lane holds one tenant's waiters of one priority. It exists while it has any.
type lane struct {
	load
	timed, patient list[waiter] // with and without a deadline
	cost           int64        // of all its waiters
	lastTimed      bool         // whether its last grant went to a waiter with a deadline

	// In its rank's virtual time, the lane has been served up to start, and its
	// oldest waiter is due at finish.
	start, finish int64
	seq           int64 // when it was opened or last served; it breaks ties

	dueIndex, sizeIndex int // in the rank's heaps
	inUnserved          node[lane]
}

func (l *lane) listOf(w *waiter) *list[waiter] {
	if w.Deadline.IsZero() {
		return &l.patient
	}
	return &l.timed
}

func (l *lane) push(w *waiter) {
	if w.Front {
		l.listOf(w).pushFront(&w.inLane, w)
	} else {
		l.listOf(w).pushBack(&w.inLane, w)
	}
	l.add(load{1, w.Weight})
	l.cost += w.cost()
}

func (l *lane) remove(w *waiter) {
	l.listOf(w).remove(&w.inLane)
	l.add(load{-1, -w.Weight})
	l.cost -= w.cost()
}

func (l *lane) oldest() *waiter {
	timed := l.timed.front()
	patient := l.patient.front()
	if timed == nil || (patient != nil && patient.seq < timed.seq) {
		return patient
	}
	return timed
}

func (l *lane) newest() *waiter {
	timed := l.timed.back()
	patient := l.patient.back()
	if timed == nil || (patient != nil && patient.seq > timed.seq) {
		return patient
	}
	return timed
}

// nextInOverload chooses when not everyone can be served in time. The newest waiters
// have the most time left, and to serve the cheapest of them serves the most. Those
// without a deadline get every other grant.
func (l *lane) nextInOverload() *waiter {
	if w := l.patient.front(); w != nil && l.lastTimed {
		return w
	}
	now := time.Now()
	if w := l.timed.front(); w.Front && w.Price == 0 && !w.stale(now) {
		return w
	}
	return l.cheapestOfNewest(now)
}

// cheapestOfNewest looks at no more than pricesCompared waiters, so that a grant takes
// the same time in a queue of any length.
func (l *lane) cheapestOfNewest(now time.Time) *waiter {
	const pricesCompared = 16
	cheapest := l.timed.back()
	n := &cheapest.inLane
	for i := 0; n != nil && i < pricesCompared; i++ {
		if w := n.value; w.Price < cheapest.Price && !w.stale(now) {
			cheapest = w
		}
		n = n.prev
	}
	return cheapest
}

// dueBy estimates how much of the lane is served by a virtual time, taking its
// waiters to be of equal weight.
func (l *lane) dueBy(t int64) load {
	if l.finish > t {
		return load{}
	}
	part := min(float64(t-l.start)/float64(l.cost), 1)
	if part == 1 {
		return l.load
	}
	waiters := int(part * float64(l.waiters))
	return load{waiters, l.weight / l.waiters * waiters}
}

// lanes is the part of heap.Interface that both heaps of lanes share.
type lanes []*lane

func (h *lanes) Len() int { return len(*h) }

func (h *lanes) Push(x any) { *h = append(*h, x.(*lane)) }

func (h *lanes) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return l
}

// byDue is a heap with the lane to serve next on top.
type byDue struct{ lanes }

func (h *byDue) Less(i, j int) bool {
	a := h.lanes[i]
	b := h.lanes[j]
	return a.finish < b.finish || (a.finish == b.finish && a.seq < b.seq)
}

func (h *byDue) Swap(i, j int) {
	h.lanes[i], h.lanes[j] = h.lanes[j], h.lanes[i]
	h.lanes[i].dueIndex = i
	h.lanes[j].dueIndex = j
}

// bySize is a heap with the longest lane on top, and of equals the newest.
type bySize struct{ lanes }

func (h *bySize) Less(i, j int) bool {
	a := h.lanes[i]
	b := h.lanes[j]
	return a.waiters > b.waiters || (a.waiters == b.waiters && a.seq > b.seq)
}

func (h *bySize) Swap(i, j int) {
	h.lanes[i], h.lanes[j] = h.lanes[j], h.lanes[i]
	h.lanes[i].sizeIndex = i
	h.lanes[j].sizeIndex = j
}
