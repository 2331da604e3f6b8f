package responses_test

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
	"github.com/seawall-go/seawall/internal/wire/responses"
	"github.com/seawall-go/seawall/internal/wire/wiretest"
)

var protocol responses.Protocol

// request reads the fields of a chat completion request.
func request(t *testing.T, fields string) *wire.Request {
	t.Helper()
	r, _, err := chat.UnmarshalRequest([]byte("{" + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestFieldsOfARequest(t *testing.T) {
	const custom = `"tools":[{"type":"custom","custom":{"name":"sql","format":{"type":"grammar","grammar":{"syntax":"regex","definition":"a"}}}}]`
	for _, tc := range []struct{ given, field, want string }{
		{``, "store", `false`},
		{`"store":true`, "store", `true`},
		{``, "include", `["reasoning.encrypted_content"]`},
		{`"include":["a"]`, "include", `["a"]`},
		{``, "max_output_tokens", ``},
		{`"max_tokens":50`, "max_output_tokens", `50`},
		{`"max_completion_tokens":50.0`, "max_output_tokens", `50`},
		{`"reasoning_effort":"low","reasoning":{"summary":"auto"}`, "reasoning", `{"effort":"low","summary":"auto"}`},
		{`"response_format":{"type":"json_object"},"verbosity":"low"`, "text", `{"format":{"type":"json_object"},"verbosity":"low"}`},
		{`"response_format":{"type":"json_schema","json_schema":{"description":"d","schema":{}}}`, "text", `{"format":{"type":"json_schema","name":"response","description":"d","strict":false,"schema":{}}}`},
		{`"tools":[{"type":"function","function":{"name":"f","parameters":{}}},{"type":"web_search"}]`, "tools", `[{"type":"function","name":"f","parameters":{},"strict":false},{"type":"web_search"}]`},
		{custom, "tools", `[{"type":"custom","name":"sql","format":{"type":"grammar","syntax":"regex","definition":"a"}}]`},
		{custom + `,"tool_choice":{"type":"custom","custom":{"name":"sql"}}`, "tool_choice", `{"type":"custom","name":"sql"}`},
		{`"tool_choice":{"type":"function","function":{"name":"f"}}`, "tool_choice", `{"type":"function","name":"f"}`},
		{`"tool_choice":{"type":"web_search"}`, "tool_choice", `{"type":"web_search"}`},
		{`"tool_choice":"any"`, "tool_choice", `"required"`},
		{
			`"messages":[{"role":"system","content":"s"},{"role":"user","content":[{"type":"text","text":"a","cache_control":{}},
				{"type":"image_url","image_url":{"url":"u"}},{"type":"file","file":{"file_id":"f"}},{"type":"input_image","image_url":"v"}]},
			{"role":"assistant","content":"b","tool_calls":[{"id":"x","function":{"name":"f"}},{"id":"y","type":"custom","custom":{"name":"sql","input":"q"}}]},
			{"role":"tool","tool_call_id":"x","content":"c"},{"role":"tool","tool_call_id":"y","content":"d"}]`,
			"input",
			`[{"role":"system","content":"s"},{"role":"user","content":[{"type":"input_text","text":"a"},
				{"type":"input_image","image_url":"u","detail":"auto"},{"type":"input_file","file_id":"f"},{"type":"input_image","image_url":"v"}]},
			` + message("", "b") + `,{"type":"function_call","call_id":"x","name":"f","arguments":"{}"},{"type":"custom_tool_call","call_id":"y","name":"sql","input":"q"},
			{"type":"function_call_output","call_id":"x","output":"c"},{"type":"custom_tool_call_output","call_id":"y","output":"d"}]`,
		},
	} {
		t.Run(tc.field, func(t *testing.T) {
			wiretest.WantField(t, protocol, *request(t, tc.given), wiretest.Home, tc.field, tc.want)
		})
	}
	for given, want := range map[string]string{`"n":2`: "express N;", `"stop":"a"`: "Stop", `"logit_bias":{"1":5}`: "logit_bias", `"background":true`: "background"} {
		_, err := protocol.Encode(request(t, given), wiretest.Home)
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", given, err)
		}
	}
}

func message(fields, text string) string {
	return `{"type":"message",` + fields + `"role":"assistant","status":"completed","content":[{"type":"output_text","annotations":[],"text":"` + text + `"}]}`
}

func call(fields string) string {
	return `{"type":"function_call",` + fields + `"call_id":"a","name":"f","arguments":"{\"x\":1}"}`
}

const (
	reasoning = `{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Hm hm"}],"encrypted_content":"ZQ"}`
	usage     = `"usage":{"input_tokens":30,"output_tokens":9,"input_tokens_details":{"cached_tokens":20},"output_tokens_details":{"reasoning_tokens":4}}`
)

var (
	items    = []string{reasoning, message(`"id":"msg_1","phase":"commentary",`, "Hello"), call(`"id":"fc_1",`)}
	output   = "[" + strings.Join(items, ",") + "]"
	response = `{"id":"r","model":"m","status":"completed","error":null,"output":` + output + "," + usage + "}"
	events   = []string{
		`{"type":"response.created","response":{"id":"r","model":"m","error":null}}`, `{"type":"keepalive"}`,
		item("added", 0, `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"Z"}`),
		delta("reasoning_summary_text", 0, "rs_1", "Hm"), delta("reasoning_summary_text", 0, "rs_1", " hm"), item("done", 0, items[0]),
		item("added", 1, `{"type":"message","id":"msg_1","content":[]}`),
		delta("output_text", 1, "msg_1", "He"), delta("output_text", 1, "msg_1", "llo"),
		`{"type":"response.output_text.done","text":"Hello"}`, item("done", 1, items[1]),
		item("added", 2, `{"type":"function_call","id":"fc_1","call_id":"a","name":"f","arguments":""}`),
		delta("function_call_arguments", 2, "fc_1", `{"x"`), delta("function_call_arguments", 2, "fc_1", `:1}`), item("done", 2, items[2]),
		`{"type":"response.completed","response":` + response + `}`,
	}
)

func item(stage string, index int, item string) string {
	return fmt.Sprintf(`{"type":"response.output_item.%s","output_index":%d,"item":%s}`, stage, index, item)
}

func delta(kind string, index int, id, text string) string {
	return fmt.Sprintf(`{"type":"response.%s.delta","output_index":%d,"item_id":%q,"delta":%q}`, kind, index, id, text)
}

// without returns the events without what matches a pattern, and those that are left empty.
func without(pattern string) (kept []string) {
	for _, e := range events {
		if rest := regexp.MustCompile(pattern).ReplaceAllString(e, ""); rest != "" {
			kept = append(kept, rest)
		}
	}
	return kept
}

func TestATurnIsReadAndSentBack(t *testing.T) {
	for name, events := range map[string][]string{
		"whole":            nil,
		"streamed":         events,
		"no indexes":       without(`"output_index":\d,`),
		"no ids":           without(`"item_id":"\w+",`),
		"no deltas":        without(`.*\.delta".*`),
		"no done events":   without(`.*\.done".*`),
		"no added events":  without(`.*\.added".*`),
		"only the last":    events[len(events)-1:],
		"no output at end": without(`"output":\[.*\],`),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := wiretest.Streamed(protocol, events...)
			if events == nil {
				got, err = wiretest.Whole(protocol, response)
			}
			if err != nil || got.Content != "Hello" || got.Reasoning != "Hm hm" || got.FinishReason != "tool_calls" ||
				!reflect.DeepEqual(got.ToolCalls, []wire.ToolCall{{ID: "a", Name: "f", Arguments: `{"x":1}`}}) ||
				got.Usage != (wire.Usage{PromptTokens: 30, CompletionTokens: 9, TotalTokens: 39, CachedTokens: 20, ReasoningTokens: 4}) {
				t.Fatalf("%+v, %v", got, err)
			}
			r := wire.Request{Messages: []wire.Message{got.Message}}
			wiretest.WantField(t, protocol, r, wiretest.Home, "input", output)
			wiretest.WantField(t, protocol, r, wiretest.Away, "input", "["+message("", "Hello")+","+call("")+"]")
		})
	}
}

