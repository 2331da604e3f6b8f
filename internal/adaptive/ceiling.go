package adaptive

import "math"

// After refusals the limit holds for some rounds, twice as many each time that they
// recur, and then rises by small steps for trialRounds.
const shortestHold, longestHold, trialRounds = 2, 32, 3

// A ceiling finds the cap of a provider that does not queue: past a number of
// requests at once it answers 429 or 503, and its pace shows nothing. Such refusals
// fall on the requests sent at the highest loads, and random faults on all alike.
type ceiling struct {
	recent [64]sending
	hold   int // the rounds of the last hold
	left   int // the rounds that remain of it and its trial
}

type sending struct {
	number, load int
	refused      bool
}

// note remembers a request sent at the given load.
func (c *ceiling) note(number, load int) {
	c.recent[number%len(c.recent)] = sending{number: number, load: load}
}

// refuse records a refusal. If that shows a cap under the limit, it returns the cap
// and starts a hold.
func (c *ceiling) refuse(number, limit int) (most int, found bool) {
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
	if lowest > limit {
		return 0, false
	}
	clear(c.recent[:])
	if lowest == 1 {
		// The provider takes nothing. That is an outage, and says nothing of its size.
		c.left = 0
		return 0, false
	}
	if c.left == 0 {
		c.hold = shortestHold
	} else if c.left < trialRounds {
		c.hold = min(2*c.hold, longestHold)
	}
	c.left = c.hold + trialRounds
	return lowest - 1, true
}

// oftenRefused reports whether two in five of the requests at that load or above
// were refused. It asks for less than half, since requests that are sent together
// may arrive in either order.
func (c *ceiling) oftenRefused(load int) bool {
	var all, refused int
	for _, r := range c.recent {
		if r.load < load {
			continue
		}
		all++
		if r.refused {
			refused++
		}
	}
	return refused >= 3 && 5*refused >= 2*all
}

// next counts a round, and returns the highest limit for the next one.
func (c *ceiling) next(limit int) int {
	if c.left == 0 {
		return math.MaxInt
	}
	c.left--
	if c.left >= trialRounds {
		return limit
	}
	return limit + 1 + limit/10
}
