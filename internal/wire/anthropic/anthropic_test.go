package anthropic_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/anthropic"
	"github.com/seawall-go/seawall/internal/wire/chat"
	"github.com/seawall-go/seawall/internal/wire/wiretest"
)

var protocol anthropic.Protocol

// request reads the fields of a chat completion request.
func request(t *testing.T, fields string) *wire.Request {
	t.Helper()
	r, _, err := chat.UnmarshalRequest([]byte("{" + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

const (
	tools     = `"tools":[{"type":"function","function":{"name":"f"}}]`
	toolsSent = `[{"name":"f","input_schema":{"type":"object","properties":{}}}]`
)

func TestFieldsOfARequest(t *testing.T) {
	for _, tc := range []struct{ given, field, want string }{
		{``, "max_tokens", `8192`},
		{`"max_tokens":5.0`, "max_tokens", `5`},
		{`"max_tokens":9,"max_completion_tokens":5`, "max_tokens", `5`},
		{`"thinking":{"type":"enabled","budget_tokens":10000}`, "max_tokens", `18192`},
		{`"temperature":0,"n":1,"presence_penalty":0,"logprobs":false`, "temperature", `0`},
		{`"stop":"a"`, "stop_sequences", `["a"]`},
		{`"top_k":3`, "top_k", `3`},
		{`"user":"u","metadata":{"a":"b"}`, "metadata", `{"user_id":"u"}`},
		{`"store":true`, "store", ``},
		{`"reasoning_effort":"minimal"`, "output_config", `{"effort":"low"}`},
		{`"response_format":{"type":"text"}`, "response_format", ``},
		{
			`"response_format":{"type":"json_schema","json_schema":{"description":"d","schema":{"type":"object"}}},"output_config":{"effort":"max"}`,
			"output_config", `{"effort":"max","format":{"type":"json_schema","schema":{"type":"object"}}}`,
		},
		{tools, "tools", toolsSent},
		{`"tools":[{"type":"function","function":{"name":"f","strict":true,"parameters":{}}},{"type":"web_search_20250305"}]`, "tools", `[{"name":"f","strict":true,"input_schema":{"type":"object"}},{"type":"web_search_20250305"}]`},
		{`"tools":[{"type":"function","function":{"name":"f","parameters":{"properties":{}}}}]`, "tools", toolsSent},
		{`"tools":[{"type":"function","function":{"name":"f","parameters":null}}]`, "tools", toolsSent},
		{
			`"messages":[{"role":"assistant","tool_calls":[{"id":"x","function":{"name":"f","arguments":"{}","parsed_arguments":{}}}]}]`,
			"messages", `[{"role":"assistant","content":[{"type":"tool_use","id":"x","name":"f","input":{}}]}]`,
		},
		{tools, "tool_choice", ``},
		{`"tool_choice":"auto"`, "tool_choice", ``},
		{tools + `,"tool_choice":"required"`, "tool_choice", `{"type":"any"}`},
		{tools + `,"tool_choice":{"type":"any"}`, "tool_choice", `{"type":"any"}`},
		{tools + `,"tool_choice":{"type":"function","function":{"name":"f"}}`, "tool_choice", `{"type":"tool","name":"f"}`},
		{tools + `,"parallel_tool_calls":false`, "tool_choice", `{"type":"auto","disable_parallel_tool_use":true}`},
		{tools + `,"parallel_tool_calls":false,"tool_choice":"none"`, "tool_choice", `{"type":"none"}`},
		{
			`"tools":[{"type":"function","function":{"name":"g"}},{"type":"function","function":{"name":"f"}}],
			"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[{"type":"function","function":{"name":"f"}}]}}`, "tools", toolsSent,
		},
	} {
		t.Run(tc.field, func(t *testing.T) {
			wiretest.WantField(t, protocol, *request(t, tc.given), wiretest.Home, tc.field, tc.want)
		})
	}
}

func TestTurnsOfARequest(t *testing.T) {
	r := request(t, `"messages":[
		{"role":"system","content":"s"},
		{"role":"user","content":[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"data:image/png;base64,cG5n"}},
			{"type":"image_url","image_url":{"url":"https://a.test/b"}},{"type":"file","file":{"file_data":"data:application/pdf;base64,cGRm"}}]},
		{"role":"assistant","content":" "},
		{"role":"user","content":"b"},
		{"role":"assistant","content":"c","reasoning_content":"Hm","tool_calls":[
			{"id":"x","function":{"name":"f","arguments":"{\"a\":1}"}},{"id":"y","function":{"name":"f","arguments":"{\"a"}}]},
		{"role":"tool","tool_call_id":"x","content":""},
		{"role":"user","content":"d"},
		{"role":"developer","content":"t"},
		{"role":"tool","tool_call_id":"y","content":[{"type":"text","text":"e"}]}]`)
	wiretest.WantField(t, protocol, *r, wiretest.Home, "system", `[{"type":"text","text":"s"},{"type":"text","text":"t"}]`)
	wiretest.WantField(t, protocol, *r, wiretest.Home, "messages", `[
		{"role":"user","content":[{"type":"text","text":"a"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"cG5n"}},
			{"type":"image","source":{"type":"url","url":"https://a.test/b"}},
			{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"cGRm"}},{"type":"text","text":"b"}]},
		{"role":"assistant","content":[{"type":"text","text":"c"},{"type":"tool_use","id":"x","name":"f","input":{"a":1}},
			{"type":"tool_use","id":"y","name":"f","input":{"input":"{\"a"}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"x","content":""},
			{"type":"tool_result","tool_use_id":"y","content":[{"type":"text","text":"e"}]},{"type":"text","text":"d"}]}]`)
}

func TestWhatCannotBeExpressedIsNamed(t *testing.T) {
	for given, want := range map[string]string{
		`"n":2`: "express N;", `"n":2.0`: "express N;", `"seed":0`: "Seed", `"frequency_penalty":1`: "FrequencyPenalty", `"logprobs":true`: "logprobs",
		`"verbosity":"low"`:                                               "verbosity",
		`"response_format":{"type":"json_object"}`:                        "ResponseFormat",
		`"tools":[{"type":"custom","custom":{"name":"sql"}}]`:             "sql",
		`"messages":[{"role":"function"}]`:                                "Role",
		`"messages":[{"role":"user","content":[{"type":"input_audio"}]}]`: "input_audio",
	} {
		_, err := protocol.Encode(request(t, given), wiretest.Home)
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", given, err)
		}
	}
}

func TestPromptCacheMarks(t *testing.T) {
	const mark = `"cache_control":{"type":"ephemeral"}`
	to := wiretest.Home
	to.PromptCache = true
	fields := tools + `,"messages":[{"role":"system","content":"s"},{"role":"user","content":"a"},{"role":"user","content":"b"}]`
	r := *request(t, fields)
	wiretest.WantField(t, protocol, r, to, "tools", strings.TrimSuffix(toolsSent, "}]")+","+mark+"}]")
	wiretest.WantField(t, protocol, r, to, "system", `[{"type":"text","text":"s",`+mark+`}]`)
	wiretest.WantField(t, protocol, r, to, "messages", `[{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b",`+mark+`}]}]`)
	// The caller's own marks are the only ones.
	wiretest.WantField(t, protocol, *request(t, fields+","+mark), to, "tools", toolsSent)
}

func TestSchemaSubset(t *testing.T) {
	to := wiretest.Home
	to.Quirks = wire.KnownQuirks("api.anthropic.com")
	r := wire.Request{Format: &wire.Format{Schema: wire.NewSchema(`{"type":"object","properties":{
		"minimum":{"type":"integer","minimum":1,"description":"Age"},
		"pets":{"type":"array","minItems":1,"items":{"oneOf":[{"type":["object","null"]},{"const":{"maximum":1}}]}}}}`)}}
	wiretest.WantField(t, protocol, r, to, "output_config", `{"format":{"type":"json_schema","schema":{"type":"object","additionalProperties":false,"properties":{
		"minimum":{"type":"integer","description":"Age (minimum: 1)"},
		"pets":{"type":"array","minItems":1,"items":{"anyOf":[{"type":["object","null"],"additionalProperties":false},{"const":{"maximum":1}}]}}}}}}`)
}

const blocks = `[{"type":"thinking","thinking":"Hm hm","signature":"c2ln"},{"type":"redacted_thinking","data":"ZA"},
	{"type":"text","text":"海 "},{"type":"server_tool_use","id":"s","name":"web_search","input":{"query":"q"}},
	{"type":"text","text":"cited","citations":[{"url":"u"},{"url":"v"}]},
	{"type":"tool_use","id":"a","name":"f","input":{"x":1}},{"type":"tool_use","id":"b","name":"g","input":{}}]`

func start(index int, block string) string {
	return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, index, block)
}

func delta(index int, kind, fields string) string {
	return fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"%s_delta",%s}}`, index, kind, fields)
}

func ending(reason string, tokens int) []string {
	return []string{fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":%q},"usage":{"output_tokens":%d}}`, reason, tokens), `{"type":"message_stop"}`}
}

