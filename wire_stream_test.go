package seawall_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall"
)

const (
	wireAnswer = `{"id":"c1","model":"m","choices":[{"message":{"role":"assistant","content":"Hello"},"finish_reason":"stop"}]}`
	helloEvent = `{"choices":[{"delta":{"content":"Hello"}}]}`
	stopEvent  = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	doneEvent  = "[DONE]"
)

var eventStream = map[string]string{"Content-Type": "text/event-stream"}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func deltaEvent(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }

func finishEvent(reason string) string {
	return fmt.Sprintf(`{"choices":[{"finish_reason":%q}]}`, reason)
}

// toolEvent is a fragment of a tool call. head has the fields before "function".
func toolEvent(head, name, arguments string) string {
	return deltaEvent(fmt.Sprintf(`"tool_calls":[{%s"function":{"name":%q,"arguments":%q}}]`, head, name, arguments))
}

func calling(namesAndArguments ...string) (w wireWant) {
	for pair := range slices.Chunk(namesAndArguments, 2) {
		w.ToolCalls = append(w.ToolCalls, seawall.ToolCall{Name: pair[0], Arguments: pair[1]})
	}
	return w
}

var streamDialects = map[string]struct {
	body string
	want wireWant
}{
	"Azure's empty parts": {
		events(`{"id":"","choices":[],"prompt_filter_results":[{}]}`, helloEvent, `{"choices":[{"content_filter_results":{}}]}`, stopEvent, doneEvent),
		wireWant{Text: "Hello", FinishReason: "stop"},
	},
	"usage after the finish": {events(helloEvent, stopEvent, `{"choices":[],"usage":{"total_tokens":12}}`, doneEvent), wireWant{Text: "Hello", TotalTokens: 12}},
	"usage in the choice":    {events(helloEvent, `{"choices":[{"finish_reason":"stop","usage":{"prompt_tokens":9,"completion_tokens":3}}]}`), wireWant{Text: "Hello", TotalTokens: 12}},
	"usage on every chunk": {
		events(`{"choices":[{"delta":{"content":"Hello"}}],"usage":{"total_tokens":10}}`, `{"choices":[{"finish_reason":"stop"}],"usage":{"total_tokens":12.0}}`),
		wireWant{Text: "Hello", TotalTokens: 12},
	},
	"the same start in every event": {
		events(`{"id":"a",`+helloEvent[1:], `{"id":"a",`+helloEvent[1:], `{"id":"b",`+helloEvent[1:], `{"id":"b",`+stopEvent[1:]),
		wireWant{Text: "HelloHelloHello", FinishReason: "stop"},
	},
	"an error after the same start": {
		events(`{"id":"a",`+helloEvent[1:], `{"id":"a",`+helloEvent[1:], `{"id":"a","choices":[],"error":{"message":"failed"}}`),
		wireWant{Text: "HelloHello", Error: "server"},
	},
	"choices inside another field": {
		events(`{"x":{"choices":[]},`+helloEvent[1:], `{"x":{"choices":[]},`+helloEvent[1:], `{"y\"choices":[{"delta":{"content":"!"}}]}`,
			`{"y\"choices":[{"delta":{"content":"!"}}]}`, stopEvent),
		wireWant{Text: "HelloHello"},
	},
	"blank error in every chunk": {
		events(`{"error":{"message":"","code":null},"base_resp":{"status_code":0},"choices":[{"delta":{"content":"Hello"}}]}`, stopEvent), wireWant{Text: "Hello"},
	},
	"repeated names":        {events(`{"id":"a","id":"b","choices":[{"delta":{"content":"Hello"}}]}`, stopEvent), wireWant{Text: "Hello"}},
	"text cut at a byte":    {events(deltaEvent(`"content":"海`+"\xe5\""), stopEvent), wireWant{Text: "海\ufffd"}},
	"no blank lines":        {strings.ReplaceAll(events(helloEvent, helloEvent, stopEvent, doneEvent), "\n\n", "\n"), wireWant{Text: "HelloHello"}},
	"pings":                 {"event: ping\ndata: 12:00\n\n" + events(`{"type":"ping"}`, helloEvent, stopEvent), wireWant{Text: "Hello"}},
	"a line of two MiB":     {events(deltaEvent(`"content":"Hello","padding":"`+strings.Repeat("x", 2<<20)+`"`), stopEvent), wireWant{Text: "Hello"}},
	"one whole message":     {events(wireAnswer, doneEvent), wireWant{Text: "Hello", FinishReason: "stop"}},
	"message, then finish":  {events(`{"choices":[{"message":{"content":"Hello"}}]}`, stopEvent), wireWant{Text: "Hello"}},
	"message says it again": {events(helloEvent, wireAnswer), wireWant{Text: "Hello", FinishReason: "stop"}},
	"messages for deltas":   {events(`{"choices":[{"message":{"content":"He"}}]}`, wireAnswer), wireWant{Text: "He", Error: "protocol"}},
	"the only choice is 1":  {events(`{"choices":[{"index":1,"delta":{"content":"Hello"},"finish_reason":"stop"}],"usage":{"total_tokens":2}}`), wireWant{Text: "Hello"}},
	"an empty answer":       {events(stopEvent, doneEvent), wireWant{FinishReason: "stop"}},
	"filtered midway":       {events(helloEvent, finishEvent("content_filter"), doneEvent), wireWant{Text: "Hello", FinishReason: "content_filter"}},
	"whole JSON, no finish": {events(deltaEvent(`"content":"{\"a\":\"{\\\"\"}"`), doneEvent), wireWant{Text: `{"a":"{\""}`}},

	"only keep-alives":         {": keep-alive\n\n: keep-alive\n\n", wireWant{Error: "interrupted", Requests: 3}},
	"only DONE":                {events(deltaEvent(`"role":"assistant"`), doneEvent), wireWant{Error: "interrupted", Requests: 3}},
	"DONE inside reasoning":    {events(deltaEvent(`"reasoning":"Hm"`), doneEvent), wireWant{Reasoning: "Hm", Error: "interrupted"}},
	"DONE inside JSON":         {events(deltaEvent(`"content":" {\"a\":\"}"`), doneEvent), wireWant{Text: ` {"a":"}`, Error: "interrupted"}},
	"DONE after a tool's name": {events(toolEvent(`"id":"a",`, "clock", ""), doneEvent), wireWant{Error: "interrupted"}},
	"null spelled out":         {events(helloEvent, finishEvent("null")), wireWant{Text: "Hello", Error: "interrupted"}},
	"garbled midway":           {events(helloEvent, `{"choices":[{"del`, helloEvent, stopEvent), wireWant{Text: "Hello", Error: "protocol"}},
	"garbled first":            {events(`oops`, helloEvent, stopEvent), wireWant{Error: "protocol", Requests: 3}},
	"wrong type":               {events(helloEvent, deltaEvent(`"content":5`), stopEvent), wireWant{Text: "Hello", Error: "protocol"}},
	"absurd choice":            {events(`{"choices":[{"index":2000000000,"delta":{"content":"x"}}]}`), wireWant{Error: "protocol"}},

	"vLLM error":       {events(helloEvent, `{"error":{"object":"error","message":"dead","code":500}}`, doneEvent), wireWant{Text: "Hello", Error: "server", ErrorContains: "dead"}},
	"Groq error":       {events(helloEvent, `{"choices":[],"x_groq":{"error":"over capacity"}}`, doneEvent), wireWant{Text: "Hello", Error: "server", ErrorContains: "over capacity"}},
	"labelled error":   {events(helloEvent) + "event: error\ndata: upstream gone\n\n" + events(doneEvent), wireWant{Text: "Hello", Error: "server", ErrorContains: "upstream gone"}},
	"flat error":       {events(helloEvent, `{"code":"DataInspectionFailed","message":"no"}`, doneEvent), wireWant{Text: "Hello", Error: "content_filter"}},
	"flat msg":         {events(helloEvent, `{"code":500,"msg":"dead"}`, doneEvent), wireWant{Text: "Hello", Error: "server"}},
	"flat, typed":      {events(helloEvent, `{"type":"error","message":"dead"}`, doneEvent), wireWant{Text: "Hello", Error: "server"}},
	"bare error":       {events(helloEvent) + "[{\n  \"error\": {\n    \"code\": 429,\n    \"message\": \"slow down\"\n  }\n}\n]", wireWant{Text: "Hello", Error: "rate_limit"}},
	"MiniMax error":    {events(helloEvent, baseResp(1027, "sensitive")), wireWant{Text: "Hello", Error: "content_filter"}},
	"network_error":    {events(finishEvent("network_error"), doneEvent), wireWant{Error: "server", Requests: 3}},
	"abort":            {events(helloEvent, finishEvent("abort"), doneEvent), wireWant{Text: "Hello", Error: "server"}},
	"error after stop": {events(helloEvent, stopEvent, `{"error":"dead"}`), wireWant{Text: "Hello", Error: "server"}},

	"tool index -1":      {events(toolEvent(`"index":-1,"id":"a",`, "f", `{"x"`), toolEvent(`"index":-1,`, "", `:1}`), stopEvent), calling("f", `{"x":1}`)},
	"tool index drifts":  {events(toolEvent(`"index":0,"id":"a",`, "f", `{"x"`), toolEvent(`"index":1,`, "", `:1}`), stopEvent), calling("f", `{"x":1}`)},
	"tool name in parts": {events(toolEvent(`"index":0,"id":"a",`, "get_", ""), toolEvent(`"index":0,`, "time", "{}"), stopEvent), calling("get_time", "{}")},
	"tool name repeated": {events(toolEvent(`"index":0,"id":"a",`, "f", `{"x":`), toolEvent(`"index":0,`, "f", `{}`), toolEvent(`"index":0,`, "f", `}`), stopEvent), calling("f", `{"x":{}}`)},
	"tools without ids":  {events(toolEvent("", "f", `{"x":1}`), toolEvent("", "f", `{"x":2}`), toolEvent("", "g", ""), stopEvent), calling("f", `{"x":1}`, "f", `{"x":2}`, "g", "{}")},
	"a new id each time": {events(toolEvent(`"index":0,"id":"a",`, "f", `{"x"`), toolEvent(`"index":0,"id":"b",`, "", `:1}`), stopEvent), calling("f", `{"x":1}`)},
	"one id for two":     {events(toolEvent(`"index":0,"id":"a",`, "f", "{}"), toolEvent(`"index":1,"id":"a",`, "g", "{}"), stopEvent), calling("f", "{}", "g", "{}")},
	"object arguments":   {events(deltaEvent(`"tool_calls":[{"id":"a","function":{"name":"f","arguments":{"x":1}}}]`), stopEvent), calling("f", `{"x":1}`)},
	"tool, no finish":    {events(toolEvent(`"id":"a",`, "f", `{"x":"}"}`), doneEvent), calling("f", `{"x":"}"}`)},
	"tool out of tokens": {events(toolEvent(`"id":"a",`, "f", ""), finishEvent("length"), doneEvent), calling("f", "")},
	"endless tools":      {events(deltaEvent(`"tool_calls":[` + strings.Repeat(`{"function":{"name":"f","arguments":"{}"}},`, 1100) + `{}]`)), wireWant{Error: "protocol"}},
}

