package limiter

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"
)

// forever stands for any longer wait, and can be added to a time without
// overflow.
const forever = 10 * maxPer

// A meter is one key's state under one algorithm. Its level is the number of
// permits that count against the limit; left alone, it only falls, and at zero the
// meter is as good as new. Times are readings of the limiter's clock, and never go
// back.
type meter interface {
	// level brings the meter up to now. It is called before the other methods.
	level(now time.Duration) int
	// until returns the time until the level is at most target.
	until(now time.Duration, target int) time.Duration
	// add charges n permits and returns a receipt. The stamp is now, raised as far
	// as it takes to be unique.
	add(now, stamp time.Duration, n int) uint64
	// amend changes the charge behind a receipt by delta. If it returns false, it
	// had no place for the change.
	amend(now time.Duration, receipt uint64, charged, delta int) bool
	// minWait implements [Forecaster] for a limiter at its full rate.
	minWait(now time.Duration, n int) time.Duration
}

// keyed is what the algorithms share: the keys, the clock, warm-up, and the rule
// that a request is admitted if it fits on top of the level.
type keyed struct {
	config
	capacity int  // the highest level that admissions may reach
	paced    bool // a request of any size up to N needs room for one permit only
	newMeter func() meter

	mu    sync.Mutex
	epoch time.Time
	stamp time.Duration
	share float64 // of the rate that is in force; Adaptive moves it
	keys  table
}

func (k *keyed) init(c config, capacity int, newMeter func() meter) {
	k.config = c
	k.capacity = capacity
	k.newMeter = newMeter
	k.share = 1
	// Fixed windows start on the clock's own minutes and hours, as providers' do.
	now := time.Now()
	k.epoch = now.Add(-time.Duration(now.UnixNano()) % c.rate.Per)
	k.keys.init()
}

// now is read under the lock, so that no meter sees time go back: x/time/rate
// would credit the same interval twice.
func (k *keyed) now() time.Duration { return time.Since(k.epoch) }

// largest returns the size of the largest request that can ever be admitted.
func (k *keyed) largest() int {
	if k.paced {
		return max(k.rate.N, k.capacity)
	}
	return k.capacity
}

// Allow charges the request's permits to its key if they fit. It does not block
// and ignores the context. Errors match [ErrTooLarge] or [ErrInvalid].
func (k *keyed) Allow(_ context.Context, r Request) (Decision, error) {
	n, err := r.permits()
	if err != nil {
		return Decision{}, err
	}
	limit := k.largest()
	if n > limit {
		return Decision{Limit: limit}, fmt.Errorf("%w: it asks for %d permits and the limit is %d", ErrTooLarge, n, limit)
	}
	id := k.keys.id(r.Key)

	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	e := k.keys.open(id, now, k.maxKeys, k.newMeter)
	if e == nil {
		wait := k.keys.first().expires - now
		return Decision{Limit: limit, RetryAfter: wait, ResetAfter: wait}, nil
	}
	share := k.shareAt(e, now)
	if b, ok := e.meter.(*bucket); ok {
		b.steer(now, k.share)
		b.throttle(now, share)
	}
	level := e.level(now)
	need := n
	if k.paced {
		need = 1
	}
	d := Decision{Limit: scale(limit, share)}
	room := scale(k.capacity, share)
	// A warm key at rest takes any request, or a rate that has been steered down
	// would shut the large ones out.
	if need <= room-level || (level == 0 && k.warm(e, now)) {
		d.Allowed = true
		d.Receipt = e.add(now, k.nextStamp(now), n)
		level += min(n, math.MaxInt-level)
	} else {
		// A huge bucket's level is rounded, and may seem to need no wait.
		d.RetryAfter = max(k.retryAfter(e, now, need), 1)
	}
	d.Remaining = max(room-level, 0)
	d.ResetAfter = e.until(now, 0)
	k.keys.expireAt(e, k.expiry(e, now+d.ResetAfter))
	return d, nil
}

// Settle replaces the charge that d recorded for r by used; see [Settler]. It
// does not block and ignores the context. Errors match [ErrInvalid].
func (k *keyed) Settle(_ context.Context, r Request, d Decision, used int) error {
	n, err := r.permits()
	if err != nil {
		return err
	}
	if used < 0 {
		return fmt.Errorf("%w: used is %d; zero is a full refund", ErrInvalid, used)
	}
	if !d.Allowed || used == n {
		return nil
	}
	id := k.keys.id(r.Key)

	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	e := k.keys.find(id, now)
	if e == nil && used > n {
		e = k.keys.open(id, now, k.maxKeys, k.newMeter)
	}
	if e == nil {
		return nil
	}
	// Half the range leaves room for what a meter holds beyond its level.
	delta := min(used-n, max(math.MaxInt/2-e.level(now), 0))
	if !e.amend(now, d.Receipt, n, delta) && delta > 0 {
		e.add(now, k.nextStamp(now), delta)
	}
	k.keys.expireAt(e, k.expiry(e, now+e.until(now, 0)))
	return nil
}

// MinWait returns a lower bound on the time that it takes to admit n permits for
// key; see [Forecaster].
func (k *keyed) MinWait(key string, n int) time.Duration {
	if n <= 0 {
		return 0
	}
	id := k.keys.id(key)

	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	e := k.keys.find(id, now)
	if e == nil {
		e = &entry{meter: k.newMeter()}
	}
	e.level(now)
	return e.minWait(now, n)
}

// Keys returns the number of keys in use, to compare with [WithMaxKeys].
func (k *keyed) Keys() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys.sweep(k.now(), math.MaxInt)
	return k.keys.len()
}

func (k *keyed) nextStamp(now time.Duration) time.Duration {
	k.stamp = max(now, k.stamp+1)
	return k.stamp
}

// periods returns n times per, or forever if that is less.
func periods(n int, per time.Duration) time.Duration {
	if time.Duration(n) > forever/per {
		return forever
	}
	return time.Duration(n) * per
}
