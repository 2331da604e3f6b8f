package seawall_test

import (
	"context"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// At these prices a prompt token costs 1 and an answer's token 10. The mock counts
// the prompt tenTokens as 10, and the client estimates it at 13.
var priced = seawall.WithPrices(map[string]seawall.Price{"test-model": {Input: 1e6, Output: 10e6}})

var tenTokens = strings.Repeat("four", 10)

// receipts records the ends of calls and attempts.
type receipts struct {
	mu       sync.Mutex
	calls    []seawall.CallEvent
	attempts []seawall.AttemptEvent
}

func (r *receipts) option() seawall.Option {
	return seawall.WithObserver(seawall.Observer{
		CallDone: func(_ context.Context, e seawall.CallEvent) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.calls = append(r.calls, e)
		},
		AttemptDone: func(_ context.Context, e seawall.AttemptEvent) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.attempts = append(r.attempts, e)
		},
	})
}

// wantCost checks the last call.
func (r *receipts) wantCost(t *testing.T, least, most float64, estimated bool) {
	t.Helper()
	e := r.calls[len(r.calls)-1]
	if e.Cost < least-1e-9 || e.Cost > most+1e-9 || e.CostEstimated != estimated {
		t.Errorf("cost %v and estimated %v, want %v to %v and %v", e.Cost, e.CostEstimated, least, most, estimated)
	}
}

// postThrough sends a chat completion through c's Transport and reads the reply.
func postThrough(ctx context.Context, c *seawall.Client, srv *seawalltest.Server, members string) error {
	body := `{"model":"test-model","messages":[{"role":"user","content":"` + tenTokens + `"}]` + members + `}`
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, srv.URL+"/chat/completions", strings.NewReader(body))
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", "application/json")
	reply, err := c.Transport().RoundTrip(r)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

func TestCostCountsEachTokenOnce(t *testing.T) {
	const reply = `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1000,"completion_tokens":100,
		"prompt_tokens_details":{"cached_tokens":600,"cache_write_tokens":300},"completion_tokens_details":{"reasoning_tokens":70}}}`
	for want, price := range map[float64]seawall.Price{
		(100*3 + 600*0.3 + 300*3.75 + 100*15) / 1e6: {Input: 3, CachedInput: 0.3, CacheWrite: 3.75, Output: 15},
		(1000*3 + 100*15) / 1e6:                     {Input: 3, Output: 15},
		0:                                           {},
	} {
		var got receipts
		c, srv := connect(t, seawalltest.Options{}, got.option(), seawall.WithPrices(map[string]seawall.Price{"test-model": price}))
		srv.Script(seawalltest.Reply{Body: reply}, seawalltest.Reply{Body: reply})
		_, _ = c.Chat(t.Context(), ask("hi"))
		got.wantCost(t, want, want, false)
		_ = postThrough(t.Context(), c, srv, "")
		got.wantCost(t, want, want, false)
		if u := got.attempts[0].Usage; u.PromptTokens != 1000 || u.CacheWriteTokens != 300 {
			t.Errorf("the attempt's usage is %+v", u)
		}
	}
}

func TestRefusalsCostNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		var got receipts
		c, srv := connect(t, seawalltest.Options{}, got.option(), priced, seawall.WithRetry(seawall.Retry{MaxAttempts: 5}))
		srv.Script(seawalltest.Reply{Status: 500}, seawalltest.Reply{Status: 429}, seawalltest.Reply{Break: seawalltest.Reset}, seawalltest.Reply{Tokens: 5})
		if _, err := call(t.Context(), c, ask(tenTokens)); err != nil {
			t.Fatal(err)
		}
		got.wantCost(t, 60, 60, false)

		unreachable, _ := connect(t, seawalltest.Options{}, got.option(), priced, seawall.WithHTTPTransport(unpluggedTransport{}))
		_, _ = call(t.Context(), unreachable, ask(tenTokens))
		got.wantCost(t, 0, 0, false)
	})
}

