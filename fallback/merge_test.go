package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

// staggered runs f n times, each gap after the one before, and waits for all.
func staggered(n int, gap time.Duration, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			time.Sleep(time.Duration(i) * gap)
			f(i)
		})
	}
	wg.Wait()
}

func TestTwentyClicksAreOneRequest(t *testing.T) {
	for _, limit := range []time.Duration{0, 10 * time.Second} {
		eachWay(t, limit.String(), func(t *testing.T, call way) {
			a := newProvider(t, "a", seawalltest.Options{Delay: 500 * ms, ChunkDelay: time.Second}, noRetry)
			c := cache(chain(a, sorry))
			staggered(20, 50*ms, func(int) {
				resp, err := call(c, deadline(t, limit), ask("hi"))
				wantAnswer(t, resp, err, "from a", "a.test/big")
			})
			a.wantRequests(t, 1)

			a.srv.Script(seawalltest.Reply{Status: 500, Delay: 2 * time.Second})
			c = cache(a)
			staggered(20, 50*ms, func(int) {
				_, err := call(c, deadline(t, limit), ask("hi"))
				wantKind(t, err, seawall.ErrServer)
			})
			a.wantRequests(t, 2)
		})
	}
	eachWay(t, "but not at different priorities", func(t *testing.T, call way) {
		a := healthy(t, "a", time.Second)
		c := cache(a)
		staggered(2, ms, func(i int) {
			req := ask("hi")
			req.Options.Priority = []limiter.Priority{limiter.Low, limiter.Critical}[i]
			_, _ = call(c, t.Context(), req)
		})
		a.wantRequests(t, 2)
	})
}

func TestOneCallerLeavingFailsNoOther(t *testing.T) {
	for leaver := range 2 {
		for _, kind := range []error{context.Canceled, context.DeadlineExceeded} {
			eachWay(t, fmt.Sprint(leaver, kind), func(t *testing.T, call way) {
				a := healthy(t, "a", time.Second)
				c := cache(a)
				staggered(2, ms, func(i int) {
					if i != leaver {
						resp, err := call(c, t.Context(), ask("hi"))
						wantAnswer(t, resp, err, "from a", "a.test/big")
						return
					}
					ctx, start := deadline(t, 100*ms), time.Now()
					if errors.Is(kind, context.Canceled) {
						var cancel context.CancelFunc
						ctx, cancel = context.WithCancel(t.Context())
						time.AfterFunc(100*ms, cancel)
					}
					_, err := call(c, ctx, ask("hi"))
					wantKind(t, err, kind)
					wantElapsed(t, start, 100*ms)
				})
				a.wantRequests(t, 1)
			})
		}
	}
	eachWay(t, "the last ends the request", func(t *testing.T, call way) {
		a := hung(t, "a")
		c := cache(a)
		staggered(3, ms, func(int) {
			_, err := call(c, deadline(t, time.Second), ask("hi"))
			wantKind(t, err, seawall.ErrTimeout, context.DeadlineExceeded)
		})
		if a.wantRequests(t, 1); a.Stats().InFlight != 0 {
			t.Error("the request is still open")
		}
	})
}

func TestCallersKeepTheirOwnDeadlines(t *testing.T) {
	eachWay(t, "a hurried caller costs a patient one no answer", func(t *testing.T, call way) {
		c := cache(chain(healthy(t, "a", time.Second), sorry))
		staggered(2, ms, func(i int) {
			resp, err := call(c, deadline(t, []time.Duration{100 * ms, time.Minute}[i]), ask("hi"))
			if want := []string{"sorry", "from a"}[i]; err != nil || resp.Text() != want {
				t.Errorf("got %q, %v, want %q", resp.Text(), err, want)
			}
		})
	})
	eachWay(t, "a patient caller costs a hurried one no fallback", func(t *testing.T, call way) {
		c := cache(chain(hung(t, "a"), healthy(t, "b", 0)))
		staggered(3, ms, func(i int) {
			resp, err := call(c, deadline(t, []time.Duration{0, 20 * time.Second, time.Second}[i]), ask("hi"))
			wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrTimeout)
		})
	})
	eachWay(t, "steady traffic does not keep a hung request alive", func(t *testing.T, call way) {
		a := healthy(t, "a", 0)
		a.srv.Script(seawalltest.Reply{Break: seawalltest.Stall})
		c := cache(a)
		staggered(10, 300*ms, func(i int) {
			if _, err := call(c, deadline(t, time.Second), ask("hi")); (err == nil) != (i > 3) {
				t.Errorf("call %d: %v", i, err)
			}
		})
	})
}

func TestMergedCallsKeepTheirHeadersFromOtherProviders(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		a, b := healthy(t, "a", 0), healthy(t, "b", 0)
		a.srv.Script(seawalltest.Reply{Status: 500, Delay: time.Second})
		a.srv.SetFaults(seawalltest.Fault{Rate: 1, Status: 401, Model: "small"})
		c := chain(cache(a), fallback.Model(a, "small"), b)
		staggered(5, ms, func(int) {
			resp, err := call(c, t.Context(), withSecret(ask("hi")))
			wantAnswer(t, resp, err, "from b", "b.test/big", seawall.ErrServer)
		})
		if a.secrets() != 1+5 || b.secrets() != 0 {
			t.Errorf("a saw the header %d times, and b %d times", a.secrets(), b.secrets())
		}
	})
}

