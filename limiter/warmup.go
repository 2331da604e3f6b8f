package limiter

import "time"

// coldShare is the part of the rate that a cold key starts with.
const coldShare = 1.0 / 3

func (k *keyed) warm(e *entry, at time.Duration) bool { return at-e.born >= k.warmUp }

// shareAt returns the part of the full rate that e has at the given time.
func (k *keyed) shareAt(e *entry, at time.Duration) float64 {
	if k.warm(e, at) {
		return k.share
	}
	return k.share * (coldShare + (1-coldShare)*float64(at-e.born)/float64(k.warmUp))
}

// expiry returns when to forget a key whose level reaches zero at empty.
// Forgetting is also what makes it cold again.
func (k *keyed) expiry(e *entry, empty time.Duration) time.Duration {
	return max(empty, e.born+k.warmUp) + k.warmUp
}

// retryAfter returns the time until need more permits fit.
func (k *keyed) retryAfter(e *entry, now time.Duration, need int) time.Duration {
	// waitUnder is the wait under the limit that is in force after the given time.
	waitUnder := func(after time.Duration) time.Duration {
		target := scale(k.capacity, k.shareAt(e, now+after)) - need
		if target < 0 && !k.warm(e, now+after) {
			return forever
		}
		return e.until(now, max(target, 0))
	}
	lo := time.Duration(0)
	hi := max(e.born+k.warmUp-now, 0)
	if wait := waitUnder(hi); wait >= hi {
		return wait
	}
	// The limit rises while the level falls: find where they meet.
	for hi-lo > 1 {
		if mid := lo + (hi-lo)/2; waitUnder(mid) <= mid {
			hi = mid
		} else {
			lo = mid
		}
	}
	return hi
}

// scale returns a share of n, and at least one.
func scale(n int, share float64) int {
	if share >= 1 {
		return n
	}
	return max(int(float64(n)*share), 1)
}
