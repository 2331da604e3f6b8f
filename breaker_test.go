package seawall_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

var noLimit = seawall.WithConcurrency(seawall.Concurrency{Limit: seawall.Off})

var flatBreaker = seawall.WithBreaker(seawall.Breaker{OpenFor: 30 * time.Second})

func breakerState(c *seawall.Client) seawall.BreakerState { return c.Stats().Models[0].Breaker }

// arrive makes n plain calls, one every gap, each with the deadline unless that is zero.
func arrive(t *testing.T, c seawall.Chatter, n int, gap, deadline time.Duration) []error {
	t.Helper()
	return together(n, func(i int) error {
		time.Sleep(time.Duration(i) * gap)
		ctx := t.Context()
		if deadline > 0 {
			ctx = within(t, deadline)
		}
		_, err := c.Chat(ctx, ask("hi"))
		return err
	})
}

// everyNth answers with bad for each nth request, and otherwise with good.
func everyNth(n int64, bad, good seawalltest.Reply) seawalltest.Options {
	var count atomic.Int64
	return seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
		if count.Add(1)%n == 0 {
			return bad
		}
		return good
	}}
}

func TestBreakerJudgesTheErrorRate(t *testing.T) {
	quick, stall := seawalltest.Reply{Status: 500}, seawalltest.Reply{Break: seawalltest.Stall}
	slow := seawalltest.Reply{Delay: 25 * time.Second}
	for _, tc := range []struct {
		name      string
		every     int64
		bad, good seawalltest.Reply
		gap       time.Duration
		opens     bool
	}{
		{"a third fail", 3, quick, seawalltest.Reply{}, 100 * time.Millisecond, true},
		{"a quarter fail", 4, quick, seawalltest.Reply{}, 100 * time.Millisecond, false},
		{"all time out after three windows", 1, stall, stall, 100 * time.Millisecond, true},
		{"half time out", 2, stall, seawalltest.Reply{}, 100 * time.Millisecond, true},
		{"half fail beside slow successes", 2, quick, slow, 100 * time.Millisecond, true},
		{"3% fail beside slow successes", 33, quick, slow, 100 * time.Millisecond, false},
		{"5% of a burst fail first", 20, quick, slow, 0, false},
		{"5% of a burst time out last", 20, stall, seawalltest.Reply{Delay: time.Second}, time.Microsecond, false},
		{"light traffic, all fail", 1, quick, quick, 5 * time.Second, true},
		{"cut replies", 1, seawalltest.Reply{Break: seawalltest.Cut}, quick, 100 * time.Millisecond, true},
		{"bad requests", 1, seawalltest.Reply{Status: 400}, quick, 100 * time.Millisecond, false},
		{"throttling", 1, seawalltest.Reply{Status: 429}, quick, time.Second, false},
	} {
		virtual(t, tc.name, func(t *testing.T) {
			var opened atomic.Bool
			c, _ := connect(t, everyNth(tc.every, tc.bad, tc.good), noRetry, noLimit, seawall.WithObserver(seawall.Observer{
				Breaker: func(context.Context, seawall.BreakerEvent) { opened.Store(true) },
			}))
			arrive(t, c, 600, tc.gap, 0)
			if opened.Load() != tc.opens {
				t.Errorf("opened = %v", opened.Load())
			}
		})
	}
}

func TestBreakerCountsOnlyDeadlinesThatWereFair(t *testing.T) {
	for deadline, want := range map[time.Duration]seawall.BreakerState{500 * time.Millisecond: seawall.BreakerClosed, 5 * time.Second: seawall.BreakerOpen} {
		virtual(t, deadline.String(), func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{Delay: time.Second})
			arrive(t, c, 10, 0, 0)
			srv.SetFaults(seawalltest.Fault{Rate: 1, Break: seawalltest.Stall})
			arrive(t, c, 40, 10*time.Millisecond, deadline)
			if got := breakerState(c); got != want {
				t.Errorf("the breaker is %v", got)
			}
		})
	}
}

func TestBreakerTellsAStalledStreamFromOneThatADeadlineCut(t *testing.T) {
	for how, want := range map[seawalltest.Break]seawall.BreakerState{0: seawall.BreakerClosed, seawalltest.StallMidway: seawall.BreakerOpen} {
		virtual(t, want.String(), func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{Delay: 50 * time.Millisecond})
			reply := seawalltest.Reply{Text: "one two three four five six", Break: how}
			if how == 0 {
				reply.ChunkDelay = 2 * time.Second
			}
			for range 10 {
				srv.Script(reply)
				_, err := collect(within(t, 8*time.Second), c, ask("hi"))
				wantKind(t, err, seawall.ErrTimeout)
			}
			if got := breakerState(c); got != want {
				t.Errorf("the breaker is %v", got)
			}
		})
	}
}

func trip(t *testing.T, c *seawall.Client, srv *seawalltest.Server) {
	t.Helper()
	srv.SetFaults(seawalltest.Fault{Rate: 1, Status: 500, Model: "test-model"})
	arrive(t, c, 10, time.Nanosecond, 0)
	srv.SetFaults()
	if got := breakerState(c); got != seawall.BreakerOpen {
		t.Fatalf("the breaker is %v", got)
	}
}

