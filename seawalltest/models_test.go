package seawalltest_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// sized is a plain call whose prompt has so many tokens.
func sized(promptTokens int) string {
	return fmt.Sprintf(`{"model":"m","messages":[{"role":"user","content":%q}]}`, strings.Repeat("word", promptTokens))
}

func answering(o seawalltest.Options, tokens int) seawalltest.Options {
	o.Answer = func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Tokens: tokens} }
	return o
}

// atOnce makes n calls together and returns how long the last took.
func (p provider) atOnce(t *testing.T, n int, body string) time.Duration {
	t.Helper()
	start := time.Now()
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() { equal(t, "status", p.chat(t.Context(), body).status, 200) })
	}
	wg.Wait()
	return time.Since(start)
}

func near(t *testing.T, what string, got, want time.Duration, share float64) {
	t.Helper()
	if math.Abs(float64(got-want)) > share*float64(want) {
		t.Errorf("%s = %v, want %v within %g%%", what, got, want, 100*share)
	}
}

func TestHostedKeepsItsTimesUnderAnyLoad(t *testing.T) {
	for _, tokens := range []int{1, 301} {
		virtual(t, answering(seawalltest.Hosted(), tokens), func(t *testing.T, p provider) {
			const calls = 500
			p.atOnce(t, calls, plainCall)
			stats := p.Stats()
			near(t, "mean time", stats.Busy/calls, 500*time.Millisecond+time.Duration(tokens-1)*15*time.Millisecond, 0.05)
			equal(t, "tokens made", p.Generated(), int64(calls*tokens))
			equal(t, "peak in flight", stats.PeakInFlight, calls)
		})
	}
}

func TestHostedAnswersVaryWithThePrompt(t *testing.T) {
	lengths := map[int]bool{}
	for i := range 100 {
		n := seawalltest.Hosted().Answer(seawalltest.Request{Prompt: fmt.Sprint("question ", i)}).Tokens
		if n < 20 || n > 500 {
			t.Fatalf("an answer has %d tokens", n)
		}
		lengths[n] = true
	}
	if len(lengths) < 50 {
		t.Errorf("only %d lengths in 100 answers", len(lengths))
	}
}

func TestTokensPerChunkKeepsTheTimeAndTheText(t *testing.T) {
	virtual(t, seawalltest.Options{Delay: time.Second, ChunkDelay: time.Millisecond}, func(t *testing.T, p provider) {
		p.Script(seawalltest.Reply{Tokens: 101, TokensPerChunk: 25})
		start := time.Now()
		got := p.chat(t.Context(), streamCall)
		equal(t, "time", time.Since(start), 1100*time.Millisecond)
		equal(t, "chunks", strings.Count(got.body, `"content":" sea`), 5)
		equal(t, "tokens", strings.Count(got.body, " sea"), 101)
		inOrder(t, got.body, `"content":" sea"`, `"completion_tokens":101`)
	})
}

func TestFaultSlowsAnAnswer(t *testing.T) {
	slow := seawalltest.Fault{Rate: 1, Delay: time.Second, ChunkDelay: 25 * time.Second}
	virtual(t, answering(seawalltest.Options{Faults: []seawalltest.Fault{slow}}, 3), func(t *testing.T, p provider) {
		equal(t, "time", p.atOnce(t, 1, streamCall), 51*time.Second)
	})
}

func TestBatcherChargesEachCost(t *testing.T) {
	virtual(t, answering(seawalltest.Batching(400_000), 3), func(t *testing.T, p provider) {
		// Two steps read the prompt, and the second of them makes the first token.
		want := 4*(12*time.Millisecond+100*time.Microsecond) + 3000*90*time.Microsecond + (3000+3000+3001+3002)*85*time.Nanosecond
		equal(t, "time", p.atOnce(t, 1, sized(3000)), want)
		equal(t, "busy", p.Stats().Busy, want)
		equal(t, "service", p.Requests()[0].Service, want)
	})
}

func TestBatcherSlowsEveryTokenUnderLoad(t *testing.T) {
	virtual(t, answering(seawalltest.Batching(400_000), 500), func(t *testing.T, p provider) {
		near(t, "one call", p.atOnce(t, 1, sized(10)), 500*12120*time.Microsecond, 0.01)
		// 12ms, 25.6ms for the requests and 5.7ms for their 260 tokens on average.
		near(t, "a full batch", p.atOnce(t, 256, sized(10)), 500*43300*time.Microsecond, 0.02)
		near(t, "two batches", p.atOnce(t, 512, sized(10)), 1000*43300*time.Microsecond, 0.02)
		equal(t, "preempted", p.Stats().Preempted, 0)
	})
}

func TestBatcherPreemptsWhenItsCacheIsFull(t *testing.T) {
	virtual(t, answering(seawalltest.Batching(1000), 400), func(t *testing.T, p provider) {
		p.atOnce(t, 3, sized(300))
		if p.Stats().Preempted == 0 {
			t.Error("nothing was preempted")
		}
		equal(t, "tokens made", p.Generated(), 1200)

		equal(t, "status of a call that just fits", p.chat(t.Context(), sized(600)).status, 200)
		got := p.chat(t.Context(), sized(601))
		equal(t, "status of a call that cannot fit", got.status, 400)
		inOrder(t, got.body, "context_length_exceeded")
	})
}

func TestBatcherDropsARequestWhoseClientLeft(t *testing.T) {
	virtual(t, answering(seawalltest.Batching(1000), 400), func(t *testing.T, p provider) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { p.chat(ctx, sized(550)) })
		}
		time.Sleep(time.Second / 2)
		equal(t, "queued", p.Stats().Queued, 1)
		wg.Wait()
		made := p.Generated()
		time.Sleep(time.Minute)
		equal(t, "tokens made since", p.Generated(), made)
		equal(t, "queued afterwards", p.Stats().Queued, 0)
		p.atOnce(t, 1, sized(600)) // needs the whole cache
	})
}

func TestBatcherStreamsOnASocket(t *testing.T) {
	everywhere(t, answering(seawalltest.Batching(1000), 3), func(t *testing.T, p provider) {
		inOrder(t, p.chat(t.Context(), streamCall).body, " sea", " sea", " sea", "[DONE]")
	})
}
