package otelseawall_test

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/otelseawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a client of a simulated provider, observed through the real SDK.
type rig struct {
	*testing.T
	client   *seawall.Client
	srv      *seawalltest.Server
	options  otelseawall.Options
	observer seawall.Observer
	spans    *tracetest.SpanRecorder
	reader   *sdkmetric.ManualReader
}

// observe runs f in virtual time.
func observe(t *testing.T, o otelseawall.Options, f func(*rig), opts ...seawall.Option) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
		o.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
		o.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
		var err error
		r.options = o
		r.observer, err = otelseawall.NewObserver(o)
		r.must(err)
		r.srv = seawalltest.NewInMemory(seawalltest.Options{Delay: time.Second, Models: []string{"big", "late"}})
		defer r.srv.Close()
		r.client, err = seawall.New(append(opts, seawall.WithBaseURL("http://llm.test:8080/v1"), seawall.WithAPIKey("sk-SECRET"),
			seawall.WithHTTPTransport(r.srv.Transport()), seawall.WithModel("big"), seawall.WithObserver(r.observer))...)
		r.must(err)
		defer r.client.Close()
		f(r)
		if started, ended := len(r.spans.Started()), len(r.spans.Ended()); started != ended {
			t.Errorf("%d spans began and %d ended", started, ended)
		}
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func ask(prompt string) seawall.ChatRequest {
	return seawall.ChatRequest{Messages: []seawall.Message{seawall.User(prompt)}}
}

func describe(attrs []attribute.KeyValue) (pairs []string) {
	for _, a := range attrs {
		pairs = append(pairs, fmt.Sprint(a.Key, "=", a.Value.AsInterface()))
	}
	return pairs
}

// facts returns a span's attributes, and then its events' as "event key=value".
func facts(s sdktrace.ReadOnlySpan) []string {
	all := describe(s.Attributes())
	for _, e := range s.Events() {
		for _, pair := range describe(e.Attributes) {
			all = append(all, e.Name+" "+pair)
		}
	}
	return all
}

func hasAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(w string) bool { return !slices.Contains(have, w) })
}

func (r *rig) wantSpan(name string, want ...string) sdktrace.ReadOnlySpan {
	r.Helper()
	var seen []string
	for _, s := range r.spans.Ended() {
		if s.Name() == name && hasAll(facts(s), want) {
			return s
		}
		seen = append(seen, fmt.Sprintln(s.Name(), facts(s)))
	}
	r.Fatalf("no span %q has %q among\n%s", name, want, seen)
	return nil
}

// points returns each series as its name, its value or sum, and its attributes.
func (r *rig) points() (all [][]string) {
	var data metricdata.ResourceMetrics
	r.must(r.reader.Collect(r.Context(), &data))
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			for _, p := range reflect.ValueOf(m.Data).FieldByName("DataPoints").Seq2() {
				value := p.FieldByName("Value")
				if !value.IsValid() {
					value = p.FieldByName("Sum")
				}
				set := p.FieldByName("Attributes").Interface().(attribute.Set)
				all = append(all, append([]string{m.Name, fmt.Sprint(value)}, describe(set.ToSlice())...))
			}
		}
	}
	return all
}

func (r *rig) wantPoint(want ...string) {
	r.Helper()
	if all := r.points(); !slices.ContainsFunc(all, func(p []string) bool { return hasAll(p, want) }) {
		r.Errorf("no series has %q among %q", want, all)
	}
}

var noBackoff = seawall.WithRetry(seawall.Retry{BaseDelay: seawall.Off})