func TestStreamDialects(t *testing.T) {
	for name, tc := range streamDialects {
		t.Run(name, wireCase{Call: "stream", Responses: []wireReply{{Headers: eventStream, Body: tc.body}}, Want: tc.want}.run)
	}
	t.Run("mislabelled", wireCase{
		Call: "stream", Want: wireWant{Text: "Hello"},
		Responses: []wireReply{{Headers: map[string]string{"Content-Type": "application/json"}, Body: "\ufeff\n" + events(helloEvent, stopEvent)}},
	}.run)
	t.Run("dropped after the finish", wireCase{
		Call: "stream", Responses: []wireReply{{Body: events(helloEvent, stopEvent), End: "abort"}}, Want: wireWant{Text: "Hello"},
	}.run)
}

func TestPlainDialects(t *testing.T) {
	for name, tc := range map[string]struct {
		choice string
		want   wireWant
	}{
		"thinking parts":   {`"message":{"content":[{"type":"thinking","thinking":[{"text":"Hm"}]},{"type":"text","text":"Hello"}]}`, wireWant{Text: "Hello", Reasoning: "Hm"}},
		"both reasonings":  {`"message":{"content":"Hello","reasoning":"Hm","reasoning_content":"Hm"}`, wireWant{Text: "Hello", Reasoning: "Hm"}},
		"empty arguments":  {`"message":{"tool_calls":[{"function":{"name":"f","arguments":""}}]}`, calling("f", "{}")},
		"cut arguments":    {`"message":{"tool_calls":[{"function":{"name":"f","arguments":"{\"x"}}]}`, wireWant{Error: "interrupted", Requests: 3}},
		"filtered to none": {`"finish_reason":"content_filter"`, wireWant{FinishReason: "content_filter"}},
		"no message":       {`"finish_reason":"stop"`, wireWant{Error: "protocol"}},
	} {
		body := `{"error":{"message":"","type":"","code":null},"choices":[{` + tc.choice + `}]}`
		t.Run(name, wireCase{Call: "chat", Responses: []wireReply{{Body: body}}, Want: tc.want}.run)
	}
}

