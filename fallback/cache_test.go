package fallback_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

func cache(c seawall.Chatter) seawall.Chatter { return fallback.Cache(c, fallback.CacheOptions{}) }

// warm makes calls that must succeed.
func warm(t *testing.T, call way, c seawall.Chatter, prompts ...string) {
	t.Helper()
	for _, p := range prompts {
		if _, err := call(c, t.Context(), ask(p)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCacheServesTheLastGoodAnswer(t *testing.T) {
	eachWay(t, "on failure", func(t *testing.T, call way) {
		a, events := healthy(t, "a", 0), 0
		var o fallback.CacheOptions
		o.Observer.Fallback = func(context.Context, seawall.FallbackEvent) { events++ }
		c := fallback.Cache(a, o)
		a.srv.Script(seawalltest.Reply{Text: "old"}, seawalltest.Reply{Text: "新的 answer"}, seawalltest.Reply{Text: "cut", FinishReason: "content_filter"})
		warm(t, call, c, "hi", "hi", "hi")
		a.fail(503)
		for _, call := range []way{seawall.Chatter.Chat, streamed} {
			resp, err := call(c, t.Context(), ask("hi"))
			if wantAnswer(t, resp, err, "新的 answer", "cache", seawall.ErrServer); resp.Usage.TotalTokens != 0 {
				t.Errorf("an old answer has usage %+v", resp.Usage)
			}
		}
		_, err := call(c, t.Context(), ask("other"))
		wantKind(t, err, seawall.ErrServer)
		a.fail(400)
		_, err = call(c, t.Context(), ask("hi"))
		wantKind(t, err, seawall.ErrBadRequest)
		if events != 2 {
			t.Errorf("%d events, want 2", events)
		}
	})
	eachWay(t, "before the deadline, and without a long wait", func(t *testing.T, call way) {
		a := newProvider(t, "a", seawalltest.Options{})
		c, start := cache(a), time.Now()
		warm(t, call, c, "hi")
		a.srv.Script(seawalltest.Reply{Break: seawalltest.Stall}, seawalltest.Reply{Status: 429, RetryAfter: time.Minute})
		resp, err := call(c, deadline(t, 5*time.Second), ask("hi"))
		wantAnswer(t, resp, err, "from a", "cache", seawall.ErrTimeout)
		resp, err = call(c, t.Context(), ask("hi"))
		wantAnswer(t, resp, err, "from a", "cache", seawall.ErrRateLimited)
		wantElapsed(t, start, 4800*ms)
	})
	eachWay(t, "in place of a canned reply, but never a degraded one", func(t *testing.T, call way) {
		a, b := healthy(t, "a", 0), healthy(t, "b", 0)
		c := cache(chain(a, b, sorry))
		warm(t, call, c, "known")
		a.fail(500)
		warm(t, call, c, "known", "new")
		b.fail(429)
		resp, err := call(c, t.Context(), ask("known"))
		wantAnswer(t, resp, err, "from a", "cache", seawall.ErrServer, seawall.ErrRateLimited)
		for range 2 {
			resp, err = call(c, t.Context(), ask("new"))
			wantAnswer(t, resp, err, "sorry", "static", seawall.ErrServer, seawall.ErrRateLimited)
		}
	})
	inBubble(t, "after a broken stream, which is not stored", func(t *testing.T) {
		a := healthy(t, "a", 0)
		c := cache(a)
		warm(t, streamed, c, "hi")
		a.srv.Script(breaks(seawalltest.Cut), breaks(seawalltest.Cut))
		_, err := streamed(c, t.Context(), ask("hi"))
		wantKind(t, err, seawall.ErrInterrupted)
		resp, err := streamed(c, t.Context(), restartable("hi"))
		wantAnswer(t, resp, err, "from a", "cache", seawall.ErrInterrupted)
	})
}

type tenantKey struct{}

func TestCacheKeepsCallersApart(t *testing.T) {
	type asking struct {
		tenant    string
		ctxHeader http.Header
		req       seawall.ChatRequest
	}
	warmer, named := ask("hi"), ask("hi")
	warmer.Temperature, named.Model = new(1.0), "other"
	distinct := []asking{
		{"acme", nil, ask("hi")}, {"umbrella", nil, ask("hi")}, {"acme", nil, ask("hi ")},
		{"acme", nil, warmer}, {"acme", nil, named}, {"acme", nil, withSecret(ask("hi"))},
		{"acme", http.Header{"X-Secret": {"another"}}, ask("hi")},
		{"", nil, ask("hi")}, {"", nil, ask("hi")},
	}
	eachWay(t, "", func(t *testing.T, call way) {
		a := newProvider(t, "a", seawalltest.Options{Delay: time.Second, Answer: func(r seawalltest.Request) seawalltest.Reply {
			return seawalltest.Reply{Text: r.ID}
		}}, noRetry)
		c := fallback.Cache(a, fallback.CacheOptions{Scope: func(ctx context.Context) string { return ctx.Value(tenantKey{}).(string) }})
		send := func(q asking) (*seawall.ChatResponse, error) {
			ctx := context.WithValue(t.Context(), tenantKey{}, q.tenant)
			return call(c, seawall.WithCallOptions(ctx, seawall.CallOptions{Header: q.ctxHeader}), q.req)
		}
		texts := make([]string, len(distinct))
		staggered(len(distinct), 0, func(i int) {
			resp, _ := send(distinct[i])
			texts[i] = resp.Text()
		})
		a.wantRequests(t, len(distinct))
		a.fail(500)
		for i, q := range distinct {
			if resp, err := send(q); q.tenant == "" {
				wantKind(t, err, seawall.ErrServer)
			} else {
				wantAnswer(t, resp, err, texts[i], "cache", seawall.ErrServer)
			}
		}
	})
}

func TestCacheBounds(t *testing.T) {
	for maxAge, kept := range map[time.Duration]time.Duration{0: time.Hour, time.Minute: time.Minute, seawall.Off: 1e5 * time.Hour} {
		eachWay(t, fmt.Sprint("age ", maxAge), func(t *testing.T, call way) {
			a := healthy(t, "a", 0)
			c := fallback.Cache(a, fallback.CacheOptions{MaxAge: maxAge})
			warm(t, call, c, "hi")
			a.fail(500)
			time.Sleep(kept)
			warm(t, call, c, "hi")
			time.Sleep(time.Nanosecond)
			if _, err := call(c, t.Context(), ask("hi")); (err == nil) != (maxAge == seawall.Off) {
				t.Errorf("past %v the error is %v", kept, err)
			}
		})
	}
	// Each answer takes some 10 kB, in text or in what the message keeps privately.
	long := strings.Repeat("x", 10_000)
	for name, reply := range map[string]seawalltest.Reply{
		"text":    {Text: long},
		"private": {Body: `data: {"choices":[{"delta":{"content":"ok","reasoning_details":[{"type":"reasoning.encrypted","data":"` + long + `"}]},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"},
	} {
		inBubble(t, "bytes of "+name, func(t *testing.T) {
			a := healthy(t, "a", 0)
			c := fallback.Cache(a, fallback.CacheOptions{MaxBytes: 35_000})
			a.srv.Script(reply, reply, reply, reply, reply, seawalltest.Reply{Text: strings.Repeat(long, 4)})
			warm(t, streamed, c, "1", "2", "3", "1", "4", "huge")
			a.fail(500)
			for prompt, want := range map[string]bool{"1": true, "2": false, "3": true, "4": true, "huge": false} {
				if _, err := c.Chat(t.Context(), ask(prompt)); (err == nil) != want {
					t.Errorf("%s: error %v, want it kept: %v", prompt, err, want)
				}
			}
		})
	}
}

func TestCallersOwnTheirAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newProvider(t, "a", seawalltest.Options{Delay: time.Second, Answer: func(seawalltest.Request) seawalltest.Reply {
			return seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "f", Arguments: "{}"}}}
		}}, noRetry)
		c := cache(a)
		spoil := func(int) {
			resp, err := c.Chat(t.Context(), ask("hi"))
			if err != nil || resp.Message().ToolCalls[0].Name != "f" || resp.Raw[0] != '{' || resp.Choices[0].FinishReason == "" {
				t.Errorf("got %+v, %v", resp, err)
				return
			}
			resp.Message().ToolCalls[0].Name, resp.Raw[0], resp.Choices[0].FinishReason = "spoilt", 0, ""
		}
		staggered(3, 0, spoil)
		staggered(3, 0, func(int) {
			for chunk, err := range c.ChatStream(t.Context(), ask("streamed")) {
				if err != nil {
					t.Error(err)
				}
				if chunk.Meta != nil {
					if chunk.Meta.Attempts++; chunk.Meta.Attempts != 2 || chunk.ToolCalls[0].Name != "f" {
						t.Errorf("got %+v", chunk)
					}
					chunk.ToolCalls[0].Name = "spoilt"
				}
			}
		})
		a.fail(500)
		staggered(3, time.Second, spoil)
	})
}

func TestCacheKeepsTenantsApart(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		a := healthy(t, "a", time.Second)
		c := cache(a)
		as := func(tenant string) context.Context {
			return seawall.WithCallOptions(t.Context(), seawall.CallOptions{Tenant: tenant})
		}
		staggered(2, 0, func(i int) { _, _ = call(c, as(fmt.Sprint(i)), ask("hi")) })
		a.wantRequests(t, 2)

		a.fail(503)
		req := ask("hi")
		req.Options.Tenant = "1"
		resp, err := call(c, t.Context(), req)
		wantAnswer(t, resp, err, "from a", "cache", seawall.ErrServer)
		_, err = call(c, as("another"), ask("hi"))
		wantKind(t, err, seawall.ErrServer)
	})
}

func TestWhatIsNoAnswerNeverReplacesAGoodOne(t *testing.T) {
	for name, choice := range map[string]seawall.Choice{
		"empty":          {FinishReason: "stop"},
		"white space":    {Message: seawall.Assistant(" \n"), FinishReason: "stop"},
		"only reasoning": {Message: seawall.Message{Reasoning: "Let me see."}, FinishReason: "length"},
		"a think block":  {Message: seawall.Assistant("<think>Let me see.</think>\n"), FinishReason: "stop"},
		"filtered":       {Message: seawall.Assistant("Well"), FinishReason: "content_filter: PROHIBITED_CONTENT"},
		"failed":         {Message: seawall.Assistant("Well"), FinishReason: "MALFORMED_FUNCTION_CALL"},
	} {
		eachWay(t, name, func(t *testing.T, call way) {
			script := []seawall.Choice{{Message: seawall.Assistant("good")}, choice}
			c := cache(seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
				if len(script) == 0 {
					return nil, seawall.ErrServer
				}
				resp := &seawall.ChatResponse{Choices: script[:1]}
				script = script[1:]
				return resp, nil
			}))
			warm(t, call, c, "hi", "hi")
			resp, err := call(c, t.Context(), ask("hi"))
			wantAnswer(t, resp, err, "good", "cache", seawall.ErrServer)
		})
	}
}