func TestWhatReportsNoUsageIsEstimated(t *testing.T) {
	const whole = 10 + 100*10 // an answer of 100 tokens
	long := seawalltest.Reply{Text: strings.Repeat("one ", 100)}
	cut := seawalltest.Reply{Text: long.Text, Break: seawalltest.Cut}
	stall := seawalltest.Reply{Break: seawalltest.Stall}
	for name, c := range map[string]struct {
		script      []seawalltest.Reply
		call        func(context.Context, *seawall.Client, *seawalltest.Server)
		least, most float64
	}{
		"a stream that is left": {[]seawalltest.Reply{long}, func(ctx context.Context, c *seawall.Client, _ *seawalltest.Server) {
			read := 0
			for range c.ChatStream(ctx, ask(tenTokens)) {
				read++
				if read == 30 {
					break
				}
			}
		}, 300, 330},
		"a restart": {[]seawalltest.Reply{cut, long}, func(ctx context.Context, c *seawall.Client, _ *seawalltest.Server) {
			_, _ = collect(seawall.WithCallOptions(ctx, seawall.CallOptions{Restart: true}), c, ask(tenTokens))
		}, 1.4 * whole, 1.6 * whole},
		"a lost hedge": {[]seawalltest.Reply{stall, long}, func(ctx context.Context, c *seawall.Client, _ *seawalltest.Server) {
			_, _ = c.Chat(ctx, ask(tenTokens))
		}, 2 * whole, 2.1 * whole},
		"a timeout, within MaxTokens": {[]seawalltest.Reply{stall}, func(ctx context.Context, c *seawall.Client, _ *seawalltest.Server) {
			req := ask(tenTokens)
			req.MaxTokens = 20
			req.Options.Timeouts.Total = time.Second
			_, _ = c.Chat(ctx, req)
		}, 210, 215},
		"a plain reply without usage": {
			[]seawalltest.Reply{{Body: `{"choices":[{"message":{"content":"` + tenTokens + `"},"finish_reason":"stop"}]}`}},
			func(ctx context.Context, c *seawall.Client, _ *seawalltest.Server) {
				_, _ = c.Chat(ctx, ask(tenTokens))
			}, 110, 115},
		"a relayed reply without usage": {
			[]seawalltest.Reply{{Body: `{"choices":[{"message":{"content":"` + tenTokens + `"},"finish_reason":"stop"}]}`}},
			func(ctx context.Context, c *seawall.Client, s *seawalltest.Server) { _ = postThrough(ctx, c, s, "") }, 110, 130},
		"a relayed stream without usage": {
			[]seawalltest.Reply{{Text: long.Text, TokensPerChunk: 10}},
			func(ctx context.Context, c *seawall.Client, s *seawalltest.Server) {
				_ = postThrough(ctx, c, s, `,"stream":true`)
			}, 0.95 * whole, 1.05 * whole},
	} {
		virtual(t, name, func(t *testing.T) {
			var got receipts
			client, srv := connect(t, seawalltest.Options{ChunkDelay: time.Millisecond}, got.option(), priced, capOf(seawall.Off),
				seawall.WithHedge(seawall.Hedge{After: 2 * time.Second, Budget: seawall.Off}))
			srv.Script(long)
			_, _ = client.Chat(as(t, "someone else"), ask(tenTokens)) // it shows how long answers are
			srv.Script(c.script...)
			c.call(t.Context(), client, srv)
			got.wantCost(t, c.least, c.most, true)
			wantSpent(t, client, "", got.calls[1].Cost)
		})
	}
}

func TestEmbeddingsAndRankingsCostTheirInput(t *testing.T) {
	var got receipts
	c, srv := connect(t, seawalltest.Options{}, got.option(), priced)
	_, _ = c.Embed(t.Context(), seawall.EmbedRequest{Input: []string{tenTokens}})
	got.wantCost(t, 10, 10, false)

	const ranking = `{"results":[{"index":0,"relevance_score":1}],"usage":{"total_tokens":42}}`
	ranked, _ := connect(t, seawalltest.Options{}, got.option(), priced, alwaysReplying("application/json", ranking))
	_, _ = ranked.Rerank(t.Context(), seawall.RerankRequest{Query: "q", Documents: []string{"d"}})
	got.wantCost(t, 42, 42, false)

	srv.Script(seawalltest.Reply{})
	_, _ = c.Chat(t.Context(), seawall.ChatRequest{Model: "unpriced", Messages: ask("hi").Messages})
	got.wantCost(t, 0, 0, false)
}

