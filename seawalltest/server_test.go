package seawalltest_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

func TestRefusals(t *testing.T) {
	everywhere(t, seawalltest.Options{APIKey: "another"}, func(t *testing.T, p provider) {
		equal(t, "wrong key", p.chat(t.Context(), plainCall).status, 401)
	})
	everywhere(t, seawalltest.Options{APIKey: "key", Models: []string{"m"}}, func(t *testing.T, p provider) {
		equal(t, "right key", p.chat(t.Context(), plainCall).status, 200)
		equal(t, "unknown model", p.chat(t.Context(), `{"model":"x","messages":["a"]}`).status, 404)
		equal(t, "unknown path", p.do(t.Context(), "/files", "{}").status, 404)
		equal(t, "broken JSON", p.chat(t.Context(), `{"model"`).status, 400)
		equal(t, "no messages", p.chat(t.Context(), `{"model":"m"}`).status, 400)
		equal(t, "dimensions", p.do(t.Context(), "/embeddings", `{"model":"m","input":"a","dimensions":-1}`).status, 400)
	})
}

func TestRecordKeepsTheLatest(t *testing.T) {
	everywhere(t, seawalltest.Options{Keep: 2}, func(t *testing.T, p provider) {
		p.chat(t.Context(), plainCall)
		p.chat(t.Context(), streamCall)
		p.chat(t.Context(), `{"max_completion_tokens":9,"messages":[
			{"role":"user","content":[{"type":"text","text":"see"},{"type":"image_url"}]},
			{"role":"assistant","content":null},{"role":"tool","tool_call_id":"c","content":"42"}]}`)
		got := p.Requests()
		if len(got) != 2 {
			t.Fatalf("kept %d requests", len(got))
		}
		equal(t, "body", string(got[0].Body), streamCall)
		equal(t, "stream", got[0].Stream, true)
		equal(t, "key", got[0].Header.Get("Authorization"), "Bearer key")
		equal(t, "prompt", got[1].Prompt, "see")
		equal(t, "max tokens", got[1].MaxTokens, 9)
		equal(t, "tool result", got[1].Messages[2], seawalltest.Message{Role: "tool", Content: "42", ToolCallID: "c"})
		equal(t, "requests", p.Stats().Requests, 3)
		equal(t, "peak", p.Stats().PeakInFlight, 1)
	})
}

func TestEmbeddingsAreNearWhenWordsAreShared(t *testing.T) {
	virtual(t, seawalltest.Options{}, func(t *testing.T, p provider) {
		const input = `"input":["Reset your password","password reset?","shipping takes days","重置密码","如何重置密码",""]`
		data := decode[struct {
			Data []struct {
				Embedding []float32 `json:"embedding"`
			} `json:"data"`
		}](t, p.do(t.Context(), "/embeddings", "{"+input+"}").body).Data
		dot := func(a, b int) (sum float32) {
			for i, x := range data[a].Embedding {
				sum += x * data[b].Embedding[i]
			}
			return sum
		}
		if dot(0, 1) < 0.7 || dot(3, 4) < 0.7 || dot(0, 2) > 0.25 || dot(0, 3) > 0.25 || dot(5, 5) != 1 {
			t.Errorf("near %v %v, far %v %v, empty %v", dot(0, 1), dot(3, 4), dot(0, 2), dot(0, 3), dot(5, 5))
		}
		packed := decode[struct {
			Data []struct {
				Embedding []byte `json:"embedding"`
			} `json:"data"`
		}](t, p.do(t.Context(), "/embeddings", `{"encoding_format":"base64",`+input+"}").body).Data[0].Embedding
		for i, want := range data[0].Embedding {
			equal(t, "base64 value", math.Float32frombits(binary.LittleEndian.Uint32(packed[4*i:])), want)
		}
	})
}

func TestQueueOverflowsAndServesTheDeparted(t *testing.T) {
	virtual(t, seawalltest.Options{Capacity: 2, Delay: time.Second}, func(t *testing.T, p provider) {
		start := time.Now()
		ctx, leave := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		for range 42 {
			wg.Go(func() { p.chat(ctx, plainCall) })
		}
		synctest.Wait()
		equal(t, "past the queue", p.chat(ctx, plainCall).status, 503)
		leave()
		wg.Wait()
		equal(t, "stats", p.Stats(), seawalltest.Stats{Requests: 43, PeakInFlight: 43, Queued: 40, Overflowed: 1, Busy: 2 * time.Second})

		time.Sleep(1500 * time.Millisecond)
		resp, err := p.open(t.Context(), "/chat/completions", streamCall)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		equal(t, "first token", time.Since(start), 22*time.Second)
		last := p.Requests()[43]
		equal(t, "started", last.Started.Sub(start), 21*time.Second)
		equal(t, "service", last.Service, time.Second)
	})
}

