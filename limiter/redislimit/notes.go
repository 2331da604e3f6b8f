package redislimit

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// maxNotes bounds the keys that a process remembers. Losing a note never admits
// more: it costs a trip to Redis, or the rest of a lease.
const maxNotes = 10_000

var seed = maphash.MakeSeed()

// notes are what a process remembers of Redis's answers, by the hash of each key.
type notes struct {
	mu    sync.Mutex
	byKey map[uint64]*note
}

type note struct {
	denial answer
	denied int // the permits that it refused; zero if there is none

	lease    answer
	held     int           // leased permits that have not been handed out
	fetching chan struct{} // set while one caller asks for the next block
}

// An answer is a decision and the time when it was asked for.
type answer struct {
	limiter.Decision
	at time.Time
}

// asOf returns the decision with its waits counted from now.
func (a answer) asOf(now time.Time) limiter.Decision {
	d := a.Decision
	age := now.Sub(a.at)
	d.RetryAfter = max(d.RetryAfter-age, 0)
	d.ResetAfter = max(d.ResetAfter-age, 0)
	return d
}

// find returns the key's note or nil. Like open, it needs the lock.
func (ns *notes) find(key string) *note { return ns.byKey[maphash.String(seed, key)] }

func (ns *notes) open(key string) *note {
	if n := ns.find(key); n != nil {
		return n
	}
	if ns.byKey == nil {
		ns.byKey = map[uint64]*note{}
	}
	if len(ns.byKey) >= maxNotes {
		for id := range ns.byKey {
			delete(ns.byKey, id)
			break
		}
	}
	n := new(note)
	ns.byKey[maphash.String(seed, key)] = n
	return n
}

func (ns *notes) deny(key string, permits int, at time.Time, d limiter.Decision) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	n := ns.open(key)
	n.denial = answer{d, at}
	n.denied = permits
}

func (ns *notes) forgetDenial(key string) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if n := ns.find(key); n != nil {
		n.denial = answer{}
		n.denied = 0
	}
}

// outlook returns the leased permits in hand, and how long it is at least until
// Redis has the permits that it last denied.
func (ns *notes) outlook(key string) (held, denied int, wait time.Duration) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	n := ns.find(key)
	if n == nil {
		return 0, 0, 0
	}
	return n.held, n.denied, n.denial.asOf(time.Now()).RetryAfter
}