func TestReasoningThatTheServerWouldRefuseStaysBehind(t *testing.T) {
	bare := strings.Replace(response, `,"encrypted_content":"ZQ"`, "", 1)
	turn, err := wiretest.Whole(protocol, bare)
	if err != nil {
		t.Fatal(err)
	}
	r := wire.Request{Messages: []wire.Message{turn.Message}}
	wiretest.WantField(t, protocol, r, wiretest.Home, "input", "["+message(`"phase":"commentary",`, "Hello")+","+call("")+"]")
	r.Extra = map[string]any{"store": true}
	wiretest.WantField(t, protocol, r, wiretest.Home, "input", string(wire.Member([]byte(bare), "output")))

	turn, err = wiretest.Whole(protocol, `{"status":"incomplete","output":[`+reasoning+`]}`)
	if err != nil {
		t.Fatal(err)
	}
	wiretest.WantField(t, protocol, wire.Request{Messages: []wire.Message{turn.Message}}, wiretest.Home, "input", "[]")
}

func TestEveryCutIsAnError(t *testing.T) {
	for n := range events {
		for _, relayed := range []bool{false, true} {
			s := protocol.NewStream(wire.StreamOptions{Relayed: relayed, Limit: 1 << 20})
			got, err := wiretest.Follow(s, append(slices.Clone(events[:n]), "[DONE]")...)
			if !errors.Is(err, dialect.ErrIncomplete) || got.FinishReason != "" {
				t.Errorf("after %d events: %q, %v", n, got.FinishReason, err)
			}
		}
	}
}

