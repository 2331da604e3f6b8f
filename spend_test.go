package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

func fixedLimit(limit float64) func(context.Context, string) (float64, error) {
	return func(context.Context, string) (float64, error) { return limit, nil }
}

func capOf(limit float64) seawall.Option {
	return seawall.WithSpend(seawall.Spend{Limit: fixedLimit(limit)})
}

func as(t *testing.T, tenant string) context.Context {
	return seawall.WithCallOptions(t.Context(), seawall.CallOptions{Tenant: tenant})
}

func wantSpent(t *testing.T, c *seawall.Client, tenant string, want float64) {
	t.Helper()
	if got, err := c.Spent(t.Context(), tenant); err != nil || math.Abs(got-want) > 1e-6 {
		t.Errorf("%q has spent %v, want %v: %v", tenant, got, want, err)
	}
}

// costs60 answers tenTokens in a second, at a cost of 60.
var costs60 = seawalltest.Options{Delay: time.Second, Answer: func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Tokens: 5} }}

// The provider's tokenizer makes up to a token of each byte, a tenth of requests
// fail, and two clients send typed calls, streams and relayed requests.
func TestACapIsReachedAndPassedByLessThanOneCall(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			bytesPerToken := 1 + random.IntN(5)
			maxTokens := []int{20, 5000}[seed%2]
			limit := 100 + 20_000*random.Float64()
			const longest = 2000
			dearest := float64(longest/bytesPerToken + 20*10)
			provider := seawalltest.Options{
				Delay: time.Second, Sigma: 0.5, Seed: seed, Faults: []seawalltest.Fault{{Rate: 0.1, Status: 500}},
				CountTokens: func(text string) int { return len(text) / bytesPerToken },
				Answer:      func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Tokens: 20} },
			}
			var got receipts
			spend := seawall.WithSpend(seawall.Spend{Limit: fixedLimit(limit), Ledger: limiter.NewLedger()})
			one, _ := connect(t, provider, priced, spend, got.option())
			other, srv := connect(t, provider, priced, spend, got.option())
			var prompts []string
			for range 200 {
				prompts = append(prompts, strings.Repeat("x", 1+random.IntN(longest)))
			}
			errs := together(200, func(i int) (err error) {
				req := ask(prompts[i])
				req.MaxTokens = maxTokens
				switch i % 3 {
				case 0:
					_, err = one.Chat(t.Context(), req)
				case 1:
					_, err = collect(t.Context(), other, req)
				default:
					err = postThrough(t.Context(), other, srv, fmt.Sprint(`,"max_tokens":`, maxTokens))
				}
				return err
			})
			sum := 0.0
			for _, e := range got.calls {
				sum += e.Cost
			}
			wantSpent(t, one, "", sum)
			if sum < limit || sum >= limit+dearest || matching(errs, seawall.ErrSpendLimit) == 0 {
				t.Errorf("seed %d: spent %v of %v, where a call costs at most %v", seed, sum, limit, dearest)
			}
		})
	}
}

func TestACapIsOneTenantsForOnePeriod(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		limit := 100.0
		c, srv := connect(t, costs60, priced, seawall.WithSpend(seawall.Spend{
			Period: limiter.Day,
			Limit:  func(context.Context, string) (float64, error) { return limit, nil },
		}))
		spend := func(tenant string, want error) error {
			t.Helper()
			_, err := call(as(t, tenant), c, ask(tenTokens))
			if !errors.Is(err, want) {
				t.Fatalf("%s: got %v, want %v", tenant, err, want)
			}
			return err
		}
		_ = spend("SECRET", nil)
		_ = spend("SECRET", nil)
		e := wantKind(t, spend("SECRET", seawall.ErrSpendLimit), seawall.ErrQuotaExhausted)
		if e.Retryable() || e.Attempts != 0 || e.RetryAfter != 24*time.Hour-2*time.Second || strings.Contains(e.Error(), "SECRET") {
			t.Errorf("%v, with a wait of %v", e, e.RetryAfter)
		}
		wantText(t, e, "cap of 100 for the day", "Spend.Limit")
		wantKind(t, postThrough(as(t, "SECRET"), c, srv, ""), seawall.ErrSpendLimit)
		if _, err := c.Models(as(t, "SECRET")); err != nil {
			t.Errorf("the list of models costs nothing: %v", err)
		}
		_ = spend("other", nil)

		limit = 121
		_ = spend("SECRET", nil)
		_ = spend("SECRET", seawall.ErrSpendLimit)
		wantSpent(t, c, "SECRET", 180)
		time.Sleep(24 * time.Hour)
		wantSpent(t, c, "SECRET", 0)
		_ = spend("SECRET", nil)
		limit = 0
		_ = spend("new", seawall.ErrSpendLimit)
	})
}

func TestWaitingForReservationsHoldsUpNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var book logbook
		c, _ := connect(t, costs60, priced, capOf(1000), seawall.WithObserver(book.observer(0)),
			seawall.WithConcurrency(seawall.Concurrency{Limit: 2}))
		start := time.Now()
		errs := together(7, func(i int) error {
			ctx := as(t, "busy") // without MaxTokens, one call reserves all of its cap
			switch i {
			case 5:
				time.Sleep(time.Second / 2)
				ctx = as(t, "quiet")
				defer wantElapsed(t, time.Now(), time.Second, time.Second)
			case 6:
				time.Sleep(time.Second / 2)
				ctx = seawall.WithCallOptions(ctx, seawall.CallOptions{Timeouts: seawall.Timeouts{Total: time.Second}})
			}
			_, err := c.Chat(ctx, ask(tenTokens))
			return err
		})
		wantElapsed(t, start, 5*time.Second, 5*time.Second)
		wantText(t, wantKind(t, errs[6], seawall.ErrTimeout, seawall.ErrOverloaded), "reserved", "MaxTokens")
		if matching(errs, nil) != 6 || errors.Is(errs[6], seawall.ErrSpendLimit) {
			t.Error(errs)
		}
		book.want(t, "spend=4s", "cost=60")
	})
}

// Each of these calls reserves the whole cap, so one that kept it would stop the next.
func TestEveryWayOutEndsItsReservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		panics := false
		c, srv := connect(t, costs60, priced, capOf(1000),
			seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(1)}),
			seawall.WithObserver(seawall.Observer{Wait: func(context.Context, seawall.WaitEvent) {
				if panics {
					panic("a bug in the observer")
				}
			}}))
		srv.Script(seawalltest.Reply{Status: 400})
		_, err := c.Chat(t.Context(), ask("refused"))
		wantKind(t, err, seawall.ErrBadRequest)
		_, err = c.Chat(within(t, time.Second), ask("not admitted"))
		wantKind(t, err, seawall.ErrRateLimited)
		func() {
			defer func() { panics = recover() == nil }()
			panics = true
			_, _ = c.Chat(t.Context(), ask("cut short"))
		}()
		if _, err := c.Chat(within(t, time.Hour), ask(tenTokens)); err != nil {
			t.Fatal(err)
		}
		wantSpent(t, c, "", 60)
	})
}

func TestAHedgeNeedsRoomUnderTheCap(t *testing.T) {
	for limit, want := range map[float64]int64{1000: 0, 1e6: 1} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := connect(t, costs60, priced, capOf(limit), seawall.WithHedge(seawall.Hedge{After: time.Second / 2, Budget: seawall.Off}))
			if _, err := c.Chat(t.Context(), ask(tenTokens)); err != nil || c.Stats().Hedges != want {
				t.Errorf("a cap of %v: %d hedges, want %d: %v", limit, c.Stats().Hedges, want, err)
			}
		})
	}
}

func TestWhatACapCannotJudgeIsNotSent(t *testing.T) {
	broken := errors.New("the database is down")
	failing := seawall.WithSpend(seawall.Spend{Limit: func(context.Context, string) (float64, error) { return 0, broken }})
	for name, c := range map[string]struct {
		opts []seawall.Option
		kind error
		text string
	}{
		"no price":        {[]seawall.Option{capOf(10)}, seawall.ErrBadRequest, "WithPrices"},
		"a negative cap":  {[]seawall.Option{priced, capOf(-2)}, seawall.ErrBadRequest, "Spend.Limit"},
		"a cap of NaN":    {[]seawall.Option{priced, capOf(math.NaN())}, seawall.ErrBadRequest, "Spend.Limit"},
		"a failed lookup": {[]seawall.Option{priced, failing}, broken, "Spend.Limit"},
	} {
		client, srv := connect(t, seawalltest.Options{}, c.opts...)
		_, err := client.Chat(t.Context(), ask("hi"))
		wantText(t, wantKind(t, err, c.kind), c.text)
		if len(srv.Requests()) > 0 {
			t.Errorf("%s: the request was sent", name)
		}
	}
	for _, opts := range [][]seawall.Option{{capOf(seawall.Off)}, {priced, capOf(math.Inf(1))}} {
		client, _ := connect(t, seawalltest.Options{}, opts...)
		if _, err := client.Chat(t.Context(), ask("hi")); err != nil {
			t.Errorf("with no limit: %v", err)
		}
	}
}

