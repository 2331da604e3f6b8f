package seawall_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// A surge keeps an adaptive client under more load than its provider can take.
type surge struct {
	client  *seawall.Client
	server  *seawalltest.Server
	service time.Duration // the mean, at first
	slowed  atomic.Int64  // times that the provider has slowed for everyone
}

// startSurge runs workers that each call again as soon as they have an outcome.
// Answers have from 1 to spread words, and take time in proportion.
func startSurge(t *testing.T, call caller, capacity, workers, spread int, service time.Duration) *surge {
	t.Helper()
	s := &surge{service: service}
	s.slowed.Store(1)
	var mu sync.Mutex
	words, network := rand.New(rand.NewPCG(1, 2)), rand.New(rand.NewPCG(3, 4))
	mean := max(float64(spread-1)/math.Log(float64(spread)+1e-9), 1)
	s.client, s.server = connect(t, seawalltest.Options{Capacity: capacity, Sigma: 0.3, Keep: 1 << 20, Answer: func(seawalltest.Request) seawalltest.Reply {
		mu.Lock()
		defer mu.Unlock()
		n := int(math.Round(math.Pow(float64(spread), words.Float64())))
		each := time.Duration(float64(service) * float64(s.slowed.Load()) / mean)
		return seawalltest.Reply{Text: strings.TrimSpace(strings.Repeat("w ", n)), Delay: each, ChunkDelay: each}
	}}, seawall.WithConcurrency(seawall.Concurrency{Adaptive: true}), seawall.WithTimeouts(seawall.Timeouts{Read: 30 * service}),
		// Requests sent together arrive in any order, so the first may be the last served.
		seawall.WithHTTPTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
			mu.Lock()
			lag := time.Duration(network.Int64N(int64(time.Millisecond)))
			mu.Unlock()
			time.Sleep(lag)
			return s.server.Transport().RoundTrip(r)
		})))

	var wg sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(func() { stop(); wg.Wait() })
	for range workers {
		wg.Go(func() {
			for ctx.Err() == nil {
				if _, err := call(ctx, s.client, ask("hi")); err != nil {
					time.Sleep(service)
				}
			}
		})
	}
	return s
}

// inMostRuns runs f in virtual time, and passes if the first run does, or else the next
// two. The limit is a search on noisy samples, whose order is the scheduler's, and up to
// three runs in a hundred settle late.
func inMostRuns(t *testing.T, f func(*testing.T) bool) {
	t.Helper()
	run := func() (ok bool) {
		synctest.Test(t, func(t *testing.T) { ok = f(t) })
		return ok
	}
	if run() {
		return
	}
	t.Log("the first run missed")
	for range 2 {
		if !run() {
			t.Fatal("most runs missed")
		}
	}
}

func bothWaysInMostRuns(t *testing.T, f func(*testing.T, caller) bool) {
	for name, call := range map[string]caller{"plain": plainCall, "stream": collect} {
		t.Run(name, func(t *testing.T) { inMostRuns(t, func(t *testing.T) bool { return f(t, call) }) })
	}
}

// settles gives the limit so many service times to settle, and then reports whether
// over as many again the provider is kept busy without a long queue.
func (s *surge) settles(t *testing.T, capacity int, settle time.Duration) bool {
	t.Helper()
	span := settle * s.service * time.Duration(s.slowed.Load())
	time.Sleep(span)
	from := time.Now()
	const looks = 20
	var limits []int
	sum := 0
	for range looks {
		time.Sleep(span / looks)
		limits = append(limits, s.client.Stats().Limit)
		sum += limits[len(limits)-1]
	}
	var busy time.Duration
	for _, r := range s.server.Requests() {
		if !r.Started.IsZero() {
			start := r.Started.Sub(from)
			busy += max(0, min(start+r.Service, span)-max(start, 0))
		}
	}
	use, ratio := float64(busy)/float64(span)/float64(capacity), float64(sum)/looks/float64(capacity)
	t.Logf("capacity %d: %.1f%% used with %.2f times as many in flight: %v", capacity, 100*use, ratio, limits)
	if use < 0.9 || ratio > 2.5 {
		t.Log("want 90% used with at most 2.5 times as many in flight")
		return false
	}
	return true
}

