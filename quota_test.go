package seawall_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

// ledger is a limiter that admits everything and keeps the net charge for each key.
type ledger struct {
	mu  sync.Mutex
	net map[string]int
}

func (l *ledger) factory(limiter.Rate) (limiter.Settler, error) { return l, nil }

func (l *ledger) add(key string, n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.net == nil {
		l.net = map[string]int{}
	}
	l.net[key] += n
	return l.net[key]
}

func (l *ledger) Allow(_ context.Context, r limiter.Request) (limiter.Decision, error) {
	l.add(r.Key, r.N)
	return limiter.Decision{Allowed: true}, nil
}

func (l *ledger) Settle(_ context.Context, r limiter.Request, _ limiter.Decision, used int) error {
	l.add(r.Key, used-r.N)
	return nil
}

func TestWhatIsCharged(t *testing.T) {
	withLimit := func(req seawall.ChatRequest, n int) seawall.ChatRequest { req.MaxTokens = n; return req }
	image := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("hi", seawall.ImageData("image/png", make([]byte, 1<<20)))}}
	extra := ask("hi")
	extra.Extra = map[string]any{"max_tokens": 300, "n": 2}
	long := seawalltest.Reply{Text: strings.Repeat("word ", 500)}
	unreported := []seawalltest.Reply{{Body: wireAnswer}}
	for _, tc := range []struct {
		name        string
		req         seawall.ChatRequest
		replies     []seawalltest.Reply
		refund      bool
		least, most int
	}{
		{"the answer's limit stays charged", withLimit(ask("hi"), 1000), nil, false, 1000, 1010},
		{"unless refunds are on", withLimit(ask("hi"), 1000), nil, true, 1, 20},
		{"a long answer is added", ask("hi"), []seawalltest.Reply{long}, false, 500, 510},
		{"every attempt", withLimit(ask("hi"), 1000), []seawalltest.Reply{{Status: 500}, {Status: 500}}, false, 3000, 3030},
		{"Chinese", ask(strings.Repeat("海堤", 500)), unreported, false, 1000, 1010},
		{"an inline image", image, unreported, false, 100, 1000},
		{"the prompt as it is reported", withLimit(ask(strings.Repeat("海堤", 500)), 100), nil, false, 850, 850},
		{"limits in Extra", extra, nil, false, 600, 610},
	} {
		t.Run(tc.name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, call caller) {
				var l ledger
				c, srv := connect(t, seawalltest.Options{}, seawall.WithQuota(seawall.Quota{
					Requests: limiter.PerMinute(100), Tokens: limiter.PerMinute(1e6), Factory: l.factory, Refund: tc.refund,
				}))
				srv.Script(tc.replies...)
				if _, err := call(t.Context(), c, tc.req); err != nil {
					t.Fatal(err)
				}
				if n := l.add("tokens:test-model", 0); n < tc.least || n > tc.most || l.add("requests:test-model", 0) != srv.Stats().Requests {
					t.Errorf("charged %v for %d requests", l.net, srv.Stats().Requests)
				}
			})
		})
	}
}

func TestQuotaIsPerModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{}, seawall.WithQuota(
			seawall.Quota{Requests: limiter.PerMinute(2)}, seawall.Quota{Model: "big", Requests: limiter.PerMinute(5)}))
		start := time.Now()
		for model, want := range map[string]int{"a": 2, "b": 2, "big": 5} {
			errs := together(10, func(int) error {
				req := ask("hi")
				req.Model = model
				_, err := c.Chat(within(t, 10*time.Second), req)
				if err != nil && wantKind(t, err, seawall.ErrRateLimited).RetryAfter < time.Minute {
					t.Errorf("no RetryAfter in %v", err)
				}
				return err
			})
			if got := matching(errs, nil); got != want {
				t.Errorf("%d calls to %s", got, model)
			}
		}
		wantElapsed(t, start, 0, 0)
	})
}

func TestRequestLargerThanTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{}, seawall.WithQuota(seawall.Quota{Tokens: limiter.PerMinute(100)}),
			seawall.WithTokenEstimator(func(text string) int { return 100 * len(text) }))
		_, err := c.Chat(t.Context(), ask("hi"))
		if wantKind(t, err, seawall.ErrRateLimited, limiter.ErrTooLarge).Retryable() {
			t.Error("it is said to be retryable")
		}
		wantText(t, err, "203 tokens", "Quota.Tokens")
	})
}

func TestPaceSpreadsAMinuteOverItsSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Quota: seawalltest.Quota{Requests: 10, Window: time.Second}, Delay: 5 * time.Second},
			seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(600), Pace: true}))
		start := time.Now()
		if errs := arrive(t, c, 100, 0, 0); matching(errs, nil) != 100 || srv.Stats().Throttled != 0 {
			t.Errorf("%d answered, %d throttled", matching(errs, nil), srv.Stats().Throttled)
		}
		wantElapsed(t, start, 14*time.Second, 15*time.Second)
	})
}

func TestLargeRequestIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Delay: 20 * time.Millisecond}, limited(5, 0), seawall.WithQuota(seawall.Quota{Tokens: limiter.PerSecond(6000)}))
		errs := together(3000, func(i int) error {
			time.Sleep(time.Duration(i) * 9 * time.Millisecond)
			req := ask("hi")
			req.MaxTokens = 50
			if i == 500 {
				req.MaxTokens = 5000
				defer wantElapsed(t, time.Now(), 0, 2*time.Second)
			}
			_, err := c.Chat(t.Context(), req)
			return err
		})
		if answered := matching(errs, nil); answered != len(errs) {
			t.Errorf("%d of %d calls were answered; the large one got %v", answered, len(errs), errs[500])
		}
	})
}

// meterKinds are ways for a provider to count. Each charges n units if they fit,
// and returns what remains, the time until all is back, and on a refusal the wait.
var meterKinds = map[string]func(limit int, per time.Duration) func(n int) (remaining int, reset, wait time.Duration){
	"bucket": func(limit int, per time.Duration) func(int) (int, time.Duration, time.Duration) {
		level, last, unit := float64(limit), time.Now(), float64(per)/float64(limit)
		return func(n int) (_ int, _, wait time.Duration) {
			level, last = min(float64(limit), level+float64(time.Since(last))/unit), time.Now()
			if wait = time.Duration((float64(n) - level) * unit); wait <= 0 {
				level -= float64(n)
			}
			return int(math.Max(level, 0)), time.Duration((float64(limit) - level) * unit), wait
		}
	},
	"fixed": func(limit int, per time.Duration) func(int) (int, time.Duration, time.Duration) {
		used, end := 0, time.Now().Add(per/3)
		return func(n int) (_ int, _, wait time.Duration) {
			for !time.Now().Before(end) {
				used, end = 0, end.Add(per)
			}
			if used+n > limit {
				return limit - used, time.Until(end), time.Until(end)
			}
			used += n
			return limit - used, time.Until(end), 0
		}
	},
}

