package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/step"
	"github.com/seawall-go/seawall/seawalltest"
)

func wantIdle(t *testing.T, providers ...provider) {
	t.Helper()
	for _, p := range providers {
		if n := p.Stats().InFlight; n != 0 {
			t.Errorf("%v still has %d requests open", p.Client, n)
		}
	}
}

// Under a deadline of 30s, the second step starts at 15s.
func TestASlowStepRunsOnAndTheFirstAnswerWins(t *testing.T) {
	for shape, build := range map[string]func(a, b seawall.Chatter) seawall.Chatter{
		"flat":        func(a, b seawall.Chatter) seawall.Chatter { return chain(a, b, sorry) },
		"nested":      func(a, b seawall.Chatter) seawall.Chatter { return chain(chain(a), chain(b), sorry) },
		"cached":      func(a, b seawall.Chatter) seawall.Chatter { return cache(chain(a, b)) },
		"cached step": func(a, b seawall.Chatter) seawall.Chatter { return chain(cache(a), b, sorry) },
	} {
		eachWay(t, shape+"/the earlier", func(t *testing.T, call way) {
			a, b, start := healthy(t, "a", 20*time.Second), healthy(t, "b", 20*time.Second), time.Now()
			resp, err := call(build(a, b), deadline(t, 30*time.Second), ask("hi"))
			wantAnswer(t, resp, err, "from a", "a.test/big")
			wantElapsed(t, start, 20*time.Second)
			wantIdle(t, a, b)
			if resp.Meta.Attempts != 2 || resp.Meta.Cause != nil {
				t.Errorf("got %+v, want both attempts counted and no cause", resp.Meta)
			}
		})
		eachWay(t, shape+"/the later", func(t *testing.T, call way) {
			a, b, start := healthy(t, "a", 20*time.Second), healthy(t, "b", time.Second), time.Now()
			resp, err := call(build(a, b), deadline(t, 30*time.Second), ask("hi"))
			wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrTimeout)
			wantElapsed(t, start, 16*time.Second)
			wantIdle(t, a, b)
		})
		for _, reply := range []seawalltest.Reply{{Status: 503}, {Status: 400}, refusal(400, "content_filter")} {
			eachWay(t, fmt.Sprint(shape, "/the later fails with ", reply.Status), func(t *testing.T, call way) {
				a, b := healthy(t, "a", 25*time.Second), healthy(t, "b", 0)
				b.srv.Script(reply)
				resp, err := call(build(a, b), deadline(t, 30*time.Second), ask("hi"))
				wantAnswer(t, resp, err, "from a", "a.test/big")
			})
		}
	}

	eachWay(t, "moderation in the earlier step ends the later", func(t *testing.T, call way) {
		a, b, start := healthy(t, "a", 0), healthy(t, "b", 10*time.Second), time.Now()
		refused := refusal(400, "content_filter")
		refused.Delay = 18 * time.Second
		a.srv.Script(refused)
		_, err := call(chain(a, b, sorry), deadline(t, 30*time.Second), ask("hi"))
		if wantKind(t, err, seawall.ErrContentFilter); errors.Is(err, context.Canceled) {
			t.Errorf("the later step's cancellation shows in %v", err)
		}
		wantElapsed(t, start, 18*time.Second)
	})
	eachWay(t, "StepTimeout cancels", func(t *testing.T, call way) {
		o := fallback.Options{StepTimeout: 10 * time.Second}
		resp, err := call(fallback.Chain(o, healthy(t, "a", 11*time.Second), healthy(t, "b", 5*time.Second)), deadline(t, time.Minute), ask("hi"))
		wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrTimeout)
	})
	eachWay(t, "When can keep the next step from starting", func(t *testing.T, call way) {
		o := fallback.Options{When: func(err error) bool { return !errors.Is(err, seawall.ErrTimeout) }}
		b := healthy(t, "b", 0)
		resp, err := call(fallback.Chain(o, healthy(t, "a", 20*time.Second), b), deadline(t, 30*time.Second), ask("hi"))
		wantAnswer(t, resp, err, "from a", "a.test/big")
		b.wantRequests(t, 0)
	})
	eachWay(t, "a nested chain divides its share", func(t *testing.T, call way) {
		b, c, start := hung(t, "b"), healthy(t, "c", 0), time.Now()
		resp, err := call(chain(chain(hung(t, "a"), b), c), deadline(t, 20*time.Second), ask("hi"))
		wantAnswer(t, resp, err, "from c", "c.test/big", seawall.ErrTimeout)
		wantElapsed(t, start, 10*time.Second)
		if got := b.srv.Requests()[0].Arrived.Sub(start); got != 5*time.Second {
			t.Errorf("b started after %v", got)
		}
	})
	inBubble(t, "a step that lost can still rescue the winner's stream", func(t *testing.T) {
		a, b := healthy(t, "a", 16*time.Second), healthy(t, "b", 2*time.Second)
		a.srv.Script(breaks(seawalltest.Cut))
		resp, err := streamed(chain(a, b), deadline(t, 30*time.Second), restartable("hi"))
		wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrInterrupted)
		b.wantRequests(t, 2)
	})
}

// acting is a step that has a side effect after a while, and then does as next does.
func acting(after time.Duration, effects *atomic.Int64, next seawall.Chatter) seawall.ChatFunc {
	return func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
		time.Sleep(after)
		if !step.Commit(ctx) {
			return nil, context.Cause(ctx)
		}
		effects.Add(1)
		return next.Chat(ctx, req)
	}
}

