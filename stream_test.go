package seawall_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestAnswerIsTheSameBothWays(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(seawalltest.Reply{Text: "海堤 holds the sea", Reasoning: "think first"})
		resp, err := call(t.Context(), c, ask("what holds?"))
		if err != nil {
			t.Fatal(err)
		}
		if m := resp.Message(); m.Content != "海堤 holds the sea" || m.Reasoning != "think first" || resp.Choices[0].FinishReason != "stop" {
			t.Errorf("choices: %+v", resp.Choices)
		}
		if resp.Usage.CompletionTokens == 0 || resp.Meta.Attempts != 1 || resp.Meta.RequestID != srv.Requests()[0].ID {
			t.Errorf("usage %+v, meta %+v", resp.Usage, resp.Meta)
		}
	})
}

func TestStreamSendsOnlyWhenRangedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{})
		stream := c.ChatStream(t.Context(), ask("hi"))
		for want := range 3 {
			if synctest.Wait(); srv.Stats().Requests != want {
				t.Fatalf("%d requests after %d loops", srv.Stats().Requests, want)
			}
			for _, err := range stream {
				if err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}

func TestLeavingAStreamFreesEverything(t *testing.T) {
	for name, leave := range map[string]func(){"break": func() {}, "panic": func() { panic("the caller's own fault") }} {
		virtual(t, name, func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{ChunkDelay: time.Second})
			for range 30 {
				func() {
					defer func() { _ = recover() }()
					for chunk := range c.ChatStream(t.Context(), ask("one two three")) {
						if chunk.Meta == nil || c.Stats().InFlight != 1 {
							t.Errorf("first chunk %+v with %d in flight", chunk, c.Stats().InFlight)
						}
						leave()
						break
					}
				}()
			}
			wantIdle(t, c)
			if synctest.Wait(); srv.Stats().InFlight != 0 || breakerState(c) != seawall.BreakerClosed || c.Stats().Failures != 0 {
				t.Errorf("provider %+v, client %+v", srv.Stats(), c.Stats())
			}
		})
	}
}

func TestCancellationEndsABufferedStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var last error
		chunks := 0
		for _, last = range c.ChatStream(ctx, ask(strings.Repeat("word ", 20))) {
			chunks++
			cancel()
		}
		wantKind(t, last, context.Canceled)
		if chunks != 2 {
			t.Errorf("%d elements", chunks)
		}
	})
}

func TestStreamBrokenMidway(t *testing.T) {
	for name, tc := range map[string]struct {
		how  seawalltest.Break
		kind error
	}{
		"cut":     {seawalltest.Cut, seawall.ErrInterrupted},
		"stalled": {seawalltest.StallMidway, seawall.ErrReadTimeout},
		"garbled": {seawalltest.Garble, seawall.ErrProtocol},
	} {
		virtual(t, name, func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{})
			broken := seawalltest.Reply{Text: "one two three four", Break: tc.how}
			srv.Script(broken)
			resp, err := collect(t.Context(), c, ask("hi"))
			if e := wantKind(t, err, tc.kind); e.Attempts != 1 || !strings.HasPrefix(resp.Text(), "one") {
				t.Errorf("without Restart: %q after %d attempts", resp.Text(), e.Attempts)
			}

			req := ask("hi")
			req.Options.Restart = true
			srv.Script(broken, seawalltest.Reply{Status: 500}, seawalltest.Reply{Text: "all over again"})
			if resp, err = collect(t.Context(), c, req); err != nil || resp.Text() != "all over again" || resp.Meta.Attempts != 3 {
				t.Errorf("with Restart: %+v, %v", resp, err)
			}

			srv.Script(broken, broken, broken)
			if _, err = collect(t.Context(), c, req); wantKind(t, err, tc.kind).Attempts != 3 {
				t.Errorf("broken every time: %v", err)
			}
			wantIdle(t, c)
		})
	}
}
