package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

func returning(err error) seawall.ChatFunc {
	return func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) { return nil, err }
}

func TestACannedAnswerHidesNoBadRequest(t *testing.T) {
	bad := seawalltest.Reply{Status: 400}
	down := seawalltest.Reply{Status: 503}
	retired := refusal(400, "model_decommissioned")
	for shape, build := range map[string]func(a, b seawall.Chatter) seawall.Chatter{
		"flat":          func(a, b seawall.Chatter) seawall.Chatter { return chain(a, b, sorry) },
		"nested first":  func(a, b seawall.Chatter) seawall.Chatter { return chain(chain(a, b), sorry) },
		"nested second": func(a, b seawall.Chatter) seawall.Chatter { return chain(a, chain(b, sorry)) },
		"cached":        func(a, b seawall.Chatter) seawall.Chatter { return cache(chain(a, b)) },
		"cached step":   func(a, b seawall.Chatter) seawall.Chatter { return chain(cache(a), b) },
	} {
		for name, tc := range map[string]struct {
			a, b     seawalltest.Reply
			answered bool
		}{
			"both bad": {bad, bad, false}, "bad, down": {bad, down, true}, "down, bad": {down, bad, true},
			"both retired": {retired, retired, true}, "bad, gone": {bad, seawalltest.Reply{Status: 404}, true},
		} {
			eachWay(t, shape+"/"+name, func(t *testing.T, call way) {
				a, b := healthy(t, "a", 0), healthy(t, "b", 0)
				c := build(a, b)
				warm(t, call, c, "hi")
				a.srv.Script(tc.a)
				b.srv.Script(tc.b)
				resp, err := call(c, t.Context(), ask("hi"))
				if !tc.answered {
					wantKind(t, err, seawall.ErrBadRequest)
					b.wantRequests(t, 1)
				} else if err != nil || !resp.Meta.Degraded {
					t.Errorf("got %+v, %v; want a degraded answer", resp, err)
				}
			})
		}
	}
	eachWay(t, "the program's own refusal ends the chain, and a protocol's does not", func(t *testing.T, call way) {
		b := healthy(t, "b", 0)
		_, err := call(chain(returning(seawall.ErrBadRequest), b), t.Context(), ask("hi"))
		wantKind(t, err, seawall.ErrBadRequest)
		resp, err := call(chain(returning(errors.Join(seawall.ErrBadRequest, errors.ErrUnsupported)), b), t.Context(), ask("hi"))
		wantAnswer(t, resp, err, "from b", "b.test/big", errors.ErrUnsupported)
	})
}

func TestASpendLimitSkipsToACachedOrCannedAnswer(t *testing.T) {
	capped := returning(fmt.Errorf("acme: %w", seawall.ErrSpendLimit))
	eachWay(t, "", func(t *testing.T, call way) {
		b := healthy(t, "b", 0)
		cached := cache(b)
		warm(t, call, fallback.Model(cached, "small"), "known")

		resp, err := call(chain(capped, b, sorry), t.Context(), ask("hi"))
		wantAnswer(t, resp, err, "sorry", "static", seawall.ErrSpendLimit)
		resp, err = call(chain(chain(capped, b), fallback.Hold(chain(b, sorry))), t.Context(), ask("hi"))
		wantAnswer(t, resp, err, "sorry", "static", seawall.ErrSpendLimit)
		resp, err = call(chain(capped, fallback.Model(cached, "small"), sorry), t.Context(), ask("known"))
		wantAnswer(t, resp, err, "from b", "cache", seawall.ErrSpendLimit)

		always := fallback.Options{When: func(error) bool { return true }}
		_, err = call(fallback.Chain(always, returning(seawall.ErrServer), capped, cached), t.Context(), ask("new"))
		if e := wantKind(t, err, seawall.ErrSpendLimit); seawall.ErrorKind(e) != "spend_limit" {
			t.Errorf("the kind is %s", seawall.ErrorKind(e))
		}
		b.wantRequests(t, 1)
	})
}