func TestOnlyOneStepHasSideEffects(t *testing.T) {
	for shape, wrap := range map[string]func(seawall.Chatter) seawall.Chatter{
		"flat": func(c seawall.Chatter) seawall.Chatter { return c }, "cached": cache,
		"nested": func(c seawall.Chatter) seawall.Chatter { return chain(c) },
	} {
		eachWay(t, shape+"/no step starts after one", func(t *testing.T, call way) {
			var effects atomic.Int64
			b := healthy(t, "b", 0)
			resp, err := call(chain(wrap(acting(0, &effects, healthy(t, "a", 20*time.Second))), b), deadline(t, 30*time.Second), ask("hi"))
			wantAnswer(t, resp, err, "from a", "a.test/big")

			_, err = call(chain(wrap(acting(0, &effects, failing(t, "a", 503))), b, sorry), deadline(t, 30*time.Second), ask("hi"))
			if wantKind(t, err, seawall.ErrServer); !step.IsFinal(err) {
				t.Errorf("%v is not final", err)
			}
			b.wantRequests(t, 0)
		})
		eachWay(t, shape+"/two at the same moment", func(t *testing.T, call way) {
			var effects atomic.Int64
			a := wrap(acting(16*time.Second, &effects, healthy(t, "a", time.Second)))
			b := wrap(acting(time.Second, &effects, healthy(t, "b", time.Second)))
			if _, err := call(chain(a, b), deadline(t, 30*time.Second), ask("hi")); err != nil || effects.Load() != 1 {
				t.Errorf("%d side effects, error %v", effects.Load(), err)
			}
		})
	}
	eachWay(t, "a final error ends the chain whatever When says", func(t *testing.T, call way) {
		final := seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
			return nil, step.Final(seawall.ErrServer)
		})
		_, err := call(fallback.Chain(fallback.Options{When: func(error) bool { return true }}, final, sorry), t.Context(), ask("hi"))
		wantKind(t, err, seawall.ErrServer)
	})
}

func TestAStepsPanicReachesTheCaller(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		a := hung(t, "a")
		var counts map[string]int
		buggy := seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
			counts["calls"]++ // the bug under test
			return nil, seawall.ErrServer
		})
		defer func() {
			v, ok := recover().(runtime.Error)
			if !ok || !strings.Contains(v.Error(), "race_test.go") {
				t.Errorf("recovered %v, want the error with the step's stack", v)
			}
			wantIdle(t, a)
		}()
		_, _ = call(chain(a, buggy), deadline(t, 10*time.Second), ask("hi"))
	})
}

// hosted returns a provider at the times of a real model, whose answers have the
// number of tokens that the prompt gives.
func hosted(t *testing.T, name string, seed uint64) provider {
	t.Helper()
	o := seawalltest.Hosted()
	o.Seed = seed
	o.Keep = -1
	o.Answer = func(r seawalltest.Request) seawalltest.Reply {
		reply := seawalltest.Reply{TokensPerChunk: 100}
		_, _ = fmt.Sscan(r.Prompt, &reply.Tokens)
		return reply
	}
	return newProvider(t, name, o)
}

// answered returns the percentage of 400 plain calls that c answers. They arrive
// at random, perSecond on average, and ask for fewest to most tokens.
func answered(t *testing.T, c seawall.Chatter, seed uint64, perSecond float64, fewest, most int, limit time.Duration) float64 {
	const calls = 400
	random := rand.New(rand.NewPCG(seed, 0))
	var wg sync.WaitGroup
	var good atomic.Int64
	for range calls {
		time.Sleep(time.Duration(random.ExpFloat64() / perSecond * float64(time.Second)))
		req := ask(fmt.Sprint(fewest + random.IntN(most-fewest)))
		wg.Go(func() {
			if _, err := c.Chat(deadline(t, limit), req); err == nil {
				good.Add(1)
			}
		})
	}
	wg.Wait()
	return 100 * float64(good.Load()) / calls
}

func TestAChainCostsLongAnswersNothing(t *testing.T) {
	for seed := range uint64(2) {
		synctest.Test(t, func(t *testing.T) {
			alone := answered(t, hosted(t, "a", seed), seed, 2, 500, 1500, 30*time.Second)
			chained := answered(t, chain(hosted(t, "a", seed), hosted(t, "b", seed+10)), seed, 2, 500, 1500, 30*time.Second)
			t.Logf("seed %d: %.1f%% with a chain, %.1f%% without", seed, chained, alone)
			if chained < alone-2 || alone < 90 {
				t.Error("want at most 2 points under no chain")
			}
		})
	}
}

// There is enough traffic for the hung model to fill every slot, and the answers are
// short enough for the half of the deadline that the second step has.
func TestASecondModelAnswersWhileTheFirstHangs(t *testing.T) {
	for seed := range uint64(3) {
		synctest.Test(t, func(t *testing.T) {
			a := hosted(t, "a", seed)
			a.srv.SetFaults(seawalltest.Fault{Rate: 1, Model: "big", Break: seawalltest.Stall})
			got := answered(t, chain(a, fallback.Model(a, "small")), seed, 10, 20, 200, 10*time.Second)
			t.Logf("seed %d: %.1f%%", seed, got)
			if got < 98 {
				t.Error("want 98%")
			}
		})
	}
}
