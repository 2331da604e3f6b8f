package limiter_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/seawall-go/seawall/limiter"
)

// offer makes one request at each of the times. It returns the most admitted in
// any minute, and the number admitted in all.
func offer(t *testing.T, a algorithm, times []time.Duration) (peak, total int) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l, start := a.must(t, limiter.PerMinute(1000)), time.Now()
		var window []time.Duration
		for _, at := range times {
			time.Sleep(at - time.Since(start))
			if !allow(t, l, "", 1).Allowed {
				continue
			}
			for window = append(window, at); window[0] <= at-time.Minute; {
				window = window[1:]
			}
			peak, total = max(peak, len(window)), total+1
		}
	})
	return peak, total
}

// TestOvershoot gives the figures in docs/limiters.md. It also shows why a token
// bucket cannot guard a provider's window.
func TestOvershoot(t *testing.T) {
	var steady, edge []time.Duration
	random := rand.New(rand.NewPCG(1, 2))
	for at := time.Duration(0); at < 20*time.Minute; at += time.Duration(random.ExpFloat64() * float64(20*time.Millisecond)) {
		steady = append(steady, at)
	}
	// A limit's worth in the last second of a minute, then flat out.
	for at := 59 * time.Second; at < 60*time.Second; at += time.Millisecond {
		edge = append(edge, at)
	}
	for at := time.Minute; at < 3*time.Minute; at += 5 * time.Millisecond {
		edge = append(edge, at)
	}
	worst := map[string][2]int{
		"SlidingLog": {1000, 1000}, "SlidingWindow": {1000, 1025}, "SlidingCounter": {1900, 2000},
		"FixedWindow": {2000, 2000}, "TokenBucket": {1990, 2000}, "LeakyBucket": {990, 1000},
	}
	for _, a := range algorithms {
		steadyPeak, total := offer(t, a, steady)
		edgePeak, _ := offer(t, a, edge)
		t.Logf("%-14s busiest minute: %d under steady overload, %d after a burst at an edge; %.1f%% of the limit used",
			a.name, steadyPeak, edgePeak, float64(total)/200)
		if w := worst[a.name]; edgePeak < w[0] || max(steadyPeak, edgePeak) > w[1] {
			t.Errorf("%s: want a worst minute of %d to %d", a.name, w[0], w[1])
		}
		if a.name != leakyBucket.name && total < 19_400 {
			t.Errorf("%s: more than 3%% of the limit went unused", a.name)
		}
	}
}

// BenchmarkMemory fills keys to a limit of 1,000, one permit at a time.
func BenchmarkMemory(b *testing.B) {
	const keys = 2000
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for _, a := range algorithms {
		b.Run(a.name, func(b *testing.B) {
			var bytes float64
			for b.Loop() {
				before := heap()
				l := a.must(b, limiter.Rate{N: 1000, Per: 24 * 365 * time.Hour})
				for i := range keys * 1000 {
					_, _ = l.Allow(context.Background(), limiter.Request{Key: strconv.Itoa(i / 1000)})
				}
				bytes = (heap() - before) / float64(l.Keys())
			}
			b.ReportMetric(bytes, "B/key")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkAllow also times rate.Limiter.Allow, in alternate slices so that noise
// falls on both, and reports the ratio as x-rate.
func BenchmarkAllow(b *testing.B) {
	for _, a := range algorithms {
		for _, c := range []struct {
			name        string
			limit, keys int
		}{{"admitting", 1 << 30, 1}, {"denying", 100, 1}, {"10000keys", 100, 10_000}} {
			b.Run(a.name+"/"+c.name, func(b *testing.B) {
				l := a.must(b, limiter.PerSecond(c.limit))
				plain := rate.NewLimiter(rate.Limit(c.limit), c.limit)
				keys := make([]string, 10_000)
				for i := range keys {
					keys[i] = "203.0.113." + strconv.Itoa(i%c.keys)
				}
				var ours, theirs time.Duration
				b.ReportAllocs()
				b.ResetTimer()
				for left := b.N; left > 0; left -= len(keys) {
					slice, start := keys[:min(left, len(keys))], time.Now()
					for _, key := range slice {
						_, _ = l.Allow(context.Background(), limiter.Request{Key: key})
					}
					middle := time.Now()
					for range slice {
						plain.Allow()
					}
					ours, theirs = ours+middle.Sub(start), theirs+time.Since(middle)
				}
				b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
				b.ReportMetric(float64(ours)/float64(theirs), "x-rate")
			})
		}
	}
}