func TestChatFollowsTheConventions(t *testing.T) {
	observe(t, otelseawall.Options{Provider: "deepseek"}, func(r *rig) {
		r.srv.Script(seawalltest.Reply{Status: 503, Delay: 2 * time.Second}, seawalltest.Reply{Text: "one two"})
		ctx, parent := r.options.TracerProvider.Tracer("test").Start(r.Context(), "handler")
		req := ask("twelve bytes")
		req.MaxTokens, req.Temperature, req.Seed, req.ResponseFormat = 50, new(0.0), new(int64(7)), &seawall.ResponseFormat{}
		_, err := r.client.Chat(ctx, req)
		r.must(err)
		parent.End()

		who := []string{"gen_ai.operation.name=chat", "gen_ai.provider.name=deepseek", "gen_ai.request.model=big", "server.address=llm.test", "server.port=8080"}
		s := r.wantSpan("chat big", append(who,
			"gen_ai.request.max_tokens=50", "gen_ai.request.temperature=0", "gen_ai.request.seed=7", "gen_ai.output.type=json",
			"gen_ai.response.id=req-2", "gen_ai.response.model=big", "gen_ai.response.finish_reasons=[stop]",
			"gen_ai.usage.input_tokens=3", "gen_ai.usage.output_tokens=2", "seawall.attempts=2",
			"seawall.attempt http.response.status_code=503", "seawall.attempt seawall.duration=2", "seawall.retry error.type=server")...)
		if s.SpanKind() != trace.SpanKindClient || s.Status().Code != codes.Unset || s.Parent().SpanID() != parent.SpanContext().SpanID() {
			r.Errorf("kind %v, status %v, parent %v", s.SpanKind(), s.Status(), s.Parent())
		}
		r.wantPoint(append(who, "gen_ai.client.operation.duration", "3", "gen_ai.response.model=big")...)
		r.wantPoint("gen_ai.client.token.usage", "3", "gen_ai.token.type=input", "gen_ai.response.model=big")
		r.wantPoint("gen_ai.client.token.usage", "2", "gen_ai.token.type=output")
		r.wantPoint("seawall.attempt.duration", "2", "error.type=server")
		r.wantPoint("seawall.retries", "1", "error.type=server")
	}, noBackoff)
}

func TestOtherOperations(t *testing.T) {
	observe(t, otelseawall.Options{}, func(r *rig) {
		for range r.client.ChatStream(r.Context(), ask("one two three")) {
			break
		}
		s := r.wantSpan("chat big", "gen_ai.request.stream=true", "gen_ai.response.time_to_first_chunk=1", "error.type=canceled")
		if s.Status().Code != codes.Unset {
			r.Errorf("leaving a stream has status %v", s.Status())
		}
		r.wantPoint("gen_ai.client.operation.time_to_first_chunk", "1", "gen_ai.provider.name=openai", "gen_ai.response.model=big")

		_, err := r.client.Embed(r.Context(), seawall.EmbedRequest{Model: "big", Input: []string{"8 bytes."}})
		r.must(err)
		r.wantSpan("embeddings big", "gen_ai.usage.input_tokens=2", "gen_ai.response.model=big")

		_, err = r.client.Rerank(r.Context(), seawall.RerankRequest{Model: "big", Query: "q", Documents: []string{"d"}})
		r.must(err)
		r.wantSpan("rerank big", "gen_ai.operation.name=rerank")

		r.post("http://llm.test/v1/responses", `{"model":"late","input":"hi"}`)
		r.wantSpan("chat late", "gen_ai.operation.name=chat", "server.port=80", "gen_ai.response.model=late")
		r.post("http://claude.test/v1/messages", `{"model":"late","max_tokens":9,"messages":[{"role":"user","content":"hi"}]}`)
		r.wantSpan("chat late", "gen_ai.provider.name=anthropic")
		r.post("https://gemini.test/v1beta/models/late:generateContent", `{"contents":[{"parts":[{"text":"hi"}]}]}`)
		r.wantSpan("generate_content late", "gen_ai.provider.name=gcp.gemini", "server.port=443", "gen_ai.response.model=late")
	})
}

// post sends a request through the client's Transport, to the simulated provider.
func (r *rig) post(url, body string) {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), http.MethodPost, url, strings.NewReader(body))
	r.must(err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := r.client.Transport().RoundTrip(req)
	r.must(err)
	_, err = io.Copy(io.Discard, resp.Body)
	r.must(err)
	r.must(resp.Body.Close())
}

