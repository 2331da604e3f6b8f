package dialect_test

// What each reply means is tested through the client, in the root's wire tests.

import (
	"net/http"
	"testing"

	"github.com/seawall-go/seawall/internal/dialect"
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

func FuzzFailure(f *testing.F) {
	for _, s := range seeds {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		failure := dialect.ParseFailure(body)
		dialect.Classify(failure, http.StatusOK, nil)
		for _, name := range []string{"Other", "Retry-After", "Retry-After-Ms", "X-Ratelimit-Reset-Tokens"} {
			if wait := dialect.Wait(failure, http.Header{name: {string(body)}}, true); wait < 0 {
				t.Fatalf("%s: a wait of %v", name, wait)
			}
		}
	})
}
