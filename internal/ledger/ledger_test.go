package ledger_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/internal/ledger"
	"github.com/seawall-go/seawall/internal/waitq"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func reserve(tb testing.TB, l *ledger.Ledger, r ledger.Request) ledger.Hold {
	tb.Helper()
	hold, _, err := l.Reserve(tb.Context(), r)
	if err != nil {
		tb.Fatalf("%+v: %v", r, err)
	}
	return hold
}

func TestMoneySaturates(t *testing.T) {
	for units, want := range map[float64]ledger.Money{0.1 + 0.2: 3e8, -1: 0, 1e10: ledger.Max, math.Inf(1): ledger.Max} {
		if got := ledger.FromUnits(units); got != want {
			t.Errorf("%v is %d, want %d", units, got, want)
		}
	}
	if got := ledger.Max.Plus(ledger.Max); got != ledger.Max {
		t.Errorf("the largest sum is %d", got)
	}
}

func TestPeriodsAreThoseOfUTC(t *testing.T) {
	at := time.Date(2029, 1, 1, 7, 0, 0, 0, time.FixedZone("Beijing", 8*3600))
	for daily, name := range map[bool]string{true: "2028-12-31", false: "2028-12"} {
		if p := ledger.PeriodAt(at, daily); p.Name != name || p.End.Sub(at) != time.Hour {
			t.Errorf("got %+v, want %s with an hour left", p, name)
		}
	}
}

// Whatever the reservations and the costs below them, all of the cap is spent, and
// less than one cost more.
func TestTheCapIsReachedAndBarelyPassed(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			const dearest = 100
			random := rand.New(rand.NewPCG(seed, 0))
			upTo := func(n int) ledger.Money { return ledger.Money(1 + random.IntN(n)) }
			limit := upTo(2000)
			var l ledger.Ledger
			var wg sync.WaitGroup
			for range 200 {
				cost := upTo(dearest)
				r := ledger.Request{Amount: cost * upTo(50), Limit: limit, MaxWaiters: 200}
				takes := time.Duration(random.IntN(1000)) * time.Millisecond
				wg.Go(func() {
					hold, _, err := l.Reserve(t.Context(), r)
					if err == nil {
						time.Sleep(takes)
						hold(t.Context(), cost)
					} else if _, spent := errors.AsType[*ledger.CapError](err); !spent {
						t.Errorf("seed %d: %v", seed, err)
					}
				})
			}
			wg.Wait()
			if spent, _ := l.Spent(t.Context(), "", false); spent < limit || spent >= limit+dearest {
				t.Errorf("seed %d: spent %d of %d", seed, spent, limit)
			}
		})
	}
}

func TestWaitingForAReservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger.Ledger
		r := ledger.Request{Tenant: "a", Amount: 10, Limit: 10}
		hold := reserve(t, &l, r)
		reserve(t, &l, ledger.Request{Tenant: "b", Amount: 10, Limit: 10})
		if _, _, err := l.Reserve(t.Context(), r); !errors.Is(err, waitq.ErrFull) {
			t.Errorf("with no room to wait: %v", err)
		}

		r.MaxWaiters = 1
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, _, err := l.Reserve(ctx, r); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("past a deadline: %v", err)
		}

		const takes = 1234 * time.Millisecond
		time.AfterFunc(takes, func() { hold(t.Context(), 9) })
		if _, waited, err := l.Reserve(t.Context(), r); err != nil || waited != takes {
			t.Errorf("waited %v for a settlement after %v: %v", waited, takes, err)
		}
	})
}

func TestANewPeriodStartsAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // it is midnight on the first of January
		var l ledger.Ledger
		for _, c := range []struct {
			daily bool
			wait  time.Duration
		}{{true, 24 * time.Hour}, {false, 30 * 24 * time.Hour}} {
			r := ledger.Request{Daily: c.daily, Amount: 1, Limit: 10}
			straggler := reserve(t, &l, r)
			reserve(t, &l, r)(t.Context(), 10)
			_, _, err := l.Reserve(t.Context(), r)
			if spent, ok := errors.AsType[*ledger.CapError](err); !ok || spent.Wait != c.wait {
				t.Fatalf("got %+v, want a wait of %v", err, c.wait)
			}
			time.Sleep(c.wait)
			reserve(t, &l, r)(t.Context(), 3)
			straggler(t.Context(), 1)
			if spent, _ := l.Spent(t.Context(), "", c.daily); spent != 3 {
				t.Errorf("spent %d in the new period, want 3", spent)
			}
		}
	})
}

// BenchmarkAMillionTenants reports the bytes that are kept for each.
func BenchmarkAMillionTenants(b *testing.B) {
	live := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for b.Loop() {
		var l ledger.Ledger
		before := live()
		for i := range 1_000_000 {
			reserve(b, &l, ledger.Request{Tenant: strconv.Itoa(i), Amount: 1, Limit: 10})(b.Context(), 1)
		}
		b.ReportMetric((live()-before)/1e6, "B/tenant")
		runtime.KeepAlive(&l)
	}
}