func TestEditChangesOneStepsRequest(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		a, b := failing(t, "a", 503), healthy(t, "b", 0)
		edited := fallback.Edit(a, func(req *seawall.ChatRequest) {
			*req.Temperature = 1
			req.Messages[0].Content = "edited"
			req.Extra["top_k"] = 3
			req.Options.Header.Set("X-Step", "a")
		})
		req := ask("hi")
		req.Temperature = new(0.5)
		resp, err := call(chain(edited, b), t.Context(), req)
		wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrServer)

		toA, toB := a.srv.Requests()[0], b.srv.Requests()[0]
		if toA.Prompt != "edited" || toA.Header.Get("X-Step") != "a" || !strings.Contains(string(toA.Body), `"top_k":3`) {
			t.Errorf("a got %s", toA.Body)
		}
		if toB.Prompt != "hi" || toB.Header.Get("X-Step") != "" || !strings.Contains(string(toB.Body), `"temperature":0.5`) {
			t.Errorf("b got %s", toB.Body)
		}
	})
}

func TestHeadersOfTheCallerAndOfAStep(t *testing.T) {
	keyed := func(c seawall.Chatter) seawall.Chatter {
		return fallback.Edit(c, func(req *seawall.ChatRequest) { req.Options.Header.Set("Authorization", "Bearer own") })
	}
	eachWay(t, "a later step sends its own, and only to its own first provider", func(t *testing.T, call way) {
		b, c := failing(t, "b", 503), healthy(t, "c", 0)
		if _, err := call(chain(failing(t, "a", 503), keyed(chain(b, c))), t.Context(), withSecret(ask("hi"))); err != nil {
			t.Fatal(err)
		}
		toB, toC := b.srv.Requests()[0].Header.Get("Authorization"), c.srv.Requests()[0].Header.Get("Authorization")
		if toB != "Bearer own" || toC != "Bearer key-of-c" || b.secrets()+c.secrets() != 0 {
			t.Errorf("b got %q and c %q; they saw the caller's header %d times", toB, toC, b.secrets()+c.secrets())
		}
	})
	eachWay(t, "a call on the side neither takes nor earns the caller's", func(t *testing.T, call way) {
		a, b := failing(t, "a", 503), healthy(t, "b", 0)
		first := seawall.ChatFunc(func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
			if _, err := b.Chat(ctx, ask("on the side")); err != nil {
				return nil, err
			}
			return a.Chat(ctx, req)
		})
		if _, err := call(chain(first, b), t.Context(), withSecret(ask("hi"))); err != nil || a.secrets() != 1 || b.secrets() != 0 {
			t.Errorf("error %v; a saw the header %d times, and b %d times", err, a.secrets(), b.secrets())
		}
	})
	eachWay(t, "a merged call's second step has it while the first still runs", func(t *testing.T, call way) {
		a := healthy(t, "a", 0)
		a.srv.SetFaults(seawalltest.Fault{Rate: 1, Model: "big", Break: seawalltest.Stall})
		c := chain(cache(a), fallback.Model(a, "small"))
		staggered(3, ms, func(int) { _, _ = call(c, deadline(t, 10*time.Second), withSecret(ask("hi"))) })
		if a.secrets() != 1+3 {
			t.Errorf("a saw the header %d times", a.secrets())
		}
	})
}

func TestATenantsCapInAChainIsThatTenantsAlone(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		caps := map[string]float64{"paying": 100, "spent": 0}
		a := newProvider(t, "a", seawalltest.Options{},
			seawall.WithPrices(map[string]seawall.Price{"big": {Input: 1, Output: 1}}),
			seawall.WithSpend(seawall.Spend{Limit: func(_ context.Context, tenant string) (float64, error) { return caps[tenant], nil }}))
		b := healthy(t, "b", 0)
		c := chain(cache(a), b, sorry)
		as := func(tenant string) context.Context {
			return seawall.WithCallOptions(t.Context(), seawall.CallOptions{Tenant: tenant})
		}

		for range 30 {
			resp, err := call(c, as("paying"), ask("hi"))
			wantAnswer(t, resp, err, "from a", "a.test/big")
			resp, err = call(c, as("spent"), ask("hi"))
			wantAnswer(t, resp, err, "sorry", "static", seawall.ErrSpendLimit)
		}
		caps["paying"] = 0
		resp, err := call(c, as("paying"), ask("hi"))
		wantAnswer(t, resp, err, "from a", "cache", seawall.ErrSpendLimit)
		b.wantRequests(t, 0)

		_, alone := call(a, as("spent"), ask("hi"))
		_, chained := call(chain(failing(t, "down", 503), a), as("spent"), ask("hi"))
		want := wantKind(t, alone, seawall.ErrSpendLimit).RetryAfter
		if e := wantKind(t, chained, seawall.ErrSpendLimit); e.RetryAfter != want || want < time.Hour || e.Retryable() {
			t.Errorf("got %v with a wait of %v, want %v", e, e.RetryAfter, want)
		}
	})
}
