package limiter_test

import (
	"flag"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/seawall-go/seawall/limiter"
)

// check runs a property in virtual time, from a fixed seed unless -rapid.seed
// gives another.
func check(t *testing.T, as []algorithm, property func(*rapid.T, algorithm)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	for _, a := range as {
		t.Run(a.name, rapid.MakeCheck(func(t *rapid.T) {
			rapid.SyncTest(t, func(t *rapid.T) { property(t, a) })
		}))
	}
}

type charge struct {
	at      time.Time
	n       int
	d       limiter.Decision
	settled bool
}

// A history is random traffic and what was admitted of it, net of refunds.
type history struct {
	subject
	rate    limiter.Rate
	charges []*charge
}

func newHistory(t *rapid.T, a algorithm, opts ...limiter.Option) *history {
	r := limiter.Rate{
		N:   rapid.SampledFrom([]int{1, 7, 45, 100, 1000, 60_000}).Draw(t, "N"),
		Per: rapid.SampledFrom([]time.Duration{time.Second, 2040 * time.Millisecond, time.Minute}).Draw(t, "Per"),
	}
	return &history{subject: a.must(t, r, opts...), rate: r}
}

func (h *history) size(t *rapid.T) int {
	most := max(h.rate.N/rapid.SampledFrom([]int{1, 10, 50, 200}).Draw(t, "scale"), 1)
	return rapid.IntRange(1, most).Draw(t, "n")
}

// play makes random requests, pauses and refunds. It shows each decision to seen
// before recording it.
func (h *history) play(t *rapid.T, seen func(n int, d limiter.Decision)) {
	for range rapid.IntRange(1, 40).Draw(t, "steps") {
		switch rapid.IntRange(0, 3).Draw(t, "step") {
		case 0:
			time.Sleep(h.rate.Per * time.Duration(rapid.IntRange(1, 110).Draw(t, "pause")) / 100)
		case 1:
			if len(h.charges) == 0 {
				continue
			}
			if c := h.charges[len(h.charges)-1-rapid.IntRange(0, len(h.charges)-1).Draw(t, "back")]; !c.settled {
				used := rapid.IntRange(0, c.n).Draw(t, "used")
				settle(t, h, c.n, c.d, used)
				c.n, c.settled = used, true
			}
		default:
			n, gap := h.size(t), h.rate.Per*time.Duration(rapid.IntRange(0, 10).Draw(t, "gap"))/500
			for range rapid.IntRange(1, 60).Draw(t, "requests") {
				d := allow(t, h, "", n)
				seen(n, d)
				if d.Allowed {
					h.charges = append(h.charges, &charge{at: time.Now(), n: n, d: d})
				}
				time.Sleep(gap)
			}
		}
	}
}

// after returns the permits admitted later than t.
func (h *history) after(t time.Time) int {
	sum := 0
	for i := len(h.charges) - 1; i >= 0 && h.charges[i].at.After(t); i-- {
		sum += h.charges[i].n
	}
	return sum
}

func TestWindowsMatchTheirDefinitions(t *testing.T) {
	check(t, algorithms[:4], func(t *rapid.T, a algorithm) {
		h := newHistory(t, a)
		limit, per := h.rate.N, h.rate.Per
		h.play(t, func(n int, d limiter.Decision) {
			now := time.Now()
			into := time.Duration(now.UnixNano()) % per
			edge := now.Add(-into - 1)
			count, tolerance := float64(h.after(now.Add(-per))), 0.0
			switch a.name {
			case slidingWindow.name:
				tolerance = 0.025 * float64(limit)
			case fixedWindow.name:
				count = float64(h.after(edge))
			case slidingCounter.name:
				previous := h.after(edge.Add(-per)) - h.after(edge)
				count = float64(h.after(edge)) + float64(previous)*float64(per-into)/float64(per)
			}
			over := count + float64(n) - float64(limit)
			if d.Allowed && over > tolerance+1e-9 || !d.Allowed && over <= -tolerance-1e-9 {
				t.Fatalf("%d on top of %v, with a limit of %d: %+v", n, count, limit, d)
			}
			if !d.Allowed && over == 0 && a.name != slidingCounter.name && tolerance == 0 {
				t.Fatalf("denied %d though it fits exactly: %+v", n, d)
			}
		})
	})
}