func TestEndpointsAndCost(t *testing.T) {
	observe(t, otelseawall.Options{}, func(r *rig) {
		pool, err := seawall.New(
			seawall.WithEndpoints(
				seawall.Endpoint{Name: "east", BaseURL: "http://llm.test/v1"},
				seawall.Endpoint{
					Name: "west", BaseURL: "https://llm.test/v1", Protocol: seawall.AnthropicMessages, Tier: 1, Limit: 5,
					Quotas: []seawall.Quota{{Requests: limiter.PerMinute(10)}},
				}),
			seawall.WithHTTPTransport(r.srv.Transport()), seawall.WithModel("big"), seawall.WithObserver(r.observer),
			seawall.WithPrices(map[string]seawall.Price{"big": {Input: 1e6, Output: 10e6}}))
		r.must(err)
		defer pool.Close()
		_, err = otelseawall.RegisterStats("pool", pool, r.options)
		r.must(err)
		r.srv.Script(seawalltest.Reply{Status: 401}, seawalltest.Reply{Text: "one two"})
		_, err = pool.Chat(seawall.WithCallOptions(r.Context(), seawall.CallOptions{Tenant: "SECRET"}), ask("twelve bytes"))
		r.must(err)

		west := []string{"seawall.endpoint=west", "server.address=llm.test", "server.port=443"}
		s := r.wantSpan("chat big", append(west, "gen_ai.provider.name=anthropic", "seawall.cost=23", "seawall.attempt seawall.endpoint=east")...)
		r.wantPoint(append(west, "seawall.cost", "23", "seawall.cost.estimated=false")...)
		r.wantPoint(append(west, "seawall.quota.requests_left", "9", "seawall.client=pool")...)
		r.wantPoint("seawall.attempt.duration", "seawall.endpoint=east", "error.type=auth", "server.port=80")
		r.wantPoint("seawall.endpoint.set_aside", "1", "seawall.endpoint=east")
		r.wantPoint("seawall.endpoint.limit", "5", "seawall.endpoint=west")
		if all := fmt.Sprint(r.points(), facts(s)); strings.Contains(all, "SECRET") {
			r.Errorf("the tenant is in %s", all)
		}
	})
}

func TestResponseModelsAreBounded(t *testing.T) {
	observe(t, otelseawall.Options{}, func(r *rig) {
		for i := range 1000 {
			info := seawall.CallInfo{Operation: "chat", Host: "llm.test", Model: "big", ResponseModel: fmt.Sprint("big-", i)}
			r.observer.CallDone(r.Context(), seawall.CallEvent{CallInfo: info})
		}
		if n := len(r.points()); n != 257 {
			r.Errorf("%d series, want 256 and one for the rest", n)
		}
	})
}

func TestRefusalsAndFallbacks(t *testing.T) {
	observe(t, otelseawall.Options{}, func(r *rig) {
		registration, err := otelseawall.RegisterStats("main", r.client, r.options)
		r.must(err)
		r.srv.SetFaults(seawalltest.Fault{Rate: 1, Status: 500})
		ctx, parent := r.options.TracerProvider.Tracer("test").Start(r.Context(), "handler")
		for range 2 {
			_, err = fallback.Chain(fallback.Options{Observer: r.observer}, r.client, fallback.Static("sorry")).Chat(ctx, ask("hi"))
			r.must(err)
		}
		parent.End()

		r.wantSpan("chat big", "seawall.attempts=1", "seawall.breaker seawall.breaker.state=open")
		if s := r.wantSpan("chat big", "seawall.attempts=0", "seawall.shed error.type=circuit_open"); s.Status().Code != codes.Error {
			r.Errorf("status %v", s.Status())
		}
		r.wantSpan("handler", "seawall.fallback seawall.fallback.step=0", "seawall.fallback error.type=circuit_open")
		r.wantPoint("seawall.shed", "1", "error.type=circuit_open")
		r.wantPoint("seawall.fallbacks", "1", "error.type=server")
		r.wantPoint("seawall.breaker.changes", "1", "seawall.breaker.state=open")
		r.wantPoint("seawall.breaker.open", "1", "seawall.client=main", "gen_ai.request.model=big")
		r.must(registration.Unregister())
	}, seawall.WithBreaker(seawall.Breaker{ConsecutiveFailures: 1}), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))
}

func TestWaitsAndGauges(t *testing.T) {
	observe(t, otelseawall.Options{}, func(r *rig) {
		_, err := otelseawall.RegisterStats("main", r.client, r.options)
		r.must(err)
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() { _, _ = r.client.Chat(r.Context(), ask("hi")) })
		}
		synctest.Wait()
		r.wantPoint("seawall.concurrency.limit", "2")
		r.wantPoint("seawall.concurrency.in_flight", "2")
		r.wantPoint("seawall.concurrency.queued", "3")
		r.wantPoint("seawall.breaker.open", "0")
		wg.Wait()
		r.wantPoint("seawall.wait.duration", "4", "seawall.wait.reason=queue")
		r.wantSpan("chat big", "seawall.wait seawall.duration=2")
	}, seawall.WithConcurrency(seawall.Concurrency{Limit: 2}))
}

