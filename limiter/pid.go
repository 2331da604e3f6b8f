package limiter

import "math"

const (
	// smoothing is the weight of the newest error in the filtered one.
	smoothing = 0.7
	// horizon is how many steps ahead the controller looks for the error to close.
	horizon = 10
	// A zigzag is two moves of the error in a row, in opposite directions and each
	// larger than this.
	zigzag = 0.1
	// Each zigzag halves the P and D terms, down to minTrust, and each other step
	// restores them by the factor recovery.
	minTrust = 0.25
	recovery = 1.01
)

// A pid is a controller whose output lies in [floor, 0]. It works in increments,
// so it has no integral to wind up while the output is at either end.
type pid struct {
	p, i, d, floor float64

	out       float64
	raw, move float64 // the last error, and how far it moved
	e, slope  float64 // the same, filtered
	trust     float64
}

func (c *pid) step(e float64) float64 {
	// Near saturation, latency answers a change in rate ten times as steeply as CPU
	// use does. No fixed gain suits both, and too high a one shows as a zigzag.
	move := e - c.raw
	if move*c.move < 0 && min(math.Abs(move), math.Abs(c.move)) > zigzag {
		c.trust = max(c.trust/2, minTrust)
	} else {
		c.trust = min(c.trust*recovery, 1)
	}
	c.raw = e
	c.move = move

	slope := smoothing * (e - c.e)
	c.e += slope
	change := c.trust * (c.p*slope + c.d*(slope-c.slope))
	// While the error is closing by itself, as when a backlog drains, pushing on
	// would overshoot.
	if c.e*(c.e+horizon*slope) > 0 {
		change += c.i * c.e
	}
	c.slope = slope
	c.out = min(max(c.out+change, c.floor), 0)
	return c.out
}
