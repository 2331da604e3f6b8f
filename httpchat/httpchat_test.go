package httpchat_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/httpchat"
	"github.com/seawall-go/seawall/internal/ledger"
	"github.com/seawall-go/seawall/seawalltest"
	"github.com/seawall-go/seawall/tools"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type provider struct {
	*seawall.Client
	srv *seawalltest.Server
}

func scripted(t *testing.T, replies ...seawalltest.Reply) provider {
	t.Helper()
	srv := seawalltest.NewInMemory(seawalltest.Options{})
	t.Cleanup(srv.Close)
	srv.Script(replies...)
	c, err := seawall.New(seawall.WithBaseURL("http://internal.test/v1"), seawall.WithHTTPTransport(srv.Transport()),
		seawall.WithAPIKey("sk-house"), seawall.WithModel("m"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return provider{c, srv}
}

func editing(edit func(*seawall.ChatRequest)) httpchat.Options {
	return httpchat.Options{Prepare: func(r *http.Request, req *seawall.ChatRequest) (context.Context, error) {
		edit(req)
		return r.Context(), nil
	}}
}

var open = editing(func(*seawall.ChatRequest) {})

func newHandler(t *testing.T, c seawall.Chatter, o httpchat.Options) http.Handler {
	t.Helper()
	h, err := httpchat.New(c, o)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// hi returns a body with one message and the given fields, each with a comma before it.
func hi(fields string) string { return `{"messages":[{"role":"user","content":"hi"}]` + fields + `}` }

const streamed = `,"stream":true`

func request(t *testing.T, body string) *http.Request {
	return httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/any/path", strings.NewReader(body))
}

func post(t *testing.T, h http.Handler, body string) *httptest.ResponseRecorder {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, request(t, body))
	return w
}

func TestNothingButKnownFieldsReachesTheProvider(t *testing.T) {
	p := scripted(t)
	r := request(t, `{"model":"theirs","MAX_TOKENS":9999,"n":1,"service_tier":"priority","temperature":0,"stop":"END","seed":null,
		"tool_choice":{"type":"function","function":{"name":"f"}},"response_format":{"type":"text"},
		"tools":[{"type":"function","function":{"name":"f","parameters":{"type":"object"}},"cache_control":{}}],
		"messages":[{"role":"user","cache_control":{},"content":[{"type":"text","text":"你好 \ud83d","cache_control":{}},
			{"type":"image_url","image_url":{"url":"data:image/png;base64,AA=="}},
			{"type":"file","file":{"file_data":"AA==","file_id":"file-of-another"}}]}]}`)
	r.Header.Set("Authorization", "Bearer theirs")
	r.Header.Set("Openai-Organization", "theirs")
	w := httptest.NewRecorder()
	newHandler(t, p, editing(func(req *seawall.ChatRequest) { req.Model = "ours" })).ServeHTTP(w, r)
	if w.Code != http.StatusOK {
		t.Fatalf("got %d %s", w.Code, w.Body)
	}
	sent := p.srv.Requests()[0]
	all := fmt.Sprint(sent.Header, string(sent.Body))
	for _, unwanted := range []string{"theirs", "9999", "service_tier", "cache_control", "file-of-another", "response_format"} {
		if strings.Contains(all, unwanted) {
			t.Errorf("%q reached the provider: %s", unwanted, all)
		}
	}
	for _, want := range []string{`"ours"`, `"temperature":0`, `"stop":["END"]`, `"tool_choice":{`, "你好", "data:image/png", `"file_data"`} {
		if !strings.Contains(all, want) {
			t.Errorf("%q did not reach the provider: %s", want, all)
		}
	}
}

func TestPreparesLimitBoundsBothOfTheBodys(t *testing.T) {
	for _, tc := range []struct {
		fields    string
		set, want [2]int // MaxTokens and MaxCompletionTokens; Prepare sets those above zero
	}{
		{``, [2]int{100, 0}, [2]int{100, 0}},
		{`,"max_tokens":9999`, [2]int{100, 0}, [2]int{100, 0}},
		{`,"max_completion_tokens":9999`, [2]int{100, 0}, [2]int{100, 0}},
		{`,"max_tokens":100,"max_completion_tokens":9999`, [2]int{100, 0}, [2]int{100, 0}},
		{`,"max_completion_tokens":7`, [2]int{100, 0}, [2]int{7, 0}},
		{`,"max_tokens":9999`, [2]int{0, 100}, [2]int{0, 100}},
		{`,"max_completion_tokens":7`, [2]int{}, [2]int{0, 7}},
		{``, [2]int{}, [2]int{}},
	} {
		var got [2]int
		c := seawall.ChatFunc(func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
			got = [2]int{req.MaxTokens, req.MaxCompletionTokens}
			return fallback.Static("ok").Chat(ctx, req)
		})
		post(t, newHandler(t, c, editing(func(req *seawall.ChatRequest) {
			if tc.set[0] > 0 {
				req.MaxTokens = tc.set[0]
			}
			if tc.set[1] > 0 {
				req.MaxCompletionTokens = tc.set[1]
			}
		})), hi(tc.fields))
		if got != tc.want {
			t.Errorf("%s with %v from Prepare: got %v, want %v", tc.fields, tc.set, got, tc.want)
		}
	}
}

func TestAMalformedRequestIsRefusedByName(t *testing.T) {
	p := scripted(t)
	h := newHandler(t, p, open)
	for body, want := range map[string]string{
		hi(`,"max_tokens":100000.0`):               "max_tokens",
		hi(`,"max_tokens":"5"`):                    "max_tokens",
		hi(`,"max_completion_tokens":-1`):          "max_completion_tokens",
		hi(`,"max_tokens":1,"max_tokens":2`):       "twice",
		hi(`,"n":2`):                               `\"n\"`,
		hi(`,"model":5`):                           "model",
		hi(`,"stream":"yes"`):                      "stream",
		hi(`,"stop":[1]`):                          "stop",
		hi(`,"tools":[{"type":"web_search"}]`):     "tools.0",
		hi(`,"tool_choice":"any"`):                 "tool_choice",
		hi(`,"response_format":{"type":"binary"}`): "response_format",
		hi(``) + `{}`:                              "one JSON object",
		``:                                         "one JSON object",
		`[]`:                                       "one JSON object",
		`null`:                                     "messages",
		`{"messages":[{"role":"king"}]}`:           "messages.0.role",
		`{"messages":[{"role":"user","content":5}]}`:                                                          "messages.0.content",
		`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"file:///a.png"}}]}]}`: "messages.0.content.0",
		`{"messages":[{"role":"user","content":[{"type":"file","file":{"file_id":"file-1"}}]}]}`:              "messages.0.content.0",
	} {
		if w := post(t, h, body); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: got %d %s, want it to name %s", body, w.Code, w.Body, want)
		}
	}

	small := open
	small.MaxBodyBytes = 20
	if w := post(t, newHandler(t, p, small), hi("")); w.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("a large body: got %d %s", w.Code, w.Body)
	}
	if w := post(t, h, `{"messages":[`+strings.Repeat("{},", 300_000)+`{}]}`); w.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("a body of many small values: got %d %s", w.Code, w.Body)
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	if w.Code != http.StatusMethodNotAllowed || w.Header().Get("Allow") != "POST" || p.srv.Stats().Requests != 0 {
		t.Errorf("GET: got %d %v; the provider had %d requests", w.Code, w.Header(), p.srv.Stats().Requests)
	}
}