func TestAdaptiveFindsTheCapacity(t *testing.T) {
	for _, tc := range []struct {
		capacity, spread int
		service          time.Duration
		settle           time.Duration
	}{
		{4, 1, 250 * time.Millisecond, 100},
		{20, 1, 5 * time.Second, 30},
		{160, 1, 250 * time.Millisecond, 10},
		{20, 100, 250 * time.Millisecond, 30},
		{80, 100, 5 * time.Second, 16},
	} {
		t.Run(fmt.Sprintf("%d slots, 1 to %d words, %v", tc.capacity, tc.spread, tc.service), func(t *testing.T) {
			bothWaysInMostRuns(t, func(t *testing.T, call caller) bool {
				return startSurge(t, call, tc.capacity, max(5*tc.capacity, 100), tc.spread, tc.service).settles(t, tc.capacity, tc.settle)
			})
		})
	}
}

func TestAdaptiveFollowsAChange(t *testing.T) {
	bothWaysInMostRuns(t, func(t *testing.T, call caller) bool {
		s := startSurge(t, call, 80, 400, 1, 250*time.Millisecond)
		first := s.settles(t, 80, 12)
		s.server.SetCapacity(15)
		smaller := s.settles(t, 15, 30)
		s.server.SetCapacity(100)
		larger := s.settles(t, 100, 20)
		s.slowed.Store(4) // slower for everyone, which is not overload
		slower := s.settles(t, 100, 20)
		return first && smaller && larger && slower
	})
}

func TestAdaptiveStaysWithinItsBounds(t *testing.T) {
	for capacity, want := range map[int][2]int{1: {8, 15}, 1000: {30, 30}} {
		virtual(t, fmt.Sprint(capacity), func(t *testing.T) {
			var last atomic.Int64
			c, srv := connect(t, seawalltest.Options{Capacity: capacity, Delay: 100 * time.Millisecond},
				seawall.WithConcurrency(seawall.Concurrency{Adaptive: true, Limit: 16, Min: 8, Max: 30}),
				seawall.WithObserver(seawall.Observer{Limit: func(_ context.Context, e seawall.LimitEvent) {
					if last.Store(int64(e.To)); e.To < 8 || e.To > 30 {
						t.Errorf("the limit moved to %d", e.To)
					}
				}}))
			arrive(t, c, 1000, 0, 0)
			if limit := c.Stats().Limit; last.Load() == 0 || srv.Stats().PeakInFlight > 30 || limit < want[0] || limit > want[1] {
				t.Errorf("limit %d, peak %d", c.Stats().Limit, srv.Stats().PeakInFlight)
			}
		})
	}
}

func TestAdaptiveFindsACapThatOnlyRefusalsShow(t *testing.T) {
	for _, status := range []int{429, 503} {
		virtual(t, fmt.Sprint(status), func(t *testing.T) {
			const most, service = 8, 100 * time.Millisecond
			var busy atomic.Int64
			c, srv := connect(t, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
				if busy.Add(1) > most {
					busy.Add(-1)
					return seawalltest.Reply{Status: status, Delay: time.Millisecond}
				}
				time.AfterFunc(service-1, func() { busy.Add(-1) })
				return seawalltest.Reply{Delay: service}
			}}, seawall.WithConcurrency(seawall.Concurrency{Adaptive: true}), seawall.WithRetry(seawall.Retry{BaseDelay: service / 2}), noBreaker)
			start := time.Now()
			errs := arrive(t, c, 1600, 0, 0)
			wantElapsed(t, start, 0, 26*time.Second) // 20s at the cap
			if n := srv.Stats().Requests; matching(errs, nil) < 1550 || n > 1850 {
				t.Errorf("%d answered with %d requests, and the limit is %d", matching(errs, nil), n, c.Stats().Limit)
			}
		})
	}
}

func TestAdaptiveIgnoresRandomRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Capacity: 60, Delay: time.Second, Sigma: 0.3, Faults: []seawalltest.Fault{{Rate: 0.05, Status: 503}}},
			seawall.WithConcurrency(seawall.Concurrency{Adaptive: true}))
		start := time.Now()
		arrive(t, c, 2400, 0, 0)
		wantElapsed(t, start, 0, 48*time.Second) // 40s at capacity
	})
}