func TestAnEndpointsPricesWin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got receipts
		dear := seawall.Endpoint{Tier: 1, Prices: map[string]seawall.Price{"test-model": {Input: 2e6, Output: 20e6}}}
		answer := seawalltest.Options{Delay: time.Second, Answer: func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Tokens: 100} }}
		p := newPool(t, []member{{provider: answer}, {dear, answer}}, got.option(), priced, capOf(2000))
		req := ask(tenTokens)
		req.MaxTokens = 100

		// At the dear one's prices, one reservation takes the whole cap.
		start := time.Now()
		together(2, func(int) error {
			_, err := p.Chat(t.Context(), req)
			return err
		})
		wantElapsed(t, start, 2*time.Second, 2*time.Second)
		wantSpent(t, p.Client, "", 2020)

		p.servers[0].Script(seawalltest.Reply{Status: 500})
		_, _ = p.Chat(as(t, "other"), req)
		got.wantCost(t, 2020, 2020, false)
	})
}

func TestBadPrices(t *testing.T) {
	for _, price := range []seawall.Price{{Input: -1}, {Output: math.NaN()}, {CacheWrite: math.Inf(1)}} {
		prices := map[string]seawall.Price{"m": price}
		_, err := seawall.New(seawall.WithBaseURL("http://a.test"), seawall.WithPrices(prices))
		wantText(t, err, "WithPrices", `"m"`)
		_, err = seawall.New(seawall.WithEndpoints(seawall.Endpoint{BaseURL: "http://a.test", Prices: prices}))
		wantText(t, err, "Endpoint.Prices", `"m"`)
	}
}

// alwaysReplying gives a client a transport whose every reply is a 200 with that body.
func alwaysReplying(contentType, body string) seawall.Option {
	return seawall.WithHTTPTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
		header := http.Header{"Content-Type": {contentType}}
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(body))}, nil
	}))
}

func TestAnAnswerThatCannotBeUsedIsNotFree(t *testing.T) {
	var got receipts
	c, _ := connect(t, seawalltest.Options{}, got.option(), priced, noRetry, seawall.WithMaxReplyBytes(10))
	_, err := c.Chat(t.Context(), ask(tenTokens))
	wantKind(t, err, seawall.ErrProtocol)
	got.wantCost(t, 13, 13, true)

	c, _ = connect(t, seawalltest.Options{}, got.option(), priced, noRetry, alwaysReplying("text/html", "<html>Sign in</html>"))
	_, err = c.Chat(t.Context(), ask(tenTokens))
	wantKind(t, err, seawall.ErrProtocol)
	got.wantCost(t, 0, 0, false)
}

func TestAFailedAnswerCostsWhatItReported(t *testing.T) {
	for want, reply := range map[float64]string{
		7:  `{"choices":[{"message":{"content":""},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":0}}`,
		37: `{"choices":[{"message":{"content":"hi"},"finish_reason":"error"}],"usage":{"prompt_tokens":7,"completion_tokens":3}}`,
	} {
		var got receipts
		c, srv := connect(t, seawalltest.Options{}, got.option(), priced, noRetry)
		srv.Script(seawalltest.Reply{Tokens: 100}, seawalltest.Reply{Body: reply})
		_, _ = c.Chat(t.Context(), ask("hi")) // it shows how long answers are
		if _, err := c.Chat(t.Context(), ask("hi")); err == nil {
			t.Errorf("%s was accepted", reply)
		}
		got.wantCost(t, want, want, false)
	}
}

func TestARelayedStreamOfUnknownFormCostsItsMaxTokens(t *testing.T) {
	var got receipts
	c, _ := connect(t, seawalltest.Options{}, got.option(), alwaysReplying("application/vnd.amazon.eventstream", "\x00\x01frames"),
		seawall.WithPrices(map[string]seawall.Price{"anthropic.c": {Output: 1e6}}))
	body := strings.NewReader(`{"max_tokens":70,"messages":[{"role":"user","content":"hi"}]}`)
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://bedrock.test/model/anthropic.c/invoke-with-response-stream", body)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := c.Transport().RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if _, err := io.Copy(io.Discard, reply.Body); err != nil {
		t.Fatal(err)
	}
	got.wantCost(t, 70, 70, true)
}
