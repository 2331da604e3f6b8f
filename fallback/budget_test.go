package fallback_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

const ms = time.Millisecond

// The clients have the default read timeout of 30s, and three attempts.
func TestHungStepLeavesTime(t *testing.T) {
	for limit, moveOn := range map[time.Duration]time.Duration{
		300 * ms: 150 * ms, 2 * time.Second: time.Second, 12 * time.Second: 6 * time.Second,
		45 * time.Second: 22500 * ms, 10 * time.Minute: 30 * time.Second, 0: 30 * time.Second,
	} {
		for shape, build := range map[string]func(a, b seawall.Chatter) seawall.Chatter{
			"flat":        func(a, b seawall.Chatter) seawall.Chatter { return chain(a, b, sorry) },
			"nested":      func(a, b seawall.Chatter) seawall.Chatter { return chain(chain(a), chain(b, sorry)) },
			"cached":      func(a, b seawall.Chatter) seawall.Chatter { return cache(chain(a, b)) },
			"cached step": func(a, b seawall.Chatter) seawall.Chatter { return chain(cache(a), b) },
		} {
			eachWay(t, fmt.Sprint(shape, " ", limit), func(t *testing.T, call way) {
				a, start := hung(t, "a"), time.Now()
				resp, err := call(build(a, healthy(t, "b", 100*ms)), deadline(t, limit), ask("hi"))
				wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrTimeout)
				wantElapsed(t, start, moveOn+100*ms)
				a.wantRequests(t, 1)
			})
		}
	}
}

func TestSharesOfTheDeadline(t *testing.T) {
	waits := seawall.ChatFunc(func(ctx context.Context, _ seawall.ChatRequest) (*seawall.ChatResponse, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	for name, tc := range map[string]struct {
		stepTimeout, limit, total time.Duration
		want                      string // when the chain moves on from each of three hung steps
	}{
		"default":            {0, 8 * time.Second, 0, "[4s 6s 7.8s]"},
		"Timeouts.Total":     {0, 0, 8 * time.Second, "[4s 6s 7.8s]"},
		"StepTimeout":        {time.Second, 0, 0, "[1s 2s 3s]"},
		"a long StepTimeout": {6 * time.Second, 8 * time.Second, 0, "[6s 7s 7.9s]"},
		"Off":                {seawall.Off, 8 * time.Second, 0, "[8s]"},
	} {
		eachWay(t, name, func(t *testing.T, call way) {
			var moves []time.Duration
			start, req := time.Now(), ask("hi")
			req.Options.Timeouts.Total = tc.total
			o := fallback.Options{StepTimeout: tc.stepTimeout}
			o.Observer.Fallback = func(context.Context, seawall.FallbackEvent) { moves = append(moves, time.Since(start)) }
			resp, err := call(fallback.Chain(o, hung(t, "a"), waits, hung(t, "c"), sorry), deadline(t, tc.limit), req)
			wantAnswer(t, resp, err, "sorry", "static", seawall.ErrTimeout, context.DeadlineExceeded)
			if got := fmt.Sprint(moves); got != tc.want {
				t.Errorf("moved on at %s, want %s", got, tc.want)
			}
		})
	}
	eachWay(t, "a slow step before Static has nearly all", func(t *testing.T, call way) {
		resp, err := call(chain(healthy(t, "a", 9500*ms), chain(sorry)), deadline(t, 10*time.Second), ask("hi"))
		wantAnswer(t, resp, err, "from a", "a.test/big")
	})
	eachWay(t, "the last step has all", func(t *testing.T, call way) {
		start := time.Now()
		_, err := call(chain(hung(t, "a"), waits), deadline(t, 10*time.Second), ask("hi"))
		wantKind(t, err, seawall.ErrTimeout, context.DeadlineExceeded)
		wantElapsed(t, start, 10*time.Second)
	})
	eachWay(t, "a timeout is retried if only Static remains", func(t *testing.T, call way) {
		a := newProvider(t, "a", seawalltest.Options{})
		a.srv.Script(seawalltest.Reply{Break: seawalltest.Stall})
		resp, err := call(chain(a, sorry), t.Context(), ask("hi"))
		wantAnswer(t, resp, err, "from a", "a.test/big")
	})
}

func TestBreakerOpensOnAHangAndTrafficReturns(t *testing.T) {
	for name, wrap := range map[string]func(seawall.Chatter) seawall.Chatter{
		"bare": func(c seawall.Chatter) seawall.Chatter { return c }, "cached": cache,
	} {
		eachWay(t, name, func(t *testing.T, call way) {
			a := hung(t, "a")
			c := chain(wrap(a), healthy(t, "b", 0))
			for range 10 {
				resp, err := call(c, deadline(t, 2*time.Second), ask("hi"))
				wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrTimeout)
			}
			start := time.Now()
			resp, err := call(c, deadline(t, 2*time.Second), ask("hi"))
			wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrCircuitOpen)
			wantElapsed(t, start, 0)

			a.srv.SetFaults()
			time.Sleep(30 * time.Second)
			resp, err = call(c, deadline(t, 2*time.Second), ask("hi"))
			wantAnswer(t, resp, err, "from a", "a.test/big")
		})
	}
}

