package seawalltest_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// A protocol holds the same conversation in one vendor's form, and what its
// replies must hold, in order.
type protocol struct {
	plainPath, streamPath string
	request               string // an object without its closing brace

	plain, stream          []string
	end, ping, failure     string // of a stream
	length                 string
	throttled, waitHeader  string
	keyHeader, keyRejected string
}

func (p protocol) call(stream bool) (path, body string) {
	if stream {
		return p.streamPath, p.request + `,"stream":true}`
	}
	return p.plainPath, p.request + "}"
}

var fullReply = seawalltest.Reply{
	Reasoning: "Let me", Text: "At six.", ToolCalls: []seawalltest.ToolCall{{ID: "c2", Name: "tide", Arguments: `{"day": 1}`}},
	CachedTokens: 2, CacheWriteTokens: 1,
}

var protocols = map[string]protocol{
	"chat": {
		plainPath: "/chat/completions", streamPath: "/chat/completions",
		request: `{"model":"m","max_tokens":9,"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"When?"},
			{"role":"assistant","content":"Wait."},{"role":"tool","tool_call_id":"c1","content":"{}"}]`,
		plain:  []string{`"tool_calls"`, `"At six."`, `"Let me"`, `"name":"tide"`, `"cache_write_tokens":1,"cached_tokens":2`},
		stream: []string{`"Let"`, `" six."`, `"name":"tide"`, `"finish_reason":"tool_calls"`},
		end:    "[DONE]", ping: ": keep-alive", failure: "server_is_overloaded", length: `"length"`,
		throttled: "rate_limit_exceeded", waitHeader: "X-Ratelimit-Reset-Requests", keyHeader: "Api-Key", keyRejected: "invalid_api_key",
	},
	"messages": {
		plainPath: "/messages", streamPath: "/messages",
		request: `{"model":"m","max_tokens":9,"system":[{"type":"text","text":"Be brief."}],"messages":[{"role":"user","content":"When?"},
			{"role":"assistant","content":[{"type":"text","text":"Wait."},{"type":"tool_use","id":"c1","name":"tide","input":{}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"{}"}]}]`,
		plain: []string{`"signature":"c2`, `"thinking":"Let me"`, `"At six."`, `"input":{"day":1}`, `"stop_reason":"tool_use"`,
			`"cache_creation_input_tokens":1,"cache_read_input_tokens":2,"input_tokens":3,"output_tokens":6`},
		stream: []string{"event: message_start", `"thinking":"Let"`, "signature_delta", "content_block_stop", `"text":" six."`,
			`"id":"c2"`, `"index":2`, `"partial_json":" 1}"`, `"stop_reason":"tool_use"`, `"output_tokens":6`},
		end: "event: message_stop", ping: "event: ping", failure: "overloaded_error", length: `"stop_reason":"max_tokens"`,
		throttled: "rate_limit_error", waitHeader: "Anthropic-Ratelimit-Requests-Reset", keyHeader: "X-Api-Key", keyRejected: "authentication_error",
	},
	"responses": {
		plainPath: "/responses", streamPath: "/responses",
		request: `{"model":"m","max_output_tokens":9,"store":false,"instructions":"Be brief.","input":[{"role":"user","content":"When?"},
			{"type":"reasoning","summary":[]},{"role":"assistant","content":[{"type":"output_text","text":"Wait."}]},
			{"type":"function_call","call_id":"c1"},{"type":"function_call_output","call_id":"c1","output":"{}"}]`,
		plain: []string{`"encrypted_content":"c2`, `"Let me"`, `"At six."`, `"call_id":"c2"`, `"cached_tokens":2`, `"output_tokens":6`, `"reasoning_tokens":2`},
		stream: []string{"response.created", "output_item.added", "reasoning_summary_text.delta", `"encrypted_content":"c2`, "content_part.added",
			`"delta":" six."`, "output_text.done", `"call_id":"c2"`, "function_call_arguments.delta", "output_item.done"},
		end: "event: response.completed", ping: "event: keepalive", failure: "response.failed", length: `"reason":"max_output_tokens"`,
		throttled: "rate_limit_exceeded", waitHeader: "Retry-After-Ms", keyHeader: "Api-Key", keyRejected: "invalid_api_key",
	},
	"gemini": {
		plainPath: "/models/m:generateContent", streamPath: "/models/m:streamGenerateContent?alt=sse",
		request: `{"generationConfig":{"maxOutputTokens":9},"systemInstruction":{"parts":[{"text":"Be brief."}]},"contents":[{"parts":[{"text":"When?"}]},
			{"role":"model","parts":[{"text":"Hm.","thought":true},{"text":"Wait."}]},
			{"role":"user","parts":[{"functionResponse":{"id":"c1","name":"tide","response":{}}}]}]`,
		plain: []string{`"text":"Let me","thought":true`, `"At six."`, `"args":{"day":1}`, "thoughtSignature", `"STOP"`,
			`"cachedContentTokenCount":2,"candidatesTokenCount":4,"promptTokenCount":6,"thoughtsTokenCount":2,"totalTokenCount":12`},
		stream: []string{`"text":"Let","thought":true`, `" six."`, `"args":{"day":1}`},
		end:    `"finishReason":"STOP"`, ping: "\n\n\n\n", failure: "UNAVAILABLE", length: "MAX_TOKENS",
		throttled: `"retryDelay":"60s"`, waitHeader: "Content-Type", keyHeader: "X-Goog-Api-Key", keyRejected: "API_KEY_INVALID",
	},
}

