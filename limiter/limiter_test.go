package limiter_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/limiter"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type subject interface {
	limiter.Settler
	limiter.Forecaster
	Keys() int
}

type algorithm struct {
	name  string
	build func(limiter.Rate, ...limiter.Option) (subject, error)
}

func named[L subject](name string, build func(limiter.Rate, ...limiter.Option) (L, error)) algorithm {
	return algorithm{name, func(r limiter.Rate, opts ...limiter.Option) (subject, error) { return build(r, opts...) }}
}

var (
	slidingLog     = named("SlidingLog", limiter.NewSlidingLog)
	slidingWindow  = named("SlidingWindow", limiter.NewSlidingWindow)
	slidingCounter = named("SlidingCounter", limiter.NewSlidingCounter)
	fixedWindow    = named("FixedWindow", limiter.NewFixedWindow)
	tokenBucket    = named("TokenBucket", limiter.NewTokenBucket)
	leakyBucket    = named("LeakyBucket", limiter.NewLeakyBucket)
	algorithms     = []algorithm{slidingLog, slidingWindow, slidingCounter, fixedWindow, tokenBucket, leakyBucket}
	unpaced        = algorithms[:5]
)

// reporter is what testing and rapid have in common.
type reporter interface {
	Helper()
	Fatalf(string, ...any)
}

func (a algorithm) must(t reporter, r limiter.Rate, opts ...limiter.Option) subject {
	t.Helper()
	l, err := a.build(r, opts...)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return l
}

// each runs f in virtual time for each algorithm.
func each(t *testing.T, as []algorithm, f func(*testing.T, algorithm)) {
	t.Helper()
	for _, a := range as {
		t.Run(a.name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { f(t, a) }) })
	}
}

func allow(t reporter, l limiter.Limiter, key string, n int) limiter.Decision {
	t.Helper()
	d, err := l.Allow(context.Background(), limiter.Request{Key: key, N: n})
	if err != nil {
		t.Fatalf("Allow(%d): %v", n, err)
	}
	return d
}

func settle(t reporter, l limiter.Settler, n int, d limiter.Decision, used int) {
	t.Helper()
	if err := l.Settle(context.Background(), limiter.Request{N: n}, d, used); err != nil {
		t.Fatalf("Settle(%d, %d): %v", n, used, err)
	}
}

// drain takes single permits until one is denied, and returns how many it got.
func drain(t reporter, l limiter.Limiter) int {
	t.Helper()
	n := 0
	for allow(t, l, "", 1).Allowed {
		n++
	}
	return n
}

func TestDecisions(t *testing.T) {
	const ms = time.Millisecond
	// 10 a second. Six are taken at 0; five more are asked for at 50 ms.
	want := map[string][2]limiter.Decision{
		"SlidingLog":     {{Remaining: 4, ResetAfter: 1000 * ms}, {Remaining: 4, RetryAfter: 950 * ms, ResetAfter: 950 * ms}},
		"SlidingWindow":  {{Remaining: 4, ResetAfter: 1000 * ms}, {Remaining: 4, RetryAfter: 950 * ms, ResetAfter: 950 * ms}},
		"FixedWindow":    {{Remaining: 4, ResetAfter: 1000 * ms}, {Remaining: 4, RetryAfter: 950 * ms, ResetAfter: 950 * ms}},
		"SlidingCounter": {{Remaining: 4, ResetAfter: 2000 * ms}, {Remaining: 4, RetryAfter: 950*ms + time.Second/6 + 1, ResetAfter: 1950 * ms}},
		"TokenBucket":    {{Remaining: 4, ResetAfter: 600 * ms}, {Remaining: 4, RetryAfter: 50 * ms, ResetAfter: 550 * ms}},
		"LeakyBucket":    {{ResetAfter: 600 * ms}, {RetryAfter: 550 * ms, ResetAfter: 550 * ms}},
	}
	each(t, algorithms, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(10))
		for i, w := range want[a.name] {
			got := allow(t, l, "", 6-i)
			w.Allowed, w.Limit, w.Receipt = i == 0, 10, got.Receipt
			if got != w {
				t.Errorf("decision %d = %+v, want %+v", i, got, w)
			}
			time.Sleep(50 * ms)
		}
		if !allow(t, l, "another key", 10).Allowed {
			t.Error("one key's use counted against another")
		}
	})
}