func TestRetryAfterOfTwoSecondsIsWaitedFor(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		for range 10 { // whatever the jitter
			a := newProvider(t, "a", seawalltest.Options{})
			a.srv.Script(seawalltest.Reply{Status: 429, RetryAfter: 2 * time.Second})
			resp, err := call(chain(a, sorry), t.Context(), ask("hi"))
			wantAnswer(t, resp, err, "from a", "a.test/big")
		}
	})
}

func TestLongRetryAfterCostsNoWait(t *testing.T) {
	for _, limit := range []time.Duration{0, 10 * time.Minute} {
		eachWay(t, limit.String(), func(t *testing.T, call way) {
			a := newProvider(t, "a", seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Status: 429, RetryAfter: 20 * time.Second}}})
			c, start := chain(a, healthy(t, "b", 0)), time.Now()
			for range 3 {
				resp, err := call(c, deadline(t, limit), ask("hi"))
				wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrRateLimited)
			}
			resp, err := call(chain(a, sorry), deadline(t, limit), ask("hi"))
			wantAnswer(t, resp, err, "sorry", "static", seawall.ErrRateLimited)
			wantElapsed(t, start, 0)
			a.wantRequests(t, 1)
		})
	}
}

func TestHealthyLongStreamIsNeverCut(t *testing.T) {
	text := strings.Repeat("word ", 200) // 100s in all
	for _, stepTimeout := range []time.Duration{0, 300 * ms} {
		for _, limit := range []time.Duration{0, 101 * time.Second, time.Hour} {
			for _, req := range []seawall.ChatRequest{ask("hi"), restartable("hi")} {
				inBubble(t, fmt.Sprint(stepTimeout, limit, req.Options.Restart), func(t *testing.T) {
					a, o := healthy(t, "a", 200*ms), fallback.Options{StepTimeout: stepTimeout}
					a.srv.Script(seawalltest.Reply{Text: text, ChunkDelay: 500 * ms})
					c := chain(cache(fallback.Chain(o, a, healthy(t, "b", 0))), sorry)
					resp, err := streamed(c, deadline(t, limit), req)
					wantAnswer(t, resp, err, text, "a.test/big")
				})
			}
		}
	}
	inBubble(t, "a slow reader", func(t *testing.T) {
		a := healthy(t, "a", 0)
		var got string
		for c, err := range chain(a, healthy(t, "b", 0)).ChatStream(deadline(t, 10*time.Second), restartable("hi")) {
			if err != nil || c.Reset {
				t.Fatalf("got %+v, %v", c, err)
			}
			if got == "" {
				time.Sleep(9 * time.Second)
			}
			got += c.Text
		}
		if got != "from a" {
			t.Errorf("got %q", got)
		}
	})
}
