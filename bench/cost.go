package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

const (
	costs        = "Cost"
	promptBytes  = 2048
	replyBytes   = 1024
	streamChunks = 1000
	chunkBytes   = 5
	cpuMetric    = "cpu-µs/op"
)

var costScenarios = append([]scenario{
	costScenario("call", "Call", callLoad, 1.2, 65),
	costScenario("call-limited", "Call, with a quota and an adaptive limit too", limitedLoad, 0, 0, bareName, seawallName),
	costScenario("call-everything", "Call, with hedging and a chain as well", everythingLoad, 1.2, 60, bareName, seawallName),
	costScenario("call-deadline", "The same, with a deadline", deadlineLoad, 0, 0, bareName, seawallName),
	costScenario("call-agent", "Agent-sized call", agentLoad, 1, 100, bareName, "go-openai", "openai-go", seawallName),
	costScenario("parallel", "Call, 16 goroutines a core", parallelLoad, 0, 0),
	costScenario("chunk", "Chunk", chunkLoad, 0.6, 3),
}, sdkCosts...)

// A workload is an operation to time against a canned reply.
type workload struct {
	reply    canned
	do       func(client) error
	units    float64 // calls or chunks in one operation
	limited  bool    // by a quota and an adaptive limit
	backedUp bool    // by hedging and a chain
	parallel bool
}

var (
	callLoad       = workload{reply: cannedAnswer(), do: oneCall, units: 1}
	limitedLoad    = workload{reply: cannedAnswer(), do: oneCall, units: 1, limited: true}
	everythingLoad = workload{reply: cannedAnswer(), do: oneCall, units: 1, limited: true, backedUp: true}
	deadlineLoad   = workload{reply: cannedAnswer(), do: oneCallInTime, units: 1, limited: true, backedUp: true}
	agentLoad      = workload{reply: cannedAnswer(), do: oneTurn, units: 1}
	parallelLoad   = workload{reply: cannedAnswer(), do: oneCall, units: 1, parallel: true}
	chunkLoad      = workload{reply: cannedStream(), do: oneStream, units: streamChunks}
)

func costScenario(name, title string, w workload, maxRatio, maxAllocs float64, only ...string) scenario {
	return scenario{
		name: name, title: title, heading: costs, only: only, load: w,
		figures: []figure{
			{name: "time", format: "%.2f µs"},
			{name: "time over bare", format: "%.2f", overBare: true, max: maxRatio},
			{name: "allocations", format: "%.1f", max: maxAllocs},
		},
		run: func(t trial) (result, error) {
			var err error
			r := testing.Benchmark(func(b *testing.B) { err = errors.Join(err, w.time(b, t.contender)) })
			units := float64(r.N) * w.units
			micros := r.Extra[cpuMetric] / w.units
			if w.parallel {
				micros = r.T.Seconds() * 1e6 / units // a wait for a lock takes no CPU
			}
			return result{values: []float64{micros, micros, float64(r.MemAllocs) / units}}, err
		},
	}
}

func (w workload) client(with contender) (client, error) {
	s := defaults(endpoint{"http://127.0.0.1:0/v1", w.reply})
	s.read = time.Minute // a busy machine must not fail the run
	if w.limited {
		s.adaptive = true
		s.tokens = limiter.PerSecond(1 << 30)
	}
	if w.backedUp {
		s.hedge = true
		s.fallback = &endpoint{"http://127.0.0.1:1/v1", w.reply}
	}
	return with.build(s)
}

func (w workload) time(b *testing.B, with contender) error {
	c, err := w.client(with)
	if err != nil {
		return err
	}
	defer c.close()
	b.ReportAllocs()
	b.ResetTimer()
	if !w.parallel {
		before := cpuTime()
		for i := 0; i < b.N && err == nil; i++ {
			err = w.do(c)
		}
		b.ReportMetric((cpuTime()-before).Seconds()*1e6/float64(b.N), cpuMetric)
		return err
	}
	var once sync.Once
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if e := w.do(c); e != nil {
				once.Do(func() { err = e })
			}
		}
	})
	return err
}

func oneCall(c client) error {
	_, text, err := c.chat(context.Background(), prose[:promptBytes], 0)
	return checkAnswer(text, err)
}

func oneCallInTime(c client) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, text, err := c.chat(ctx, prose[:promptBytes], 0)
	return checkAnswer(text, err)
}

func checkAnswer(text string, err error) error {
	if err == nil && text != prose[:replyBytes] {
		return fmt.Errorf("wrong answer %q", text)
	}
	return err
}

func oneStream(c client) error {
	size := 0
	err := c.stream(context.Background(), prose[:promptBytes], func(text string) { size += len(text) })
	if err == nil && size != streamChunks*chunkBytes {
		return fmt.Errorf("wrong answer of %d bytes", size)
	}
	return err
}

// canned is a transport that costs next to nothing. The simulated provider
// would hide the clients' costs behind its own.
type canned struct{ contentType, body string }

func (c canned) RoundTrip(r *http.Request) (*http.Response, error) {
	_, err := io.Copy(io.Discard, r.Body)
	if err := errors.Join(err, r.Body.Close()); err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {c.contentType}},
		ContentLength: -1, Body: io.NopCloser(strings.NewReader(c.body)), Request: r,
	}, nil
}

const cannedHead = `{"id":"chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG","created":1741570283,"model":"test-model","system_fingerprint":"fp_fc9f1d7035",`

func cannedAnswer() canned {
	return canned{"application/json", cannedHead + `"object":"chat.completion","choices":[{"index":0,` +
		`"message":{"role":"assistant","content":"` + prose[:replyBytes] + `"},"logprobs":null,"finish_reason":"stop"}],` +
		`"usage":{"prompt_tokens":512,"completion_tokens":256,"total_tokens":768}}`}
}

// chunkText differs for each chunk, or a decoder that interns strings would allocate
// nothing.
func chunkText(i int) string { return fmt.Sprintf(" %0*d", chunkBytes-1, i) }

func cannedStream() canned {
	event := func(delta, finish string) string {
		return "data: " + cannedHead + `"object":"chat.completion.chunk","choices":[{"index":0,"delta":` + delta +
			`,"logprobs":null,"finish_reason":` + finish + "}]}\n\n"
	}
	events := []string{event(`{"role":"assistant","content":""}`, "null")}
	for i := range streamChunks {
		events = append(events, event(fmt.Sprintf(`{"content":%q}`, chunkText(i)), "null"))
	}
	return canned{"text/event-stream", strings.Join(append(events, event("{}", `"stop"`), "data: [DONE]\n\n"), "")}
}
