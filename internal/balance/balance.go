// Package balance chooses an endpoint for a request, by the power of two choices
// over a weighted rendezvous hash.
//
// The hash ranks the endpoints for a key. The first is taken unless the second is
// clearly better, by its load times its slowness. With a random key, requests
// spread by weight. With a fixed key they stay in one place, and go to one other
// place while that is busy. An endpoint that drops out moves only its own keys.
//
// An endpoint that is clearly slower than the fastest is a first choice only while it
// is idle, and a second choice only if there is no other.
package balance

import "math"

const (
	// clearly is how many times better the second choice must be.
	clearly = 3
	// idleLoad is added to each load, so that one or two requests decide nothing.
	idleLoad = 2
	// leastRoom keeps the cost of a nearly spent quota finite.
	leastRoom = 0.05
)

// A Candidate is an endpoint that could take the request now.
type Candidate struct {
	ID     uint64  // the Hash of a name that does not change
	Weight float64 // its share of the requests; positive
	Load   int     // the requests in flight there
	// Slowness is in any unit that the candidates share. Zero means unknown.
	Slowness float64
	// Room is the fraction of its quota that is left, or 1 if that is unknown.
	Room float64
}

// Pick returns the index of the candidate for key. There must be at least one.
func Pick(candidates []Candidate, key uint64) int {
	tooSlow := clearly * leastSlowness(candidates)
	slow := func(i int) bool { return candidates[i].Slowness > tooSlow }

	first := best(candidates, key, func(i int) bool { return slow(i) && candidates[i].Load > 0 })
	second := best(candidates, key, func(i int) bool { return i == first || slow(i) })
	if second < 0 {
		second = best(candidates, key, func(i int) bool { return i == first })
	}
	if second >= 0 && costRatio(candidates[first], candidates[second]) > clearly {
		return second
	}
	return first
}

// leastSlowness returns that of the fastest candidate, or infinity if none is known.
func leastSlowness(candidates []Candidate) float64 {
	least := math.Inf(1)
	for _, c := range candidates {
		if c.Slowness > 0 {
			least = min(least, c.Slowness)
		}
	}
	return least
}

// best returns the index with the highest score among those not skipped, or -1.
func best(candidates []Candidate, key uint64, skip func(int) bool) int {
	index := -1
	highest := 0.0
	for i, c := range candidates {
		if skip(i) {
			continue
		}
		// With this score, each candidate is first in proportion to its weight.
		score := -c.Weight / math.Log(uniform(key, c.ID))
		if index < 0 || score > highest {
			index = i
			highest = score
		}
	}
	return index
}

// costRatio returns how many times worse a is than b.
func costRatio(a, b Candidate) float64 {
	unit := min(a.Weight, b.Weight) // so that weights of 100 and 300 mean what 1 and 3 do
	ratio := a.busyness(unit) / b.busyness(unit)
	if a.Slowness > 0 && b.Slowness > 0 {
		ratio *= a.Slowness / b.Slowness
	}
	return ratio
}

func (c Candidate) busyness(unitWeight float64) float64 {
	return (float64(c.Load)*unitWeight/c.Weight + idleLoad) / max(c.Room, leastRoom)
}

// uniform hashes two numbers to one in (0, 1), with the finalizer of SplitMix64.
func uniform(key, id uint64) float64 {
	x := key ^ id
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	x ^= x >> 31
	return (float64(x>>12) + 0.5) / (1 << 52)
}