// Net of refunds, no interval holds more than the burst and what drains in it.
func TestBucketsKeepToRateAndBurst(t *testing.T) {
	check(t, []algorithm{tokenBucket, leakyBucket}, func(t *rapid.T, a algorithm) {
		h := newHistory(t, a)
		h.play(t, func(int, limiter.Decision) {})
		level, last := 0.0, time.Time{}
		for _, c := range h.charges {
			level = max(level-float64(h.rate.N)*c.at.Sub(last).Seconds()/h.rate.Per.Seconds(), 0)
			if a.name == leakyBucket.name && level > 1e-3 {
				t.Fatalf("admitted %d with %v still to drain", c.n, level)
			}
			if level, last = level+float64(c.n), c.at; level > float64(h.rate.N)+1e-3 {
				t.Fatalf("a level of %v in a bucket of %d", level, h.rate.N)
			}
		}
	})
}

func TestRetryAfterIsExact(t *testing.T) {
	check(t, algorithms, func(t *rapid.T, a algorithm) {
		// Asking early lets a warming bucket drain faster, so it has no early check.
		warmUp := rapid.SampledFrom([]time.Duration{0, 0, 90 * time.Second}).Draw(t, "warm-up")
		speedsUp := warmUp > 0 && (a.name == tokenBucket.name || a.name == leakyBucket.name)
		h := newHistory(t, a, limiter.WithWarmUp(warmUp))
		h.play(t, func(int, limiter.Decision) {})
		n := h.size(t)
		d := allow(t, h, "", n)
		for d.Allowed {
			n = min(2*n, h.rate.N)
			d = allow(t, h, "", n)
		}
		margin := min(d.RetryAfter, 200*time.Microsecond) // a bucket forgives a millionth of a permit
		if a.name != tokenBucket.name && a.name != leakyBucket.name {
			margin = 1
		}
		time.Sleep(d.RetryAfter - margin)
		if !speedsUp && allow(t, h, "", n).Allowed {
			t.Fatalf("%d admitted %v before the RetryAfter of %+v", n, margin, d)
		}
		time.Sleep(margin)
		if got := allow(t, h, "", n); !got.Allowed {
			t.Fatalf("%d denied at the RetryAfter of %+v: %+v", n, d, got)
		}
	})
}

func TestRemainingAndResetAfterAreTrue(t *testing.T) {
	check(t, unpaced, func(t *rapid.T, a algorithm) {
		h := newHistory(t, a)
		h.play(t, func(int, limiter.Decision) {})
		d := allow(t, h, "", 1)
		if d.Remaining < h.rate.N && allow(t, h, "", d.Remaining+1).Allowed {
			t.Fatalf("admitted more than remained of %+v", d)
		}
		if d.Remaining > 0 {
			if d = allow(t, h, "", d.Remaining); !d.Allowed {
				t.Fatalf("denied what remained: %+v", d)
			}
		}
		time.Sleep(d.ResetAfter)
		if !allow(t, h, "", h.rate.N).Allowed {
			t.Fatalf("the whole limit was not free at the ResetAfter of %+v", d)
		}
	})
}

func TestMinWaitIsALowerBound(t *testing.T) {
	check(t, algorithms, func(t *rapid.T, a algorithm) {
		h := newHistory(t, a)
		h.play(t, func(int, limiter.Decision) {})
		sizes, total := make([]int, rapid.IntRange(1, 200).Draw(t, "waiters")), 1
		for i := range sizes {
			sizes[i] = h.size(t)
			total += sizes[i]
		}
		bound, start := h.MinWait("", total), time.Now()
		for _, n := range append(sizes, 1) {
			for d := allow(t, h, "", n); !d.Allowed; d = allow(t, h, "", n) {
				time.Sleep(d.RetryAfter)
			}
		}
		if took := time.Since(start); took+time.Microsecond < bound {
			t.Fatalf("%d permits took %v, and MinWait said %v", total, took, bound)
		}
	})
}