const opening = `{"type":"message_start","message":{"id":"i","model":"m","content":[],
	"usage":{"input_tokens":1,"cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":1}}}`

var events = append([]string{
	opening, `{"type":"ping"}`, `{"type":"novelty","delta":"x","index":[]}`,
	start(0, `{"type":"thinking","thinking":"","signature":""}`),
	delta(0, "thinking", `"thinking":"Hm"`), delta(0, "thinking", `"thinking":" hm"`), delta(0, "signature", `"signature":"c2ln"`),
	start(1, `{"type":"redacted_thinking","data":"ZA"}`),
	start(2, `{"type":"text","text":"海"}`), delta(2, "text", `"text":" "`),
	start(3, `{"type":"server_tool_use","id":"s","name":"web_search","input":{}}`), delta(3, "input_json", `"partial_json":"{\"query\":\"q\"}"`),
	start(4, `{"type":"text","text":"","citations":[]}`),
	delta(4, "citations", `"citation":{"url":"u"}`), delta(4, "citations", `"citation":{"url":"v"}`), delta(4, "text", `"text":"cited"`),
	start(5, `{"type":"tool_use","id":"a","name":"f","input":{}}`), delta(5, "input_json", `"partial_json":"{\"x\""`),
	start(6, `{"type":"tool_use","id":"b","name":"g","input":{}}`), delta(6, "input_json", `"partial_json":""`), delta(5, "input_json", `"partial_json":":1}"`),
}, ending("tool_use", 9)...)

