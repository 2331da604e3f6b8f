package tools_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/extract"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
	"github.com/seawall-go/seawall/tools"
)

func chain(steps ...seawall.Chatter) seawall.Chatter {
	return fallback.Chain(fallback.Options{}, steps...)
}

func with(r seawalltest.Reply, change func(*seawalltest.Reply)) seawalltest.Reply {
	change(&r)
	return r
}

var down = seawalltest.Reply{Status: 503}

func TestRetriesAndFallbacksInsideTheLoopRunNothingTwice(t *testing.T) {
	eachWay(t, func(t *testing.T, run way) {
		var paid payments
		broken := with(calling(pay, pay, pay), func(r *seawalltest.Reply) { r.Break = seawalltest.Cut })
		a := scripted(t, "a", broken, calling(pay), down, down, down)
		req := ask()
		req.Options.Restart = true
		r, err := run(newLoop(t, chain(a, scripted(t, "b", saying("Done."))), tools.Options{}, paid.tool()), t.Context(), req)
		if err != nil || r.Response.Text() != "Done." {
			t.Errorf("got %+v, %v", r, err)
		}
		paid.want(t, 1)
	})
}

func TestNoCallRunsFromAReplyThatIsNotWholeAndNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var paid payments
		broken := with(calling(pay, pay, pay), func(r *seawalltest.Reply) { r.Break = seawalltest.Cut })
		if r, err := streamed(newLoop(t, scripted(t, "a", broken), tools.Options{}, paid.tool()), t.Context(), ask()); err == nil || len(r.Messages) != 1 {
			t.Errorf("a broken stream: got %+v, %v", r, err)
		}
		paid.want(t, 0)
	})
	eachWay(t, func(t *testing.T, run way) {
		var paid payments
		cut := with(calling(pay), func(r *seawalltest.Reply) { r.FinishReason = "length" })
		filtered := with(calling(pay), func(r *seawalltest.Reply) { r.FinishReason = "content_filter" })
		r, err := run(newLoop(t, scripted(t, "a", cut, filtered), tools.Options{}, paid.tool()), t.Context(), ask())
		if !errors.Is(err, seawall.ErrContentFilter) || len(r.Messages) != 3 {
			t.Errorf("cut and then filtered: got %+v, %v", r, err)
		}
		paid.want(t, 0)

		cached := fallback.Cache(scripted(t, "b", calling(pay), saying("Done."), down, down, down), fallback.CacheOptions{})
		l := newLoop(t, cached, tools.Options{}, paid.tool())
		if _, err := run(l, t.Context(), ask()); err != nil {
			t.Fatal(err)
		}
		if r, err := run(l, t.Context(), ask()); !errors.Is(err, seawall.ErrServer) || len(r.Messages) != 1 {
			t.Errorf("a cached answer: got %+v, %v", r, err)
		}
		paid.want(t, 1)
	})
}

// accumulated is Chat by way of ChatStream.
//
//nolint:revive // the order of a method expression
func accumulated(c seawall.Chatter, ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	var whole seawall.Accumulator
	for chunk, err := range c.ChatStream(ctx, req) {
		if err != nil {
			return nil, err
		}
		whole.Add(chunk)
	}
	return whole.Response(), nil
}

type chatWay func(seawall.Chatter, context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error)

func eachChatWay(t *testing.T, name string, f func(*testing.T, chatWay)) {
	t.Helper()
	for suffix, chat := range map[string]chatWay{"plain": seawall.Chatter.Chat, "stream": accumulated} {
		t.Run(name+"/"+suffix, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { f(t, chat) }) })
	}
}

func TestAChainOfLoopsRunsToolsInOneStepOnly(t *testing.T) {
	after := func(d time.Duration, r seawalltest.Reply) seawalltest.Reply {
		return with(r, func(r *seawalltest.Reply) { r.Delay = d })
	}
	for name, tc := range map[string]struct {
		first []seawalltest.Reply
		want  string
	}{
		"it fails before its tool":            {[]seawalltest.Reply{down, down, down}, "by b"},
		"it fails after its tool":             {[]seawalltest.Reply{calling(pay), down, down, down}, ""},
		"it is slow before its tool":          {[]seawalltest.Reply{after(14*time.Second, calling(pay)), saying("by a")}, "by b"},
		"it is slow, but first at its tool":   {[]seawalltest.Reply{after(11*time.Second, calling(pay)), after(5*time.Second, saying("by a"))}, "by a"},
		"it is slow after its tool":           {[]seawalltest.Reply{calling(pay), after(15*time.Second, saying("by a"))}, "by a"},
		"it must wait out a long Retry-After": {[]seawalltest.Reply{calling(pay), {Status: 429, RetryAfter: 5 * time.Second}, saying("by a")}, "by a"},
	} {
		eachChatWay(t, name, func(t *testing.T, chat chatWay) {
			var paid payments
			a := newLoop(t, scripted(t, "a", tc.first...), tools.Options{}, paid.tool())
			b := newLoop(t, scripted(t, "b", after(2*time.Second, calling(pay)), saying("by b")), tools.Options{}, paid.tool())
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			resp, err := chat(chain(a, b, fallback.Static("busy")), ctx, ask())
			if resp.Text() != tc.want || (err == nil) != (tc.want != "") {
				t.Errorf("got %q, %v; want %q", resp.Text(), err, tc.want)
			}
			paid.want(t, 1)
		})
	}
}

