package seawall_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

func limited(limit, queue int) seawall.Option {
	return seawall.WithConcurrency(seawall.Concurrency{Limit: limit, Queue: queue})
}

func wantIdle(t *testing.T, c *seawall.Client) {
	t.Helper()
	s := c.Stats()
	if s.InFlight != 0 || s.Queued != 0 || slices.ContainsFunc(s.Models, func(m seawall.ModelStats) bool { return m.Active != 0 }) {
		t.Errorf("left over: %+v", s)
	}
}

func TestLimitHoldsAndTheQueueIsBounded(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second, ChunkDelay: time.Second}, limited(0, 100))
		start := time.Now()
		errs := together(200, func(int) error {
			_, err := call(t.Context(), c, ask("one two"))
			if err != nil {
				wantElapsed(t, start, 0, 0)
			}
			return err
		})
		if ok, full, peak := matching(errs, nil), matching(errs, seawall.ErrOverloaded), srv.Stats().PeakInFlight; ok != 150 || full != 50 || peak != 50 {
			t.Errorf("%d answered, %d refused, %d at once", ok, full, peak)
		}
		wantIdle(t, c)
	})
}

func TestNoSlotIsHeldWhileWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, limited(1, seawall.Off))
		srv.Script(seawalltest.Reply{Status: 500})
		errs := arrive(t, c, 2, 100*time.Millisecond, 0)
		if matching(errs, nil) != 2 {
			t.Errorf("during backoff: %v", errs)
		}

		c, _ = connect(t, seawalltest.Options{}, limited(1, 0), seawall.WithQuota(seawall.Quota{Model: "scarce", Requests: limiter.PerMinute(1)}))
		errs = together(4, func(i int) error {
			time.Sleep(time.Duration(i) * time.Second)
			req, ctx := ask("hi"), t.Context()
			if req.Model = "scarce"; i == 3 {
				req.Model, ctx = "", within(t, time.Second)
			}
			_, err := c.Chat(ctx, req)
			return err
		})
		if matching(errs, nil) != 4 {
			t.Errorf("during a wait for quota: %v", errs)
		}
	})
}

func TestPriorityOrdersTheQueueAndLowIsShedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second}, limited(1, 4))
		priorities := []limiter.Priority{limiter.Normal, limiter.Low, limiter.Low, limiter.Normal, limiter.Normal, limiter.Critical}
		errs := together(len(priorities), func(i int) error {
			time.Sleep(time.Duration(i) * time.Millisecond)
			req := ask(strconv.Itoa(i))
			req.Options.Priority = priorities[i]
			_, err := c.Chat(t.Context(), req)
			return err
		})
		wantKind(t, errs[2], seawall.ErrOverloaded)
		var order string
		for _, r := range srv.Requests() {
			order += r.Prompt
		}
		if order != "05341" {
			t.Errorf("served in the order %s", order)
		}
	})
}

func TestCallThatCannotFinishNeverReachesTheProvider(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second}, limited(2, 0))
		errs := together(50, func(int) error { _, err := call(within(t, 5500*time.Millisecond), c, ask("hi")); return err })
		if ok, sent := matching(errs, nil), srv.Stats().Requests; ok != 10 || sent != 10 || matching(errs, seawall.ErrOverloaded) != 40 {
			t.Errorf("%d answered of %d sent; %d refused", ok, sent, matching(errs, seawall.ErrOverloaded))
		}
	})
}

func TestUnderLastingOverloadSuccessesAreFastAndNobodyStarves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Delay: 100 * time.Millisecond, Sigma: 0.3}, limited(10, 0))
		const calls, patient = 6000, 1500
		took := make([]time.Duration, calls)
		errs := together(calls, func(i int) error {
			time.Sleep(time.Duration(i) * time.Second / 300)
			req, ctx, start := ask("hi"), within(t, 2*time.Second), time.Now()
			if i == patient {
				req.Options.Priority, ctx = limiter.Low, t.Context()
			}
			_, err := c.Chat(ctx, req)
			if err == nil {
				took[i] = time.Since(start)
			}
			return err
		})
		if errs[patient] != nil || took[patient] > 3*time.Second {
			t.Errorf("the call without a deadline: %v after %v", errs[patient], took[patient])
		}
		took = slices.DeleteFunc(took, func(d time.Duration) bool { return d == 0 })
		if slices.Sort(took); len(took) < 1950 || took[len(took)/2] > 200*time.Millisecond {
			t.Errorf("%d successes, median %v", len(took), took[len(took)/2])
		}
	})
}

