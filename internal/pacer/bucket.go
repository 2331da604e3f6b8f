package pacer

import (
	"math"
	"time"
)

// A bucket finds out whether a quota refills steadily, and how fast.
type bucket struct {
	steady       bool
	ratio        float64 // nanoseconds of reset for each missing unit
	fewest, most int64   // the range of missing units over which that has held
	perUnit      float64 // its highest value there, since what remains is rounded down
}

// observe notes a reading. certain says that the provider is known to use a bucket.
func (b *bucket) observe(reset time.Duration, missing int64, certain bool) {
	if missing > 0 {
		ratio := float64(reset) / float64(missing)
		if certain || math.Abs(ratio-b.ratio) > b.ratio/10 {
			*b = bucket{ratio: ratio, fewest: missing}
		}
		b.perUnit = max(b.perUnit, ratio)
		b.fewest = min(b.fewest, missing)
		b.most = max(b.most, missing)
	}
	b.steady = b.most > 0 && (certain || b.most >= 2*b.fewest)
}
