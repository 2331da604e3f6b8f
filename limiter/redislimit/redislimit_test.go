package redislimit_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

// about reports whether a wait is want, less the minute that a test may take.
func about(got, want time.Duration) bool {
	return got <= want+time.Millisecond && got > want-time.Minute
}

func TestDecisions(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		l := s.limiter(t, perDay(24), redislimit.Options{})
		retry, reset := 24*time.Hour, 24*time.Hour
		if s.algorithm == "bucket" {
			retry, reset = 3*time.Hour, 20*time.Hour
		}
		if d := allow(t, l, "", 20); !d.Allowed || d.Limit != 24 || d.Remaining != 4 || d.RetryAfter != 0 || !about(d.ResetAfter, reset) {
			t.Errorf("20 of 24: %+v", d)
		}
		if d := allow(t, l, "", 7); d.Allowed || d.Remaining != 4 || !about(d.RetryAfter, retry) || !about(d.ResetAfter, reset) {
			t.Errorf("7 more: %+v", d)
		}
		if _, err := l.Allow(t.Context(), limiter.Request{N: 25}); !errors.Is(err, limiter.ErrTooLarge) {
			t.Errorf("25 of 24: %v", err)
		}
		if _, err := l.Allow(t.Context(), limiter.Request{N: -1}); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("a negative N: %v", err)
		}
		if err := l.Settle(t.Context(), limiter.Request{}, limiter.Decision{Allowed: true}, -1); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("a negative used: %v", err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := l.Allow(ended, limiter.Request{}); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled context: %v", err)
		}
		if d := allow(t, l, "", 4); !d.Allowed || d.Remaining != 0 {
			t.Errorf("the last 4: %+v", d)
		}
	})
}

func TestKeysAndRatesDoNotCollide(t *testing.T) {
	long := strings.Repeat("长", 1<<16)
	everywhere(t, func(t *testing.T, s site) {
		keys := []string{"", "a", "{a}", "a b\r\n\x00", "模型", long, long + "x"}
		rates := []limiter.Rate{perDay(1), perDay(2), {N: 1, Per: time.Hour}}
		for _, r := range rates {
			l := s.limiter(t, r, redislimit.Options{})
			for i, key := range keys {
				if !allow(t, l, key, r.N).Allowed || allow(t, l, key, 1).Allowed {
					t.Errorf("key %d at %v does not have a limit of its own", i, r)
				}
			}
		}
		stored := s.keys(t)
		for _, key := range stored {
			if ttl := s.client.PTTL(t.Context(), key).Val(); ttl <= 0 || ttl > 24*time.Hour+time.Second || len(key) > 300 {
				t.Errorf("%.300q expires in %v", key, ttl)
			}
		}
		if len(stored) != len(keys)*len(rates) {
			t.Errorf("%d keys in Redis", len(stored))
		}
	})
}

func TestRetryAfterSufficesAndKeysExpire(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		l := s.limiter(t, limiter.Rate{N: 60, Per: 100 * time.Millisecond}, redislimit.Options{})
		random := rand.New(rand.NewPCG(1, 2))
		for range 30 {
			n := 1 + random.IntN(1+random.IntN(20))
			if d := allow(t, l, "", n); !d.Allowed {
				time.Sleep(d.RetryAfter)
				if again := allow(t, l, "", n); !again.Allowed {
					t.Fatalf("%d: %+v, and after that wait %+v", n, d, again)
				}
			}
		}
		eventually(t, "the key expires", func() bool { return len(s.keys(t)) == 0 })
	})
}

// The log's receipts are the server's stamps, so the gaps between them say exactly
// what each wait must be, however slow the machine.
func TestLogMatchesItsDefinition(t *testing.T) {
	s := newSite(t, "log", env(t, "SEAWALL_TEST_REDIS"))
	const limit = 3000
	l := s.limiter(t, perDay(limit), redislimit.Options{})
	type charge struct {
		limiter.Decision
		n       int
		settled bool
	}
	var log []*charge
	sum, random := 0, rand.New(rand.NewPCG(3, 4))
	for range 2500 {
		n := 1 + random.IntN(3)
		if sum > limit/2 && random.IntN(20) == 0 {
			n = limit - random.IntN(sum)
		}
		d := allow(t, l, "", n)
		if d.Allowed != (sum+n <= limit) {
			t.Fatalf("%d on top of %d: %+v", n, sum, d)
		}
		if d.Allowed {
			log, sum = append(log, &charge{Decision: d, n: n}), sum+n
		} else {
			var leaves, newest uint64
			excess := sum + n - limit
			for _, c := range log {
				if c.n > 0 {
					if newest = c.Receipt; excess > 0 {
						leaves, excess = c.Receipt, excess-c.n
					}
				}
			}
			if want := time.Duration(newest-leaves) * time.Microsecond; d.ResetAfter-d.RetryAfter != want {
				t.Fatalf("%d on top of %d: %+v, want the waits %v apart", n, sum, d, want)
			}
		}
		if d.Remaining != max(limit-sum, 0) {
			t.Fatalf("with %d taken: %+v", sum, d)
		}
		if c := log[random.IntN(len(log))]; !c.settled && random.IntN(3) == 0 {
			used := random.IntN(c.n + 3)
			settle(t, l, c.n, c.Decision, used)
			sum, c.n, c.settled = sum+used-c.n, used, true
		}
	}
}