func TestBadRequestsChargeNothing(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(10))
		if _, err := l.Allow(t.Context(), limiter.Request{N: 11}); !errors.Is(err, limiter.ErrTooLarge) {
			t.Errorf("11 of 10: %v", err)
		}
		d := allow(t, l, "", 10)
		// x/time/rate mints tokens for a negative n.
		if _, err := l.Allow(t.Context(), limiter.Request{N: -5}); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("negative N: %v", err)
		}
		if err := l.Settle(t.Context(), limiter.Request{N: 10}, d, -5); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("negative used: %v", err)
		}
		if !d.Allowed || allow(t, l, "", 0).Allowed {
			t.Error("a bad request changed the count")
		}
	})
}

func TestBadSettings(t *testing.T) {
	good := limiter.PerSecond(1)
	for _, c := range []struct {
		a      algorithm
		rate   limiter.Rate
		option limiter.Option
		names  string
	}{
		{slidingLog, limiter.Rate{}, nil, "Rate.N"},
		{slidingCounter, limiter.PerMinute(-1), nil, "Rate.N"},
		{leakyBucket, limiter.Rate{N: 1}, nil, "Rate.Per"},
		{fixedWindow, limiter.Rate{N: 1, Per: math.MaxInt64}, nil, "ten years"},
		{slidingLog, good, limiter.WithBurst(5), "WithBurst"},
		{slidingLog, good, limiter.WithBuckets(5), "WithBuckets"},
		{slidingLog, good, limiter.WithMaxKeys(-1), "WithMaxKeys"},
		{slidingLog, good, limiter.WithWarmUp(-time.Second), "WithWarmUp"},
		{slidingWindow, good, limiter.WithBuckets(-2), "WithBuckets"},
		{tokenBucket, good, limiter.WithBurst(-2), "WithBurst"},
	} {
		if _, err := c.a.build(c.rate, c.option); !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), c.names) {
			t.Errorf("%s(%v): %v, want an error that names %s", c.a.name, c.rate, err, c.names)
		}
	}
}

func TestExtremeRates(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		for _, r := range []limiter.Rate{limiter.PerSecond(math.MaxInt), {N: 1, Per: 87600 * time.Hour}, {N: 1, Per: 1}} {
			l := a.must(t, r)
			first := allow(t, l, "", r.N)
			second := allow(t, l, "", r.N)
			least := r.Per
			if a.name == fixedWindow.name {
				least -= time.Duration(time.Now().UnixNano()) % r.Per
			}
			if !first.Allowed || second.Allowed || second.RetryAfter < least || second.RetryAfter > 2*r.Per+1 {
				t.Errorf("%v: %+v, then %+v", r, first, second)
			}
			if wait := l.MinWait("", math.MaxInt); wait < r.Per/2 {
				t.Errorf("%v: MinWait = %v", r, wait)
			}
		}
	})
}

func TestFixedWindowsFollowTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(45 * time.Second)
		l := fixedWindow.must(t, limiter.PerMinute(1))
		if d := allow(t, l, "", 1); d.ResetAfter != 15*time.Second {
			t.Errorf("at 45 s past the minute, ResetAfter = %v", d.ResetAfter)
		}
	})
}

func TestBursts(t *testing.T) {
	each(t, []algorithm{tokenBucket, leakyBucket}, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(100), limiter.WithBurst(7))
		if got := drain(t, l); got != 7 {
			t.Errorf("a burst of %d, want 7", got)
		}
	})
}

func TestConcurrentCallersGetExactlyTheLimit(t *testing.T) {
	each(t, unpaced, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerMinute(500))
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				for range 100 {
					if d, _ := l.Allow(t.Context(), limiter.Request{}); d.Allowed {
						admitted.Add(1)
					}
				}
			})
		}
		wg.Wait()
		if got := admitted.Load(); got != 500 {
			t.Errorf("admitted %d of 500", got)
		}
	})
}

