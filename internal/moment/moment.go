// Package moment chooses between two times. A zero time is not set, so the other is chosen.
package moment

import "time"

// Earliest returns the earlier of a and b.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// Latest returns the later of a and b.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
