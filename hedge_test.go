package seawall_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

var hedgeAtOneSecond = seawall.WithHedge(seawall.Hedge{After: time.Second})

func TestHedgeRace(t *testing.T) {
	reply := func(text string, seconds time.Duration) seawalltest.Reply {
		return seawalltest.Reply{Text: text, Delay: seconds * time.Second}
	}
	for _, tc := range []struct {
		name          string
		first, second seawalltest.Reply
		want          string
		took          time.Duration
	}{
		{"the hedge wins", reply("first", 20), reply("second", 1), "second", 2 * time.Second},
		{"the first wins", reply("first", 2), reply("second", 20), "first", 2 * time.Second},
		{"the hedge fails", reply("first", 5), seawalltest.Reply{Status: 500}, "first", 5 * time.Second},
		{"the first fails", seawalltest.Reply{Status: 500, Delay: 2 * time.Second}, reply("second", 4), "second", 5 * time.Second},
	} {
		t.Run(tc.name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, call caller) {
				c, srv := connect(t, seawalltest.Options{}, hedgeAtOneSecond)
				srv.Script(tc.first, tc.second)
				start := time.Now()
				resp, err := call(t.Context(), c, ask("hi"))
				if err != nil || resp.Text() != tc.want || resp.Meta.Attempts != 2 || resp.Meta.RequestID != resp.ID {
					t.Fatalf("got %+v, %v", resp, err)
				}
				wantElapsed(t, start, tc.took, tc.took)
				wantIdle(t, c)
				if synctest.Wait(); srv.Stats().InFlight != 0 {
					t.Error("the loser was not cancelled")
				}
			})
		})
	}
}

func TestStreamIsHedgedOnlyUntilItsFirstOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{ChunkDelay: 5 * time.Second}, hedgeAtOneSecond)
		if _, err := collect(t.Context(), c, ask(strings.Repeat("word ", 10))); err != nil || srv.Stats().Requests != 1 {
			t.Errorf("%d requests, %v", srv.Stats().Requests, err)
		}
	})
}

func TestHedgingKeepsToItsLimits(t *testing.T) {
	for _, tc := range []struct {
		name        string
		opts        []seawall.Option
		gap         time.Duration
		least, most int
	}{
		{"off by default", nil, time.Second, 0, 0},
		{"within its budget", []seawall.Option{hedgeAtOneSecond}, time.Second, 10, 12},
		{"not without a free slot", []seawall.Option{hedgeAtOneSecond, limited(10, 0)}, 0, 0, 0},
		{"not without quota", []seawall.Option{hedgeAtOneSecond, seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(10)})}, 0, 0, 0},
	} {
		virtual(t, tc.name, func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{Delay: 2 * time.Second}, tc.opts...)
			errs := arrive(t, c, 200, tc.gap, 0)
			if extra := srv.Stats().Requests - 200; matching(errs, nil) != 200 || extra < tc.least || extra > tc.most || c.Stats().Hedges != int64(extra) {
				t.Errorf("%d answered, %d extra requests, stats %+v", matching(errs, nil), extra, c.Stats())
			}
		})
	}
}

func TestWaitAskedOfTheHedgeIsObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, hedgeAtOneSecond)
		srv.Script(seawalltest.Reply{Status: 500, Delay: 2 * time.Second}, seawalltest.Reply{Status: 503, RetryAfter: 20 * time.Second})
		start := time.Now()
		if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
			t.Fatal(err)
		}
		wantElapsed(t, start, 21*time.Second, 24*time.Second)
	})
}

func TestPanicDuringAHedgeReachesTheCallerAndLeaksNoSlot(t *testing.T) {
	for _, attempt := range []int{1, 2} {
		for _, hedgeWins := range []bool{false, true} {
			virtual(t, fmt.Sprint(attempt, hedgeWins), func(t *testing.T) {
				c, srv := connect(t, seawalltest.Options{}, hedgeAtOneSecond, seawall.WithObserver(seawall.Observer{
					AttemptDone: func(_ context.Context, e seawall.AttemptEvent) {
						if e.Attempt == attempt {
							panic("observer")
						}
					},
				}))
				second := seawalltest.Reply{Delay: 20 * time.Second}
				if hedgeWins {
					second.Delay = time.Second
				}
				srv.Script(seawalltest.Reply{Delay: 5 * time.Second}, second)
				defer func() {
					if v := recover(); v != "observer" {
						t.Errorf("recovered %v", v)
					}
					wantIdle(t, c)
				}()
				_, _ = c.Chat(t.Context(), ask("hi"))
			})
		}
	}
}

func TestNoHedgeWhileTheBreakerIsOpenForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies := map[string]seawalltest.Reply{"bad": {Status: 500}, "slow": {Delay: 5 * time.Second}}
		c, _ := connect(t, byPrompt(replies), noRetry, seawall.WithHedge(seawall.Hedge{After: 100 * time.Millisecond}))
		for range 10 {
			_, _ = c.Chat(t.Context(), ask("bad"))
		}
		state := breakerState(c)
		if _, err := c.Chat(t.Context(), ask("slow")); err != nil || state != seawall.BreakerOpen || c.Stats().Hedges != 0 {
			t.Errorf("%d hedges with the breaker %v: %v", c.Stats().Hedges, state, err)
		}
	})
}