func TestHowAResponseEnds(t *testing.T) {
	text := `"output":[` + message("", "a") + `]`
	for _, tc := range []struct {
		status, fields, finish string
		err                    error
	}{
		{"completed", text, "stop", nil},
		{"completed", `"output":[{"type":"message","content":[{"type":"refusal","refusal":"No"}]}],"usage":{"output_tokens":0}`, "stop", nil},
		{"incomplete", text + `,"incomplete_details":{"reason":"max_output_tokens"}`, "length", nil},
		{"incomplete", `"output":[],"incomplete_details":{"reason":"content_filter"},"usage":{"output_tokens":0}`, "content_filter", nil},
		{"completed", `"output":[],"usage":{"output_tokens":0}`, "", wire.ErrEmptyAnswer},
		{"failed", `"error":{"code":"server_error","message":"dead"}`, "", wiretest.Reported},
		{"failed", text, "", wiretest.Reported},
		{"cancelled", text, "", wiretest.Reported},
	} {
		body := `{"status":"` + tc.status + `",` + tc.fields + `}`
		if got, err := wiretest.Whole(protocol, body); got.FinishReason != tc.finish || !wiretest.Is(err, tc.err) {
			t.Errorf("%s: %q, %v", body, got.FinishReason, err)
		}
		got, err := wiretest.Streamed(protocol, `{"type":"response.`+tc.status+`","response":`+body+`}`)
		if got.FinishReason != tc.finish || !wiretest.Is(err, tc.err) {
			t.Errorf("%s, streamed: %q, %v", body, got.FinishReason, err)
		}
	}
	for details, want := range map[string]string{``: "length", `"incomplete_details":null,`: "stop"} {
		reply, err := protocol.Decode([]byte(`{"status":"completed",`+details+text+`,"usage":{"output_tokens":5}}`), wire.Target{AnswerLimit: 5})
		if err != nil || reply.Choices[0].FinishReason != want {
			t.Errorf("at the limit, with %q: %+v, %v", details, reply, err)
		}
	}
}
