package limiter_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// A plant turns one second's admissions, as a share of capacity, into a signal.
type plant struct {
	name   string
	target float64
	at     float64 // the use of capacity that gives the target
	swings int     // how often the signal may cross the target on its way
	model  func() func(use float64) float64
}

func cpu(lag float64, delay int) func() func(float64) float64 {
	return func() func(float64) float64 {
		pipe, shown := make([]float64, delay), 0.0
		return func(use float64) float64 {
			pipe = append(pipe, min(use, 1))
			shown += (pipe[0] - shown) / lag
			pipe = pipe[1:]
			return shown
		}
	}
}

// latency is that of an M/M/1 queue, in service times.
func latency(noise float64) func() func(float64) float64 {
	return func() func(float64) float64 {
		random := rand.New(rand.NewPCG(1, 2))
		return func(use float64) float64 { return (1 + noise*(2*random.Float64()-1)) / (1 - min(use, 0.98)) }
	}
}

// backlog is a queue's mean depth in seconds of work. It can only be worked off by
// running below capacity for a while, which may take it once past the target.
func backlog(noise float64) func() func(float64) float64 {
	return func() func(float64) float64 {
		depth, random := 0.0, rand.New(rand.NewPCG(1, 2))
		return func(use float64) float64 {
			before := depth
			depth = min(max(depth+use-1, 0), 10)
			return (1 + noise*(2*random.Float64()-1)) * (before + depth) / 2
		}
	}
}

var plants = []plant{
	{"CPU", 0.6, 0.6, 0, cpu(1, 0)},
	{"CPU averaged over 4 s", 0.6, 0.6, 0, cpu(4, 0)},
	{"CPU reported 2 s late", 0.6, 0.6, 0, cpu(2, 2)},
	{"latency at 50% use", 2, 0.5, 0, latency(0)},
	{"latency at 80% use", 5, 0.8, 0, latency(0)},
	// Here 1% of rate is 10% of latency, so a few permits too many count as a swing.
	{"latency at 90% use", 10, 0.9, 2, latency(0)},
	{"latency with 5% noise", 2, 0.5, 0, latency(0.05)},
	{"queue depth", 1, 1, 1, backlog(0)},
	{"queue depth of 2 s", 2, 1, 1, backlog(0)},
	{"queue depth with 5% noise", 1, 1, 1, backlog(0.05)},
}

// Demand is always above the limit. Capacity halves, and later doubles.
func TestAdaptiveSettlesAfterAStep(t *testing.T) {
	const seconds = 120
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, err := limiter.NewAdaptive(limiter.PerSecond(1000), limiter.AdaptiveOptions{Target: p.target})
				if err != nil {
					t.Fatal(err)
				}
				signal := p.model()
				for step, capacity := range []float64{800, 400, 800} {
					var rates, sides []float64
					for range seconds {
						admitted := 0
						for range 10 {
							time.Sleep(100 * time.Millisecond)
							admitted += drain(t, l)
						}
						s := signal(float64(admitted) / capacity)
						l.Observe(s)
						rates = append(rates, float64(l.Rate().N)/(capacity*p.at))
						if off := s/p.target - 1; math.Abs(off) > 0.1 {
							sides = append(sides, math.Copysign(1, off))
						}
					}
					if step == 0 {
						continue
					}
					settled := seconds
					for settled > 0 && math.Abs(rates[settled-1]-1) <= 0.05 {
						settled--
					}
					swings := max(len(slices.Compact(sides))-1, 0)
					t.Logf("capacity %v: within 5%% after %d s, %d swings, rate from %.2f to %.2f of the final one",
						capacity, settled, swings, slices.Min(rates), slices.Max(rates))
					if settled > 60 || swings > p.swings {
						t.Errorf("rates: %.2f", rates)
					}
				}
			})
		})
	}
}

func TestAdaptiveStaysInRangeAndDoesNotWindUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := limiter.NewAdaptive(limiter.PerSecond(1000), limiter.AdaptiveOptions{Target: 1, Min: 50})
		if err != nil {
			t.Fatal(err)
		}
		feed := func(signal float64, seconds int) int {
			for range seconds {
				time.Sleep(time.Second)
				l.Observe(signal)
			}
			return l.Rate().N
		}
		if got := feed(-3, 1000); got != 1000 {
			t.Errorf("idle: %d", got)
		}
		if got := feed(math.NaN(), 5); got != 1000 {
			t.Errorf("after NaN: %d", got)
		}
		if got := feed(5, 2); got > 700 {
			t.Errorf("2 s into an overload: %d", got)
		}
		if got := feed(math.MaxFloat64, 1000); got != 50 {
			t.Errorf("overloaded: %d", got)
		}
		if first, second := allow(t, l, "", 200), allow(t, l, "", 200); !first.Allowed || second.RetryAfter.Round(time.Millisecond) != 4*time.Second {
			t.Errorf("requests above the shrunken burst: %+v, then %+v", first, second)
		}
		if got := feed(0, 2); got < 70 {
			t.Errorf("2 s after the overload: %d", got)
		}
	})
}

func TestAdaptiveBadSettings(t *testing.T) {
	for _, o := range []limiter.AdaptiveOptions{
		{}, {Target: math.NaN()}, {Target: 1, Min: 11}, {Target: 1, Interval: -1}, {Target: 1, P: -2}, {Target: 1, D: math.Inf(1)},
	} {
		if _, err := limiter.NewAdaptive(limiter.PerSecond(10), o); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("%+v: %v", o, err)
		}
	}
}
