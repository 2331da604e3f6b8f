package waitq

import "container/heap"

// maxLanesAhead bounds the lanes that are looked at to foretell one wait. Leaving
// the rest out only makes a refusal on arrival less likely.
const maxLanesAhead = 512

// A rank holds the waiters of one priority, and shares the grants among their
// tenants by self-clocked fair queueing.
//
// Virtual time counts the cost that each waiting tenant has been served. A
// tenant's next waiter is due one cost after its last, or after its arrival, and
// the earliest due goes first. A large request thus waits for its share before it
// is served, and nothing need be remembered of a tenant that has no waiter.
type rank struct {
	load
	now      int64 // virtual time
	seq      int64
	byTenant map[string]*lane
	due      byDue
	sizes    bySize
	unserved list[lane] // the lanes that have had no grant, oldest first
	spare    *lane      // the last one closed, which saves a lone tenant an allocation
}

func (r *rank) push(w *waiter) {
	w.lane = r.byTenant[w.Tenant]
	if w.lane == nil {
		w.lane = r.open(w.Tenant)
	}
	w.lane.push(w)
	r.add(load{1, w.Weight})
	r.reorder(w.lane)
}

func (r *rank) remove(w *waiter) {
	w.lane.remove(w)
	r.add(load{-1, -w.Weight})
	if w.lane.waiters > 0 {
		r.reorder(w.lane)
	} else {
		r.close(w.Tenant, w.lane)
	}
}

func (r *rank) open(tenant string) *lane {
	l := r.spare
	r.spare = nil
	if l == nil {
		l = new(lane)
	}
	r.seq++
	*l = lane{start: r.now, finish: r.now, seq: r.seq, dueIndex: r.due.Len(), sizeIndex: r.sizes.Len()}
	if r.byTenant == nil {
		r.byTenant = map[string]*lane{}
	}
	r.byTenant[tenant] = l
	heap.Push(&r.due, l)
	heap.Push(&r.sizes, l)
	r.unserved.pushBack(&l.inUnserved, l)
	return l
}

func (r *rank) close(tenant string, l *lane) {
	delete(r.byTenant, tenant)
	heap.Remove(&r.due, l.dueIndex)
	heap.Remove(&r.sizes, l.sizeIndex)
	r.unserved.remove(&l.inUnserved)
	r.spare = l
	if r.waiters == 0 {
		r.now = 0
	}
}

func (r *rank) reorder(l *lane) {
	l.finish = l.start + l.oldest().cost()
	heap.Fix(&r.due, l.dueIndex)
	heap.Fix(&r.sizes, l.sizeIndex)
}

// charge notes a grant to w, which is removed next.
func (r *rank) charge(w *waiter) {
	r.now = max(r.now, r.first().finish)
	r.seq++
	l := w.lane
	l.seq = r.seq
	l.start += w.cost()
	l.lastTimed = !w.Deadline.IsZero()
	r.unserved.remove(&l.inUnserved)
}

// first returns the lane that is due first. The rank must have a waiter.
func (r *rank) first() *lane { return r.due.lanes[0] }

// longest returns the lane with the most waiters. The rank must have one.
func (r *rank) longest() *lane { return r.sizes.lanes[0] }

// waiting returns the number of a tenant's waiters.
func (r *rank) waiting(tenant string) int {
	if l := r.byTenant[tenant]; l != nil {
		return l.waiters
	}
	return 0
}

// finishOf returns when req would be due if it joined now.
func (r *rank) finishOf(req Request) int64 {
	if l := r.byTenant[req.Tenant]; l != nil {
		return l.start + l.cost + req.cost()
	}
	return r.now + req.cost()
}

// ahead returns what would be served before req: all of its own tenant's, and of
// each other tenant's no more than a fair share.
func (r *rank) ahead(req Request) load {
	var sum load
	own := r.byTenant[req.Tenant]
	if own != nil {
		sum = own.load
	}
	finish := r.finishOf(req)
	for _, l := range r.due.lanes[:min(r.due.Len(), maxLanesAhead)] {
		if l != own {
			sum.add(l.dueBy(finish))
		}
	}
	return sum
}
