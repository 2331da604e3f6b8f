package waitq_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/internal/waitq"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A pool is a resource behind a queue. It records whom it served.
type pool struct {
	waitq.Queue
	mu     sync.Mutex
	free   int
	served []string
}

func (p *pool) wait(ctx context.Context, name string, r waitq.Request) error {
	return p.Wait(ctx, r, func() (bool, time.Duration, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.free < max(r.Weight, 1) {
			return false, 0, nil
		}
		p.free -= max(r.Weight, 1)
		p.served = append(p.served, name)
		return true, 0, nil
	})
}

// start runs f until it blocks.
func start(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	synctest.Wait()
	return done
}

func (p *pool) join(ctx context.Context, name string, r waitq.Request) <-chan error {
	return start(func() error { return p.wait(ctx, name, r) })
}

func (p *pool) put(n int) {
	p.mu.Lock()
	p.free += n
	p.mu.Unlock()
	p.Wake()
}

// grant frees n units and returns who was served as a result.
func (p *pool) grant(n int) []string {
	p.put(n)
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	served := p.served
	p.served = nil
	return served
}

func (p *pool) expect(t *testing.T, n int, want ...string) {
	t.Helper()
	if got := p.grant(n); !slices.Equal(got, want) {
		t.Errorf("%d units served %q, want %q", n, got, want)
	}
}

func in(d time.Duration) time.Time { return time.Now().Add(d) }

func TestOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 10}}
		p.join(t.Context(), "low", waitq.Request{Priority: -7})
		p.join(t.Context(), "first", waitq.Request{})
		p.join(t.Context(), "timed", waitq.Request{Deadline: in(time.Hour)})
		p.join(t.Context(), "last", waitq.Request{})
		p.join(t.Context(), "retry", waitq.Request{Front: true})
		p.join(t.Context(), "high", waitq.Request{Priority: 1})
		p.join(t.Context(), "also high", waitq.Request{Priority: 9})
		p.expect(t, 7, "high", "also high", "retry", "first", "timed", "last", "low")
	})
}

func TestALargeRequestKeepsItsTurnUntilItLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 10}}
		ctx, cancel := context.WithCancel(t.Context())
		p.join(ctx, "large", waitq.Request{Weight: 5})
		huge := p.join(ctx, "huge", waitq.Request{Weight: 50})
		p.expect(t, 4)
		p.join(t.Context(), "small", waitq.Request{})
		p.expect(t, 2, "large")
		cancel()
		if err := <-huge; !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		synctest.Wait()
		p.expect(t, 0, "small")
	})
}

func TestAFullQueueEvictsTheNewestOfTheLowest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 3}}
		p.join(t.Context(), "old low", waitq.Request{Priority: -1})
		evicted := p.join(t.Context(), "new low", waitq.Request{Priority: -1, Deadline: in(time.Hour)})
		p.join(t.Context(), "normal", waitq.Request{})
		refused := p.join(t.Context(), "late low", waitq.Request{Priority: -1})
		p.join(t.Context(), "high", waitq.Request{Priority: 1})
		for _, err := range []error{<-evicted, <-refused, new(pool).wait(t.Context(), "no queue", waitq.Request{})} {
			if !errors.Is(err, waitq.ErrFull) {
				t.Error(err)
			}
		}
		p.expect(t, 9, "high", "normal", "old low")
	})
}

func TestDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &waitq.Queue{Max: 10, Backlog: func(_, weight int) time.Duration { return time.Duration(weight) * time.Second }}
		opens := in(10 * time.Second)
		try := func() (bool, time.Duration, error) { return !time.Now().Before(opens), time.Until(opens), nil }
		refused := func(r waitq.Request, want time.Duration) {
			t.Helper()
			began := time.Now()
			if late, ok := errors.AsType[*waitq.LateError](q.Wait(t.Context(), r, try)); !ok || late.Wait != want || time.Since(began) != 0 {
				t.Errorf("%+v: %+v after %v, want a wait of %v refused at once", r, late, time.Since(began), want)
			}
		}
		refused(waitq.Request{Deadline: opens}, 10*time.Second)
		first := start(func() error { return q.Wait(t.Context(), waitq.Request{Weight: 3}, try) })
		refused(waitq.Request{Deadline: in(12 * time.Second), Weight: 100}, 13*time.Second)
		refused(waitq.Request{Deadline: in(time.Second), Priority: 1}, 10*time.Second)
		if err := q.Wait(t.Context(), waitq.Request{Deadline: in(11 * time.Second), Priority: 1}, try); err != nil || <-first != nil {
			t.Errorf("a high priority, with no backlog ahead: %v", err)
		}

		p, deadline := &pool{Queue: waitq.Queue{Max: 1}}, in(time.Second)
		if _, late := errors.AsType[*waitq.LateError](p.wait(t.Context(), "", waitq.Request{Deadline: deadline})); !late || time.Until(deadline) != 0 {
			t.Errorf("a wait of unknown length ended %v before its deadline", time.Until(deadline))
		}
	})
}