func TestUsageDetails(t *testing.T) {
	want := seawall.Usage{PromptTokens: 9, CompletionTokens: 3, TotalTokens: 12, CachedTokens: 4, ReasoningTokens: 2}
	for _, cached := range []string{`"prompt_tokens_details":{"cached_tokens":4}`, `"prompt_cache_hit_tokens":4`, `"cached_tokens":4`} {
		body := `{"usage":{"prompt_tokens":9,"completion_tokens":3,"completion_tokens_details":{"reasoning_tokens":2},` + cached + "}," + wireAnswer[1:]
		resp, err := playing(wireReply{Body: body}).client(t).Chat(t.Context(), ask("hi"))
		if err != nil || resp.Usage != want || string(resp.Raw) != body || resp.ID != "c1" || resp.Model != "m" {
			t.Errorf("%s: %+v, %v", cached, resp, err)
		}
	}
}

func TestSeveralChoices(t *testing.T) {
	piece := func(i int, text, finish string) string {
		return fmt.Sprintf(`{"choices":[{"index":%d,"delta":{"content":%q},"finish_reason":%q}]}`, i, text, finish)
	}
	req := ask("hi")
	req.N = 2
	p := playing(wireReply{Body: events(piece(1, "b", ""), piece(0, "a", "stop"), piece(1, "c", "length"))})
	resp, err := collect(t.Context(), p.client(t), req)
	if err != nil || len(resp.Choices) != 2 || resp.Text() != "a" || resp.Choices[1].Message.Content != "bc" || resp.Choices[1].FinishReason != "length" {
		t.Errorf("%+v, %v", resp, err)
	}
	for _, cut := range []string{events(piece(0, "a", "stop")), events(piece(1, "b", "stop")), events(piece(1, "b", ""), piece(0, "a", "stop"))} {
		_, err := collect(t.Context(), playing(wireReply{Body: cut}).client(t), req)
		wantKind(t, err, seawall.ErrInterrupted)
	}
}

