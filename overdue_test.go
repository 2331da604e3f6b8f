package seawall_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// byPrompt answers the given prompts in their own way, and any other after a second.
func byPrompt(replies map[string]seawalltest.Reply) seawalltest.Options {
	return seawalltest.Options{Delay: time.Second, Answer: func(r seawalltest.Request) seawalltest.Reply { return replies[r.Prompt] }}
}

// inBackground makes a short call each second, until the test ends.
func inBackground(t *testing.T, c *seawall.Client, call caller) {
	t.Helper()
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for t.Context().Err() == nil {
			_, _ = call(t.Context(), c, ask("short one"))
		}
	})
}

func sentWith(srv *seawalltest.Server, prompt string) (n int) {
	for _, r := range srv.Requests() {
		if r.Prompt == prompt {
			n++
		}
	}
	return n
}

func TestLongAnswerRunsOnWhileOthersAreAnswered(t *testing.T) {
	for name, tc := range map[string]struct {
		read, answer, took time.Duration
		want               error
	}{
		"by default":        {0, 4 * time.Minute, 4 * time.Minute, nil},
		"but not for ever":  {0, time.Hour, 10 * time.Minute, seawall.ErrReadTimeout},
		"not if Read is on": {30 * time.Second, 31 * time.Second, 30 * time.Second, seawall.ErrReadTimeout},
	} {
		virtual(t, name, func(t *testing.T) {
			c, _ := connect(t, byPrompt(map[string]seawalltest.Reply{"long": {Delay: tc.answer}}), noRetry, seawall.WithTimeouts(seawall.Timeouts{Read: tc.read}))
			inBackground(t, c, plainCall)
			start := time.Now()
			_, err := c.Chat(t.Context(), ask("long"))
			if matching([]error{err}, tc.want) != 1 {
				t.Errorf("got %v, want %v", err, tc.want)
			}
			wantElapsed(t, start, tc.took, tc.took)
		})
	}
}

func TestLongAnswerIsCutOnceTheProviderFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, byPrompt(map[string]seawalltest.Reply{"long": {Break: seawalltest.Stall}}), noRetry)
		time.AfterFunc(19*time.Second, func() { _, _ = c.Chat(t.Context(), ask("short")) })
		start := time.Now()
		_, err := c.Chat(t.Context(), ask("long"))
		wantKind(t, err, seawall.ErrReadTimeout)
		wantElapsed(t, start, 50*time.Second, 50*time.Second)
	})
}

func TestModelWhoseAnswersAreAllLongIsPaidTwiceOnlyAtFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: 45 * time.Second})
		if errs := arrive(t, c, 30, 0, 0); matching(errs, nil) != 30 || srv.Stats().Requests != 60 {
			t.Errorf("at first: %d of 30 answered by %d requests", matching(errs, nil), srv.Stats().Requests)
		}
		if errs := arrive(t, c, 30, 0, 0); matching(errs, nil) != 30 || srv.Stats().Requests != 90 {
			t.Errorf("later: %d of 30 answered by %d requests", matching(errs, nil), srv.Stats().Requests-60)
		}
	})
}

func TestHungRequestIsRetriedInTimeForTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second})
		arrive(t, c, 20, 0, 0)
		srv.Script(seawalltest.Reply{Break: seawalltest.Stall})
		time.AfterFunc(time.Second, func() { arrive(t, c, 50, time.Second, 0) })
		resp, err := c.Chat(within(t, time.Minute), ask("hung"))
		if s := c.Stats(); err != nil || resp.Meta.Attempts != 2 || s.Retries != 1 || s.Hedges != 0 {
			t.Errorf("got %+v, %v, %+v", resp, err, s)
		}
	})
}

func TestOverdueRequestsGiveUpSlotsThatAreNeeded(t *testing.T) {
	drip := seawalltest.Reply{Text: strings.Repeat("word ", 500), ChunkDelay: 25 * time.Second}
	bothWays(t, func(t *testing.T, call caller) {
		c, _ := connect(t, byPrompt(map[string]seawalltest.Reply{"drip": drip}), noRetry, limited(5, 0))
		start := time.Now()
		time.AfterFunc(time.Second, func() {
			for range 3 {
				inBackground(t, c, call)
			}
		})
		var mu sync.Mutex
		cutEarly := 0
		errs := together(4, func(int) error {
			_, err := call(t.Context(), c, ask("drip"))
			mu.Lock()
			defer mu.Unlock()
			if time.Since(start) < 2*time.Minute {
				cutEarly++
			}
			return err
		})
		// Two must go for the three callers to stop waiting.
		if matching(errs, seawall.ErrReadTimeout) != 4 || cutEarly < 2 || cutEarly > 3 {
			t.Errorf("%d were cut early: %v", cutEarly, errs)
		}
	})
}

func TestStreamWithPausesKeepsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := seawalltest.Reply{Text: strings.Repeat("word ", 2000), ChunkDelay: 900 * time.Millisecond}
		c, srv := connect(t, byPrompt(map[string]seawalltest.Reply{"slow": slow}), limited(2, 0))
		time.AfterFunc(time.Second, func() {
			inBackground(t, c, collect)
			inBackground(t, c, collect)
		})
		if resp, err := collect(t.Context(), c, ask("slow")); err != nil || resp.Text() != slow.Text || sentWith(srv, "slow") > 1 {
			t.Errorf("got %d bytes, %v", len(resp.Text()), err)
		}
	})
}

// Hung requests run on while others are answered. When the traffic ends they all time out
// at once, and there are more of them than the budget usually saves for.
func TestRequestsThatHungAmongAnswersAreAllRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 900
		c, srv := connect(t, seawalltest.Options{Delay: time.Second}, seawall.WithConcurrency(seawall.Concurrency{Limit: calls}))
		for range calls / 3 {
			srv.Script(seawalltest.Reply{Break: seawalltest.Stall}, seawalltest.Reply{Text: "a"}, seawalltest.Reply{Text: "b"})
		}
		errs := together(calls, func(i int) error {
			time.Sleep(time.Duration(i) * 100 * time.Millisecond)
			_, err := c.Chat(t.Context(), ask(strconv.Itoa(i)))
			return err
		})
		if n := matching(errs, nil); n != calls {
			t.Errorf("%d of %d calls were answered", n, calls)
		}
	})
}
