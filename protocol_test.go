package seawall_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/seawall-go/seawall"
)

var allProtocols = []seawall.Protocol{seawall.OpenAIChat, seawall.OpenAIResponses, seawall.AnthropicMessages}

// A vendor answers in one protocol with a turn that thinks and calls a tool.
type vendor struct {
	path, keyHeader string
	secret          string // what only it may see again
	whole           string
	stream          []string
	overloaded      string // an error inside a stream
}

var vendors = map[seawall.Protocol]vendor{
	seawall.OpenAIChat: {
		path: "/v1/chat/completions", keyHeader: "Authorization", secret: "chat-signature",
		whole: `{"id":"i","model":"m","choices":[{"finish_reason":"tool_calls","message":{` + chatTurn + `}}],` + chatUsage + `}`,
		stream: []string{
			`{"id":"i","model":"m","choices":[{"delta":{"role":"assistant"}}]}`, deltaEvent(chatTurn),
			`{"choices":[{"finish_reason":"tool_calls"}],` + chatUsage + `}`,
		},
		overloaded: `{"error":{"message":"Overloaded"}}`,
	},
	seawall.OpenAIResponses: {
		path: "/v1/responses", keyHeader: "Authorization", secret: "encrypted-reasoning",
		whole: responsesTurn,
		stream: []string{
			`{"type":"response.created","response":{"id":"i","model":"m"}}`,
			`{"type":"response.reasoning_summary_text.delta","item_id":"rs_1","delta":"Hm"}`,
			`{"type":"response.completed","response":` + responsesTurn + `}`,
		},
		overloaded: `{"type":"response.failed","response":{"error":{"code":"server_is_overloaded","message":"Overloaded"}}}`,
	},
	seawall.AnthropicMessages: {
		path: "/v1/messages", keyHeader: "X-Api-Key", secret: "thinking-signature",
		whole: `{"id":"i","model":"m","stop_reason":"tool_use","content":[` + thinkingBlock + `,{"type":"text","text":"Looking."},` + toolBlock + `],` + messagesUsage + `}`,
		stream: []string{
			`{"type":"message_start","message":{"id":"i","model":"m"}}`,
			`{"type":"content_block_start","index":0,"content_block":` + thinkingBlock + `}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":"Looking."}}`,
			`{"type":"content_block_start","index":2,"content_block":` + toolBlock + `}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"},` + messagesUsage + `}`,
			`{"type":"message_stop"}`,
		},
		overloaded: `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`,
	},
}

const (
	chatTurn = `"content":"Looking.","reasoning_content":"Hm","tool_calls":[{"id":"functions.weather:0",` +
		`"function":{"name":"weather","arguments":"{\"city\":\"北京\"}"},"extra_content":{"google":{"thought_signature":"chat-signature"}}}]`
	chatUsage     = `"usage":{"prompt_tokens":35,"completion_tokens":9,"prompt_tokens_details":{"cached_tokens":20,"cache_write_tokens":10}}`
	responsesTurn = `{"id":"i","model":"m","status":"completed","output":[` +
		`{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Hm"}],"encrypted_content":"encrypted-reasoning"},` +
		`{"type":"message","id":"msg_1","content":[{"type":"output_text","text":"Looking."}]},` +
		`{"type":"function_call","id":"fc_1","call_id":"call_1","name":"weather","arguments":"{\"city\":\"北京\"}"}],` +
		`"usage":{"input_tokens":35,"output_tokens":9,"input_tokens_details":{"cached_tokens":20,"cache_write_tokens":10}}}`
	thinkingBlock = `{"type":"thinking","thinking":"Hm","signature":"thinking-signature"}`
	toolBlock     = `{"type":"tool_use","id":"toolu_1","name":"weather","input":{"city":"北京"}}`
	messagesUsage = `"usage":{"input_tokens":5,"cache_read_input_tokens":20,"cache_creation_input_tokens":10,"output_tokens":9}`
)

func (v vendor) reply(stream bool) wireReply {
	if stream {
		return wireReply{Body: events(v.stream...)}
	}
	return wireReply{Body: v.whole}
}

