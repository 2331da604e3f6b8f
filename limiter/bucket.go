package limiter

import (
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// A TokenBucket admits a burst at once and then the rate on average. An interval
// of length Per can hold the burst and N more, so it cannot guard a limit that
// someone else counts over a window: use a [SlidingLog] for that.
type TokenBucket struct{ keyed }

// NewTokenBucket returns a TokenBucket whose burst is N unless [WithBurst] says
// otherwise. The burst is the Limit in its decisions, and the largest request.
// Errors match [ErrInvalid].
func NewTokenBucket(r Rate, opts ...Option) (*TokenBucket, error) {
	l := new(TokenBucket)
	if err := l.initBucket(config{rate: r, burst: r.N}, opts); err != nil {
		return nil, err
	}
	return l, nil
}

// A LeakyBucket spaces requests evenly: after admitting n permits, it admits
// nothing for n/N of Per. A request may ask for up to N.
type LeakyBucket struct{ keyed }

// NewLeakyBucket returns a LeakyBucket. Time in which nobody asks is lost, so
// above a few hundred requests a second, where timers are too coarse to ask on
// time, allow some slack: with [WithBurst](b), a request is admitted while fewer
// than b permits have yet to drain. The default is 1. Errors match [ErrInvalid].
func NewLeakyBucket(r Rate, opts ...Option) (*LeakyBucket, error) {
	l := &LeakyBucket{keyed{paced: true}}
	if err := l.initBucket(config{rate: r, burst: 1}, opts); err != nil {
		return nil, err
	}
	return l, nil
}

func (k *keyed) initBucket(defaults config, opts []Option) error {
	c, err := configure(defaults, opts)
	if err != nil {
		return err
	}
	full := rate.Limit(float64(c.rate.N) / c.rate.Per.Seconds())
	k.init(c, c.burst, func() meter {
		return &bucket{tokens: rate.NewLimiter(full, 0), full: full, speed: full, steered: 1, burst: c.burst}
	})
	return nil
}

const (
	// slack is the part of a permit that is put down to rounding.
	slack = 1e-6
	// maxLows bounds a bucket's memory of its past levels.
	maxLows = 8
)

// A bucket is the meter of both. Its level is the debt of a rate.Limiter with a
// burst of zero, which keeps the arithmetic precise however large the limit is.
// A receipt is the charge's stamp.
type bucket struct {
	tokens      *rate.Limiter
	full, speed rate.Limit // the drain at most, and at present
	steered     float64    // the share that the level is scaled to
	burst       int
	lows        []low // rising in both fields
}

// A low bounds the level from below between any earlier charge and the next low.
type low struct {
	stamp time.Duration
	level float64
}

// instant turns a reading of the limiter's clock into what x/time/rate takes.
func instant(now time.Duration) time.Time { return time.Unix(0, int64(now)) }

func (b *bucket) exact(now time.Duration) float64 { return -b.tokens.TokensAt(instant(now)) }

func (b *bucket) level(now time.Duration) int {
	level := math.Ceil(b.exact(now) - slack)
	if level >= math.MaxInt {
		return math.MaxInt
	}
	return int(level)
}

// steer scales the level along with an Adaptive's burst. A bucket that is full
// would otherwise gain or lose that much at once, and every adjustment would act
// twice over.
func (b *bucket) steer(now time.Duration, share float64) {
	if share != b.steered {
		b.move(now, int(math.Round(min(b.exact(now), float64(b.burst)*b.steered)*(share/b.steered-1))))
		b.steered = share
	}
}

// throttle sets the drain to a share of the full rate from now on.
func (b *bucket) throttle(now time.Duration, share float64) {
	if speed := b.full * rate.Limit(share); speed != b.speed {
		b.speed = speed
		b.tokens.SetLimitAt(instant(now), speed)
	}
}

func (b *bucket) until(now time.Duration, target int) time.Duration {
	return drainTime(b.exact(now)-float64(target), b.speed)
}

func drainTime(permits float64, speed rate.Limit) time.Duration {
	if permits <= slack {
		return 0
	}
	// The nearest nanosecond gives round figures; take it unless it is too soon.
	perNano := float64(speed) / float64(time.Second)
	wait := math.Round(permits / perNano)
	if permits-wait*perNano > slack/2 {
		wait++
	}
	return time.Duration(min(wait, float64(forever)))
}

// move raises the level by n. It lowers it for a negative n, which a
// Reservation's Cancel cannot do once the reservation is due.
func (b *bucket) move(now time.Duration, n int) {
	t := instant(now)
	b.tokens.SetBurstAt(t, max(n, 0)) // no reservation may exceed the burst
	b.tokens.ReserveN(t, n)
	b.tokens.SetBurstAt(t, 0)
}

func (b *bucket) add(now, stamp time.Duration, n int) uint64 {
	b.noteLow(low{stamp, b.exact(now)})
	b.move(now, n)
	return uint64(stamp)
}

func (b *bucket) noteLow(l low) {
	for len(b.lows) > 0 && b.lows[len(b.lows)-1].level >= l.level {
		b.lows = b.lows[:len(b.lows)-1]
	}
	if len(b.lows) == maxLows {
		// Joining the closest two, at the lower level, loses the least.
		at := 0
		for i := range maxLows - 1 {
			if b.lows[i+1].level-b.lows[i].level < b.lows[at+1].level-b.lows[at].level {
				at = i
			}
		}
		b.lows[at].stamp = b.lows[at+1].stamp
		b.lows = slices.Delete(b.lows, at+1, at+2)
	}
	b.lows = append(b.lows, l)
}

// amend refunds no more than the lowest level since the charge. The rest of the
// charge has drained already, and to refund it would allow a second burst.
func (b *bucket) amend(now time.Duration, receipt uint64, charged, delta int) bool {
	if delta >= 0 {
		return false
	}
	stamp := time.Duration(receipt)
	lowest := b.exact(now)
	after := slices.IndexFunc(b.lows, func(l low) bool { return l.stamp > stamp })
	if after >= 0 {
		undrained := float64(charged) - max(now-stamp, 0).Seconds()*float64(b.full)
		lowest = min(lowest, max(b.lows[after].level, undrained))
	}
	refund := -delta
	switch {
	case lowest >= float64(refund):
	case lowest == b.exact(now):
		refund = b.level(now) // rounding up only empties the bucket
	default:
		refund = int(lowest + slack)
	}
	b.move(now, -refund)
	if after >= 0 {
		// Without the refunded permits, every level since would have been lower.
		later := b.lows[after:]
		b.lows = b.lows[:after]
		for _, l := range later {
			b.noteLow(low{l.stamp, max(l.level-float64(refund), 0)})
		}
	}
	return true
}

func (b *bucket) minWait(now time.Duration, n int) time.Duration {
	return drainTime(b.exact(now)+float64(n)-float64(b.burst), b.full)
}