func TestPrepareRefuses(t *testing.T) {
	for err, want := range map[error]string{
		errors.New("db at 10.0.0.1 is down"):                                  `403 "Forbidden"`,
		fmt.Errorf("x: %w", &httpchat.Error{Status: 401, Message: "Log in."}): `401 "Log in."`,
		&httpchat.Error{Status: 200}:                                          `403 "Forbidden"`,
	} {
		o := httpchat.Options{Prepare: func(*http.Request, *seawall.ChatRequest) (context.Context, error) { return nil, err }}
		w := post(t, newHandler(t, fallback.Static("answered"), o), hi(""))
		var body struct{ Error struct{ Message string } }
		_ = json.Unmarshal(w.Body.Bytes(), &body)
		if got := fmt.Sprintf("%d %q", w.Code, body.Error.Message); got != want {
			t.Errorf("%v: got %s, want %s", err, got, want)
		}
	}
	if _, err := httpchat.New(fallback.Static("answered"), httpchat.Options{}); err == nil {
		t.Error("New made a handler with no Prepare")
	}
}

func TestErrorsGetTheirStatusAndShowNothingOfTheProvider(t *testing.T) {
	refusal := func(status int, code string) seawalltest.Reply {
		return seawalltest.Reply{Status: status, Body: fmt.Sprintf(`{"error":{"code":%q,"message":"org-secret"}}`, code)}
	}
	throttled := refusal(429, "rate_limit_exceeded")
	throttled.RetryAfter = 6500 * time.Millisecond
	for _, tc := range []struct {
		reply  seawalltest.Reply
		fields string
		want   string // the status, Retry-After and X-Should-Retry
	}{
		{refusal(401, "invalid_api_key"), "", "502  false"},
		{refusal(429, "insufficient_quota"), "", "502  false"},
		{refusal(500, ""), "", "502  "},
		{seawalltest.Reply{Break: seawalltest.Reset}, "", "502  "},
		{seawalltest.Reply{Break: seawalltest.Stall}, "", "504  "},
		{throttled, "", "429 7 "},
		{refusal(400, ""), "", "400  "},
		{refusal(400, "context_length_exceeded"), "", "400  "},
		{refusal(400, "content_filter"), "", "400  "},
		{refusal(404, "model_not_found"), "", "502  false"},
		{refusal(404, "model_not_found"), `,"model":"theirs"`, "404  "},
	} {
		for _, mode := range []string{"", streamed} {
			synctest.Test(t, func(t *testing.T) {
				w := post(t, newHandler(t, scripted(t, tc.reply, tc.reply, tc.reply), open), hi(tc.fields+mode))
				got := fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After"), " ", w.Header().Get("X-Should-Retry"))
				all := fmt.Sprint(w.Header(), w.Body)
				if got != tc.want || strings.Contains(all, "secret") || strings.Contains(all, "internal.test") || !json.Valid(w.Body.Bytes()) {
					t.Errorf("%+v%s: got %q, want %q; %s", tc.reply, mode, got, tc.want, all)
				}
			})
		}
	}

	ledgerAway := fmt.Errorf("%w: %w", seawall.ErrSpendLimit, &ledger.CapError{Outage: errors.New("secret")})
	for kind, want := range map[error]string{
		seawall.ErrSpendLimit: "429 60 false", seawall.ErrOverloaded: "503 60 ", seawall.ErrCircuitOpen: "503 60 ",
		seawall.ErrClosed: "503 60 ", errors.New("secret"): "500 60 ", ledgerAway: "503 60 ",
	} {
		c := seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
			return nil, &seawall.Error{Err: kind, RetryAfter: time.Minute}
		})
		w := post(t, newHandler(t, c, open), hi(""))
		got := fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After"), " ", w.Header().Get("X-Should-Retry"))
		if got != want || strings.Contains(w.Body.String(), "secret") {
			t.Errorf("%v: got %q, want %q; %s", kind, got, want, w.Body)
		}
	}
}