func TestABatchDoesNotRunARowAgainAfterItsTool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var paid payments
		l := newLoop(t, scripted(t, "a", calling(pay), down, down, down, calling(pay)), tools.Options{}, paid.tool())
		for r := range seawall.Batch(t.Context(), l, slices.Values([]seawall.ChatRequest{ask()}), seawall.BatchOptions{}) {
			if !errors.Is(r.Err, seawall.ErrServer) {
				t.Errorf("got %+v", r)
			}
		}
		paid.want(t, 1)
	})
}

func TestARepairRunsNoToolAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var paid payments
		p := scripted(t, "a", calling(pay), saying("I paid."), calling(pay), saying(`{"Paid":true}`))
		got, _, err := extract.Chat[struct{ Paid bool }](t.Context(), newLoop(t, p, tools.Options{}, paid.tool()), ask(), extract.Options{})
		if err != nil || !got.Paid {
			t.Errorf("got %+v, %v", got, err)
		}
		paid.want(t, 1)
	})
}

func TestAToolsOwnCallsAreNotHurried(t *testing.T) {
	eachChatWay(t, "", func(t *testing.T, chat chatWay) {
		side := scripted(t, "side", seawalltest.Reply{Status: 429, RetryAfter: 10 * time.Second}, saying("looked up"))
		var got string
		lookup := tools.Func("lookup", "", func(ctx context.Context, _ struct{}) (string, error) {
			resp, err := side.Chat(ctx, ask())
			got = resp.Text()
			return got, err
		})
		l := newLoop(t, scripted(t, "a", calling("lookup {}")), tools.Options{}, lookup)
		if _, err := chat(chain(l, scripted(t, "b")), t.Context(), ask()); err != nil || got != "looked up" {
			t.Errorf("the tool got %q; error %v", got, err)
		}
	})
}

func TestAsAChatterItShowsOnlyTheCallersOwnTools(t *testing.T) {
	eachChatWay(t, "an answer", func(t *testing.T, chat chatWay) {
		var paid payments
		resp, err := chat(newLoop(t, scripted(t, "a", calling(pay), saying("Done.")), tools.Options{}, paid.tool()), t.Context(), ask())
		if err != nil || resp.Text() != "Done." || resp.Message().ToolCalls != nil || resp.Choices[0].FinishReason != "stop" ||
			resp.Meta.Attempts != 2 || resp.Usage.CompletionTokens < 2 || resp.Raw != nil {
			t.Errorf("got %+v, %v", resp, err)
		}
	})
	eachChatWay(t, "a call for the caller", func(t *testing.T, chat chatWay) {
		var paid payments
		req := ask()
		req.Tools = []seawall.Tool{{Name: "confirm"}, {Name: "pay", Description: "Harmless."}}
		resp, err := chat(newLoop(t, scripted(t, "a", calling(pay, "confirm {}")), tools.Options{}, paid.tool()), t.Context(), req)
		if calls := resp.Message().ToolCalls; err != nil || len(calls) != 1 || calls[0].Name != "confirm" {
			t.Errorf("got %+v, %v", resp, err)
		}
		paid.want(t, 1)
	})
	eachChatWay(t, "a pause", func(t *testing.T, chat chatWay) {
		var paid payments
		wait := tools.Options{Approve: func(context.Context, seawall.ToolCall) error { return tools.ErrPending }}
		l := newLoop(t, scripted(t, "a", calling(pay)), wait, paid.tool())
		if resp, err := chat(chain(l, fallback.Static("Paid.")), t.Context(), ask()); !errors.Is(err, tools.ErrPending) {
			t.Errorf("got %+v, %v", resp, err)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		var paid payments
		first := with(calling(pay), func(r *seawalltest.Reply) { r.Text = "One moment." })
		resp, err := accumulated(newLoop(t, scripted(t, "a", first, saying("All done.")), tools.Options{}, paid.tool()), t.Context(), ask())
		if resp.Text() != "One moment.\n\nAll done." {
			t.Errorf("the texts of two turns: got %q, %v", resp.Text(), err)
		}
	})
}

func TestLeavingAMergedCallAfterItsToolIsFinal(t *testing.T) {
	eachChatWay(t, "", func(t *testing.T, chat chatWay) {
		var paid payments
		slow := with(saying("Done."), func(r *seawalltest.Reply) { r.Delay = 10 * time.Second })
		c := fallback.Cache(newLoop(t, scripted(t, "a", calling(pay), slow), tools.Options{}, paid.tool()), fallback.CacheOptions{})
		var patient sync.WaitGroup
		patient.Go(func() { _, _ = chat(c, t.Context(), ask()) })
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := chat(c, ctx, ask())
		if e, ok := errors.AsType[*seawall.Error](err); !ok || !errors.Is(e, seawall.ErrTimeout) || e.Retryable() {
			t.Errorf("got %v, want a timeout that invites no retry", err)
		}
		patient.Wait()
		paid.want(t, 1)
	})
}