func TestBreakerOpensProbesAndCloses(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		var c *seawall.Client
		var mu sync.Mutex
		var states []string
		c, srv := connect(t, seawalltest.Options{Delay: time.Second}, noRetry, flatBreaker, seawall.WithObserver(seawall.Observer{
			Breaker: func(_ context.Context, e seawall.BreakerEvent) {
				c.Stats() // must not deadlock
				mu.Lock()
				defer mu.Unlock()
				states = append(states, e.To.String())
			},
		}))
		trip(t, c, srv)

		_, err := call(t.Context(), c, ask("hi"))
		if e := wantKind(t, err, seawall.ErrCircuitOpen); e.RetryAfter != 30*time.Second || e.Attempts != 0 {
			t.Errorf("RetryAfter %v, %d attempts", e.RetryAfter, e.Attempts)
		}
		time.Sleep(30 * time.Second)
		srv.Script(seawalltest.Reply{Status: 500, Delay: time.Second})
		if errs := together(20, func(int) error { _, err := call(t.Context(), c, ask("hi")); return err }); matching(errs, seawall.ErrServer) != 1 {
			t.Errorf("want one probe: %v", errs)
		}

		other := ask("hi")
		other.Model = "z-cheaper"
		if _, err := call(t.Context(), c, other); err != nil {
			t.Errorf("another model: %v", err)
		}
		time.Sleep(30 * time.Second)
		if _, err := call(t.Context(), c, ask("hi")); err != nil {
			t.Fatal(err)
		}
		if want := []string{"open", "half-open", "open", "half-open", "closed"}; !slices.Equal(states, want) {
			t.Errorf("states %v", states)
		}
	})
}

func TestAbandonedProbeIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second}, noRetry)
		trip(t, c, srv)
		time.Sleep(30 * time.Second)
		_, err := c.Chat(within(t, time.Millisecond), ask("hi"))
		wantKind(t, err, seawall.ErrTimeout)
		if _, err := c.Chat(t.Context(), ask("hi")); err != nil || breakerState(c) != seawall.BreakerClosed {
			t.Errorf("got %v, and the breaker is %v", err, breakerState(c))
		}
	})
}

func TestStragglerDoesNotCloseTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, noRetry, seawall.WithTimeouts(seawall.Timeouts{Read: time.Hour}))
		srv.Script(seawalltest.Reply{Delay: 40 * time.Second})
		done := make(chan error)
		go func() { _, err := c.Chat(t.Context(), ask("slow")); done <- err }()
		synctest.Wait()
		trip(t, c, srv)
		if err := <-done; err != nil || breakerState(c) != seawall.BreakerHalfOpen {
			t.Errorf("got %v, and the breaker is %v", err, breakerState(c))
		}
	})
}

func TestStreamProbeClosesAtItsFirstOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{ChunkDelay: time.Second}, noRetry)
		trip(t, c, srv)
		time.Sleep(30 * time.Second)
		for _, err := range c.ChatStream(t.Context(), ask("one two three")) {
			if err != nil || breakerState(c) != seawall.BreakerClosed {
				t.Fatalf("got %v, and the breaker is %v", err, breakerState(c))
			}
		}
	})
}

func TestBreakerStopsRetriesAndKeepsTheirCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, failing(503), seawall.WithBreaker(seawall.Breaker{ConsecutiveFailures: 2}))
		_, err := c.Chat(t.Context(), ask("hi"))
		if e := wantKind(t, err, seawall.ErrCircuitOpen, seawall.ErrServer); e.Attempts != 2 {
			t.Errorf("%d attempts", e.Attempts)
		}
	})
}

func TestOpenBreakerEmptiesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Break: seawalltest.Stall}}}, noRetry)
		errs := arrive(t, c, 5000, 0, 0)
		if n := srv.Stats().Requests; n > 60 || matching(errs, seawall.ErrCircuitOpen) != 5000-n {
			t.Errorf("%d requests, %d calls refused", n, matching(errs, seawall.ErrCircuitOpen))
		}
	})
}

func TestStreamsLeftEarlyCountAsSuccesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, everyNth(10, seawalltest.Reply{Status: 500}, seawalltest.Reply{}), noRetry)
		for range 300 {
			for chunk := range c.ChatStream(t.Context(), ask("hi")) {
				if chunk.FinishReason != "" {
					break
				}
			}
		}
		if got := breakerState(c); got != seawall.BreakerClosed {
			t.Errorf("the breaker is %v", got)
		}
	})
}

func TestOpenStreamsDoNotHideAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{ChunkDelay: 20 * time.Second}, noRetry)
		var wg sync.WaitGroup
		defer wg.Wait()
		for range 40 {
			wg.Go(func() { _, _ = collect(t.Context(), c, ask("hi")) })
		}
		synctest.Wait()
		trip(t, c, srv)
	})
}

func TestTotalOpensTheBreakerOnAHungProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Break: seawalltest.Stall}}},
			flatBreaker, seawall.WithTimeouts(seawall.Timeouts{Total: 200 * time.Millisecond}))
		if errs := arrive(t, c, 12, time.Second, 0); matching(errs, seawall.ErrCircuitOpen) != 2 {
			t.Error(errs)
		}
	})
}