func TestBadSpendSettings(t *testing.T) {
	for name, s := range map[string]seawall.Spend{"Spend.Limit": {}, "Spend.Period": {Limit: fixedLimit(1), Period: 7}} {
		_, err := seawall.New(seawall.WithBaseURL("http://a.test"), seawall.WithSpend(s))
		wantText(t, err, name)
	}
	c, _ := connect(t, seawalltest.Options{})
	_, err := c.Spent(t.Context(), "")
	wantText(t, err, "WithSpend")
}

// The provider counts 700 tokens for a prompt that looks like a few.
func TestACapAllowsForWhatThePromptsTextDoesNotShow(t *testing.T) {
	const (
		reply = `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":700,"completion_tokens":1}}`
		cost  = 710
		limit = 3000
	)
	provider := seawalltest.Options{Delay: time.Second, Answer: func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Body: reply} }}
	thought := seawall.Message{Role: "assistant", Content: "so", Reasoning: strings.Repeat("hmm ", 700)}
	for name, call := range map[string]func(context.Context, *seawall.Client, *seawalltest.Server) error{
		"tools": func(ctx context.Context, c *seawall.Client, _ *seawalltest.Server) error {
			_, err := c.Chat(ctx, seawall.ChatRequest{MaxTokens: 1, Messages: ask("hi").Messages, Tools: []seawall.Tool{{Name: "now"}}})
			return err
		},
		"relayed tools": func(ctx context.Context, c *seawall.Client, srv *seawalltest.Server) error {
			return postThrough(ctx, c, srv, `,"max_tokens":1,"tools":[{"type":"function","function":{"name":"now"}}]`)
		},
		"earlier reasoning": func(ctx context.Context, c *seawall.Client, _ *seawalltest.Server) error {
			_, err := c.Chat(ctx, seawall.ChatRequest{MaxTokens: 1, Messages: []seawall.Message{seawall.User("hi"), thought, seawall.User("and?")}})
			return err
		},
	} {
		virtual(t, name, func(t *testing.T) {
			c, srv := connect(t, provider, priced, capOf(limit))
			together(50, func(int) error { return call(t.Context(), c, srv) })
			wantSpent(t, c, "", math.Ceil(limit/float64(cost))*cost)
		})
	}
}

func TestACallInsideAStreamDoesNotWaitForItForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, costs60, priced, capOf(1000))
		for range c.ChatStream(t.Context(), ask("this reserves the whole cap")) {
			start := time.Now()
			_, err := c.Chat(t.Context(), ask("hi"))
			wantText(t, wantKind(t, err, seawall.ErrOverloaded), "reserved", "MaxTokens")
			wantElapsed(t, start, 10*time.Minute, 10*time.Minute)
			break
		}
	})
}

// bytesForEachTenant makes one call for each of so many tenants, from more goroutines
// than there are slots, and returns what the client then holds for each.
func bytesForEachTenant(tb testing.TB, tenants int, opts ...seawall.Option) float64 {
	tb.Helper()
	const (
		workers = 20
		reply   = `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1,"completion_tokens":1}}`
	)
	c, _ := connect(tb, seawalltest.Options{}, append(opts, priced, limited(2, 0), alwaysReplying("application/json", reply),
		seawall.WithQuota(seawall.Quota{Requests: limiter.Rate{N: 10, Per: 10 * time.Microsecond}}))...)
	longName := strings.Repeat("tenant", 20)
	liveAfter := func(first, end int) float64 {
		errs := together(workers, func(worker int) error {
			req := ask("hi")
			for i := first + worker; i < end; i += workers {
				req.Options.Tenant = longName + strconv.Itoa(i)
				if _, err := c.Chat(tb.Context(), req); err != nil {
					return err
				}
			}
			return nil
		})
		if err := errors.Join(errs...); err != nil {
			tb.Fatal(err)
		}
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the sync.Pools
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	before := liveAfter(-2000, 0) // these fill the records of a fixed size
	return (liveAfter(0, tenants) - before) / float64(tenants)
}

func TestOnlyALedgerRemembersTenants(t *testing.T) {
	const tenants = 10_000
	if kept := bytesForEachTenant(t, tenants); kept > 10 {
		t.Errorf("without a cap, %.0f bytes are kept for each tenant", kept)
	}
	if kept := bytesForEachTenant(t, tenants, capOf(1e6)); kept > 50 {
		t.Errorf("with a cap, %.0f bytes are kept for each tenant", kept)
	}
}

func BenchmarkAMillionTenants(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(bytesForEachTenant(b, 1e6), "B/tenant")
		b.ReportMetric(bytesForEachTenant(b, 1e6, capOf(1e6)), "B/capped-tenant")
	}
}
