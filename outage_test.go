package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

// timed is how one call went.
type timed struct {
	began, took time.Duration
	err         error
}

// traffic makes n plain calls with different prompts, one every gap.
func traffic(t *testing.T, c seawall.Chatter, n int, gap time.Duration) []timed {
	t.Helper()
	calls := make([]timed, n)
	together(n, func(i int) error {
		calls[i].began = time.Duration(i) * gap
		time.Sleep(calls[i].began)
		start := time.Now()
		_, calls[i].err = c.Chat(t.Context(), ask("question "+strconv.Itoa(i)))
		calls[i].took = time.Since(start)
		return nil
	})
	return calls
}

func failures(calls []timed) (n int) {
	for _, c := range calls {
		if c.err != nil {
			n++
		}
	}
	return n
}

func outageBetween(srv *seawalltest.Server, from, until time.Duration) {
	time.AfterFunc(from, func() { srv.SetFaults(seawalltest.Fault{Rate: 1, Status: 503}) })
	time.AfterFunc(until, func() { srv.SetFaults() })
}

func TestCallsWaitOutABlip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waited atomic.Bool
		c, srv := connect(t, seawalltest.Options{Delay: 3 * time.Second}, seawall.WithObserver(seawall.Observer{
			Wait: func(_ context.Context, e seawall.WaitEvent) { waited.CompareAndSwap(false, e.Reason == "breaker") },
		}))
		outageBetween(srv, 10*time.Second, 15*time.Second)
		if n := failures(traffic(t, c, 300, 100*time.Millisecond)); n > 2 || !waited.Load() {
			t.Errorf("%d calls failed; some waited for the breaker: %v", n, waited.Load())
		}
	})
}

func TestOutageFailsFastAndDrawsFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: 3 * time.Second})
		outageBetween(srv, 0, 10*time.Minute)
		for _, call := range traffic(t, c, 1400, 500*time.Millisecond) {
			down := call.began > 15*time.Second && call.began < 10*time.Minute
			if down && (!errors.Is(call.err, seawall.ErrCircuitOpen) || call.took > 0) {
				t.Fatalf("in the outage: %+v", call)
			}
			if call.began > 10*time.Minute+32*time.Second && call.err != nil {
				t.Fatalf("after it: %+v", call)
			}
		}
		if n := srv.Stats().Faults; n > 60 {
			t.Errorf("%d requests in the outage", n)
		}
	})
}

// Where requests failed before an outage, probes fail after it.
func TestOutageAtAFlakyProviderEndsSoonAfterItDoes(t *testing.T) {
	for length := 60 * time.Second; length < 72*time.Second; length += 2 * time.Second {
		virtual(t, length.String(), func(t *testing.T) {
			from := time.Now().Add(time.Minute)
			until := from.Add(length)
			var before, after atomic.Int32
			c, _ := connect(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
				switch {
				case r.Arrived.Before(from) && before.Add(1)%3 != 0:
					return seawalltest.Reply{}
				case r.Arrived.After(until) && after.Add(1) > 2:
					return seawalltest.Reply{}
				}
				return seawalltest.Reply{Status: 500}
			}})
			for _, call := range traffic(t, c, 360, 500*time.Millisecond) {
				if call.began > time.Minute+length+15*time.Second && call.err != nil {
					t.Fatalf("15s after the outage: %+v", call)
				}
			}
		})
	}
}

func TestRetriesOfBadPromptsInARowAreNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
			if strings.HasPrefix(r.Prompt, "poison") {
				return seawalltest.Reply{Status: 500}
			}
			return seawalltest.Reply{}
		}})
		// Others are answered among the first attempts, but not among the retries.
		together(40, func(i int) error {
			time.Sleep(time.Duration(i) * time.Millisecond)
			prompt := strconv.Itoa(i)
			if i%5 == 0 {
				prompt = "poison " + prompt
			}
			_, err := c.Chat(t.Context(), ask(prompt))
			return err
		})
		if state := breakerState(c); state != seawall.BreakerClosed {
			t.Errorf("the breaker is %v", state)
		}
	})
}

func TestManyErrorsRefuseOnlyCallsWithAFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, everyNth(2, seawalltest.Reply{Status: 500}, seawalltest.Reply{}), noRetry)
		for i := 0; i == 0 || breakerState(c) != seawall.BreakerOpen; i++ {
			_, _ = c.Chat(t.Context(), ask(strconv.Itoa(i)))
		}
		sent := srv.Stats().Requests

		spare, _ := connect(t, seawalltest.Options{})
		resp, err := fallback.Chain(fallback.Options{}, c, spare).Chat(t.Context(), ask("hi"))
		if err != nil || !errors.Is(resp.Meta.Cause, seawall.ErrCircuitOpen) || srv.Stats().Requests != sent {
			t.Errorf("with a fallback: %+v, %v", resp, err)
		}
		if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
			t.Errorf("without one: %v", err)
		}
	})
}