func TestModelsShareTheSlotsAfterOneWasThrottled(t *testing.T) {
	for _, deadline := range []time.Duration{2 * time.Second, time.Hour} {
		virtual(t, deadline.String(), func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{Delay: 100 * time.Millisecond, Sigma: 0.3, Keep: 1 << 20}, limited(10, 0))
			srv.Script(seawalltest.Reply{Status: 429, RetryAfter: time.Second})
			together(3000, func(i int) error {
				time.Sleep(time.Duration(i) * time.Second / 300)
				req := ask("hi")
				req.Model = strconv.Itoa(i % 2)
				_, err := c.Chat(within(t, deadline), req)
				return err
			})
			throttled := 0
			for _, r := range srv.Requests()[400:900] {
				if r.Model == "0" {
					throttled++
				}
			}
			if throttled < 125 || throttled > 375 {
				t.Errorf("the throttled model had %d of 500 requests", throttled)
			}
		})
	}
}

func TestTimeRunsOutInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Delay: 10 * time.Second}, limited(1, 0))
		together(2, func(i int) error {
			req := ask("hi")
			if i == 1 {
				time.Sleep(time.Second)
				req.Options.Timeouts.Total = time.Second
			}
			_, err := c.Chat(t.Context(), req)
			if i == 1 {
				wantKind(t, err, seawall.ErrOverloaded, seawall.ErrTimeout, context.DeadlineExceeded)
				wantText(t, err, "Timeouts.Total", "slot")
			}
			return err
		})
	})
}

func TestCloseEndsEveryCall(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{ChunkDelay: 10 * time.Second}, limited(1, 0))
		srv.Script(seawalltest.Reply{Status: 500})
		time.AfterFunc(200*time.Millisecond, func() { _ = c.Close() })
		start := time.Now()
		errs := together(4, func(i int) error { // backing off, in flight, queued and late
			time.Sleep(time.Duration(i) * 90 * time.Millisecond)
			_, err := call(t.Context(), c, ask("one two three"))
			return err
		})
		if matching(errs, seawall.ErrClosed) != 4 {
			t.Error(errs)
		}
		wantElapsed(t, start, 0, 270*time.Millisecond)
		wantIdle(t, c)
	})
}

func TestCancelledCallSendsNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := call(ctx, c, ask("hi"))
		wantKind(t, err, context.Canceled)
		if srv.Stats().Requests != 0 {
			t.Error("it was sent")
		}
	})
}

func TestModelStateIsBoundedAndKeepsAnOpenBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, noRetry)
		trip(t, c, srv)
		for i := range 1500 {
			req := ask("hi")
			req.Model = "z" + strconv.Itoa(i)
			if _, err := c.Chat(t.Context(), req); err != nil {
				t.Fatal(err)
			}
		}
		if n := len(c.Stats().Models); n > 1024 || breakerState(c) != seawall.BreakerOpen {
			t.Errorf("%d models, and the breaker is %v", n, breakerState(c))
		}
	})
}

func TestAsManyCallersAsSlotsAndQueueAreNeverRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Delay: time.Millisecond}, limited(2, 2))
		errs := together(4, func(int) (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				_, err = c.Chat(t.Context(), ask("hi"))
			}
			return err
		})
		if matching(errs, nil) != 4 {
			t.Error(errs)
		}
	})
}

func TestOneSlowAnswerOrReaderShedsNobody(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{Delay: 10 * time.Millisecond}, limited(2, 0))
		srv.Script(seawalltest.Reply{Delay: 5 * time.Second})
		if _, err := call(t.Context(), c, ask("hi")); err != nil {
			t.Fatal(err)
		}
		for range 20 {
			for range c.ChatStream(t.Context(), ask("hi")) {
				time.Sleep(time.Second)
			}
		}
		if errs := together(10, func(int) error { _, err := call(within(t, 2*time.Second), c, ask("hi")); return err }); matching(errs, nil) != 10 {
			t.Error(errs)
		}
	})
}

func TestHungModelLeavesAnotherItsSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second})
		time.AfterFunc(10*time.Second, func() { srv.SetFaults(seawalltest.Fault{Rate: 1, Break: seawalltest.Stall, Model: "hung"}) })
		errs := together(1000, func(i int) error {
			time.Sleep(time.Duration(i) * 50 * time.Millisecond)
			req := ask("hi")
			deadline := 1500 * time.Millisecond
			if i%4 != 0 {
				req.Model = "hung"
				deadline = time.Minute
			}
			if _, err := c.Chat(within(t, deadline), req); req.Model == "" {
				return err
			}
			return nil
		})
		if lost, peak := 1000-matching(errs, nil), srv.Stats().PeakInFlight; lost > 0 || peak > 50 || peak < 35 {
			t.Errorf("the healthy model lost %d calls; %d requests at once", lost, peak)
		}
	})
}

func TestModelAloneHasEverySlotAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second})
		other := ask("hi")
		other.Model = "other"
		if _, err := c.Chat(t.Context(), other); err != nil {
			t.Fatal(err)
		}
		time.Sleep(61 * time.Second)
		if arrive(t, c, 100, 0, 0); srv.Stats().PeakInFlight != 50 {
			t.Errorf("%d requests at once", srv.Stats().PeakInFlight)
		}
	})
}