func TestPacesItselfFromHeaders(t *testing.T) {
	const windows = 8
	for _, kind := range []string{"sliding", "bucket", "fixed"} {
		for _, tc := range []struct {
			unit         string
			limit        int
			per, service time.Duration
		}{
			{"Requests", 100, time.Second, 20 * time.Millisecond},
			{"Requests", 60, time.Minute, 3 * time.Second},
			{"Tokens", 30_000, 10 * time.Second, 500 * time.Millisecond},
			{"Tokens", 40_000, time.Minute, 5 * time.Second},
		} {
			virtual(t, kind+"/"+tc.unit+"/"+tc.per.String(), func(t *testing.T) {
				o := seawalltest.Options{Delay: tc.service, Sigma: 0.3, Keep: 1 << 20}
				cost, mean := func(seawalltest.Request) int { return 1 }, 1
				if tc.unit == "Tokens" {
					cost, mean = func(r seawalltest.Request) int { return r.MaxTokens }, 300
				}
				switch {
				case kind != "sliding":
					o.Answer = metered(tc.unit, tc.limit, cost, meterKinds[kind](tc.limit, tc.per))
				case tc.unit == "Tokens":
					o.Quota = seawalltest.Quota{Tokens: tc.limit, Window: tc.per}
				default:
					o.Quota = seawalltest.Quota{Requests: tc.limit, Window: tc.per}
				}
				c, srv := connect(t, o)

				start, calls := time.Now(), 3*windows*tc.limit/mean
				together(calls, func(i int) error {
					time.Sleep(windows * tc.per * time.Duration(i) / time.Duration(calls))
					req := ask("hi")
					req.MaxTokens = 50 + rand.New(rand.NewPCG(1, uint64(i))).IntN(500)
					_, err := c.Chat(within(t, 3*tc.per/2), req)
					return err
				})
				used, throttled, all := 0, 0, srv.Requests()
				for _, r := range all {
					if r.Started.IsZero() {
						throttled++
					} else if r.Arrived.Sub(start) < windows*tc.per {
						used += cost(r)
					}
				}
				t.Logf("%d of %d throttled, %d%% used", throttled, len(all), 100*used/(windows*tc.limit))
				if 100*throttled > 3*len(all) || 100*used < 90*windows*tc.limit {
					t.Error("want at most 3% throttled and 90% used")
				}
			})
		}
	}
}

func metered(unit string, limit int, cost func(seawalltest.Request) int, charge func(int) (int, time.Duration, time.Duration)) func(seawalltest.Request) seawalltest.Reply {
	var mu sync.Mutex
	return func(r seawalltest.Request) seawalltest.Reply {
		mu.Lock()
		defer mu.Unlock()
		remaining, reset, wait := charge(cost(r))
		reply := seawalltest.Reply{Header: http.Header{
			"X-Ratelimit-Limit-" + unit:     {strconv.Itoa(limit)},
			"X-Ratelimit-Remaining-" + unit: {strconv.Itoa(remaining)},
			"X-Ratelimit-Reset-" + unit:     {reset.Round(time.Millisecond).String()},
		}}
		if wait > 0 {
			reply.Status, reply.RetryAfter = 429, wait
		}
		return reply
	}
}

func TestRetryAfterOutranksAFarReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(seawalltest.Reply{Status: 429, RetryAfter: 2 * time.Second, Header: http.Header{
			"X-Ratelimit-Limit-Requests": {"500"}, "X-Ratelimit-Remaining-Requests": {"0"}, "X-Ratelimit-Reset-Requests": {"6m0s"},
		}})
		start := time.Now()
		if errs := arrive(t, c, 5, 100*time.Millisecond, 0); matching(errs, nil) != 5 {
			t.Fatal(errs)
		}
		wantElapsed(t, start, 2*time.Second, 3*time.Second)
	})
}

func TestQuotaRunsOutWhileCallsQueueForSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Delay: time.Second}, limited(5, 0), seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(10)}))
		start := time.Now()
		if errs := arrive(t, c, 30, 0, 20*time.Second); matching(errs, nil) != 10 || matching(errs, seawall.ErrRateLimited) != 20 {
			t.Error(errs)
		}
		wantElapsed(t, start, 2*time.Second, 2*time.Second)
	})
}

func TestHopelessWaitForQuotaIsRefusedOnArrival(t *testing.T) {
	huge := ask("hi")
	huge.MaxTokens = 5000
	for name, req := range map[string]seawall.ChatRequest{"too many ahead": ask("hi"), "too large": huge} {
		virtual(t, name, func(t *testing.T) {
			c, _ := connect(t, seawalltest.Options{}, seawall.WithQuota(seawall.Quota{Requests: limiter.PerSecond(1), Tokens: limiter.PerSecond(1000)}))
			var wg sync.WaitGroup
			defer wg.Wait()
			wg.Go(func() { arrive(t, c, 20, 0, 0) })
			synctest.Wait()
			start := time.Now()
			_, err := c.Chat(within(t, 5*time.Second), req)
			if e := wantKind(t, err, seawall.ErrRateLimited); e.Retryable() != (req.MaxTokens == 0) {
				t.Errorf("Retryable is %v", e.Retryable())
			}
			wantElapsed(t, start, 0, 0)
		})
	}
}

func TestArrivalOrderSurvivesAWaitForQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: 300 * time.Millisecond}, limited(1, 0), seawall.WithQuota(seawall.Quota{Requests: limiter.PerSecond(3)}))
		together(12, func(i int) error {
			time.Sleep(time.Duration(i) * 170 * time.Millisecond)
			_, err := c.Chat(t.Context(), ask(strconv.Itoa(i)))
			return err
		})
		for i, r := range srv.Requests() {
			if r.Prompt != strconv.Itoa(i) {
				t.Errorf("call %s went in place %d", r.Prompt, i)
			}
		}
	})
}

func TestStreamThatIsLeftOrCutIsChargedForWhatItMade(t *testing.T) {
	for name, how := range map[string]seawalltest.Break{"left": 0, "cut": seawalltest.Cut} {
		virtual(t, name, func(t *testing.T) {
			var l ledger
			c, srv := connect(t, seawalltest.Options{}, seawall.WithQuota(seawall.Quota{Tokens: limiter.PerMinute(1e6), Factory: l.factory, Refund: true}))
			srv.Script(seawalltest.Reply{Text: strings.Repeat("word ", 2000), Break: how})
			words := 0
			for chunk := range c.ChatStream(t.Context(), ask("hi")) {
				words += strings.Count(chunk.Text, "word")
				if chunk.FinishReason != "" {
					break
				}
			}
			if n := l.add("tokens:test-model", 0); words < 1000 || n < words || n > words*3/2 {
				t.Errorf("%d tokens charged for %d words", n, words)
			}
		})
	}
}

func TestThrottledRequestIsRefunded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(1), Tokens: limiter.PerMinute(150)}))
		srv.Script(seawalltest.Reply{Status: 429})
		req := ask("hi")
		req.MaxTokens = 100
		if _, err := c.Chat(within(t, 5*time.Second), req); err != nil {
			t.Error(err)
		}
	})
}

// counted is a limiter that fails once it has been asked too often, which ends a busy loop.
type counted struct {
	limiter.Settler
	asked atomic.Int64
}

func (c *counted) Allow(ctx context.Context, r limiter.Request) (limiter.Decision, error) {
	if c.asked.Add(1) > 1000 {
		return limiter.Decision{}, errors.New("asked too often")
	}
	return c.Settler.Allow(ctx, r)
}

func TestModelsWithoutQuotaDoNotSpinThroughTheSlotQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const models = 8
		var l counted
		factory := func(r limiter.Rate) (_ limiter.Settler, err error) {
			l.Settler, err = limiter.NewSlidingLog(r)
			return &l, err
		}
		c, _ := connect(t, oneSecond, limited(1, 0), seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(1), Factory: factory}))
		errs := together(2*models, func(i int) error {
			time.Sleep(time.Duration(i) * time.Millisecond)
			req := ask("hi")
			req.Model = strconv.Itoa(i % models)
			_, err := c.Chat(t.Context(), req)
			return err
		})
		if err := errors.Join(errs...); err != nil || l.asked.Load() > 10*models {
			t.Errorf("the limiter was asked %d times for %d calls: %v", l.asked.Load(), len(errs), err)
		}
	})
}

func TestStreamThrottledMidwayIsNotRefunded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		c, srv := connect(t, seawalltest.Options{}, seawall.WithQuota(seawall.Quota{Tokens: limiter.PerMinute(1e6), Factory: l.factory}))
		srv.Script(seawalltest.Reply{Body: strings.Repeat(`data: {"choices":[{"delta":{"content":"word "}}]}`+"\n\n", 500) +
			`data: {"error":{"message":"Rate limit reached","code":"rate_limit_exceeded"}}` + "\n\n"})
		_, err := collect(t.Context(), c, ask("hi"))
		wantKind(t, err, seawall.ErrRateLimited)
		if n := l.add("tokens:test-model", 0); n < 500 {
			t.Errorf("%d tokens charged for 500 words", n)
		}
	})
}
