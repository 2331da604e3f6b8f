package main

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	goopenai "github.com/sashabaranov/go-openai"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// behindSeawall returns an HTTP client for an SDK, and a provider on a real socket.
func behindSeawall(t *testing.T, script ...seawalltest.Reply) (*http.Client, *seawall.Client, *seawalltest.Server) {
	t.Helper()
	p := seawalltest.NewServer(seawalltest.Options{APIKey: apiKey, Answer: shortAnswer})
	t.Cleanup(p.Close)
	p.Script(script...)
	wall, err := seawall.New(seawall.WithBaseURL(p.URL),
		seawall.WithTimeouts(seawall.Timeouts{Read: time.Second}), seawall.WithRetry(seawall.Retry{BaseDelay: time.Millisecond}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = wall.Close() })
	return &http.Client{Transport: wall.Transport()}, wall, p
}

// sdks keep their own defaults, retries included.
var sdks = map[string]func(url string, hc *http.Client) client{
	"go-openai": func(url string, hc *http.Client) client { return goOpenAIOver(url, hc) },
	"openai-go": func(url string, hc *http.Client) client { return openAIGoOver(url, hc) },
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*goopenai.APIError](err); ok {
		return e.HTTPStatusCode
	}
	return status(err)
}

func TestSDKsThroughTransport(t *testing.T) {
	var (
		down   = seawalltest.Reply{Status: 503}
		hidden = seawalltest.Reply{Body: `{"error":{"message":"upstream failed","code":502}}`}
		reset  = seawalltest.Reply{Break: seawalltest.Reset}
		midway = func(b seawalltest.Break) []seawalltest.Reply {
			return []seawalltest.Reply{{Text: "one two three four", Break: b}}
		}
	)
	for _, tc := range []struct {
		name     string
		script   []seawalltest.Reply
		stream   bool // only
		requests int
		status   int   // of the SDK's own error
		kind     error // or else ours
	}{
		{name: "recovers", script: []seawalltest.Reply{down, reset}, requests: 3},
		{name: "an error inside a 200", script: []seawalltest.Reply{hidden}, requests: 2},
		{name: "keep-alives and no answer", script: []seawalltest.Reply{{Delay: time.Hour, KeepAlive: 50 * time.Millisecond}}, requests: 2},
		{name: "stays down", script: []seawalltest.Reply{down, down, down}, requests: 3, status: 503},
		{name: "bad request", script: []seawalltest.Reply{{Status: 400}}, requests: 1, status: 400},
		{name: "always inside a 200", script: []seawalltest.Reply{hidden, hidden, hidden}, requests: 3, kind: seawall.ErrServer},
		{name: "always reset", script: []seawalltest.Reply{reset, reset, reset}, requests: 3, kind: seawall.ErrConnection},
		{name: "cut", script: midway(seawalltest.Cut), stream: true, requests: 1, kind: seawall.ErrInterrupted},
		{name: "stalls", script: midway(seawalltest.StallMidway), stream: true, requests: 1, kind: seawall.ErrReadTimeout},
		{
			name: "ends early", script: []seawalltest.Reply{{Body: `data: {"choices":[{"delta":{"content":"one"}}]}` + "\n\n"}},
			stream: true, requests: 1, kind: seawall.ErrInterrupted,
		},
	} {
		for sdk, build := range sdks {
			for _, way := range []string{"plain", "stream"} {
				if tc.stream && way == "plain" {
					continue
				}
				t.Run(tc.name+"/"+sdk+"/"+way, func(t *testing.T) {
					t.Parallel()
					hc, wall, p := behindSeawall(t, tc.script...)
					var text string
					var err error
					if c := build(p.URL, hc); way == "plain" {
						_, text, err = c.chat(t.Context(), "hi", 0)
					} else {
						err = c.stream(t.Context(), "hi", func(s string) { text += s })
					}
					if tc.status != statusOf(err) || tc.status == 0 && !errors.Is(err, tc.kind) || err == nil && text != shortAnswer(seawalltest.Request{}).Text {
						t.Errorf("got %q, %v", text, err)
					}
					if n, held := p.Stats().Requests, wall.Stats().InFlight; n != tc.requests || held != 0 {
						t.Errorf("%d requests, want %d; %d slots held", n, tc.requests, held)
					}
				})
			}
		}
	}
}

func TestResponsesThroughTransport(t *testing.T) {
	hc, _, p := behindSeawall(t,
		seawalltest.Reply{Body: `{"status":"failed","error":{"code":"server_error","message":"failed"}}`}, seawalltest.Reply{Text: "plain"},
		seawalltest.Reply{Status: 500}, seawalltest.Reply{Text: "one two"},
		seawalltest.Reply{Text: "one two three four", Break: seawalltest.Cut})
	sdk := openAIGoOver(p.URL, hc).sdk
	params := responses.ResponseNewParams{Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")}}
	if resp, err := sdk.Responses.New(t.Context(), params); err != nil || resp.OutputText() != "plain" {
		t.Fatalf("got %v, %v", resp, err)
	}
	for _, want := range []error{nil, seawall.ErrInterrupted} {
		var text strings.Builder
		s := sdk.Responses.NewStreaming(t.Context(), params)
		for s.Next() {
			text.WriteString(s.Current().Delta)
		}
		if !errors.Is(s.Err(), want) || !strings.HasPrefix(text.String(), "one two") {
			t.Errorf("got %q, %v; want the error %v", text.String(), s.Err(), want)
		}
	}
}

func TestEmbeddingsThroughTransport(t *testing.T) {
	hidden := seawalltest.Reply{Body: `{"error":{"message":"upstream failed"}}`}
	hc, _, p := behindSeawall(t, hidden, seawalltest.Reply{}, hidden)
	input := []string{"tide", "潮"}
	first, err := openAIGoOver(p.URL, hc).sdk.Embeddings.New(t.Context(), openai.EmbeddingNewParams{
		Model: model, Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: input},
	})
	if err != nil || len(first.Data) != 2 {
		t.Errorf("openai-go: %v, %v", first, err)
	}
	second, err := goOpenAIOver(p.URL, hc).sdk.CreateEmbeddings(t.Context(), goopenai.EmbeddingRequestStrings{Model: model, Input: input})
	if err != nil || len(second.Data) != 2 {
		t.Errorf("go-openai: %v, %v", second, err)
	}
}