// The holder of the turn may be in a slow try, and not have said when it is ready.
func TestAForecastCountsFromNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 10, Forecast: func(weight int) time.Duration { return time.Duration(weight) * time.Second }}}
		p.join(t.Context(), "first", waitq.Request{Weight: 3})
		err := p.wait(t.Context(), "hurried", waitq.Request{Deadline: in(2 * time.Second)})
		if late, ok := errors.AsType[*waitq.LateError](err); !ok || late.Wait != 3*time.Second {
			t.Errorf("%+v", late)
		}
	})
}

func TestATryThatFailsOrPanicsPassesTheTurnOn(t *testing.T) {
	broken := errors.New("broken")
	for _, fail := range []func() error{func() error { return broken }, func() error { panic(broken) }} {
		synctest.Test(t, func(t *testing.T) {
			p, due := &pool{Queue: waitq.Queue{Max: 10}}, in(time.Second)
			first := start(func() (err error) {
				defer func() {
					if thrown, ok := recover().(error); ok {
						err = thrown
					}
				}()
				return p.Wait(t.Context(), waitq.Request{}, func() (bool, time.Duration, error) {
					if wait := time.Until(due); wait > 0 {
						return false, wait, nil
					}
					return false, 0, fail()
				})
			})
			p.join(t.Context(), "second", waitq.Request{})
			if err := <-first; !errors.Is(err, broken) {
				t.Error(err)
			}
			p.expect(t, 1, "second")
		})
	}
}

func TestAWakeDuringATryIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, tries := &waitq.Queue{Max: 1}, 0
		err := q.Wait(t.Context(), waitq.Request{Deadline: in(time.Hour)}, func() (bool, time.Duration, error) {
			q.Wake()
			tries++
			return tries == 4, 0, nil
		})
		if err != nil {
			t.Errorf("after %d tries: %v", tries, err)
		}
	})
}

func TestAnUncontendedWaitDoesNotAllocate(t *testing.T) {
	var q waitq.Queue
	try := func() (bool, time.Duration, error) { return true, 0, nil }
	if got := testing.AllocsPerRun(100, func() { _ = q.Wait(context.Background(), waitq.Request{}, try) }); got != 0 {
		t.Errorf("%v allocations", got)
	}
}

// Three arrive for each one that is served, and each can wait a second.
func TestSheddingServesTheNewestInAnOverload(t *testing.T) {
	median := func(shed bool, tenants int) (wait time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			p, waits := &pool{Queue: waitq.Queue{Max: 1000, Shed: shed}}, make(chan time.Duration, 1000)
			for i := range 1500 {
				arrived := time.Now()
				start(func() error {
					if p.wait(t.Context(), "", waitq.Request{Deadline: in(time.Second), Tenant: strconv.Itoa(i % tenants)}) == nil {
						waits <- time.Since(arrived)
					}
					return nil
				})
				if time.Sleep(10 * time.Millisecond); i%3 == 0 {
					p.grant(1)
				}
			}
			all := make([]time.Duration, len(waits))
			for i := range all {
				all[i] = <-waits
			}
			slices.Sort(all)
			wait = all[len(all)/2]
		})
		return wait
	}
	for _, tenants := range []int{1, 4, 1500} {
		plain := median(false, tenants)
		shed := median(true, tenants)
		if plain < 900*time.Millisecond || shed > 100*time.Millisecond {
			t.Errorf("%d tenants: the median wait is %v in arrival order and %v with Shed", tenants, plain, shed)
		}
	}
}

// Every other waiter costs five times as much. There is enough for the cheap ones alone.
func TestSheddingServesTheCheapestInAnOverload(t *testing.T) {
	served := func(priced bool) (n int) {
		synctest.Test(t, func(t *testing.T) {
			p := &pool{Queue: waitq.Queue{Max: 1000, Shed: true}}
			for i := range 1000 {
				r := waitq.Request{Deadline: in(time.Second), Weight: 2 + i%2*8}
				if priced {
					r.Price = float64(r.Weight)
				}
				p.join(t.Context(), "", r)
				time.Sleep(10 * time.Millisecond)
				n += len(p.grant(1))
			}
		})
		return n
	}
	if with, without := served(true), served(false); with < 400 || without > 250 {
		t.Errorf("of 500 that fit, %d were served by price and %d without", with, without)
	}
}

func TestSheddingLeavesABurstInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 1000, Shed: true}}
		var names []string
		for r := range rune(300) {
			names = append(names, string('一'+r))
			p.join(t.Context(), names[r], waitq.Request{Deadline: in(time.Hour)})
		}
		p.expect(t, len(names), names...)
	})
}

func TestSheddingRescuesAWaiterWithoutADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{Queue: waitq.Queue{Max: 1000, Shed: true}}
		p.join(t.Context(), "patient", waitq.Request{Priority: -1})
		for range 150 {
			p.join(t.Context(), "high", waitq.Request{Priority: 1})
		}
		if got := slices.Index(p.grant(151), "patient"); got != 100 {
			t.Errorf("served after %d others, want 100", got)
		}
	})
}

// Whatever mix of waiters comes, gives up and is evicted, the queue keeps to its
// bound, everyone returns and no unit is lost. A lost wake-up would deadlock.
func TestRandomTraffic(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			const units = 4
			random := rand.New(rand.NewPCG(seed, 0))
			upTo := func(ms int) time.Duration { return time.Duration(random.IntN(ms)) * time.Millisecond }
			p := &pool{Queue: waitq.Queue{Max: 1 + random.IntN(20), Shed: seed%2 == 0}, free: units}
			var wg sync.WaitGroup
			for range 300 {
				r := waitq.Request{Priority: random.IntN(3) - 1, Weight: 1 + random.IntN(units), Front: random.IntN(10) == 0}
				r.Tenant = strconv.Itoa(random.IntN(1 + int(seed%5)))
				patience, hold := upTo(30), upTo(6)
				ctx, cancel := context.WithCancel(t.Context())
				switch random.IntN(3) {
				case 0:
					r.Deadline = in(patience)
				case 1:
					time.AfterFunc(patience, cancel)
				}
				wg.Go(func() {
					defer cancel()
					if p.wait(ctx, "", r) == nil {
						time.Sleep(hold)
						p.put(r.Weight)
					}
				})
				if time.Sleep(upTo(3)); p.Len() > p.Max {
					t.Errorf("seed %d: %d waiters with a Max of %d", seed, p.Len(), p.Max)
				}
			}
			wg.Wait()
			if p.Len() != 0 || p.free != units || len(p.served) == 0 {
				t.Errorf("seed %d: %d left waiting, %d units free, %d served", seed, p.Len(), p.free, len(p.served))
			}
		})
	}
}

func TestNewerWaitersPassOneThatIsStale(t *testing.T) {
	for name, tc := range map[string]struct {
		shed, front bool
		stale       time.Duration
		want        []string
	}{
		"not stale yet":           {true, false, time.Minute, []string{"head", "old", "newer", "newest"}},
		"stale":                   {true, false, time.Second, []string{"head", "newest", "newer", "old"}},
		"stale, and at the front": {true, true, time.Second, []string{"head", "newest", "newer", "old"}},
		"stale, but with no Shed": {false, false, time.Second, []string{"head", "old", "newer", "newest"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := &pool{Queue: waitq.Queue{Max: 10, Shed: tc.shed}}
				p.join(t.Context(), "head", waitq.Request{Deadline: in(time.Hour)})
				p.join(t.Context(), "old", waitq.Request{Deadline: in(time.Hour), Stale: in(tc.stale), Front: tc.front})
				time.Sleep(2 * time.Second)
				p.join(t.Context(), "newer", waitq.Request{Deadline: in(time.Hour), Stale: in(time.Minute)})
				p.join(t.Context(), "newest", waitq.Request{Deadline: in(time.Hour), Stale: in(time.Minute)})
				p.expect(t, 4, tc.want...)
			})
		})
	}
}

func TestResumeTakesTheTurnFromAllButAHigherPriority(t *testing.T) {
	for name, tc := range map[string]struct {
		holder waitq.Request
		want   []string
	}{
		"the same tenant":   {waitq.Request{}, []string{"resumed", "holder"}},
		"another tenant":    {waitq.Request{Tenant: "other"}, []string{"resumed", "holder"}},
		"a lower priority":  {waitq.Request{Priority: -1}, []string{"resumed", "holder"}},
		"a higher priority": {waitq.Request{Priority: 1}, []string{"holder", "resumed"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := &pool{Queue: waitq.Queue{Max: 10}}
				p.join(t.Context(), "holder", tc.holder)
				p.join(t.Context(), "resumed", waitq.Request{Resume: true})
				p.expect(t, 2, tc.want...)
			})
		})
	}
}
