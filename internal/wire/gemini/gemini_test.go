package gemini

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
)

const (
	text    = `{"candidates":[{"content":{"parts":[{"text":"Hi"}]}}]}`
	stop    = `{"candidates":[{"content":{"parts":[{"text":""}]},"finishReason":"STOP"}]}`
	blocked = `{"promptFeedback":{"blockReason":"SAFETY"}}`
	counts  = `{"usageMetadata":{"promptTokenCount":10,"cachedContentTokenCount":4,"toolUsePromptTokenCount":5,` +
		`"candidatesTokenCount":3,"thoughtsTokenCount":20,"totalTokenCount":38}}`
)

var wantCounts = wire.Usage{PromptTokens: 15, CompletionTokens: 23, TotalTokens: 38, CachedTokens: 4, ReasoningTokens: 20}

func follow(choices int, events ...string) (wire.Usage, error) {
	s := Checker{}.NewStream(wire.StreamOptions{Choices: choices, Relayed: true})
	for _, event := range events {
		if _, _, err := s.Event(sse.Event{Data: []byte(event)}); err != nil {
			return s.Usage(), err
		}
	}
	return s.Usage(), s.End()
}

func TestStreamIsWholeOnceEveryCandidateHasFinished(t *testing.T) {
	second := `{"candidates":[{"index":1,"content":{"parts":[{"text":"Ho"}]}}]}`
	for name, tc := range map[string]struct {
		choices int
		events  []string
		want    error
	}{
		"finished":          {0, []string{text, stop}, nil},
		"blocked":           {0, []string{blocked}, nil},
		"filtered":          {0, []string{text, `{"candidates":[{"finishReason":"SAFETY"}]}`}, nil},
		"to be continued":   {0, []string{`{"candidates":[{"finishReason":"CONTINUATION","continuationToken":"dA=="}]}`}, nil},
		"empty":             {0, nil, dialect.ErrIncomplete},
		"cut":               {0, []string{text, counts}, dialect.ErrIncomplete},
		"cut, then [DONE]":  {0, []string{text, "[DONE]"}, dialect.ErrIncomplete},
		"no reason yet":     {0, []string{`{"candidates":[{"finishReason":"FINISH_REASON_UNSPECIFIED"}]}`}, dialect.ErrIncomplete},
		"second is cut":     {2, []string{second, stop}, dialect.ErrIncomplete},
		"second never came": {2, []string{stop}, dialect.ErrIncomplete},
		"garbled":           {0, []string{`{"candidates":]`}, dialect.ErrGarbled},
		"index too high":    {0, []string{`{"candidates":[{"index":1000000}]}`}, dialect.ErrMalformed},
	} {
		if _, err := follow(tc.choices, tc.events...); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func TestOnlyProgressIsOutput(t *testing.T) {
	for event, want := range map[string]bool{
		text: true, stop: true, blocked: true, counts: false,
		`{"candidates":[{"content":{"role":"model"}}]}`:                               false,
		`{"candidates":[{"content":{"parts":[{"text":"","thought":true}]}}]}`:         false,
		`{"candidates":[{"content":{"parts":[{"text":"hm","thought":true}]}}]}`:       true,
		`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f"}}]}}]}`:      true,
		`{"candidates":[{"content":{"parts":[{"text":"","thoughtSignature":"c"}]}}]}`: true,
		`{"candidates":[{"continuationToken":"dA=="}]}`:                               true,
	} {
		got, _, err := Checker{}.NewStream(wire.StreamOptions{}).Event(sse.Event{Data: []byte(event)})
		if got != want || err != nil {
			t.Errorf("%s: output %v, %v", event, got, err)
		}
	}
}

func TestFailuresInsideASuccess(t *testing.T) {
	for body, code := range map[string]string{
		`{"error":{"code":503,"message":"busy","status":"UNAVAILABLE"}}`: "503",
		`[{"error":{"code":429,"message":"slow"}}]`:                      "429",
		`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`:    "MALFORMED_FUNCTION_CALL",
	} {
		_, plain := Checker{}.Inspect([]byte(body))
		_, streamed := follow(0, text, body)
		for _, err := range []error{plain, streamed} {
			if f, ok := errors.AsType[*dialect.Failure](err); !ok || f.Code != code {
				t.Errorf("%s: got %v, want the code %s", body, err, code)
			}
		}
	}
}

func TestUsageKeepsOurSums(t *testing.T) {
	plain, err := Checker{}.Inspect([]byte(counts))
	if plain != wantCounts || err != nil {
		t.Errorf("plain: %+v, %v", plain, err)
	}
	streamed, err := follow(0, text, stop, counts, `{"usageMetadata":{"trafficType":"ON_DEMAND"}}`)
	if streamed != wantCounts || err != nil {
		t.Errorf("streamed: %+v, %v", streamed, err)
	}
}

func TestDescribe(t *testing.T) {
	body := `{"contents":[{"parts":[{"text":"` + strings.Repeat("word", 100) + `"},{"inlineData":{"data":"` + strings.Repeat("A", 1<<20) + `"}}]}],` +
		`"system_instruction":{"parts":[{"text":"` + strings.Repeat("海", 100) + `"}]},"generationConfig":{"maxOutputTokens":50,"candidateCount":2}}`
	u := &url.URL{Path: "/v1/projects/p/locations/l/publishers/google/models/m-2.5:streamGenerateContent"}
	got := Checker{}.Describe(u, []byte(body), nil)
	want := wire.Description{Model: "m-2.5", Stream: true, Size: wire.Size{Prompt: 100 + 765 + 100, Limit: 50, Choices: 2}}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
