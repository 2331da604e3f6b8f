package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

var noBreaker = seawall.WithBreaker(seawall.Breaker{ErrorRate: seawall.Off})

func failing(status int) seawalltest.Options {
	return seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Status: status}}}
}

func TestRetriesWhatMayPass(t *testing.T) {
	for name, reply := range map[string]seawalltest.Reply{
		"500": {Status: 500}, "429": {Status: 429}, "reset": {Break: seawalltest.Reset}, "stall": {Break: seawalltest.Stall},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, call caller) {
				c, srv := connect(t, seawalltest.Options{})
				srv.Script(reply, reply, seawalltest.Reply{Text: "third time"})
				resp, err := call(t.Context(), c, ask("hi"))
				if err != nil || resp.Text() != "third time" || resp.Meta.Attempts != 3 {
					t.Fatalf("got %+v, %v", resp, err)
				}
			})
		})
	}
}

func TestDelaysDoubleWithJitterUpToTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Past the fifteen minutes at which the backoff library stops by default.
		c, srv := connect(t, failing(500), noBreaker, seawall.WithRetry(seawall.Retry{MaxAttempts: 200, Budget: seawall.Off}))
		_, err := c.Chat(t.Context(), ask("hi"))
		wantKind(t, err, seawall.ErrServer)
		requests := srv.Requests()
		distinct := map[time.Duration]bool{}
		for i := 1; i < len(requests); i++ {
			gap, most := requests[i].Arrived.Sub(requests[i-1].Arrived), min(time.Second<<min(i-1, 10), 10*time.Second)
			if distinct[gap] = true; gap < most/2 || gap > most {
				t.Errorf("delay %d is %v, want %v to %v", i, gap, most/2, most)
			}
		}
		if len(requests) != 200 || len(distinct) < 190 {
			t.Errorf("%d requests with %d distinct delays", len(requests), len(distinct))
		}
	})
}

func TestOne429PausesOnlyThatModelsCallers(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(seawalltest.Reply{Status: 429, RetryAfter: 20 * time.Second})
		start := time.Now()
		errs := together(6, func(i int) error {
			time.Sleep(time.Duration(i) * time.Second)
			req := ask("hi")
			if i == 5 {
				req.Model = "other"
			}
			_, err := call(t.Context(), c, req)
			return err
		})
		if matching(errs, nil) != 6 {
			t.Fatal(errs)
		}
		for _, r := range srv.Requests()[1:] {
			if at := r.Arrived.Sub(start); (at < 20*time.Second) != (r.Model == "other") {
				t.Errorf("a request for %s came at %v", r.Model, at)
			}
		}
	})
}

func TestHopelessWaitIsNotStarted(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(seawalltest.Reply{Status: 429, RetryAfter: time.Minute})
		start := time.Now()
		for range 2 { // the second meets the cooldown
			_, err := call(within(t, 10*time.Second), c, ask("hi"))
			if e := wantKind(t, err, seawall.ErrRateLimited); e.RetryAfter != time.Minute || !e.Retryable() {
				t.Errorf("RetryAfter %v, Retryable %v", e.RetryAfter, e.Retryable())
			}
		}
		wantElapsed(t, start, 0, 0)
		if n := srv.Stats().Requests; n != 1 {
			t.Errorf("%d requests", n)
		}
	})
}

func TestOneOddHeaderCannotShutAModelOff(t *testing.T) {
	for name, reply := range map[string]seawalltest.Reply{
		"Retry-After": {Status: 429, RetryAfter: 24 * time.Hour},
		"reset":       {Header: http.Header{"X-Ratelimit-Remaining-Requests": {"0"}, "X-Ratelimit-Reset-Requests": {"24h"}}},
	} {
		virtual(t, name, func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{})
			srv.Script(reply)
			start := time.Now()
			if _, err := c.Chat(t.Context(), ask("hi")); reply.Status != 0 && wantKind(t, err, seawall.ErrRateLimited).RetryAfter != 24*time.Hour {
				t.Errorf("got %v", err)
			}
			wantElapsed(t, start, 0, 0)
			if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
				t.Fatal(err)
			}
			wantElapsed(t, start, 2*time.Minute, 2*time.Minute)
		})
	}
}

func TestBudgetKeepsAnOutageFromMultiplyingTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, failing(503), noBreaker)
		errs := together(2000, func(i int) error {
			time.Sleep(time.Duration(i) * time.Millisecond)
			_, err := c.Chat(t.Context(), ask("hi"))
			return err
		})
		if n := srv.Stats().Requests; n < 2190 || n > 2220 || matching(errs, seawall.ErrServer) != 2000 {
			t.Errorf("%d requests for 2000 calls, of which %d kept their cause", n, matching(errs, seawall.ErrServer))
		}
	})
}

func TestQuietClientAlwaysHasItsRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, noBreaker)
		for range 50 {
			srv.Script(seawalltest.Reply{Status: 500}, seawalltest.Reply{Status: 500})
			if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestCancellationEndsBackoff(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, _ := connect(t, failing(500))
		ctx, cancel := context.WithCancelCause(t.Context())
		why := errors.New("the user left")
		time.AfterFunc(100*time.Millisecond, func() { cancel(why) })
		start := time.Now()
		_, err := call(ctx, c, ask("hi"))
		if e := wantKind(t, err, context.Canceled, why, seawall.ErrServer); e.Retryable() || seawall.ErrorKind(err) != "canceled" {
			t.Errorf("Retryable %v, kind %s", e.Retryable(), seawall.ErrorKind(err))
		}
		wantElapsed(t, start, 100*time.Millisecond, 100*time.Millisecond)
	})
}