func TestOneCallerCannotOpenTheBreakerForAll(t *testing.T) {
	poisoned := seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		if strings.HasPrefix(r.Prompt, "poison") {
			return seawalltest.Reply{Status: 500}
		}
		return seawalltest.Reply{}
	}}
	for name, request := range map[string]func(i int) seawall.ChatRequest{
		"one prompt, repeated": func(int) seawall.ChatRequest { return ask("poison") },
		"one tenant's prompts": func(i int) seawall.ChatRequest {
			req := ask("poison " + strconv.Itoa(i))
			req.Options.Tenant = "careless"
			return req
		},
	} {
		virtual(t, name, func(t *testing.T) {
			c, _ := connect(t, poisoned)
			var err error
			for i := range 30 {
				_, err = c.Chat(t.Context(), request(i))
			}
			wantKind(t, err, seawall.ErrCircuitOpen)

			spare, _ := connect(t, seawalltest.Options{})
			start := time.Now()
			resp, err := fallback.Chain(fallback.Options{}, c, spare).Chat(t.Context(), ask("hi"))
			if err != nil || resp.Meta.Degraded {
				t.Errorf("another caller got %+v, %v", resp, err)
			}
			wantElapsed(t, start, 0, 0)
		})
	}
}

func TestOpenForRestoresTheFlatRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, noRetry, flatBreaker)
		trip(t, c, srv)
		for _, call := range traffic(t, c, 40, time.Second) {
			if refused := errors.Is(call.err, seawall.ErrCircuitOpen); refused != (call.began < 30*time.Second) || call.took > 0 {
				t.Errorf("%+v", call)
			}
		}
	})
}

func TestDeadlinesOfLongAnswersAreNotBlamedOnTheProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, everyNth(2, seawalltest.Reply{Delay: time.Minute}, seawalltest.Reply{Delay: time.Second}), flatBreaker)
		errs := arrive(t, c, 200, 200*time.Millisecond, 5*time.Second)
		if ok := matching(errs, nil); ok != 100 {
			t.Errorf("%d of 100 short calls were answered", ok)
		}
	})
}

func TestSomeoneElsesTimeoutIsACancellation(t *testing.T) {
	other, _ := connect(t, seawalltest.Options{})
	_, otherTimeout := other.Chat(within(t, 0), ask("hi"))
	var stepTimeout error
	synctest.Test(t, func(t *testing.T) {
		slow, _ := connect(t, seawalltest.Options{Delay: time.Minute})
		down, _ := connect(t, failing(500), noRetry)
		chain := fallback.Chain(fallback.Options{StepTimeout: time.Second}, slow, down)
		_, stepTimeout = collect(t.Context(), chain, ask("hi"))
	})
	for name, cause := range map[string]error{
		"a database's":   fmt.Errorf("db: %w", context.DeadlineExceeded),
		"another call's": otherTimeout,
		"a chain's":      stepTimeout,
	} {
		virtual(t, name, func(t *testing.T) {
			c, _ := connect(t, seawalltest.Options{Delay: 2 * time.Second})
			g, ctx := errgroup.WithContext(t.Context())
			g.Go(func() error {
				time.Sleep(time.Second)
				return cause
			})
			for _, err := range together(12, func(int) error { _, err := c.Chat(ctx, ask("hi")); return err }) {
				wantKind(t, err, context.Canceled, cause)
				if errors.Is(err, seawall.ErrTimeout) || seawall.ErrorKind(err) != "canceled" {
					t.Errorf("%v is of kind %s", err, seawall.ErrorKind(err))
				}
			}
			if err := g.Wait(); !errors.Is(err, cause) || breakerState(c) != seawall.BreakerClosed {
				t.Errorf("the group got %v, and the breaker is %v", err, breakerState(c))
			}
		})
	}
}

func TestOldCancellationsDoNotRaiseTheErrorRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n atomic.Int64
		c, _ := connect(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
			if r.Prompt == "hi" && n.Add(1)%20 == 0 {
				return seawalltest.Reply{Status: 500, Delay: 10 * time.Millisecond}
			}
			return seawalltest.Reply{Delay: 20 * time.Second}
		}}, noRetry, noLimit, flatBreaker)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(11*time.Second, cancel)
		together(500, func(int) error { _, err := c.Chat(ctx, ask("cancelled")); return err })
		arrive(t, c, 500, 0, 0)
		if got := breakerState(c); got != seawall.BreakerClosed {
			t.Errorf("at 5%% errors the breaker is %v", got)
		}
	})
}

func TestWithNoQueueNoCallWaitsOutAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, failing(500), noRetry, limited(0, seawall.Off))
		calls := traffic(t, c, 20, 10*time.Millisecond)
		if last := calls[len(calls)-1]; !errors.Is(last.err, seawall.ErrCircuitOpen) || last.took != 0 {
			t.Errorf("got %v after %v", last.err, last.took)
		}
	})
}

func TestChainTakesSomeoneElsesTimeoutForACancellation(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, _ := connect(t, seawalltest.Options{Delay: 2 * time.Second})
		chain := fallback.Chain(fallback.Options{}, fallback.Cache(c, fallback.CacheOptions{}), fallback.Static("busy"))
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(fmt.Errorf("db: %w", context.DeadlineExceeded)) })
		_, err := call(ctx, chain, ask("hi"))
		wantKind(t, err, context.Canceled)
		if errors.Is(err, seawall.ErrTimeout) {
			t.Errorf("%v matches ErrTimeout", err)
		}
	})
}

func TestDeadlinesOpenTheBreakerBehindACache(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, _ := connect(t, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Break: seawalltest.Stall}}})
		cache := fallback.Cache(c, fallback.CacheOptions{})
		for i := range 10 {
			_, err := call(within(t, 5*time.Second), cache, ask(strconv.Itoa(i)))
			wantKind(t, err, seawall.ErrTimeout)
		}
		if state := breakerState(c); state != seawall.BreakerOpen {
			t.Errorf("the breaker is %v after ten requests have hung", state)
		}
	})
}