func TestMaxReplyBytes(t *testing.T) {
	const limit = 1000
	long := strings.Repeat("x", limit)
	option := seawall.WithMaxReplyBytes(limit)
	for name, tc := range map[string]struct {
		body   string
		stream bool
	}{
		"reply":              {wireAnswer + strings.Repeat(" ", limit+1-len(wireAnswer)), false},
		"event":              {events(deltaEvent(`"content":"` + long + `"`)), true},
		"event of many line": {strings.Repeat("data: x\n", limit), true},
		"comment":            {":" + long + long, true},
		"reply to a stream":  {`{"pad":"` + long + `"}`, true},
		"remembered details": {strings.Repeat(events(deltaEvent(`"reasoning_details":[{"data":"x"}]`)), 100), true},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := wireChat(t.Context(), playing(wireReply{Body: tc.body}).client(t, option), tc.stream, ask("hi"))
			if e := wantKind(t, err, seawall.ErrProtocol); e.Attempts != 1 {
				t.Error(err)
			}
			wantText(t, err, "WithMaxReplyBytes")
		})
	}

	p := playing(
		wireReply{Body: wireAnswer + strings.Repeat(" ", limit-len(wireAnswer))},
		wireReply{Body: strings.Repeat(events(helloEvent, toolEvent("", "f", "  ")), limit) + events(stopEvent)},
	)
	c := p.client(t, option)
	if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
		t.Errorf("a reply at the limit: %v", err)
	}
	if resp, err := collect(t.Context(), c, ask("hi")); err != nil || len(resp.Text()) != 5*limit {
		t.Errorf("a long stream of small events: %v", err)
	}
}