func TestHedge(t *testing.T) {
	observe(t, otelseawall.Options{}, func(r *rig) {
		r.srv.Script(seawalltest.Reply{Break: seawalltest.Stall})
		_, err := r.client.Chat(r.Context(), ask("hi"))
		r.must(err)
		r.wantPoint("seawall.hedges", "1")
		r.wantSpan("chat big", "seawall.hedge seawall.duration=2", "seawall.attempt error.type=canceled")
	}, seawall.WithHedge(seawall.Hedge{After: 2 * time.Second, Budget: 1}))
}

func TestLabelsAreBounded(t *testing.T) {
	observe(t, otelseawall.Options{}, func(r *rig) {
		_, err := otelseawall.RegisterStats("main", r.client, r.options)
		r.must(err)
		names := []string{"not \xff UTF-8", strings.Repeat("模", 1000)}
		for i := range 500 {
			names = append(names, fmt.Sprint("made-up-", i))
		}
		for _, name := range append(names, "late") {
			req := ask("hi")
			req.Model = name
			_, _ = r.client.Chat(r.Context(), req)
		}
		series := map[string]int{}
		for _, p := range r.points() {
			if series[p[0]]++; series[p[0]] > 66 || len(fmt.Sprint(p)) > 500 || !utf8.ValidString(fmt.Sprint(p)) {
				r.Fatalf("series %d is %q", series[p[0]], p)
			}
		}
		r.wantPoint("gen_ai.client.operation.duration", "gen_ai.request.model=_OTHER")
		r.wantPoint("gen_ai.client.operation.duration", "gen_ai.request.model=late")
		r.wantSpan("chat made-up-499")
		r.wantSpan("chat " + strings.Repeat("模", 85))
	})
}

func TestContentOnlyWhenAskedFor(t *testing.T) {
	converse := func(r *rig) {
		call := seawalltest.ToolCall{ID: "1", Name: "look", Arguments: `{"for":"SECRET"}`}
		r.srv.Script(seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{call}}, seawalltest.Reply{Status: 400, Body: `{"error":{"message":"SECRET","code":"SECRET"}}`})
		req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("SECRET 你好", seawall.ImageURL("data:,picture"))}}
		resp, err := r.client.Chat(r.Context(), req)
		r.must(err)
		req.Messages = []seawall.Message{seawall.ToolResult(resp.Message().ToolCalls[0].ID, strings.Repeat("SECRET..", 5000))}
		_, _ = r.client.Chat(r.Context(), req)
	}
	observe(t, otelseawall.Options{}, func(r *rig) {
		converse(r)
		all := fmt.Sprint(r.points())
		for _, s := range r.spans.Ended() {
			all += fmt.Sprint(facts(s), s.Status())
		}
		if r.wantSpan("chat big", "error.type=bad_request"); strings.Contains(all, "SECRET") {
			r.Errorf("the secret is in %s", all)
		}
	})
	observe(t, otelseawall.Options{RecordContent: true}, func(r *rig) {
		converse(r)
		r.wantSpan("chat big",
			`gen_ai.input.messages=[{"role":"user","parts":[{"content":"SECRET 你好","type":"text"}]}]`,
			`gen_ai.output.messages=[{"role":"assistant","parts":[{"arguments":{"for":"SECRET"},"id":"1","name":"look","type":"tool_call"}],"finish_reason":"tool_calls"}]`)
		r.wantSpan("chat big", `gen_ai.input.messages=[{"role":"tool","parts":[{"id":"1","response":"`+strings.Repeat("SECRET..", 2048)+`","type":"tool_call_response"}]}]`)
	})
}

func TestEveryEventIsCovered(t *testing.T) {
	o, err := otelseawall.NewObserver(otelseawall.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(o).Fields() {
		if value.IsNil() {
			t.Errorf("%s is not reported", field.Name)
		}
	}
	if _, err := otelseawall.RegisterStats("main", nil, otelseawall.Options{}); err == nil {
		t.Error("a nil client was accepted")
	}
}