func TestStuckReaderLosesItsSlotWhenItsCallEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{}, limited(1, 0))
		next, stop := iter.Pull2(c.ChatStream(within(t, time.Second), ask("one two three")))
		defer stop()
		if _, err, _ := next(); err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
			t.Fatal(err)
		}
		wantElapsed(t, start, time.Second, time.Second)
		stop()
		wantIdle(t, c)
	})
}

func TestWaitForASlotIsNotBlamedOnAnOldPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: 25 * time.Second}, noRetry, limited(1, 0))
		srv.Script(seawalltest.Reply{Status: 429, RetryAfter: 100 * time.Millisecond})
		_, _ = c.Chat(t.Context(), ask("hi"))
		together(4, func(i int) error {
			if i < 3 {
				_, err := c.Chat(t.Context(), ask("hi"))
				return err
			}
			time.Sleep(10 * time.Second)
			if n := c.Stats().Queued; n != 2 {
				t.Errorf("two calls wait, and Queued is %d", n)
			}
			_, err := c.Chat(within(t, 5*time.Second), ask("hi"))
			if !errors.Is(err, seawall.ErrOverloaded) || errors.Is(err, seawall.ErrRateLimited) {
				t.Errorf("got %v", err)
			}
			return nil
		})
	})
}

func TestDefaultLimitSaysSoWhenItHoldsCallsBack(t *testing.T) {
	for limit, want := range map[int]int{0: 1, 50: 0} {
		virtual(t, strconv.Itoa(limit), func(t *testing.T) {
			var log strings.Builder
			logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
			c, _ := connect(t, seawalltest.Options{Delay: 4 * time.Second}, limited(limit, 0), seawall.WithObserver(seawall.LogObserver(logger)))
			errs := arrive(t, c, 200, 0, 14*time.Second)
			const advice = "calls are waiting under the client's own default limit of 50 requests at once; raise Concurrency.Limit"
			if got := strings.Count(log.String(), advice); got != want {
				t.Errorf("the advice was logged %d times", got)
			}
			shed := errors.Join(errs...)
			if shed == nil || strings.Contains(shed.Error(), "default limit of 50") != (want > 0) {
				t.Errorf("got %.300v", shed)
			}
		})
	}
}

func TestModelFirstNeededGetsASlotFromOneThatHangs(t *testing.T) {
	for name, tc := range map[string]struct {
		delay time.Duration
		want  error
	}{
		"it hangs":             {time.Second, nil},
		"its answers are long": {20 * time.Second, seawall.ErrOverloaded},
	} {
		virtual(t, name, func(t *testing.T) {
			c, srv := connect(t, byPrompt(map[string]seawalltest.Reply{"hi": {Delay: tc.delay}}))
			arrive(t, c, 10, 0, 0)
			srv.SetFaults(seawalltest.Fault{Rate: 1, Break: seawalltest.Stall, Model: "test-model"})
			errs := together(101, func(i int) error {
				req := ask("hi")
				deadline := time.Minute
				if i == 100 {
					time.Sleep(time.Second)
					req = ask("short")
					req.Model = "other"
					deadline = 5 * time.Second
				}
				_, err := c.Chat(within(t, deadline), req)
				return err
			})
			if !errors.Is(errs[100], tc.want) {
				t.Errorf("got %v, want %v", errs[100], tc.want)
			}
		})
	}
}

func TestFirstTokenThatIsSetHoldsWhenAnotherModelNeedsTheSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Minute}, seawall.WithTimeouts(seawall.Timeouts{FirstToken: 5 * time.Minute}))
		errs := together(51, func(i int) error {
			if i < 50 {
				_, err := collect(t.Context(), c, ask("think"))
				return err
			}
			time.Sleep(time.Second)
			req := ask("hi")
			req.Model = "other"
			_, err := collect(within(t, 10*time.Minute), c, req)
			return err
		})
		if n := srv.Stats().Requests; n != 51 || matching(errs, nil) != 51 {
			t.Errorf("%d requests and %d answers for 51 calls", n, matching(errs, nil))
		}
	})
}

func TestSlowModelLosesNoCallToAnotherThatNeedsItsSlots(t *testing.T) {
	for _, deadline := range []time.Duration{55 * time.Second, 5 * time.Minute} {
		virtual(t, deadline.String(), func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{Delay: 20 * time.Second})
			errs := together(80, func(i int) error {
				req := ask(strconv.Itoa(i))
				if i >= 50 {
					time.Sleep(time.Second)
					req.Model = "other"
				}
				_, err := c.Chat(within(t, deadline), req)
				return err
			})
			if n := matching(errs, nil); n != len(errs) {
				t.Errorf("a healthy provider answered %d of %d calls", n, len(errs))
			}
			if n := srv.Stats().Requests; deadline > time.Minute && n != len(errs) {
				t.Errorf("%d requests, though no call was in a hurry", n)
			}
		})
	}
}
