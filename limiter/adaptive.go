package limiter

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// AdaptiveOptions configures an [Adaptive]. Only Target is required.
type AdaptiveOptions struct {
	// Target is the value to hold the signal at. The signal must rise with the
	// rate, as latency, CPU use and queue depth do. For a queue, choose what is
	// served in a half to two Intervals.
	Target float64
	// Min is the least N to steer down to. The default is a hundredth of the rate.
	Min int
	// Interval is the time between adjustments; the default is a second. The signal
	// should show most of an adjustment's effect within three Intervals.
	Interval time.Duration
	// P, I and D are the controller's gains, per Interval; the defaults are 0.4,
	// 0.1 and 0.02, and -1 turns a term off. They act on the logarithm of the rate
	// and on the signal's relative distance from Target, so they have no unit. P
	// and D are cut to as little as a quarter while the signal zigzags.
	P, I, D float64
}

// An Adaptive is a [TokenBucket] whose rate a PID controller steers, to hold a
// signal of load at a target. There is one controller, and each key gets the rate
// that it sets.
type Adaptive struct {
	keyed
	target   float64
	interval time.Duration

	// Under keyed.mu.
	pid     pid
	next    time.Duration // of the next adjustment
	sum     float64
	samples float64
}

// NewAdaptive returns an Adaptive that starts at r and never exceeds it. Under
// heavy overload the rate halves about every seven Intervals, so keep r within a
// few times what the service can carry.
//
// The burst, which shrinks with the rate, is one Interval's permits unless
// [WithBurst] says otherwise; it is also the largest request. Errors match
// [ErrInvalid].
func NewAdaptive(r Rate, o AdaptiveOptions, opts ...Option) (*Adaptive, error) {
	if err := cmp.Or(r.Validate(), o.validate(r)); err != nil {
		return nil, err
	}
	a := &Adaptive{target: o.Target, interval: cmp.Or(o.Interval, time.Second)}
	if err := a.initBucket(config{rate: r, burst: scale(r.N, float64(a.interval)/float64(r.Per))}, opts); err != nil {
		return nil, err
	}
	gain := func(set, otherwise float64) float64 { return max(cmp.Or(set, otherwise), 0) }
	a.pid = pid{
		p: gain(o.P, 0.4), i: gain(o.I, 0.1), d: gain(o.D, 0.02), trust: 1,
		floor: math.Log(cmp.Or(float64(o.Min)/float64(r.N), 0.01)),
	}
	a.next = a.now() + a.interval
	return a, nil
}

func (o AdaptiveOptions) validate(r Rate) error {
	bad := func(gain float64) bool { return gain != -1 && !(gain >= 0 && gain <= math.MaxFloat32) }
	var problem string
	switch {
	case !(o.Target > 0 && o.Target <= math.MaxFloat64):
		problem = "Target must be a positive number"
	case o.Min < 0 || o.Min > r.N:
		problem = "Min must be between zero and Rate.N"
	case o.Interval < 0 || o.Interval > maxPer:
		problem = "Interval must be between zero and ten years"
	case bad(o.P) || bad(o.I) || bad(o.D):
		problem = "P, I and D must each be positive, zero for the default or -1 for off"
	default:
		return nil
	}
	return fmt.Errorf("%w: AdaptiveOptions.%s", ErrInvalid, problem)
}

// Observe reports the signal. Call it after each request or from a ticker: once
// an Interval, the mean of the reports since the last adjustment makes the next
// one. Without reports the rate stays as it is. A negative value counts as zero,
// and one that is not finite is ignored.
func (a *Adaptive) Observe(signal float64) {
	if math.IsNaN(signal) || math.IsInf(signal, 0) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sum += max(signal, 0)
	a.samples++
	now := a.now()
	if now < a.next {
		return
	}
	// Adjustments keep to a grid, so that a ticker's jitter does not skip any.
	a.next = now + a.interval - (now-a.next)%a.interval
	load := a.sum / a.samples / a.target
	a.sum = 0
	a.samples = 0

	// The error lies in [-1, 1], so that one wild reading has a bounded effect.
	e := 1 - load
	if load > 1 {
		e = 1/load - 1
	}
	a.share = math.Exp(a.pid.step(e))
}

// Rate returns the rate now in force, with N rounded down but at least one.
func (a *Adaptive) Rate() Rate {
	a.mu.Lock()
	defer a.mu.Unlock()
	return Rate{N: scale(a.rate.N, a.share+1e-12), Per: a.rate.Per} // exp(log(x)) may fall just short of x
}
