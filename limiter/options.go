package limiter

import (
	"cmp"
	"fmt"
	"time"
)

const (
	defaultMaxKeys = 100_000
	defaultBuckets = 20
)

// An Option configures a limiter. In each, zero means the default. A negative
// value is an error, and so is an option that the algorithm has no use for.
type Option func(*config)

// WithMaxKeys bounds the number of keys in use at once; the default is 100,000.
// A key is in use until its whole limit is free again, and is then forgotten.
// While the limiter is full, new keys are denied: it never drops a key in use to
// make room, since a flood of new keys could then reset anyone's limit.
func WithMaxKeys(n int) Option { return func(c *config) { c.maxKeys = n } }

// WithBurst sets how many permits a [TokenBucket], [LeakyBucket] or [Adaptive]
// admits at once. Their constructors give the defaults.
func WithBurst(n int) Option { return func(c *config) { c.burst = n } }

// WithBuckets sets the number of buckets in a [SlidingWindow]; the default is
// 20. The error is at most half a bucket.
func WithBuckets(n int) Option { return func(c *config) { c.buckets = n } }

// WithWarmUp starts each key at a third of the rate and of the burst, and raises
// both evenly to the full figure over d. A warm key whose whole limit then stays
// free for d is cold again. By default there is no warm-up.
func WithWarmUp(d time.Duration) Option { return func(c *config) { c.warmUp = d } }

type config struct {
	rate                    Rate
	maxKeys, burst, buckets int
	warmUp                  time.Duration
}

// configure applies opts. A zero burst or buckets in defaults says that the
// algorithm has no such setting.
func configure(defaults config, opts []Option) (config, error) {
	c := config{rate: defaults.rate}
	if err := c.rate.Validate(); err != nil {
		return c, err
	}
	for _, o := range opts {
		if o != nil {
			o(&c)
		}
	}
	var problem string
	switch {
	case c.maxKeys < 0:
		problem = "WithMaxKeys must not be negative"
	case c.burst < 0:
		problem = "WithBurst must not be negative"
	case c.buckets < 0:
		problem = "WithBuckets must not be negative"
	case c.warmUp < 0 || c.warmUp > maxPer:
		problem = "WithWarmUp must be between zero and ten years"
	case c.burst != 0 && defaults.burst == 0:
		problem = "WithBurst is for token buckets, leaky buckets and adaptive limiters only"
	case c.buckets != 0 && defaults.buckets == 0:
		problem = "WithBuckets is for NewSlidingWindow only"
	}
	if problem != "" {
		return c, fmt.Errorf("%w: %s", ErrInvalid, problem)
	}
	c.maxKeys = cmp.Or(c.maxKeys, defaultMaxKeys)
	c.burst = cmp.Or(c.burst, defaults.burst)
	c.buckets = cmp.Or(c.buckets, defaults.buckets)
	return c, nil
}