func TestSettle(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		for i, used := range []int{0, 10, 40, 70, 500, math.MaxInt} {
			limit := 100 + i // a rate of its own
			l := s.limiter(t, perDay(limit), redislimit.Options{})
			allow(t, l, "", 5)
			d := allow(t, l, "", 40)
			offer(l, "", 1, 15)
			settle(t, l, 40, d, used)
			denial := allow(t, l, "", limit)
			settle(t, l, limit, denial, 0)
			if got, want := offer(l, "", 1, limit), max(limit-20-used, 0); got != want || denial.RetryAfter <= 0 {
				t.Errorf("after using %d, %d remained, want %d; %+v", used, got, want, denial)
			}
		}
	})
}

func TestSettleAfterTheChargeHasLeft(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		l := s.limiter(t, perDay(10), redislimit.Options{})
		first, second := allow(t, l, "", 4), allow(t, l, "", 4)
		s.client.Del(t.Context(), s.keys(t)...)
		allow(t, l, "", 3)
		settle(t, l, 4, second, 6)
		if got := allow(t, l, "", 10).Remaining; got != 5 {
			t.Errorf("%d remained after an excess of 2, want 5", got)
		}
		if settle(t, l, 4, first, 0); s.algorithm == "log" && allow(t, l, "", 10).Remaining != 5 {
			t.Error("a refund took someone else's charge")
		}
	})
}

func TestABucketRefundsOnlyWhatHasNotDrained(t *testing.T) {
	s := newSite(t, "bucket", env(t, "SEAWALL_TEST_REDIS"))
	l := s.limiter(t, limiter.PerSecond(10), redislimit.Options{Burst: 10_000})
	old := allow(t, l, "", 2)
	time.Sleep(old.ResetAfter)
	start := time.Now()
	allow(t, l, "", 10_000)
	settle(t, l, 2, old, 0)
	if d := allow(t, l, "", 10_000); d.Limit != 10_000 || float64(d.Remaining) > 10*time.Since(start).Seconds() {
		t.Errorf("%+v", d)
	}
}

func TestQueueCountsThoseAhead(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		l := s.limiter(t, perDay(2), redislimit.Options{})
		allow(t, l, "", 2)
		q := limiter.NewQueue(l, limiter.QueueOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(time.Minute, cancel).Stop() // a wait that is not refused would take a day
		left := make(chan error)
		for range 2 {
			go func() {
				_, err := q.Wait(ctx, limiter.Request{})
				left <- err
			}()
		}
		eventually(t, "two wait", func() bool { return q.Len("") == 2 })

		want := map[string]time.Duration{"log": 48 * time.Hour, "bucket": 36 * time.Hour}[s.algorithm]
		hurried, stop := context.WithTimeout(ctx, 30*time.Hour)
		defer stop()
		eventually(t, "MinWait knows of the denial", func() bool { return about(l.MinWait("", 3), want) })
		if _, err := q.Wait(hurried, limiter.Request{}); !errors.Is(err, limiter.ErrTooLate) {
			t.Errorf("the third: %v", err)
		}
		cancel()
		for range 2 {
			if err := <-left; !errors.Is(err, context.Canceled) {
				t.Errorf("a waiter: %v", err)
			}
		}
	})
}

func TestBadSettings(t *testing.T) {
	c := connect(t, freeAddress(t))
	for name, o := range map[string]redislimit.Options{
		"Replicas": {Replicas: -1}, "Burst": {Burst: 5}, "Lease": {Lease: -2},
		"Timeout": {Timeout: -1}, "Pause": {Pause: -1}, "WhenAway": {WhenAway: 3},
	} {
		if l, err := redislimit.Factory(c, o)(perDay(1)); l != nil || !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("%+v: %v", o, err)
		}
	}
	for _, none := range []redis.UniversalClient{nil, (*redis.Client)(nil)} {
		if _, err := redislimit.NewTokenBucket(none, perDay(1), redislimit.Options{}); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("no client: %v", err)
		}
	}
	if _, err := redislimit.NewSlidingLog(c, limiter.Rate{}, redislimit.Options{}); !errors.Is(err, limiter.ErrInvalid) {
		t.Errorf("no rate: %v", err)
	}
}

func TestTheLargestSettingsWork(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		defer expire(t, s)
		for i, o := range []redislimit.Options{
			{Timeout: math.MaxInt64, Pause: math.MaxInt64},
			{Timeout: time.Minute, Replicas: math.MaxInt, Lease: math.MaxInt},
			{Timeout: time.Minute, Lease: math.MaxInt},
			{Timeout: time.Minute, Lease: -1},
		} {
			o.OnChange = func(err error) { t.Errorf("%d: %v", i, err) }
			if got := offer(s.limiter(t, perDay(30), o), strconv.Itoa(i), 1, 40); got != 30 {
				t.Errorf("%d: admitted %d of 30", i, got)
			}
		}
	})
}
