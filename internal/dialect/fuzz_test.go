package dialect_test

// What each reply means is tested through the client, in the root's wire tests.

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
)

// seeds hold one event a line.
var seeds = []string{
	`{"choices":[{"message":{"content":[{"thinking":[{"text":"a"}]}],"tool_calls":[{"function":{"arguments":{}}}]}}],"usage":{"total_tokens":1e30}}`,
	`{"choices":[{"delta":{"tool_calls":[{"index":-1,"id":"a","function":{"name":"f","arguments":"{\"x"}}]}}]}` + "\n" +
		`{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"\":1}"},"extra_content":{}}]},"finish_reason":"stop"}]}`,
	`{"choices":[{"index":1,"delta":{"content":"[","reasoning_details":[{"type":"reasoning.text","text":"a"}]}}]}` + "\n[DONE]",
	`{"type":"response.output_text.delta"}` + "\n" + `{"type":"response.completed","response":{"usage":{"input_tokens":-2}}}`,
	`{"type":"response.failed","status":"failed","response":{"error":{"code":"server_error"}}}`,
	`{"object":"list","data":[{"id":"a","index":1,"embedding":"AACAvg=="},{"embedding":[0.5]}]}`,
	`[{"error":{"code":429,"message":"try again in 1m2s","details":[{"retryDelay":"1s","violations":[{"quotaId":"PerDay"}]}]}}]`,
	`{"error":{"metadata":{"raw":{"msg":"a","loc":[1]},"headers":{"X-RateLimit-Reset":1700000000000}}},"base_resp":{"status_code":0}}`,
	`<title>a</title>`, `Mon, 01 Jan 2024 00:00:05 GMT`, `1e300`,
}

// wantKnown fails on an error that the client could not give a kind.
func wantKnown(t *testing.T, err error) {
	t.Helper()
	_, reported := errors.AsType[*dialect.Failure](err)
	for _, known := range []error{nil, dialect.ErrIncomplete, dialect.ErrGarbled, dialect.ErrMalformed, sse.ErrTooLarge} {
		if reported || errors.Is(err, known) {
			return
		}
	}
	t.Fatal(err)
}

func wantCounts(t *testing.T, u dialect.Usage) {
	t.Helper()
	if min(u.PromptTokens, u.CompletionTokens, u.TotalTokens, u.CachedTokens, u.ReasoningTokens) < 0 {
		t.Fatalf("%+v", u)
	}
}

func FuzzWholeReply(f *testing.F) {
	for _, s := range seeds {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := dialect.ParseCompletion(body)
		if wantKnown(t, err); err == nil && len(c.Choices) == 0 {
			t.Fatal("an answer without choices")
		}
		wantCounts(t, c.Usage)
		e, err := dialect.ParseEmbeddings(body, 2)
		if wantKnown(t, err); err == nil && (len(e.Vectors[0]) == 0 || len(e.Vectors[0]) != len(e.Vectors[1])) {
			t.Fatal(e.Vectors)
		}
		_, err = dialect.Models(body)
		wantKnown(t, err)
		u, err := dialect.Inspect(body)
		wantKnown(t, err)
		wantCounts(t, u)

		failure := dialect.ParseFailure(body)
		dialect.Classify(failure, http.StatusOK, nil)
		for _, name := range []string{"Other", "Retry-After", "Retry-After-Ms", "X-Ratelimit-Reset-Tokens"} {
			if wait := dialect.Wait(failure, http.Header{name: {string(body)}}, true); wait < 0 {
				t.Fatalf("%s: a wait of %v", name, wait)
			}
		}
	})
}

// follow feeds s until it stops, and calls each after every step that went well.
func follow(t *testing.T, s dialect.Stream, lines string, each func()) {
	t.Helper()
	for line := range strings.SplitSeq(lines, "\n") {
		_, last, err := s.Event(sse.Event{Data: []byte(line)})
		if wantKnown(t, err); err != nil {
			return
		}
		wantCounts(t, s.Usage())
		if each(); last {
			break
		}
	}
	wantKnown(t, s.End())
	each()
}

func FuzzStream(f *testing.F) {
	for _, s := range seeds {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		follow(t, new(dialect.ResponsesStream), lines, func() {})

		chat := &dialect.ChatStream{Limit: 1000}
		named := map[[2]int]bool{} // by choice and call
		follow(t, chat, lines, func() {
			for _, d := range chat.Deltas {
				for _, call := range d.ToolCalls {
					// Callers append every field, so an id must come only once.
					at := [2]int{d.Index, call.Index}
					if call.Index < 0 || call.ID != "" && named[at] {
						t.Fatalf("%+v", call)
					}
					named[at] = named[at] || call.ID != ""
				}
			}
		})
	})
}