// speaking returns the options for a vendor of p, each at an address of its own.
func speaking(p seawall.Protocol) []seawall.Option {
	return []seawall.Option{seawall.WithProtocol(p), seawall.WithBaseURL("http://" + strings.ToLower(p.String()) + ".test/v1"), seawall.WithAPIKey("sk-secret")}
}

// answering is a transport that shows f each request and its body.
type answering func(r *http.Request, body string) wireReply

func (f answering) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(cmp.Or(r.Body, io.ReadCloser(http.NoBody)))
	return playing(f(r, string(body))).RoundTrip(r)
}

func (f answering) client(t *testing.T, opts ...seawall.Option) *seawall.Client {
	t.Helper()
	return playing().client(t, append(opts, seawall.WithHTTPTransport(f))...)
}

// eachProtocol runs f in virtual time, for plain calls and for streams.
func eachProtocol(t *testing.T, f func(t *testing.T, p seawall.Protocol, stream bool)) {
	t.Helper()
	for _, p := range allProtocols {
		virtual(t, p.String()+"/plain", func(t *testing.T) { f(t, p, false) })
		virtual(t, p.String()+"/stream", func(t *testing.T) { f(t, p, true) })
	}
}

// midToolLoop returns a conversation in which a vendor of p has called a tool.
func midToolLoop(t *testing.T, p seawall.Protocol, stream bool) []seawall.Message {
	t.Helper()
	req := ask("Weather?")
	resp, err := wireChat(t.Context(), playing(vendors[p].reply(stream)).client(t, speaking(p)...), stream, req)
	if err != nil {
		t.Fatal(err)
	}
	return append(req.Messages, resp.Message(), seawall.ToolResult(resp.Message().ToolCalls[0].ID, "rain"))
}

// sentTo returns what a vendor of p is sent for the messages.
func sentTo(t *testing.T, p seawall.Protocol, messages []seawall.Message, opts ...seawall.Option) string {
	t.Helper()
	player := playing(vendors[p].reply(false))
	if _, err := player.client(t, append(speaking(p), opts...)...).Chat(t.Context(), seawall.ChatRequest{Messages: messages}); err != nil {
		t.Fatal(err)
	}
	return player.sent[0]
}

func TestEveryProtocolGivesTheSameAnswer(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p seawall.Protocol, stream bool) {
		v := vendors[p]
		c := answering(func(r *http.Request, _ string) wireReply {
			if r.URL.Path != v.path || !strings.HasSuffix(r.Header.Get(v.keyHeader), "sk-secret") {
				t.Errorf("%s with %v", r.URL, r.Header)
			}
			return v.reply(stream)
		}).client(t, speaking(p)...)
		resp, err := wireChat(t.Context(), c, stream, ask("Weather?"))
		if err != nil {
			t.Fatal(err)
		}
		m := resp.Message()
		got := []any{resp.ID, resp.Model, m.Content, m.Reasoning, len(m.ToolCalls), m.ToolCalls[0].Arguments, resp.Choices[0].FinishReason, resp.Usage}
		usage := seawall.Usage{PromptTokens: 35, CompletionTokens: 9, TotalTokens: 44, CachedTokens: 20, CacheWriteTokens: 10}
		if want := []any{"i", "m", "Looking.", "Hm", 1, `{"city":"北京"}`, "tool_calls", usage}; !reflect.DeepEqual(got, want) {
			t.Errorf("\n got %+v\nwant %+v", got, want)
		}
	})
}

func TestFailuresBeforeOutputAreRetriedInEveryProtocol(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p seawall.Protocol, stream bool) {
		v := vendors[p]
		cut := wireReply{Body: events(v.stream[0])}
		failed := wireReply{Body: events(v.stream[0], v.overloaded)}
		resp, err := wireChat(t.Context(), playing(cut, failed, v.reply(stream)).client(t, speaking(p)...), stream, ask("hi"))
		if err != nil || resp.Text() != "Looking." || resp.Meta.Attempts != 3 {
			t.Errorf("%+v, %v", resp, err)
		}
	})
}

