package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// Every option is tried at these values, in every combination with the others.
var (
	edgeCounts    = []int{math.MinInt, -2, -1, 0, 1, 3, math.MaxInt}
	edgeDurations = []time.Duration{math.MinInt64, -1, 0, 1, time.Second, math.MaxInt64}
	edgeRates     = []limiter.Rate{
		{N: 1, Per: 1}, {N: 5, Per: time.Second}, {N: math.MaxInt, Per: 1},
		{N: 1, Per: 10 * 365 * 24 * time.Hour}, {N: math.MaxInt, Per: 10 * 365 * 24 * time.Hour},
	}
)

// exercise checks that a new limiter admits a first permit, and that it keeps to
// the meaning of a decision whatever is asked after that.
func exercise(t *testing.T, settings string, l subject, err error) {
	t.Helper()
	if err != nil {
		if !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("%s: %v", settings, err)
		}
		return
	}
	first := allow(t, l, "", 1)
	if !first.Allowed {
		t.Errorf("%s: the first permit was denied: %+v", settings, first)
	}
	for _, r := range []limiter.Request{{N: first.Limit}, {}, {Key: "other"}, {N: first.Limit}, {}} {
		d, err := l.Allow(t.Context(), r)
		err = errors.Join(err, l.Settle(t.Context(), r, d, math.MaxInt))
		sane := d.Remaining >= 0 && d.ResetAfter >= 0 && d.Allowed == (d.RetryAfter == 0) && d.RetryAfter >= 0
		if least := l.MinWait(r.Key, math.MaxInt); err != nil || !sane || least < 0 {
			t.Errorf("%s: %+v got %+v, %v and a MinWait of %v", settings, r, d, err, least)
			return
		}
	}
}

func TestAnyOptionsWorkOrAreRefused(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		sizes := map[string]func(int) limiter.Option{"burst": limiter.WithBurst, "buckets": limiter.WithBuckets, "keys": limiter.WithMaxKeys}
		for _, r := range edgeRates {
			for name, size := range sizes {
				for _, n := range edgeCounts {
					for _, warmUp := range edgeDurations {
						l, err := a.build(r, size(n), limiter.WithWarmUp(warmUp))
						exercise(t, fmt.Sprintf("%v, %s %d, warm-up %v", r, name, n, warmUp), l, err)
					}
				}
			}
		}
	})
}

func TestAnyAdaptiveOptionsWorkOrAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, r := range edgeRates {
			for _, least := range edgeCounts {
				for _, interval := range edgeDurations {
					for _, x := range []float64{math.NaN(), -1, math.SmallestNonzeroFloat64, 1, math.MaxFloat32, math.Inf(1)} {
						o := limiter.AdaptiveOptions{Target: math.Abs(x), Min: least, Interval: interval, P: x, I: x, D: x}
						l, err := limiter.NewAdaptive(r, o)
						if err == nil {
							for _, signal := range []float64{math.MaxFloat64, math.MaxFloat64, 0, math.MaxFloat64} {
								time.Sleep(time.Second)
								l.Observe(signal)
							}
						}
						exercise(t, fmt.Sprintf("%v, %+v", r, o), l, err)
					}
				}
			}
		}
	})
}

func TestAnyQueueOptionsWorkOrAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, size := range edgeCounts {
			for _, total := range edgeCounts {
				for _, maxWait := range edgeDurations {
					o := limiter.QueueOptions{Size: size, Total: total, MaxWait: maxWait}
					want := []error{nil, nil}
					switch {
					case size < -1 || total < -1 || maxWait < -1:
						want = []error{limiter.ErrInvalid, limiter.ErrInvalid}
					case size == -1 || total == -1:
						want[1] = limiter.ErrQueueFull
					case maxWait == 1:
						want[1] = context.DeadlineExceeded
					}
					q := limiter.NewQueue(slidingLog.must(t, limiter.PerSecond(1)), o)
					for i := range want {
						if _, err := q.Wait(t.Context(), limiter.Request{}); !errors.Is(err, want[i]) {
							t.Errorf("%+v: request %d got %v, want %v", o, i, err, want[i])
						}
					}
				}
			}
		}
	})
}