// x/time/rate credits an interval twice if it is handed times out of order, as
// happens when callers read the clock before they take the lock. This needs the
// real clock, and a slow machine only loosens the bound.
func TestRacingCallersMintNoTokens(t *testing.T) {
	const perSecond, burst = 20_000, 10
	start := time.Now()
	l := tokenBucket.must(t, limiter.PerSecond(perSecond), limiter.WithBurst(burst))
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			for range 5000 {
				if d, _ := l.Allow(t.Context(), limiter.Request{}); d.Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if got, most := float64(admitted.Load()), burst+perSecond*time.Since(start).Seconds(); got > most {
		t.Errorf("admitted %v, want at most %v", got, most)
	}
}

func TestIdleKeysExpire(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(5))
		for i := range 100 {
			allow(t, l, strconv.Itoa(i), 5)
		}
		if got := l.Keys(); got != 100 {
			t.Errorf("%d keys in use, want 100", got)
		}
		time.Sleep(2 * time.Second)
		if got := l.Keys(); got != 0 {
			t.Errorf("%d keys in use after two periods", got)
		}
	})
}

// Entries pass from one key to the next.
func TestANewKeyInheritsNothing(t *testing.T) {
	each(t, unpaced, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(90), limiter.WithMaxKeys(1), limiter.WithWarmUp(time.Second))
		for range 5 {
			allow(t, l, "old", 30)
			time.Sleep(700 * time.Millisecond)
		}
		time.Sleep(4 * time.Second)
		if got := drain(t, l); got != 30 {
			t.Errorf("a cold key got %d of 90, want a third", got)
		}
	})
}

func TestFloodOfKeysResetsNobody(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerMinute(5), limiter.WithMaxKeys(50))
		allow(t, l, "live", 5)
		var last limiter.Decision
		for i := range 1000 {
			if last = allow(t, l, strconv.Itoa(i), 1); last.Allowed != (i < 49) {
				t.Fatalf("new key %d: %+v", i, last)
			}
		}
		if l.Keys() != 50 || allow(t, l, "live", 1).Allowed {
			t.Errorf("the flood left %d keys, or reset the live one", l.Keys())
		}
		time.Sleep(last.RetryAfter - 1)
		early := allow(t, l, "new", 1)
		time.Sleep(time.Nanosecond)
		if early.Allowed || !allow(t, l, "new", 1).Allowed {
			t.Errorf("a full limiter's RetryAfter of %v was not exact", last.RetryAfter)
		}
	})
}

func TestDecisionsDoNotAllocate(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(100))
		// AllocsPerRun rounds down, so a run is a whole period and then a rest, in
		// which the key is forgotten.
		second := func() {
			for range 200 {
				_, _ = l.Allow(context.Background(), limiter.Request{Key: "k", N: 3})
				time.Sleep(7 * time.Millisecond)
			}
			time.Sleep(3 * time.Second)
		}
		second()
		if got := testing.AllocsPerRun(5, second); got != 0 {
			t.Errorf("%v allocations in 200 decisions", got)
		}
	})
}

func TestWarmUp(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(300), limiter.WithWarmUp(20*time.Second))
		// perSecond asks flat out, as fast as RetryAfter allows.
		perSecond := func(seconds int) int {
			n, end := 0, time.Now().Add(time.Duration(seconds)*time.Second)
			for time.Now().Before(end) {
				d := allow(t, l, "", 1)
				if d.Allowed {
					n++
				}
				time.Sleep(d.RetryAfter)
			}
			return n / seconds
		}
		check := func(when string, got, lo, hi int) {
			if got < lo || got > hi {
				t.Errorf("%s: %d a second, want %d to %d", when, got, lo, hi)
			}
		}
		check("cold", perSecond(4), 105, 160)
		perSecond(4)
		check("halfway", perSecond(4), 185, 215)
		perSecond(10)
		check("warm", perSecond(4), 295, 305)
		time.Sleep(10 * time.Second)
		check("after a pause", perSecond(4), 295, 380)
		time.Sleep(23 * time.Second)
		check("after a long rest", perSecond(4), 105, 160)
	})
}

func TestWarmUpLetsALargeRequestInOnceTheLimitCoversIt(t *testing.T) {
	each(t, unpaced, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(90), limiter.WithWarmUp(time.Minute))
		d := allow(t, l, "", 60)
		if d.Allowed || d.Limit != 30 || (d.RetryAfter-30*time.Second).Abs() > time.Microsecond {
			t.Fatalf("cold: %+v", d)
		}
		time.Sleep(d.RetryAfter)
		if d = allow(t, l, "", 60); !d.Allowed {
			t.Errorf("halfway: %+v", d)
		}
	})
}