func TestCapacityChanges(t *testing.T) {
	virtual(t, seawalltest.Options{Capacity: 1, Delay: time.Second}, func(t *testing.T, p provider) {
		start := time.Now()
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { p.chat(t.Context(), plainCall) })
		}
		time.Sleep(500 * time.Millisecond)
		p.SetCapacity(4) // three more end at 1.5 s
		p.SetCapacity(2) // the last four go in pairs from then
		wg.Wait()
		equal(t, "drained", time.Since(start), 3500*time.Millisecond)
	})
}

func TestServiceTime(t *testing.T) {
	virtual(t, seawalltest.Options{Delay: time.Second, ChunkDelay: time.Millisecond}, func(t *testing.T, p provider) {
		for _, call := range []string{plainCall, streamCall} {
			start := time.Now()
			p.chat(t.Context(), call)
			equal(t, "four tokens", time.Since(start), 1003*time.Millisecond)
		}
	})
	virtual(t, seawalltest.Options{Delay: time.Second, Sigma: 0.3}, func(t *testing.T, p provider) {
		for range 1000 {
			p.chat(t.Context(), plainCall)
		}
		var squares float64
		for _, r := range p.Requests() {
			x := math.Log(r.Service.Seconds())
			squares += x * x
		}
		mean, sigma := p.Stats().Busy.Seconds()/1000, math.Sqrt(squares/1000)
		if math.Abs(mean-1) > 0.03 || math.Abs(sigma-0.3) > 0.03 {
			t.Errorf("mean %.3f, sigma %.3f", mean, sigma)
		}
	})
}

func TestQuotaSlides(t *testing.T) {
	virtual(t, seawalltest.Options{Quota: seawalltest.Quota{Requests: 3, Tokens: 100}}, func(t *testing.T, p provider) {
		for _, step := range []struct {
			model string
			cost  int
			want  string // status, requests and tokens left, reset, wait
		}{
			{"m", 40, "200 2 60 1m0s "},
			{"m", 40, "200 1 20 1m0s "},
			{"m", 70, "429 1 20 50s 50000"},
			{"m", 101, "429 1 20 40s "},
			{"m", 20, "200 0 0 1m0s "},
			{"other", 100, "200 2 0 1m0s "},
			{"m", 40, "200 0 0 1m0s "},
			{"m", 10, "200 0 30 1m0s "},
			{"m", 10, "429 0 30 50s 20000"},
		} {
			r := p.chat(t.Context(), fmt.Sprintf(`{"model":%q,"max_tokens":%d,"messages":["12345678"]}`, step.model, step.cost-2))
			h := r.header
			equal(t, fmt.Sprint(step), fmt.Sprintf("%d %s %s %s %s", r.status, h.Get("X-Ratelimit-Remaining-Requests"),
				h.Get("X-Ratelimit-Remaining-Tokens"), h.Get("X-Ratelimit-Reset-Tokens"), h.Get("Retry-After-Ms")), step.want)
			time.Sleep(10 * time.Second)
		}
		equal(t, "charged", p.Stats().Tokens, 250)
		equal(t, "throttled", p.Stats().Throttled, 3)
	})
}

func TestCloseEndsOpenStreams(t *testing.T) {
	for _, reply := range []seawalltest.Reply{
		{Break: seawalltest.StallMidway},
		{Break: seawalltest.StallMidway, Text: strings.Repeat(" unread", 1000)},
		{Delay: time.Hour, KeepAlive: time.Hour},
	} {
		everywhere(t, seawalltest.Options{}, func(t *testing.T, p provider) {
			p.Script(reply)
			resp, err := p.open(t.Context(), "/chat/completions", streamCall)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			p.Close()
			if _, err := io.ReadAll(resp.Body); err == nil {
				t.Error("the stream ended as if whole")
			}
			if p.chat(t.Context(), plainCall).err == nil {
				t.Error("served after Close")
			}
		})
	}
}

func TestHandlerOverHTTP2(t *testing.T) {
	s := seawalltest.NewInMemory(seawalltest.Options{})
	front := httptest.NewUnstartedServer(s)
	front.EnableHTTP2 = true
	front.StartTLS()
	defer front.Close()
	defer s.Close()
	s.URL = front.URL
	p := provider{s, front.Client()}
	p.Script(seawalltest.Reply{Break: seawalltest.Reset}, seawalltest.Reply{Break: seawalltest.Cut})
	for _, wantErr := range []bool{true, true, false} {
		equal(t, "failed", p.chat(t.Context(), streamCall).err != nil, wantErr)
	}
}

func TestBadOptionsPanicByName(t *testing.T) {
	for name, o := range map[string]seawalltest.Options{
		"Capacity": {Capacity: -1}, "Keep": {Keep: -2}, "Rate": {Faults: []seawalltest.Fault{{Rate: 5}}},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() { inOrder(t, fmt.Sprint(recover()), "seawalltest: ", name) }()
			seawalltest.NewInMemory(o)
		})
	}
}
