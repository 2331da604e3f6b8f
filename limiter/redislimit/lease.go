package redislimit

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

const (
	// busyGap is how soon a key must need Redis again to be given a block.
	busyGap = time.Second
	// denialLife is how long a denial is repeated without asking Redis, where
	// another process's refund may have made room.
	denialLife = 100 * time.Millisecond
)

// lease decides from the permits in hand, and fetches a block when they run out.
// Other callers wait for that block rather than each make a trip.
func (l *Limiter) lease(ctx context.Context, key string, permits int) (limiter.Decision, error) {
	for start := time.Now(); ; {
		l.notes.mu.Lock()
		n := l.notes.open(key)
		now := time.Now()
		if now.Sub(n.lease.at) >= l.rate.Per {
			n.held = 0 // Redis no longer counts them
		}
		if d, ok := n.decide(now, permits); ok {
			l.notes.mu.Unlock()
			return d, nil
		}
		fetching := n.fetching
		if fetching == nil {
			// What is in hand goes towards this request, and is nobody else's meanwhile.
			inHand := n.held
			most := permits
			if now.Sub(n.lease.at) < busyGap {
				most = l.block
			}
			n.held = 0
			n.fetching = make(chan struct{})
			l.notes.mu.Unlock()
			d, granted, err := l.take(ctx, key, permits-inHand, most-inHand)
			return l.notes.finishFetch(n, answer{d, now}, inHand+granted, permits), err
		}
		l.notes.mu.Unlock()

		if now.Sub(start) >= l.link.options.Timeout {
			// Blocks are going to others as fast as they come.
			d, _, err := l.take(ctx, key, permits, permits)
			return d, err
		}
		select {
		case <-fetching:
		case <-ctx.Done():
			return limiter.Decision{}, ctx.Err()
		}
	}
}

// decide answers from memory if it can.
func (n *note) decide(now time.Time, permits int) (limiter.Decision, bool) {
	if permits <= n.held {
		return n.handOut(now, permits), true
	}
	if n.denied == permits-n.held && now.Sub(n.denial.at) < min(n.denial.RetryAfter, denialLife) {
		d := n.denial.asOf(now)
		d.Remaining += n.held
		return d, true
	}
	return limiter.Decision{}, false
}

func (n *note) handOut(now time.Time, permits int) limiter.Decision {
	n.held -= permits
	d := n.lease.asOf(now)
	d.Remaining += n.held
	d.Receipt |= fromLease
	return d
}

// finishFetch puts gained permits in hand and decides the request that fetched them.
func (ns *notes) finishFetch(n *note, a answer, gained, permits int) limiter.Decision {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	close(n.fetching)
	n.fetching = nil
	n.held += gained
	if !a.Allowed {
		a.Remaining += n.held
		return a.Decision
	}
	n.lease = a
	n.denial = answer{}
	n.denied = 0
	return n.handOut(a.at, permits)
}

// amendLease settles in memory a request from the block in hand, if that covers it.
func (ns *notes) amendLease(key string, stamp uint64, delta int, per time.Duration) bool {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	n := ns.find(key)
	if n == nil || n.fetching != nil || n.lease.Receipt != stamp || delta > n.held || time.Since(n.lease.at) >= per {
		return false
	}
	n.held -= delta
	return true
}