func TestTheCallersSDKIsToldNotToRunAToolAgain(t *testing.T) {
	p := scripted(t, seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "pay"}}}, seawalltest.Reply{Status: 503})
	loop, err := tools.New(p, tools.Options{}, tools.Func("pay", "", func(context.Context, struct{}) (string, error) { return "paid", nil }))
	if err != nil {
		t.Fatal(err)
	}
	if w := post(t, newHandler(t, loop, open), hi(streamed)); w.Code != http.StatusBadGateway || w.Header().Get("X-Should-Retry") != "false" {
		t.Errorf("got %d %v %s", w.Code, w.Header(), w.Body)
	}
}

func TestABrokenStreamNeverLooksWhole(t *testing.T) {
	broken := seawalltest.Reply{Text: "one two three four", Break: seawalltest.Cut}
	for _, restart := range []bool{false, true} {
		o := editing(func(req *seawall.ChatRequest) { req.Options.Restart = restart })
		chain := fallback.Chain(fallback.Options{}, scripted(t, broken), fallback.Static("sorry"))
		got := post(t, newHandler(t, chain, o), hi(streamed)).Body.String()
		events := strings.Split(strings.TrimSpace(got), "\n\n")
		if !strings.HasPrefix(events[len(events)-1], `data: {"error":`) || !strings.Contains(got, "one") ||
			strings.Contains(got, "[DONE]") || strings.Contains(got, "sorry") || strings.Contains(got, `"finish_reason":"`) {
			t.Errorf("Restart %v: got %s", restart, got)
		}
	}

	held := fallback.Hold(fallback.Chain(fallback.Options{}, scripted(t, broken), fallback.Static("sorry")))
	if got := post(t, newHandler(t, held, open), hi(streamed)).Body.String(); strings.Contains(got, "one") || !strings.HasSuffix(got, "data: [DONE]\n\n") {
		t.Errorf("held: got %s", got)
	}
}

