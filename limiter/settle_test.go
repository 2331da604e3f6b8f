package limiter_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// With a token bucket this is the trap that Reservation.Cancel refunds nothing
// once the reservation is due.
func TestSettleReplacesTheCharge(t *testing.T) {
	each(t, unpaced, func(t *testing.T, a algorithm) {
		for _, used := range []int{0, 10, 40, 70} {
			l := a.must(t, limiter.Rate{N: 100, Per: time.Hour})
			allow(t, l, "", 5)
			d := allow(t, l, "", 40)
			for range 15 {
				allow(t, l, "", 1)
			}
			time.Sleep(time.Second)
			settle(t, l, 40, d, used)
			if got := drain(t, l); got != 80-used {
				t.Errorf("after using %d, %d remained, want %d", used, got, 80-used)
			}
		}
	})
}

func TestSettleMovesALeakyBucketsNextTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for used, want := range map[int]time.Duration{0: 0, 30: 20 * time.Second, 200: 190 * time.Second} {
			l := leakyBucket.must(t, limiter.PerMinute(60))
			d := allow(t, l, "", 50)
			time.Sleep(10 * time.Second)
			settle(t, l, 50, d, used)
			if got := allow(t, l, "", 1).RetryAfter; got != want {
				t.Errorf("after using %d, RetryAfter = %v, want %v", used, got, want)
			}
		}
	})
}

func TestSettleAboveTheLimitIsDebt(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(10))
		settle(t, l, 1, allow(t, l, "", 1), 35)
		d := allow(t, l, "", 1)
		if d.Allowed || d.Remaining != 0 || d.RetryAfter < time.Second {
			t.Fatalf("in debt: %+v", d)
		}
		time.Sleep(d.RetryAfter)
		if d = allow(t, l, "", 1); !d.Allowed {
			t.Fatalf("after RetryAfter: %+v", d)
		}
		settle(t, l, 1, d, math.MaxInt)
		if d = allow(t, l, "", 1); d.Allowed || d.RetryAfter <= 0 {
			t.Errorf("a huge debt overflowed: %+v", d)
		}
	})
}

func TestSettleAfterTheChargeHasLeft(t *testing.T) {
	each(t, unpaced, func(t *testing.T, a algorithm) {
		for used, want := range map[int]int{0: 7, 12: 5} {
			l := a.must(t, limiter.PerSecond(10))
			old := allow(t, l, "", 10)
			time.Sleep(2 * time.Second)
			allow(t, l, "", 3)
			settle(t, l, 10, old, used)
			if got := drain(t, l); got != want {
				t.Errorf("after using %d, %d remained, want %d", used, got, want)
			}
		}
	})
}

func TestSettleChargesAForgottenKey(t *testing.T) {
	each(t, unpaced, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(10))
		old := allow(t, l, "", 2)
		time.Sleep(time.Minute)
		settle(t, l, 2, old, 6)
		if got := drain(t, l); got != 6 {
			t.Errorf("%d remained, want 6", got)
		}
	})
}

func TestSettlingADenialDoesNothing(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		l := a.must(t, limiter.PerSecond(10))
		allow(t, l, "", 10)
		settle(t, l, 5, allow(t, l, "", 5), 0)
		if allow(t, l, "", 1).Allowed {
			t.Error("settling a denial refunded something")
		}
	})
}

func TestTheLogSurvivesARepeatedRefund(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := slidingLog.must(t, limiter.PerSecond(10))
		allow(t, l, "", 3)
		d := allow(t, l, "", 4)
		for _, used := range []int{1, 1, 0, 0} {
			settle(t, l, 4, d, used)
		}
		if got := drain(t, l); got != 7 {
			t.Errorf("%d remained, want 7", got)
		}
	})
}

func TestABucketRefundsOnlyWhatHasNotDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := tokenBucket.must(t, limiter.PerSecond(100))
		d := allow(t, l, "", 100)
		time.Sleep(900 * time.Millisecond)
		allow(t, l, "", 90)
		settle(t, l, 100, d, 0)
		if got := drain(t, l); got != 10 {
			t.Errorf("a burst of 90 and %d more, want 100 in all", got)
		}
	})
}

func TestABusyBucketRefundsALongCallInFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := tokenBucket.must(t, limiter.PerSecond(100))
		d := allow(t, l, "", 40)
		for range 50 {
			drain(t, l)
			time.Sleep(100 * time.Millisecond)
		}
		drain(t, l)
		settle(t, l, 40, d, 10)
		if got := drain(t, l); got != 30 {
			t.Errorf("refunded %d, want 30", got)
		}
	})
}
