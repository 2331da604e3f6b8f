package wire_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/anthropic"
	"github.com/seawall-go/seawall/internal/wire/chat"
	"github.com/seawall-go/seawall/internal/wire/responses"
	"github.com/seawall-go/seawall/internal/wire/wiretest"
)

var protocols = []wire.Protocol{chat.Protocol{}, anthropic.Protocol{}, responses.Protocol{}}

// replies hold one event a line.
var replies = []string{
	`{"choices":[{"message":{"content":[{"thinking":[{"text":"a"}]}],"tool_calls":[{"function":{"arguments":{}}}]}}],"usage":{"total_tokens":1e30}}`,
	`{"choices":[{"delta":{"tool_calls":[{"index":-1,"id":"a","function":{"name":"f","arguments":"{\"x\":"}}]}}]}
{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"{\"x\":1}"},"extra_content":{}}]},"finish_reason":"stop"}]}`,
	`{"choices":[{"delta":{"content":"a","reasoning_details":[{"type":"reasoning.text","text":"a"}]}}]}` + "\n[DONE]",
	`{"status":"completed","output":[{"type":"reasoning","encrypted_content":"e"},{"type":"message","id":"m","content":[{"text":"a"}]},{"type":"custom_tool_call"}]}`,
	`{"type":"response.output_item.added","output_index":0,"item":{"type":"function_call","name":"f"}}
{"type":"response.function_call_arguments.delta","output_index":0,"delta":"{"}
{"type":"response.output_text.delta","delta":"a"}
{"type":"response.completed","response":{"output":[{"type":"x"}],"usage":{"input_tokens":-2}}}`,
	`{"content":[{"type":"thinking","thinking":"a"},{"type":"text","text":"b","citations":[{}]},{"type":"tool_use","input":"x"}],"stop_reason":"tool_use"}`,
	`{"type":"content_block_start","index":0,"content_block":{"type":"server_tool_use","input":{}}}
{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{}"}}
{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"a","citation":{}}}
{"type":"message_delta","delta":{"stop_reason":"end_turn"}}
{"type":"message_stop"}`,
	`{"object":"list","data":[{"id":"a","index":1,"embedding":"AACAvg=="},{"embedding":[0.5]}],"results":[{"index":0,"score":1}]}`,
}

// known fails on an error that the client could not give a kind.
func known(t *testing.T, err error) (ok bool) {
	t.Helper()
	kinds := []error{nil, wiretest.Reported, dialect.ErrIncomplete, dialect.ErrGarbled, dialect.ErrMalformed, sse.ErrTooLarge}
	if !slices.ContainsFunc(kinds, func(kind error) bool { return wiretest.Is(err, kind) }) {
		t.Fatal(err)
	}
	return err == nil
}

// sendBack checks that a turn makes a valid request in every protocol.
func sendBack(t *testing.T, turn wiretest.Turn) {
	t.Helper()
	if u := turn.Usage; min(u.CachedTokens, u.ReasoningTokens, u.CacheWriteTokens) < 0 || u.TotalTokens < u.PromptTokens+u.CompletionTokens {
		t.Fatalf("%+v", u)
	}
	turn.Role = "assistant"
	for _, p := range protocols {
		body, err := p.Encode(&wire.Request{Messages: []wire.Message{turn.Message}}, wiretest.Home)
		if err != nil || !jsontext.Value(body).IsValid(dialect.Lenient) {
			t.Fatalf("%T: %s, %v", p, body, err)
		}
	}
}

// Any reply is an error of a known kind, or a turn that can be sent back.
func FuzzReply(f *testing.F) {
	for _, s := range replies {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, p := range protocols {
			if turn, err := wiretest.Whole(p, text); known(t, err) {
				sendBack(t, turn)
			}
			if turn, err := wiretest.Streamed(p, strings.Split(text, "\n")...); known(t, err) {
				sendBack(t, turn)
			}
			_, err := wiretest.Follow(p.NewStream(wire.StreamOptions{Relayed: true, Limit: 1000}), strings.Split(text, "\n")...)
			known(t, err)
			_, err = p.Inspect([]byte(text))
			known(t, err)
		}
		two := []string{"a", "b"}
		if e, err := (&wire.EmbedRequest{Input: two}).Decode([]byte(text)); known(t, err) && len(e.Vectors[0]) != len(e.Vectors[1]) {
			t.Fatal(e.Vectors)
		}
		_, err := (&wire.RerankRequest{Documents: two}).Decode([]byte(text))
		known(t, err)
		_, err = wire.ParseModels([]byte(text))
		known(t, err)
	})
}

// Any chat request is refused, or becomes valid JSON in every protocol.
func FuzzTranslate(f *testing.F) {
	f.Add(`{"messages":[{"role":"user","content":[{"type":"file","file":{"file_data":"data:a;base64,b"}}]}],"stop":"a","max_tokens":1.0,"text":{},"user":"u"}`)
	f.Add(`{"tools":[{"type":"custom","custom":{"name":"a","format":{"grammar":{"b":1}}}}],"tool_choice":{"allowed_tools":{"mode":"auto","tools":[]}}}`)
	f.Add(`{"response_format":{"type":"json_schema","json_schema":{"description":"d","schema":{"type":"object","properties":{"a":{"oneOf":[{"minimum":1}]}}}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		r, _, _ := chat.UnmarshalRequest([]byte(text))
		if r == nil || !jsontext.Value(text).IsValid() {
			return
		}
		for _, p := range protocols {
			body, err := p.Encode(r, wire.Target{Origin: "o", Quirks: ^wire.Quirks(0), PromptCache: true})
			if err == nil && !jsontext.Value(body).IsValid() {
				t.Fatalf("%T: %s", p, body)
			}
		}
	})
}
