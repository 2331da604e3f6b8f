package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

const soakAnswer = "the whole answer, 完整的回答, to its very end"

// soak mixes every kind of call with every fault. Its times are in ticks, so that
// it runs in virtual time and on real sockets.
type soak struct {
	relayed
	tick           time.Duration
	ledger         ledger
	started, ended atomic.Int64
	answered       atomic.Int64
	throttled      atomic.Int64 // these are refunded
}

func (s *soak) provider(seed uint64) seawalltest.Options {
	const rate = 0.03
	return seawalltest.Options{
		Seed: seed, Delay: 3 * s.tick, ChunkDelay: s.tick / 4, Sigma: 0.6,
		Answer: func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Text: soakAnswer} },
		Faults: []seawalltest.Fault{
			{Rate: rate, Status: 500}, {Rate: rate, Status: 400}, {Rate: rate / 3, Status: 429, RetryAfter: s.tick},
			{Rate: rate, Break: seawalltest.Reset}, {Rate: rate, Break: seawalltest.Stall, KeepAlive: 5 * s.tick},
			{Rate: rate, Break: seawalltest.StallMidway}, {Rate: rate, Break: seawalltest.Cut}, {Rate: rate, Break: seawalltest.Garble},
		},
	}
}

func (s *soak) options() []seawall.Option {
	return []seawall.Option{
		seawall.WithTimeouts(seawall.Timeouts{Read: 40 * s.tick}),
		seawall.WithRetry(seawall.Retry{BaseDelay: 2 * s.tick, MaxDelay: 8 * s.tick}),
		seawall.WithConcurrency(seawall.Concurrency{Limit: 12, Queue: 10, Adaptive: true, Min: 8, Max: 24}),
		seawall.WithBreaker(seawall.Breaker{ErrorRate: 0.25, Window: 50 * s.tick, OpenFor: 4 * s.tick, MinRequests: 10}),
		seawall.WithHedge(seawall.Hedge{After: 6 * s.tick, Budget: 0.5}),
		seawall.WithQuota(seawall.Quota{Requests: limiter.PerSecond(1000), Factory: s.ledger.factory}),
		seawall.WithObserver(seawall.Observer{
			CallStart: func(context.Context, seawall.CallInfo) context.Context { s.started.Add(1); return nil },
			CallDone:  func(context.Context, seawall.CallEvent) { s.ended.Add(1) },
			AttemptDone: func(_ context.Context, e seawall.AttemptEvent) {
				if e.StatusCode == http.StatusTooManyRequests && errors.Is(e.Err, seawall.ErrRateLimited) {
					s.throttled.Add(1)
				}
			},
		}),
	}
}

// call makes one call at random, and checks its outcome.
func (s *soak) call(t *testing.T, r *rand.Rand) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(5+r.IntN(200))*s.tick)
	defer cancel()
	if r.IntN(6) == 0 {
		defer time.AfterFunc(time.Duration(r.Float64()*8*float64(s.tick)), cancel).Stop()
	}
	req := ask("hi")
	req.Model, req.Options = "m", seawall.CallOptions{Restart: r.IntN(2) == 0, Priority: limiter.Priority(r.IntN(3) - 1)}

	var resp *seawall.ChatResponse
	var err error
	whole := true
	switch r.IntN(5) {
	case 0:
		resp, err = s.Chat(ctx, req)
		whole = resp.Text() == soakAnswer
	case 1:
		resp, err = collect(ctx, s, req)
		whole = resp.Text() == soakAnswer
	case 2:
		left := r.IntN(8)
		for _, err = range s.ChatStream(ctx, req) {
			if left--; left < 0 {
				break
			}
		}
	case 3:
		var got relayedReply
		got, err = s.do(ctx, http.MethodPost, "/chat/completions", streamBody)
		whole = got.status != http.StatusOK || strings.Contains(got.body, `"finish_reason":"stop"`)
	default:
		var got *seawall.EmbedResponse
		got, err = s.Embed(ctx, seawall.EmbedRequest{Model: "m", Input: []string{"a", "b"}})
		whole = err != nil || len(got.Vectors) == 2
	}
	if _, ours := errors.AsType[*seawall.Error](err); err == nil && !whole {
		t.Error("a partial answer passed as whole")
	} else if err == nil {
		s.answered.Add(1)
	} else if !ours || seawall.ErrorKind(err) == "other" {
		t.Errorf("an error of no kind: %T %v", err, err)
	}
	return err
}

func (s *soak) run(t *testing.T, seed uint64, calls int, closeAfter int64) {
	t.Helper()
	together(30, func(worker int) error {
		r := rand.New(rand.NewPCG(seed, uint64(worker)))
		for range calls {
			if s.call(t, r) != nil {
				time.Sleep(2 * s.tick)
			}
			if closeAfter > 0 && s.started.Load() > closeAfter {
				_ = s.Client.Close()
			}
		}
		return nil
	})
}

func (s *soak) wantNothingLeft(t *testing.T) {
	t.Helper()
	wantIdle(t, s.Client)
	stats := s.Client.Stats()
	if charged := s.ledger.add("requests:m", 0); int64(charged) != stats.Attempts-s.throttled.Load() || s.started.Load() != s.ended.Load() {
		t.Errorf("%d requests charged and %d sent; %d calls begun and %d ended", charged, stats.Attempts, s.started.Load(), s.ended.Load())
	}
}

func TestSoak(t *testing.T) {
	for seed := range uint64(3) {
		virtual(t, fmt.Sprint(seed), func(t *testing.T) {
			s := &soak{tick: 100 * time.Millisecond}
			s.relayed = newRelayed(t, s.provider(seed), s.options()...)
			s.run(t, seed, 50, 0)
			s.wantNothingLeft(t)
			if stats := s.Client.Stats(); s.answered.Load() < 200 || stats.Retries == 0 || stats.Shed == 0 {
				t.Errorf("too little happened: %d answers, %+v", s.answered.Load(), stats)
			}

			// A probe that was left over would keep the breaker from closing.
			s.SetFaults()
			time.Sleep(4 * s.tick)
			req := ask("hi")
			req.Model = "m"
			if _, err := s.Chat(t.Context(), req); err != nil || breakerState(s.Client) != seawall.BreakerClosed {
				t.Errorf("after the faults: %v, and the breaker is %v", err, breakerState(s.Client))
			}

			s.SetFaults(s.provider(seed).Faults...)
			s.run(t, seed+100, 10, s.started.Load()+150)
			s.wantNothingLeft(t)
		})
	}
}

func TestSoakOnSockets(t *testing.T) {
	s := &soak{tick: 2 * time.Millisecond}
	provider := seawalltest.NewInMemory(s.provider(1))
	srv := httptest.NewUnstartedServer(provider)
	var open atomic.Int64
	srv.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			open.Add(1)
		case http.StateClosed, http.StateHijacked:
			open.Add(-1)
		default:
		}
	}
	srv.Start()
	defer srv.Close()
	defer provider.Close()
	provider.URL = srv.URL + "/v1"
	s.relayed = relayed{mustNew(t, append(s.options(), seawall.WithBaseURL(provider.URL))...), provider}

	s.run(t, 1, 30, 700)
	s.wantNothingLeft(t)
	for limit := time.Now().Add(20 * time.Second); open.Load() > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("%d connections are still open after Close", open.Load())
		}
	}
}
