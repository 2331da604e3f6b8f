package adaptive

import "math"

// Some providers do not queue: past a number of requests at once they answer 429
// or 503, and latency shows nothing. A ceiling finds that number, from refusals
// that fall on the requests sent at the highest loads. Random faults fall on all
// alike. It is guarded by the lock of the slots.
type ceiling struct {
	recent [64]struct {
		number, load int
		refused      bool
	}
	sent int
}

// note remembers a request sent at the given load, and returns its number.
func (c *ceiling) note(load int) int {
	c.sent++
	r := &c.recent[c.sent%len(c.recent)]
	r.number, r.load, r.refused = c.sent, load, false
	return c.sent
}

// refuse records a refusal. If there is now a load from which many recent
// requests were refused, it returns the highest below it, and starts afresh.
func (c *ceiling) refuse(number int) (most int, found bool) {
	r := &c.recent[number%len(c.recent)]
	if r.number != number {
		return 0, false
	}
	r.refused = true
	lowest := math.MaxInt
	for _, from := range c.recent {
		if from.refused && from.load < lowest && c.oftenRefused(from.load) {
			lowest = from.load
		}
	}
	if lowest == math.MaxInt {
		return 0, false
	}
	*c = ceiling{sent: c.sent}
	return lowest - 1, true
}

// oftenRefused asks for less than half, since requests that are sent together may
// arrive in either order.
func (c *ceiling) oftenRefused(load int) bool {
	all, refused := 0, 0
	for _, r := range c.recent {
		if r.load >= load {
			if all++; r.refused {
				refused++
			}
		}
	}
	return refused >= 3 && 5*refused >= 2*all
}