func TestADegradedAnswerSaysSo(t *testing.T) {
	for _, mode := range []string{"", streamed} {
		down := seawalltest.Reply{Status: 503}
		a, b := scripted(t, seawalltest.Reply{}, down, down), scripted(t, seawalltest.Reply{}, down)
		h := newHandler(t, fallback.Chain(fallback.Options{}, a, b, fallback.Static("sorry")), open)
		for _, want := range []string{"", "fallback", "static"} {
			w := post(t, h, hi(mode))
			body := w.Body.String()
			inBody := strings.Contains(body, fmt.Sprintf(`"degraded":%q`, want))
			if w.Header().Get("X-Seawall-Degraded") != want || inBody != (want != "") || strings.Contains(body, "internal.test") {
				t.Errorf("got %v %s, want %q", w.Header(), body, want)
			}
		}
	}
}

// stuck is a reader that takes nothing, behind middleware that hides its deadline.
type stuck struct {
	*httptest.ResponseRecorder
	release chan struct{}
}

func (s stuck) Write([]byte) (int, error) {
	<-s.release
	return 0, net.ErrClosed
}

func TestAReaderThatLeavesOrStallsFreesItsSlot(t *testing.T) {
	long := seawalltest.Reply{Text: strings.Repeat("word ", 1000), ChunkDelay: time.Second}
	for _, mode := range []string{"", streamed} {
		synctest.Test(t, func(t *testing.T) {
			p, start := scripted(t, long), time.Now()
			detached := httpchat.Options{Prepare: func(*http.Request, *seawall.ChatRequest) (context.Context, error) { return context.Background(), nil }}
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			newHandler(t, p, detached).ServeHTTP(httptest.NewRecorder(), request(t, hi(mode)).WithContext(ctx))
			if n := p.Stats().InFlight; n != 0 || time.Since(start) != 5*time.Second {
				t.Errorf("it leaves: %d in flight after %v", n, time.Since(start))
			}
		})
	}
	synctest.Test(t, func(t *testing.T) {
		p, w := scripted(t, long), stuck{httptest.NewRecorder(), make(chan struct{})}
		defer close(w.release)
		go newHandler(t, p, open).ServeHTTP(w, request(t, hi(streamed)))
		time.Sleep(29 * time.Second)
		before := p.Stats().InFlight
		time.Sleep(3 * time.Second)
		if after := p.Stats().InFlight; before != 1 || after != 0 {
			t.Errorf("it stalls: %d in flight before the timeout, and %d after", before, after)
		}
	})
}

// flood streams until its caller leaves, and then closes left.
type flood struct {
	seawall.ChatFunc
	left chan struct{}
}