func TestACutReplyIsAnErrorInEveryProtocol(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p seawall.Protocol, stream bool) {
		body := strings.TrimSpace(vendors[p].reply(stream).Body)
		player := playing(wireReply{})
		c := player.client(t, append(speaking(p), noRetry, noBreaker)...)
		for n := range len(body) {
			player.replies[0].Body = body[:n]
			_, err := wireChat(t.Context(), c, stream, ask("hi"))
			wantKind(t, err, seawall.ErrInterrupted)
		}
	})
}

func TestPrivateStateGoesOnlyHome(t *testing.T) {
	eachProtocol(t, func(t *testing.T, from seawall.Protocol, stream bool) {
		messages := midToolLoop(t, from, stream)
		secret := vendors[from].secret
		for _, to := range allProtocols {
			sent := sentTo(t, to, messages)
			home := to == from
			if strings.Contains(sent, secret) != home || strings.Contains(sent, "Hm") != home || !strings.Contains(sent, "rain") {
				t.Errorf("%v got %s", to, sent)
			}
			if !home && strings.Contains(sent, "functions.weather:0") {
				t.Errorf("%v got an id that it refuses: %s", to, sent)
			}
		}
		if sent := sentTo(t, from, messages, seawall.WithBaseURL("http://another.test/v1")); strings.Contains(sent, secret) {
			t.Errorf("another vendor of the same protocol got %s", sent)
		}
	})
}

func TestWhatAProtocolCannotExpressIsNotSent(t *testing.T) {
	req := ask("hi")
	req.N = 2
	player := playing(wireReply{Body: wireAnswer})
	c := player.client(t, speaking(seawall.AnthropicMessages)...)
	_, chatErr := c.Chat(t.Context(), req)
	_, embedErr := c.Embed(t.Context(), seawall.EmbedRequest{Input: []string{"a"}})
	_, rerankErr := c.Rerank(t.Context(), seawall.RerankRequest{Query: "q", Documents: []string{"a"}})
	for name, err := range map[string]error{"N": chatErr, "Embed": embedErr, "Rerank": rerankErr} {
		wantKind(t, err, seawall.ErrBadRequest, errors.ErrUnsupported)
		wantText(t, err, "AnthropicMessages cannot express "+name)
	}
	if len(player.sent) > 0 {
		t.Errorf("sent %q", player.sent)
	}

	pool := mustNew(t, seawall.WithHTTPTransport(player), seawall.WithEndpoints(
		seawall.Endpoint{Name: "messages", BaseURL: "http://a.test/v1", Protocol: seawall.AnthropicMessages},
		seawall.Endpoint{Name: "chat", BaseURL: "http://b.test/v1", Tier: 1},
	))
	if resp, err := pool.Chat(t.Context(), req); err != nil || resp.Meta.Source != "chat/" || resp.Meta.Attempts != 1 {
		t.Errorf("with another endpoint that can: %+v, %v", resp, err)
	}
}

func TestProtocolSettings(t *testing.T) {
	t.Setenv("OPENAI_BASE_URL", "http://openai.test/v1")
	t.Setenv("OPENAI_API_KEY", "sk-openai")
	messages := seawall.WithProtocol(seawall.AnthropicMessages)
	for want, opts := range map[string][]seawall.Option{
		"needs a base URL":          {messages, seawall.WithAPIKey("sk-ant")},
		"must end before /messages": {messages, seawall.WithBaseURL("http://a.test/v1/messages")},
		"the Protocol is 7":         {seawall.WithProtocol(7)},
		"set those in each":         {messages, seawall.WithEndpoints(seawall.Endpoint{BaseURL: "http://a.test"})},
	} {
		_, err := seawall.New(opts...)
		wantText(t, err, want)
	}
	c := answering(func(r *http.Request, body string) wireReply {
		if r.Header.Get("X-Api-Key")+r.Header.Get("Authorization") != "" || r.Header.Get("Anthropic-Version") == "" || !strings.Contains(body, "cache_control") {
			t.Errorf("%v %s", r.Header, body)
		}
		return vendors[seawall.AnthropicMessages].reply(false)
	}).client(t, messages, seawall.WithPromptCache())
	if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
		t.Error(err)
	}
}

