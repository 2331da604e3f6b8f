package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/step"
	"github.com/seawall-go/seawall/seawalltest"
)

func chain(steps ...seawall.Chatter) seawall.Chatter {
	return fallback.Chain(fallback.Options{}, steps...)
}

var sorry = fallback.Static("sorry")

func refusal(status int, code string) seawalltest.Reply {
	return seawalltest.Reply{Status: status, Body: fmt.Sprintf(`{"error":{"code":%q,"message":"no"}}`, code)}
}

func TestWhichErrorsMoveOn(t *testing.T) {
	for _, tc := range []struct {
		reply seawalltest.Reply
		kind  error
		moves bool
	}{
		{seawalltest.Reply{Status: 500}, seawall.ErrServer, true},
		{seawalltest.Reply{Status: 429}, seawall.ErrRateLimited, true},
		{seawalltest.Reply{Status: 401}, seawall.ErrAuth, true},
		{seawalltest.Reply{Break: seawalltest.Reset}, seawall.ErrConnection, true},
		{refusal(429, "insufficient_quota"), seawall.ErrQuotaExhausted, true},
		{refusal(400, "context_length_exceeded"), seawall.ErrContextLength, true},
		{refusal(400, "content_filter"), seawall.ErrContentFilter, false},
		{seawalltest.Reply{Status: 400}, seawall.ErrBadRequest, true},
		{refusal(404, "model_not_found"), seawall.ErrBadRequest, true},
	} {
		eachWay(t, tc.kind.Error(), func(t *testing.T, call way) {
			a, b := healthy(t, "a", 0), healthy(t, "b", 0)
			a.srv.Script(tc.reply)
			resp, err := call(chain(a, b, sorry), t.Context(), ask("hi"))
			if tc.moves {
				wantAnswer(t, resp, err, "from b", "b.test/big", tc.kind)
				return
			}
			wantKind(t, err, tc.kind)
			b.wantRequests(t, 0)
		})
	}
	eachWay(t, "When decides", func(t *testing.T, call way) {
		o := fallback.Options{When: func(err error) bool { return errors.Is(err, seawall.ErrBadRequest) }}
		_, err := call(fallback.Chain(o, failing(t, "a", 400), failing(t, "b", 500), sorry), t.Context(), ask("hi"))
		wantKind(t, err, seawall.ErrBadRequest, seawall.ErrServer)
	})
}

func TestCancellationEndsTheChain(t *testing.T) {
	always := fallback.Options{When: func(error) bool { return true }}
	eachWay(t, "during a step", func(t *testing.T, call way) {
		ctx, cancel := context.WithCancelCause(t.Context())
		left := errors.New("the user left")
		time.AfterFunc(time.Second, func() { cancel(left) })
		_, err := call(fallback.Chain(always, failing(t, "a", 500), hung(t, "b"), sorry), ctx, ask("hi"))
		e := wantKind(t, err, context.Canceled, left, seawall.ErrServer)
		if seawall.ErrorKind(err) != "canceled" || e.Retryable() {
			t.Errorf("kind %s, retryable %v", seawall.ErrorKind(err), e.Retryable())
		}
		_, err = call(chain(sorry), ctx, ask("hi"))
		wantKind(t, err, context.Canceled)
	})
	eachWay(t, "a batch stops", func(t *testing.T, call way) {
		stop, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		a := healthy(t, "a", 0)
		a.srv.Script(seawalltest.Reply{Status: 500, Delay: 2 * time.Second})
		c, ctx := chain(chain(a), sorry), step.With(t.Context(), step.Hint{Stop: stop})
		_, err := call(c, ctx, ask("hi"))
		wantKind(t, err, context.Canceled, seawall.ErrServer)
		_, err = call(c, ctx, ask("hi"))
		wantKind(t, err, context.Canceled)
		a.wantRequests(t, 1)
	})
}

func TestMetaAndEvents(t *testing.T) {
	eachWay(t, "first step", func(t *testing.T, call way) {
		resp, err := call(chain(fallback.Model(healthy(t, "a", 0), "small"), sorry), t.Context(), ask("hi"))
		wantAnswer(t, resp, err, "from a", "a.test/small")
	})
	eachWay(t, "nested", func(t *testing.T, call way) {
		var events []string
		o := fallback.Options{Observer: seawall.Observer{Fallback: func(_ context.Context, e seawall.FallbackEvent) {
			events = append(events, fmt.Sprint(e.Step, " ", seawall.ErrorKind(e.Err)))
		}}}
		c := fallback.Chain(o, failing(t, "a", 500), failing(t, "b", 429), chain(failing(t, "c", 401), fallback.Model(sorry, "m")))
		resp, err := call(c, t.Context(), ask("hi"))
		wantAnswer(t, resp, err, "sorry", "static", seawall.ErrServer, seawall.ErrRateLimited, seawall.ErrAuth)
		if resp.Meta.Attempts != 3 || !slices.Equal(events, []string{"0 server", "1 rate_limited"}) {
			t.Errorf("%d attempts, events %q", resp.Meta.Attempts, events)
		}
	})
	eachWay(t, "functions", func(t *testing.T, call way) {
		shared := &seawall.ChatResponse{Choices: []seawall.Choice{{Message: seawall.Assistant("ok")}}}
		returns := func(r *seawall.ChatResponse) seawall.ChatFunc {
			return func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) { return r, nil }
		}
		resp, err := call(chain(returns(nil), returns(shared)), t.Context(), ask("hi"))
		wantAnswer(t, resp, err, "ok", "", seawall.ErrProtocol)
		if shared.Meta.Degraded {
			t.Error("the function's own response was changed")
		}
	})
}