func TestThrottleCostsTimeAndNotAttempts(t *testing.T) {
	throttle := seawalltest.Reply{Status: 429, RetryAfter: 5 * time.Second}
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(throttle, seawalltest.Reply{Status: 500}, throttle, seawalltest.Reply{Status: 429}, throttle, seawalltest.Reply{Status: 500})
		if resp, err := call(t.Context(), c, ask("hi")); err != nil || resp.Meta.Attempts != 7 {
			t.Errorf("got %+v, %v", resp, err)
		}
	})
}

func TestThrottlingEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		retry       seawall.Retry
		deadline    time.Duration
		least, most time.Duration
	}{
		"after MaxWait in all":        {seawall.Retry{}, time.Hour, 100 * time.Second, 2 * time.Minute},
		"after a MaxWait that is set": {seawall.Retry{MaxWait: 5 * time.Minute}, time.Hour, 280 * time.Second, 5 * time.Minute},
		"which allows three attempts": {seawall.Retry{MaxWait: 25 * time.Second}, time.Hour, 40 * time.Second, 42 * time.Second},
		"before the deadline":         {seawall.Retry{}, 70 * time.Second, 60 * time.Second, 63 * time.Second},
		"after MaxAttempts if set":    {seawall.Retry{MaxAttempts: 3}, time.Hour, 40 * time.Second, 42 * time.Second},
	} {
		virtual(t, name, func(t *testing.T) {
			c, _ := connect(t, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Status: 429, RetryAfter: 20 * time.Second}}}, seawall.WithRetry(tc.retry))
			start := time.Now()
			_, err := c.Chat(within(t, tc.deadline), ask("hi"))
			if e := wantKind(t, err, seawall.ErrRateLimited); e.RetryAfter != 20*time.Second {
				t.Errorf("RetryAfter is %v", e.RetryAfter)
			}
			wantElapsed(t, start, tc.least, tc.most)
		})
	}
}

func TestRetriesThatWorkAreRefusedOnlyByABudgetThatIsSet(t *testing.T) {
	for budget, spent := range map[float64]bool{0: false, 0.1: true} {
		virtual(t, fmt.Sprint(budget), func(t *testing.T) {
			c, _ := connect(t, seawalltest.Options{Delay: time.Second, Faults: []seawalltest.Fault{{Rate: 0.4, Status: 500}}},
				noBreaker, seawall.WithRetry(seawall.Retry{Budget: budget}))
			refused := 0
			for _, err := range arrive(t, c, 1000, 50*time.Millisecond, 0) {
				if err != nil && strings.Contains(err.Error(), "Retry.Budget") {
					refused++
				}
			}
			if (refused > 5) != spent {
				t.Errorf("%d retries were refused", refused)
			}
		})
	}
}

func TestRetryIsCountedWhenItIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, failing(500))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(1100*time.Millisecond, cancel) // in the second backoff
		_, err := c.Chat(ctx, ask("hi"))
		wantKind(t, err, context.Canceled)
		if s := c.Stats(); s.Attempts != 2 || s.Retries != 1 {
			t.Errorf("stats: %+v", s)
		}
	})
}

func TestRandomThrottlingDoesNotPauseEveryone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Delay: time.Second, Faults: []seawalltest.Fault{{Rate: 0.1, Status: 429, RetryAfter: 2 * time.Second}}})
		if ok := matching(arrive(t, c, 1200, 50*time.Millisecond, 10*time.Second), nil); ok < 1190 {
			t.Errorf("%d of 1200 calls were answered", ok)
		}
	})
}

func TestLastingThrottleDrawsNoStorm(t *testing.T) {
	for name, tc := range map[string]struct {
		endpoints int
		retry     seawall.Retry
		asked     time.Duration
	}{
		"with no backoff":      {1, seawall.Retry{BaseDelay: seawall.Off}, 0},
		"with a short backoff": {1, seawall.Retry{MaxDelay: 10 * time.Millisecond}, 0},
		"over two endpoints":   {2, seawall.Retry{}, 20 * time.Millisecond},
	} {
		virtual(t, name, func(t *testing.T) {
			const most = 200
			var requests atomic.Int64
			p := newPool(t, equals(tc.endpoints, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
				if requests.Add(1) > most {
					return seawalltest.Reply{}
				}
				return seawalltest.Reply{Status: 429, RetryAfter: tc.asked}
			}}), seawall.WithRetry(tc.retry))
			start := time.Now()
			if _, err := p.Chat(t.Context(), ask("hi")); !errors.Is(err, seawall.ErrRateLimited) {
				t.Fatalf("got %v after %d requests in %v", err, requests.Load(), time.Since(start))
			}
			wantElapsed(t, start, 110*time.Second, 121*time.Second)
		})
	}
}

func TestOnlyThrottlingUsesUpMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, seawall.WithTimeouts(seawall.Timeouts{Read: 5 * time.Minute}),
			seawall.WithQuota(seawall.Quota{Requests: limiter.Rate{N: 1, Per: 200 * time.Second}}))
		srv.Script(seawalltest.Reply{Status: 429}, seawalltest.Reply{Status: 500, Delay: 3 * time.Minute})
		if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
			t.Error(err)
		}
	})
}