func (f flood) ChatStream(context.Context, seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		defer close(f.left)
		for c := (seawall.Chunk{Text: strings.Repeat("x", 1<<16)}); yield(c, nil); {
			continue
		}
	}
}

func TestWriteTimeoutOnRealConnections(t *testing.T) {
	o := open
	o.WriteTimeout = 200 * time.Millisecond
	for _, http2 := range []bool{false, true} {
		serve := func(c seawall.Chatter) *httptest.Server {
			s := httptest.NewUnstartedServer(newHandler(t, c, o))
			s.EnableHTTP2 = http2
			s.StartTLS()
			t.Cleanup(s.Close)
			return s
		}
		f := flood{left: make(chan struct{})}
		s := serve(f)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL, strings.NewReader(hi(streamed)))
		resp, err := s.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		select {
		case <-f.left:
		case <-time.After(20 * time.Second):
			t.Errorf("HTTP/2 %v: the stream outlived a reader that takes nothing", http2)
		}
		_ = resp.Body.Close()

		s = serve(scripted(t, seawalltest.Reply{Text: "slow answer", ChunkDelay: 400 * time.Millisecond}))
		if got, err := accumulate(t, connect(t, s), seawall.ChatRequest{}); err != nil || got.Text() != "slow answer" {
			t.Errorf("HTTP/2 %v: a pause of the model's: got %q, %v", http2, got.Text(), err)
		}
	}
}

func connect(t *testing.T, s *httptest.Server) *seawall.Client {
	t.Helper()
	c, err := seawall.New(seawall.WithBaseURL(s.URL), seawall.WithHTTPTransport(s.Client().Transport), seawall.WithModel("tiny"),
		seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func accumulate(t *testing.T, c seawall.Chatter, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	req.Messages = []seawall.Message{seawall.User("你好")}
	var whole seawall.Accumulator
	for chunk, err := range c.ChatStream(t.Context(), req) {
		if err != nil {
			return nil, err
		}
		whole.Add(chunk)
	}
	return whole.Response(), nil
}

func TestLiveHandler(t *testing.T) {
	url := os.Getenv("SEAWALL_TEST_LLAMA")
	if url == "" {
		t.Skip("SEAWALL_TEST_LLAMA is not set")
	}
	llama, err := seawall.New(seawall.WithBaseURL(url), seawall.WithAPIKey("sk-test"))
	if err != nil {
		t.Fatal(err)
	}
	defer llama.Close()
	s := httptest.NewServer(newHandler(t, llama, editing(func(req *seawall.ChatRequest) {
		if len(req.Tools) == 0 {
			req.MaxTokens = 5
			req.Extra = map[string]any{"ignore_eos": true}
		}
	})))
	defer s.Close()
	c := connect(t, s)

	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("你好")}, MaxCompletionTokens: 400, Temperature: new(0.0)}
	plain, err := c.Chat(t.Context(), req)
	if err != nil || plain.Text() == "" || plain.Usage.CompletionTokens != 5 || plain.Choices[0].FinishReason != "length" {
		t.Fatalf("got %+v, %v", plain, err)
	}
	if stream, err := accumulate(t, c, req); err != nil || stream.Text() == "" || stream.Usage.CompletionTokens != 5 {
		t.Errorf("got %+v, %v", stream, err)
	}
	req.Tools = []seawall.Tool{{Name: "lamp", Parameters: `{"type":"object","properties":{"on":{"type":"boolean"}},"required":["on"]}`}}
	stream, err := accumulate(t, c, req)
	if calls := stream.Message().ToolCalls; err != nil || len(calls) == 0 || calls[0].Name != "lamp" || !json.Valid([]byte(calls[0].Arguments)) {
		t.Errorf("got %+v, %v", stream, err)
	}
	if w := post(t, s.Config.Handler, `{"messages":[{"role":"user","content":"`+strings.Repeat("x", 3000)+`"}]}`); !strings.Contains(w.Body.String(), "context_length_exceeded") {
		t.Errorf("a long prompt: got %d %s", w.Code, w.Body)
	}
}