// eachProtocol runs f for every protocol, with a function that sends its request.
func eachProtocol(t *testing.T, o seawalltest.Options, f func(t *testing.T, want protocol, p provider, send func(stream bool) result)) {
	for name, want := range protocols {
		t.Run(name, func(t *testing.T) {
			virtual(t, o, func(t *testing.T, p provider) {
				f(t, want, p, func(stream bool) result {
					path, body := want.call(stream)
					return p.do(t.Context(), path, body)
				})
			})
		})
	}
}

func TestProtocolsCarryTheSameConversation(t *testing.T) {
	eachProtocol(t, seawalltest.Options{}, func(t *testing.T, want protocol, p provider, send func(bool) result) {
		p.Script(fullReply, fullReply, seawalltest.Reply{Tokens: 10})
		inOrder(t, send(false).body, want.plain...)
		inOrder(t, send(true).body, append(want.stream, want.end)...)
		inOrder(t, send(false).body, want.length)

		got := p.Requests()[1]
		if !slices.Equal(got.Messages, []seawalltest.Message{
			{Role: "system", Content: "Be brief."}, {Role: "user", Content: "When?"},
			{Role: "assistant", Content: "Wait."}, {Role: "tool", Content: "{}", ToolCallID: "c1"},
		}) || got.Model != "m" || got.Prompt != "When?" || got.MaxTokens != 9 || !got.Stream {
			t.Errorf("the request was read as %+v", got)
		}
	})
}

func TestProtocolsBreakAlike(t *testing.T) {
	eachProtocol(t, seawalltest.Options{}, func(t *testing.T, want protocol, p provider, send func(bool) result) {
		for _, tc := range []struct {
			fault         seawalltest.Break
			text, failure bool
			err           error
		}{
			{fault: seawalltest.Cut, text: true, err: io.ErrUnexpectedEOF},
			{fault: seawalltest.EndEarly, text: true},
			{fault: seawalltest.FailEarly, failure: true},
			{fault: seawalltest.FailMidway, text: true, failure: true},
		} {
			p.Script(seawalltest.Reply{Text: "first second", Break: tc.fault})
			got := send(true)
			if got.status != 200 || !errors.Is(got.err, tc.err) || strings.Contains(got.body, "second") || strings.Contains(got.body, want.end) ||
				strings.Contains(got.body, "first") != tc.text || strings.Contains(got.body, want.failure) != tc.failure {
				t.Errorf("Break %d gave %+v", tc.fault, got)
			}
		}
		p.Script(seawalltest.Reply{Break: seawalltest.FailMidway})
		got := send(false)
		if got.status != 200 || decode[map[string]any](t, got.body)["error"] == nil {
			t.Errorf("FailMidway on a plain call gave %+v", got)
		}
	})
}

func TestProtocolsPingWhileTheyWait(t *testing.T) {
	eachProtocol(t, seawalltest.Options{}, func(t *testing.T, want protocol, p provider, send func(bool) result) {
		p.Script(seawalltest.Reply{Text: "late", Delay: 2500 * time.Millisecond, KeepAlive: time.Second})
		got := send(true).body
		inOrder(t, got, want.ping, "late", want.end)
		if strings.HasPrefix(want.ping, "event") && strings.HasPrefix(got, want.ping) {
			t.Error("a ping came before the opening event")
		}
	})
}

func TestProtocolsRefuseInTheirVendorsWords(t *testing.T) {
	eachProtocol(t, seawalltest.Options{Quota: seawalltest.Quota{Requests: 1}}, func(t *testing.T, want protocol, _ provider, send func(bool) result) {
		send(false)
		got := send(true)
		equal(t, "status", got.status, 429)
		inOrder(t, got.body, want.throttled)
		equal(t, want.waitHeader+" is sent", got.header.Get(want.waitHeader) != "", true)
	})
	eachProtocol(t, seawalltest.Options{APIKey: "secret"}, func(t *testing.T, want protocol, p provider, send func(bool) result) {
		inOrder(t, send(false).body, want.keyRejected)
		path, body := want.call(false)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, p.URL+path, strings.NewReader(body))
		req.Header.Set(want.keyHeader, "secret")
		resp, err := p.client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		equal(t, "status with the key", resp.StatusCode, 200)
	})
}

func TestModelInThePath(t *testing.T) {
	virtual(t, seawalltest.Options{Models: []string{"claude"}}, func(t *testing.T, p provider) {
		const vertex = "/projects/p/locations/l/publishers/anthropic/models/"
		const body = `{"max_tokens":9,"messages":[{"role":"user","content":"hi"}]}`
		inOrder(t, p.do(t.Context(), vertex+"claude:rawPredict", body).body, "You said: hi")
		inOrder(t, p.do(t.Context(), vertex+"claude:streamRawPredict", body).body, "event: message_stop")
		inOrder(t, p.do(t.Context(), "/model/claude/invoke", body).body, "You said: hi")
		inOrder(t, p.do(t.Context(), vertex+"other:rawPredict", body).body, "not_found_error")
		inOrder(t, p.do(t.Context(), "/messages", `{"model":"claude","messages":[]}`).body, "max_tokens: Field required")
		inOrder(t, p.do(t.Context(), "/models/claude:streamGenerateContent", "{}").body, "alt=sse")
	})
}

func TestRerank(t *testing.T) {
	virtual(t, seawalltest.Options{}, func(t *testing.T, p provider) {
		got := p.do(t.Context(), "/rerank", `{"query":"high tide","documents":["bread","the high tide","low tide"],"top_n":2}`)
		inOrder(t, got.body, `"index":1`, `"index":2`, "total_tokens")
		equal(t, "results", strings.Count(got.body, "relevance_score"), 2)
		equal(t, "status without documents", p.do(t.Context(), "/rerank", `{"query":"q"}`).status, 400)
	})
}