func TestAResponsesConversationIsNotSentTwice(t *testing.T) {
	req := ask("hi")
	req.Extra = map[string]any{"conversation": "conv_1"}
	_, err := playing(wireReply{Status: 500}).client(t, speaking(seawall.OpenAIResponses)...).Chat(t.Context(), req)
	if e := wantKind(t, err, seawall.ErrServer); e.Attempts != 1 {
		t.Error(err)
	}
}

func TestChunksHaveTheirEvents(t *testing.T) {
	const cited = `{"choices":[],"citations":["https://a.test"]}`
	const counted = `{"choices":[],"usage":{"total_tokens":2,"cost":0.5}}`
	var got []string
	c := playing(wireReply{Body: events(helloEvent, stopEvent, cited, counted, doneEvent)}).client(t)
	for chunk, err := range c.ChatStream(t.Context(), ask("hi")) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, string(chunk.Raw))
		_ = append(chunk.Raw, "overwritten"...) // the caller owns it
	}
	if want := []string{helloEvent, stopEvent, cited, counted}; !reflect.DeepEqual(got, want) {
		t.Errorf("%q", got)
	}
}

func TestAGatewayThatStreamsUnasked(t *testing.T) {
	for _, p := range allProtocols {
		synctest.Test(t, func(t *testing.T) {
			c := answering(func(_ *http.Request, body string) wireReply {
				return vendors[p].reply(!strings.Contains(body, `"stream":false`))
			}).client(t, speaking(p)...)
			for _, told := range []bool{false, true} {
				resp, err := c.Chat(t.Context(), ask("hi"))
				if err != nil || resp.Text() != "Looking." || resp.ID != "i" || resp.Usage.TotalTokens != 44 || resp.Meta.Attempts != 1 || (resp.Raw != nil) != told {
					t.Errorf("%v: %+v, %v", p, resp, err)
				}
			}
		})
	}
}

func TestAFailedAnswerReportsItsUsage(t *testing.T) {
	const responseFailed = `{"status":"failed","error":{"code":"server_error","message":"No"},"usage":{"input_tokens":35,"output_tokens":9}}`
	failed := map[seawall.Protocol]vendor{
		seawall.OpenAIChat: {
			whole:  `{"choices":[{"finish_reason":"error","message":{}}],` + chatUsage + `}`,
			stream: []string{`{"choices":[{"finish_reason":"error"}],"error":{"message":"No"},` + chatUsage + `}`},
		},
		seawall.OpenAIResponses: {whole: responseFailed, stream: []string{`{"type":"response.failed","response":` + responseFailed + `}`}},
		seawall.AnthropicMessages: {
			whole:  `{"stop_reason":"error","content":[],` + messagesUsage + `}`,
			stream: []string{`{"type":"message_delta","delta":{"stop_reason":"error"},` + messagesUsage + `}`},
		},
	}
	var used seawall.Usage
	watch := seawall.WithObserver(seawall.Observer{AttemptDone: func(_ context.Context, e seawall.AttemptEvent) { used = e.Usage }})
	eachProtocol(t, func(t *testing.T, p seawall.Protocol, stream bool) {
		_, err := wireChat(t.Context(), playing(failed[p].reply(stream)).client(t, append(speaking(p), noRetry, watch)...), stream, ask("hi"))
		wantKind(t, err, seawall.ErrServer)
		if used.TotalTokens != 44 {
			t.Errorf("%+v", used)
		}
	})

	c := playing(wireReply{Body: `{"data":[{"embedding":[1]}],"usage":{"total_tokens":7}}`}).client(t, watch)
	_, err := c.Embed(t.Context(), seawall.EmbedRequest{Input: []string{"a"}, Dimensions: 2})
	wantKind(t, err, seawall.ErrProtocol)
	if used.TotalTokens != 7 {
		t.Errorf("vectors of the wrong size: %+v", used)
	}
}
