package waitq_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/internal/waitq"
)

// crowd adds n waiters, named for their tenant.
func (p *pool) crowd(ctx context.Context, n int, r waitq.Request) (results []<-chan error) {
	for range n {
		results = append(results, p.join(ctx, r.Tenant, r))
	}
	return results
}

func TestTenantsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 100}}
		p.crowd(t.Context(), 5, waitq.Request{Tenant: "a"})
		p.crowd(t.Context(), 2, waitq.Request{Tenant: "b"})
		p.crowd(t.Context(), 1, waitq.Request{Tenant: "low", Priority: -1})
		p.crowd(t.Context(), 1, waitq.Request{Tenant: "c"})
		p.crowd(t.Context(), 2, waitq.Request{Tenant: "high", Priority: 1})
		p.expect(t, 11, "high", "high", "a", "b", "c", "a", "b", "a", "a", "a", "low")
	})
}

func TestFrontGainsNothingOverOtherTenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 100, Shed: true}}
		p.crowd(t.Context(), 2, waitq.Request{Tenant: "busy"})
		p.crowd(t.Context(), 1, waitq.Request{Tenant: "quiet"})
		for range 3 {
			p.join(t.Context(), "retry", waitq.Request{Tenant: "busy", Front: true})
		}
		p.expect(t, 6, "busy", "quiet", "retry", "retry", "retry", "busy")
	})
}

// Each tenant's workers ask again as soon as they are served.
func TestTenantsShareByWeight(t *testing.T) {
	type tenant struct{ workers, weight int }
	for _, tenants := range [][]tenant{
		{{150, 10}, {30, 10}},
		{{20, 100}, {20, 3}},
		{{1, 100}, {20, 3}},
		{{20, 100}, {1, 3}},
		{{1, 100}, {1, 3}, {40, 17}},
	} {
		synctest.Test(t, func(t *testing.T) {
			const units = 10_000
			p := &pool{Queue: waitq.Queue{Max: 1000, Shed: true}}
			ctx, cancel := context.WithCancel(t.Context())
			var wg sync.WaitGroup
			for i, each := range tenants {
				r := waitq.Request{Tenant: strconv.Itoa(i), Weight: each.weight}
				for range each.workers {
					wg.Go(func() {
						for ctx.Err() == nil {
							_ = p.wait(ctx, r.Tenant, r)
						}
					})
				}
			}
			got := make([]int, len(tenants))
			for range units {
				for _, name := range p.grant(1) {
					i, _ := strconv.Atoi(name)
					got[i] += tenants[i].weight
				}
			}
			if slices.Max(got)-slices.Min(got) > units/20 || slices.Min(got) == 0 {
				t.Errorf("%v were served %v", tenants, got)
			}
			cancel()
			wg.Wait()
		})
	}
}

func TestNewTenantsDoNotStarveALargeRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 100}}
		p.join(t.Context(), "large", waitq.Request{Tenant: "large", Weight: 20})
		for i := range 41 {
			p.join(t.Context(), "small", waitq.Request{Tenant: strconv.Itoa(i), Weight: 1})
			if slices.Contains(p.grant(1), "large") {
				return
			}
		}
		t.Error("a request for 20 was not served within 41")
	})
}

func TestABacklogRefusesOnlyItsOwnTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seconds := func(_, weight int) time.Duration { return time.Duration(weight) * time.Second }
		p := &pool{Queue: waitq.Queue{Max: 1000, Backlog: seconds}}
		p.crowd(t.Context(), 100, waitq.Request{Tenant: "busy", Weight: 2})
		p.crowd(t.Context(), 10, waitq.Request{Tenant: "other", Weight: 2})
		// The other tenant's 20 come first, and as many and one more of the busy one's.
		for tenant, want := range map[string]time.Duration{"busy": 220 * time.Second, "other": 42 * time.Second} {
			err := p.wait(t.Context(), "", waitq.Request{Tenant: tenant, Weight: 2, Deadline: in(10 * time.Second)})
			if late, ok := errors.AsType[*waitq.LateError](err); !ok || late.Wait != want {
				t.Errorf("%s: %+v, want a wait of %v", tenant, late, want)
			}
		}
		p.crowd(t.Context(), 1, waitq.Request{Tenant: "quiet", Weight: 2, Deadline: in(10 * time.Second)})
		p.expect(t, 6, "busy", "other", "quiet")
	})
}

func TestALargeRequestsWaitRefusesNoOtherTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &waitq.Queue{Max: 10}
		start(func() error {
			return q.Wait(t.Context(), waitq.Request{Tenant: "large", Weight: 100}, func() (bool, time.Duration, error) {
				return false, time.Minute, nil
			})
		})
		small := waitq.Request{Tenant: "small", Weight: 1, Deadline: in(time.Second)}
		if err := q.Wait(t.Context(), small, func() (bool, time.Duration, error) { return true, 0, nil }); err != nil {
			t.Error(err)
		}
	})
}

func TestAFullQueueEvictsFromTheBusiestTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 5}}
		busy := p.crowd(t.Context(), 5, waitq.Request{Tenant: "busy"})
		quiet := p.crowd(t.Context(), 3, waitq.Request{Tenant: "quiet"})
		more := p.crowd(t.Context(), 1, waitq.Request{Tenant: "busy"})
		p.crowd(t.Context(), 1, waitq.Request{Tenant: "high", Priority: 1})
		for i, result := range []<-chan error{busy[4], busy[3], quiet[2], more[0], busy[2]} {
			if err := <-result; !errors.Is(err, waitq.ErrFull) {
				t.Errorf("%d: %v", i, err)
			}
		}
		p.expect(t, 5, "high", "busy", "quiet", "busy", "quiet")
	})
}

// passThrough has tenants wait and be served, one after another, beside a waiter
// that keeps the queue from emptying.
func passThrough(tb testing.TB, q *waitq.Queue, n int, tenant func(int) string) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		_ = q.Wait(ctx, waitq.Request{Priority: -1}, func() (bool, time.Duration, error) { return false, 0, nil })
	})
	for q.Len() == 0 {
		runtime.Gosched()
	}
	grant := func() (bool, time.Duration, error) { return true, 0, nil }
	for i := range n {
		if err := q.Wait(ctx, waitq.Request{Tenant: tenant(i), Weight: 1000}, grant); err != nil {
			tb.Fatal(err)
		}
	}
}

func liveBytes() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func TestTenantsThatLeftAreForgotten(t *testing.T) {
	const tenants = 50_000
	q := &waitq.Queue{Max: 10}
	before := liveBytes()
	passThrough(t, q, tenants, strconv.Itoa)
	if kept := liveBytes() - before; kept > 4*tenants {
		t.Errorf("%v bytes are kept", kept)
	}
	runtime.KeepAlive(q)
}

// BenchmarkAMillionTenants reports the bytes that are kept after a million tenants
// have waited, and the time beside that of one tenant waiting as often.
func BenchmarkAMillionTenants(b *testing.B) {
	for b.Loop() {
		q := &waitq.Queue{Max: 10}
		began := time.Now()
		passThrough(b, q, 1e6, func(int) string { return "" })
		one := time.Since(began)

		before := liveBytes()
		began = time.Now()
		passThrough(b, q, 1e6, strconv.Itoa)
		b.ReportMetric(float64(time.Since(began))/float64(one), "x-one-tenant")
		b.ReportMetric(liveBytes()-before, "B-kept")
		runtime.KeepAlive(q)
	}
}
