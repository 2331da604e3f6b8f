package seawall_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

type callName struct{}

// journal records the events of each call under its prompt.
type journal struct {
	mu     sync.Mutex
	events map[any][]string
}

func (j *journal) add(ctx context.Context, format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	name := ctx.Value(callName{})
	j.events[name] = append(j.events[name], fmt.Sprintf(format, args...))
}

func (j *journal) option() seawall.Option {
	j.events = map[any][]string{}
	return seawall.WithObserver(seawall.Observer{
		CallStart: func(ctx context.Context, i seawall.CallInfo) context.Context {
			return context.WithValue(ctx, callName{}, i.Request.Messages[0].Content)
		},
		Wait:  func(ctx context.Context, e seawall.WaitEvent) { j.add(ctx, "wait %s %v", e.Reason, e.Duration) },
		Shed:  func(ctx context.Context, e seawall.ShedEvent) { j.add(ctx, "shed %s", seawall.ErrorKind(e.Err)) },
		Hedge: func(ctx context.Context, e seawall.HedgeEvent) { j.add(ctx, "hedge %v", e.After) },
		Retry: func(ctx context.Context, e seawall.RetryEvent) { j.add(ctx, "retry %s", seawall.ErrorKind(e.Err)) },
		FirstToken: func(ctx context.Context, e seawall.FirstTokenEvent) {
			j.add(ctx, "first token %v", e.Duration)
		},
		AttemptDone: func(ctx context.Context, e seawall.AttemptEvent) {
			j.add(ctx, "attempt %d: %d %v", e.Attempt, e.StatusCode, e.Duration)
		},
		CallDone: func(ctx context.Context, e seawall.CallEvent) {
			j.add(ctx, "done %q, %d tokens", seawall.ErrorKind(e.Err), e.Usage.CompletionTokens)
		},
	})
}

func (j *journal) want(t *testing.T, name string, events ...string) {
	t.Helper()
	if got := j.events[name]; !slices.Equal(got, events) {
		t.Errorf("%s:\n got %q\nwant %q", name, got, events)
	}
}

// inTurn makes a call for each prompt, a second apart.
func inTurn(t *testing.T, c *seawall.Client, prompts ...string) {
	t.Helper()
	together(len(prompts), func(i int) error {
		time.Sleep(time.Duration(i) * time.Second)
		_, err := c.Chat(t.Context(), ask(prompts[i]))
		return err
	})
}

func TestObserverSaysWhereTheTimeWent(t *testing.T) {
	o := seawalltest.Options{Delay: 5 * time.Second}
	virtual(t, "queue", func(t *testing.T) {
		var j journal
		c, _ := connect(t, o, j.option(), limited(1, 1))
		inTurn(t, c, "first", "queued", "refused")
		j.want(t, "first", "attempt 1: 200 5s", `done "", 3 tokens`)
		j.want(t, "queued", "wait queue 4s", "attempt 1: 200 5s", `done "", 3 tokens`)
		j.want(t, "refused", "shed overloaded", `done "overloaded", 0 tokens`)
		if s := c.Stats(); s.Calls != 3 || s.Failures != 1 || s.Shed != 1 || s.Attempts != 2 {
			t.Errorf("stats %+v", s)
		}
	})
	virtual(t, "quota", func(t *testing.T) {
		var j journal
		c, _ := connect(t, o, j.option(), seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(1)}))
		inTurn(t, c, "first", "held")
		j.want(t, "held", "wait quota 59.25s", "attempt 1: 200 5s", `done "", 3 tokens`)
	})
	virtual(t, "cooldown", func(t *testing.T) {
		var j journal
		c, srv := connect(t, o, j.option())
		srv.Script(seawalltest.Reply{Status: 429, RetryAfter: 10 * time.Second})
		inTurn(t, c, "throttled", "held")
		j.want(t, "throttled", "attempt 1: 429 0s", "retry rate_limited", "attempt 2: 200 5s", `done "", 3 tokens`)
		j.want(t, "held", "wait cooldown 9s", "attempt 1: 200 5s", `done "", 3 tokens`)
	})
	virtual(t, "hedged stream", func(t *testing.T) {
		var j journal
		c, srv := connect(t, o, j.option(), hedgeAtOneSecond)
		srv.Script(seawalltest.Reply{Break: seawalltest.Stall})
		if _, err := collect(t.Context(), c, ask("slow")); err != nil {
			t.Fatal(err)
		}
		j.want(t, "slow", "hedge 1s", "attempt 1: 0 6s", "first token 6s", "attempt 2: 200 5s", `done "", 3 tokens`)
	})
}

func TestObserverSeesHowAnAnswerEnded(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		var seen *seawall.ChatResponse
		c, srv := connect(t, seawalltest.Options{}, seawall.WithObserver(seawall.Observer{
			CallDone: func(_ context.Context, e seawall.CallEvent) { seen = e.Response },
		}))
		srv.Script(seawalltest.Reply{Text: "cut short", FinishReason: "length"})
		resp, err := call(t.Context(), c, ask("hi"))
		if err != nil || seen.ID != resp.ID || seen.Model != resp.Model || seen.Usage != resp.Usage || seen.Choices[0].FinishReason != "length" {
			t.Errorf("saw %+v of %+v, %v", seen, resp, err)
		}
	})
}

func TestPanicInAHookLeaksNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, opt := range map[string]seawall.Option{
			"classifier": seawall.WithClassifier(func(*seawall.APIError, seawall.Verdict) seawall.Verdict { panic("classifier") }),
			"attempt":    seawall.WithObserver(seawall.Observer{AttemptDone: func(context.Context, seawall.AttemptEvent) { panic("attempt") }}),
			"wait":       seawall.WithObserver(seawall.Observer{Wait: func(context.Context, seawall.WaitEvent) { panic("wait") }}),
		} {
			c, srv := connect(t, seawalltest.Options{}, opt, limited(1, 0), noRetry)
			srv.Script(seawalltest.Reply{Status: 500, Delay: time.Second})
			panics := make([]any, 2)
			together(2, func(i int) error {
				defer func() { panics[i] = recover() }()
				_, err := c.Chat(t.Context(), ask("hi"))
				return err
			})
			if wantIdle(t, c); !slices.Contains(panics, any(name)) {
				t.Errorf("%s: the panic did not reach the caller", name)
			}
		}
	})
}