func TestTotalFailureHoldsEveryCause(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		own := errors.New("my own")
		b, c := healthy(t, "b", 0), healthy(t, "c", 0)
		b.srv.Script(seawalltest.Reply{Status: 429, RetryAfter: time.Minute})
		c.srv.Script(seawalltest.Reply{Status: 503, RetryAfter: 20 * time.Second})
		f := seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) { return nil, own })
		_, err := call(chain(failing(t, "a", 401), chain(b, c), f), t.Context(), ask("hi"))
		e := wantKind(t, err, seawall.ErrAuth, seawall.ErrRateLimited, seawall.ErrServer, own)
		if !e.Retryable() || e.RetryAfter != 20*time.Second || e.Attempts != 3 || seawall.ErrorKind(e) != "rate_limited" {
			t.Errorf("retryable %v after %v, %d attempts, kind %s", e.Retryable(), e.RetryAfter, e.Attempts, seawall.ErrorKind(e))
		}
		for _, part := range []string{"seawall: ", "a.test/big: not authorized", "b.test/big: rate limited", "c.test/big: ", "my own"} {
			if strings.Count(err.Error(), part) != 1 {
				t.Errorf("%q should say %q once", err, part)
			}
		}
	})
}

func TestModelAnswersWhileAnotherIsDown(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		a := healthy(t, "a", 0)
		a.srv.SetFaults(seawalltest.Fault{Rate: 1, Status: 503, Model: "huge"})
		req := ask("hi")
		req.Extra = map[string]any{"model": "huge"}
		for range 15 {
			resp, err := call(chain(a, fallback.Model(a, "small")), t.Context(), req)
			if err != nil || resp.Meta.Source != "a.test/small" {
				t.Fatalf("got %+v, %v", resp, err)
			}
		}
		a.wantRequests(t, 10+15)
	})
}

func withSecret(req seawall.ChatRequest) seawall.ChatRequest {
	req.Options.Header = http.Header{"X-Secret": {"s3"}}
	return req
}

// secrets counts the requests to p that had withSecret's header.
func (p provider) secrets() (n int) {
	for _, r := range p.srv.Requests() {
		n += len(r.Header["X-Secret"])
	}
	return n
}

func TestOneProvidersSecretsReachNoOther(t *testing.T) {
	eachWay(t, "headers", func(t *testing.T, call way) {
		a, b := failing(t, "a", 500), healthy(t, "b", 0)
		ctx := seawall.WithCallOptions(t.Context(), seawall.CallOptions{Header: http.Header{"Authorization": {"Bearer tenant"}}})
		resp, err := call(chain(a, chain(fallback.Model(a, "small"), chain(b))), ctx, withSecret(ask("hi")))
		wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrServer)
		if key := b.srv.Requests()[0].Header.Get("Authorization"); a.secrets() != 2 || b.secrets() != 0 || key != "Bearer key-of-b" {
			t.Errorf("a saw the header %d times, b %d times and with %q", a.secrets(), b.secrets(), key)
		}
	})
	eachWay(t, "the first step is not a client", func(t *testing.T, call way) {
		b := healthy(t, "b", 0)
		f := seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
			return nil, seawall.ErrServer
		})
		if _, err := call(chain(f, b), t.Context(), withSecret(ask("hi"))); err != nil || b.secrets() != 0 {
			t.Errorf("error %v; b saw the header %d times", err, b.secrets())
		}
	})
	eachWay(t, "echo", func(t *testing.T, call way) {
		a, b := healthy(t, "a", 0), healthy(t, "b", 0)
		a.srv.Script(seawalltest.Reply{Reasoning: "private", ToolCalls: []seawalltest.ToolCall{{ID: "1", Name: "f", Arguments: "{}"}}}, seawalltest.Reply{Status: 500})
		req := ask("hi")
		resp, _ := call(chain(a, b), t.Context(), req)
		req.Messages = append(req.Messages, resp.Message(), seawall.ToolResult("1", "ok"))
		resp, err := call(chain(a, b), t.Context(), req)
		wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrServer)
		toA, toB := string(a.srv.Requests()[1].Body), string(b.srv.Requests()[0].Body)
		if !strings.Contains(toA, "private") || strings.Contains(toB, "private") {
			t.Errorf("a got %s\nb got %s", toA, toB)
		}
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for want, c := range map[string]seawall.Chatter{
		"no steps":                     chain(),
		"nil as step 1":                chain(sorry, nil),
		"nil as step 0":                chain((*seawall.Client)(nil), sorry),
		"StepTimeout":                  fallback.Chain(fallback.Options{StepTimeout: -time.Second}, sorry),
		"empty name":                   chain(fallback.Model(sorry, ""), sorry),
		"Edit was given a nil Chatter": fallback.Edit(nil, func(*seawall.ChatRequest) {}),
		"nil function":                 chain(fallback.Edit(sorry, nil), sorry),
		"Hold was":                     fallback.Hold(nil),
		"Model was":                    fallback.Model(nil, "m"),
		"Cache was":                    fallback.Cache(nil, fallback.CacheOptions{}),
		"MaxBytes":                     fallback.Cache(sorry, fallback.CacheOptions{MaxBytes: -2}),
		"MaxAge":                       fallback.Cache(sorry, fallback.CacheOptions{MaxAge: -time.Hour}),
	} {
		eachWay(t, want, func(t *testing.T, call way) {
			_, err := call(c, t.Context(), ask("hi"))
			if e := wantKind(t, err, seawall.ErrBadRequest); !strings.Contains(e.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
