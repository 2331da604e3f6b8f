package limiter

import (
	"math/bits"
	"time"
)

// A FixedWindow admits N permits in each period, counted from the Unix epoch, so
// that minutes and days are those of UTC. Around the edge between two periods it
// can admit 2N in an instant.
type FixedWindow struct{ keyed }

// NewFixedWindow returns a FixedWindow. Errors match [ErrInvalid].
func NewFixedWindow(r Rate, opts ...Option) (*FixedWindow, error) {
	c, err := configure(config{rate: r}, opts)
	if err != nil {
		return nil, err
	}
	l := new(FixedWindow)
	l.init(c, r.N, func() meter { return &counter{Rate: r} })
	return l, nil
}

// A SlidingCounter is a [FixedWindow] that also counts the previous period,
// weighted by how much of it lies within Per of now. There is no double burst at
// the edge, but if the previous period's permits all came at its end, an interval
// of length Per can still hold nearly 2N.
type SlidingCounter struct{ keyed }

// NewSlidingCounter returns a SlidingCounter. Errors match [ErrInvalid].
func NewSlidingCounter(r Rate, opts ...Option) (*SlidingCounter, error) {
	c, err := configure(config{rate: r}, opts)
	if err != nil {
		return nil, err
	}
	l := new(SlidingCounter)
	l.init(c, r.N, func() meter { return &counter{Rate: r, sliding: true} })
	return l, nil
}

// A counter is the meter of both. A receipt is the end of the period charged.
type counter struct {
	Rate
	sliding           bool
	end               time.Duration // of the current period
	current, previous int
}

func (c *counter) level(now time.Duration) int {
	if now >= c.end {
		c.previous = 0
		if c.sliding && now < c.end+c.Per {
			c.previous = c.current
		}
		c.current = 0
		c.end = now - now%c.Per + c.Per
	}
	gone := mulDiv(int64(c.previous), int64(c.Per-(c.end-now)), int64(c.Per))
	return c.current + c.previous - int(gone)
}

func (c *counter) until(now time.Duration, target int) time.Duration {
	// fade is how long before the end of its fading a count is down to keep.
	fade := func(count, keep int) time.Duration {
		return time.Duration(mulDiv(int64(keep), int64(c.Per), int64(count)))
	}
	switch spare := target - c.current; {
	case spare >= c.previous:
		return 0
	case spare >= 0:
		return max(c.end-fade(c.previous, spare)-now, 0)
	case c.sliding:
		return c.end + c.Per - fade(c.current, target) - now
	default:
		return c.end - now
	}
}

func (c *counter) add(_, _ time.Duration, n int) uint64 {
	c.current += n
	return uint64(c.end)
}

func (c *counter) amend(_ time.Duration, receipt uint64, _, delta int) bool {
	switch {
	case receipt == uint64(c.end):
		c.current = max(c.current+delta, 0)
	case c.sliding && receipt == uint64(c.end-c.Per):
		c.previous = max(c.previous+delta, 0)
	default:
		return false
	}
	return true
}

func (c *counter) minWait(now time.Duration, n int) time.Duration {
	later := n - max(c.N-c.current, 0)
	if later <= 0 {
		return c.until(now, c.N-n)
	}
	return c.end - now + periods((later-1)/c.N, c.Per)
}

// mulDiv returns a*b/c, rounded down, for a quotient that fits though the product
// may not.
func mulDiv(a, b, c int64) int64 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	q, _ := bits.Div64(hi, lo, uint64(c))
	return int64(q)
}