func TestATurnIsReadAndSentBack(t *testing.T) {
	whole, wholeErr := wiretest.Whole(protocol, `{"content":`+blocks+`,"stop_reason":"tool_use",
		"usage":{"input_tokens":1,"cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":9}}`)
	streamed, err := wiretest.Streamed(protocol, events...)
	if err := errors.Join(wholeErr, err); err != nil {
		t.Fatal(err)
	}
	const calls = `{"type":"tool_use","id":"a","name":"f","input":{"x":1}},{"type":"tool_use","id":"b","name":"g","input":{}}`
	for _, got := range []wiretest.Turn{whole, streamed} {
		if got.Content != "海 cited" || got.Reasoning != "Hm hm" || got.FinishReason != "tool_calls" ||
			!reflect.DeepEqual(got.ToolCalls, []wire.ToolCall{{ID: "a", Name: "f", Arguments: `{"x":1}`}, {ID: "b", Name: "g", Arguments: "{}"}}) ||
			got.Usage != (wire.Usage{PromptTokens: 321, CompletionTokens: 9, TotalTokens: 330, CachedTokens: 20, CacheWriteTokens: 300}) {
			t.Errorf("%+v", got)
		}
		r := wire.Request{Messages: []wire.Message{got.Message}}
		wiretest.WantField(t, protocol, r, wiretest.Home, "messages", `[{"role":"assistant","content":`+blocks+`}]`)
		home := wiretest.Home.Origin
		for _, to := range []wire.Target{wiretest.Away, {Origin: home, Model: "other"}, {Origin: home, Model: "m", Quirks: wire.NoPrivate}} {
			wiretest.WantField(t, protocol, r, to, "messages", `[{"role":"assistant","content":[{"type":"text","text":"海 cited"},`+calls+`]}]`)
		}

		r.Messages[0].Content = "edited"
		r.Messages[0].ToolCalls = got.ToolCalls[1:]
		body, _ := protocol.Encode(&r, wiretest.Home)
		if text := string(body); !strings.Contains(text, "edited") || !strings.Contains(text, "c2ln") || strings.Contains(text, `"cited"`) || strings.Count(text, `"tool_use"`) != 1 {
			t.Errorf("an edited turn: %s", body)
		}
	}
	if !slices.Contains(streamed.Raw, delta(4, "citations", `"citation":{"url":"u"}`)) {
		t.Errorf("the citation cannot be reached: %q", streamed.Raw)
	}
}

func TestEveryCutIsAnError(t *testing.T) {
	for n := range events {
		for _, relayed := range []bool{false, true} {
			s := protocol.NewStream(wire.StreamOptions{Relayed: relayed, Limit: 1 << 20})
			got, err := wiretest.Follow(s, append(events[:n:n], "[DONE]")...)
			if !errors.Is(err, dialect.ErrIncomplete) || got.FinishReason != "" {
				t.Errorf("after %d events: %q, %v", n, got.FinishReason, err)
			}
		}
	}
}

func TestHowAStreamEnds(t *testing.T) {
	text := []string{opening, start(0, `{"type":"text","text":""}`), delta(0, "text", `"text":"a"`)}
	for name, tc := range map[string]struct {
		events []string
		finish string
		err    error
	}{
		"end_turn":         {slices.Concat(text, ending("end_turn", 1)), "stop", nil},
		"stop_sequence":    {slices.Concat(text, ending("stop_sequence", 1)), "stop", nil},
		"max_tokens":       {slices.Concat(text, ending("max_tokens", 1)), "length", nil},
		"context":          {slices.Concat(text, ending("model_context_window_exceeded", 1)), "length", nil},
		"refusal":          {ending("refusal", 0), "content_filter", nil},
		"pause_turn":       {slices.Concat(text, ending("pause_turn", 1)), "pause_turn", nil},
		"empty":            {ending("end_turn", 0), "", wire.ErrEmptyAnswer},
		"closed by relay":  {slices.Concat(text, []string{`{"type":"message_stop"}`}), "", dialect.ErrIncomplete},
		"begun again":      {slices.Concat(text, text, ending("end_turn", 1)), "", dialect.ErrIncomplete},
		"error":            {slices.Concat(text, []string{`{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`}), "", wiretest.Reported},
		"stray arguments":  {[]string{delta(3, "input_json", `"partial_json":"{"`)}, "", dialect.ErrGarbled},
		"text is a number": {[]string{delta(0, "text", `"text":5`)}, "", dialect.ErrGarbled},
	} {
		if got, err := wiretest.Streamed(protocol, tc.events...); got.FinishReason != tc.finish || !wiretest.Is(err, tc.err) {
			t.Errorf("%s: %q, %v", name, got.FinishReason, err)
		}
	}
}