func TestFirstCallerMayReuseItsRequest(t *testing.T) {
	type schema struct{ Type, Alpha string }
	build := func() seawall.ChatRequest {
		return seawall.ChatRequest{
			Messages:    []seawall.Message{seawall.User("hi", seawall.Part{Raw: []byte(`{"n":1}`)})},
			Temperature: new(0.5), Stop: []string{"end"},
			Tools:          []seawall.Tool{{Name: "f", Parameters: &schema{"object", "a"}}},
			ResponseFormat: &seawall.ResponseFormat{Schema: []byte(`{"n":1}`)},
			Extra:          map[string]any{"top_k": new(3), "list": []any{map[string]any{"n": 1}}, "ids": []int{1}, "seed": nil},
		}
	}
	eachWay(t, "", func(t *testing.T, call way) {
		a, b := healthy(t, "a", 0), healthy(t, "b", 0)
		a.srv.Script(seawalltest.Reply{Status: 500, Delay: time.Second})
		c := cache(chain(a, b))
		staggered(2, ms, func(i int) {
			req := build()
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc([]time.Duration{100 * ms, time.Hour}[i], cancel).Stop()
			_, _ = call(c, ctx, req)
			req.Messages[0].Content, req.Messages[0].Parts[0].Raw[5], *req.Temperature, req.Stop[0] = "x", '2', 2, "x"
			req.Tools[0].Parameters.(*schema).Type, req.ResponseFormat.Schema.([]byte)[5] = "x", '2'
			*req.Extra["top_k"].(*int), req.Extra["ids"].([]int)[0] = 2, 2
			req.Extra["list"].([]any)[0].(map[string]any)["n"] = 2
		})
		_, _ = call(b, t.Context(), build())
		if sent := b.srv.Requests(); string(sent[0].Body) != string(sent[1].Body) {
			t.Errorf("sent %s\nwant %s", sent[0].Body, sent[1].Body)
		}
	})
}

func TestPanicReachesEveryCaller(t *testing.T) {
	eachWay(t, "", func(t *testing.T, call way) {
		c := cache(seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
			time.Sleep(time.Second)
			panic("boom")
		}))
		staggered(3, ms, func(int) {
			defer func() {
				if v := recover(); !strings.Contains(fmt.Sprint(v), "boom") {
					t.Errorf("recovered %v", v)
				}
			}()
			_, _ = call(c, t.Context(), ask("hi"))
		})
	})
}

// endless streams for ever.
type endless struct{ seawall.ChatFunc }

func (endless) ChatStream(context.Context, seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		for c := (seawall.Chunk{Text: strings.Repeat("x", 1<<20)}); yield(c, nil); {
			continue
		}
	}
}

func TestEndlessStreamIsRefused(t *testing.T) {
	var last error
	for _, err := range cache(endless{}).ChatStream(t.Context(), ask("hi")) {
		last = err
	}
	wantKind(t, last, seawall.ErrProtocol)
}

// Whatever the faults and deadlines, a caller who stays gets a whole answer to its
// own question, in time and truly labelled.
func TestEveryCallerGetsAWholeAnswer(t *testing.T) {
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			o := seawalltest.Options{Seed: seed, Delay: 100 * ms, ChunkDelay: 20 * ms, Sigma: 0.5, Faults: []seawalltest.Fault{{Rate: 0.1, Status: 503}}}
			o.Answer = func(r seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Text: "all about " + r.Prompt} }
			for how := seawalltest.Reset; how <= seawalltest.Garble; how++ {
				o.Faults = append(o.Faults, seawalltest.Fault{Rate: 0.05, Break: how})
			}
			a, b := newProvider(t, "a", o), newProvider(t, "b", o)
			c := []seawall.Chatter{cache(chain(a, b, sorry)), chain(cache(chain(a, b)), sorry), chain(cache(a), cache(b), sorry)}[seed%3]
			staggered(300, 30*ms, func(i int) {
				r := rand.New(rand.NewPCG(seed, uint64(i)))
				prompt, limit := fmt.Sprint(r.IntN(6)), []time.Duration{300 * ms, 2 * time.Second, 40 * time.Second}[r.IntN(3)]
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				defer cancel()
				leaves, start := r.IntN(5) == 0, time.Now()
				if leaves {
					time.AfterFunc(time.Duration(r.IntN(200))*ms, cancel)
				}
				resp, err := []way{seawall.Chatter.Chat, streamed}[r.IntN(2)](c, ctx, restartable(prompt))
				switch {
				case time.Since(start) > limit:
					t.Errorf("seed %d: call %d took %v of %v", seed, i, time.Since(start), limit)
				case leaves && errors.Is(err, context.Canceled):
				case err != nil:
					t.Errorf("seed %d: call %d: %v", seed, i, err)
				case resp.Text() != map[bool]string{true: "sorry", false: "all about " + prompt}[resp.Meta.Source == "static"],
					resp.Meta.Degraded != (resp.Meta.Source != "a.test/big"):
					t.Errorf("seed %d: call %d for %s got %q with %+v", seed, i, prompt, resp.Text(), resp.Meta)
				}
			})
			if open := a.Stats().InFlight + b.Stats().InFlight; open != 0 {
				t.Errorf("seed %d: %d requests are left open", seed, open)
			}
		})
	}
}
