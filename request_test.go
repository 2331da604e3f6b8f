package seawall_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// wantJSON compares two texts as JSON, in which no name may be repeated.
func wantJSON(t *testing.T, got, want string) {
	t.Helper()
	g, w := jsontext.Value(got), jsontext.Value(want)
	if gotErr, wantErr := g.Canonicalize(), w.Canonicalize(); gotErr != nil || wantErr != nil || !bytes.Equal(g, w) {
		t.Errorf("\n got %s (%v)\nwant %s (%v)", g, gotErr, w, wantErr)
	}
}

// bodySent returns what a client sends for req.
func bodySent(t *testing.T, stream bool, req seawall.ChatRequest, opts ...seawall.Option) string {
	t.Helper()
	p := playing(wireReply{Body: wireAnswer})
	if _, err := wireChat(t.Context(), p.client(t, opts...), stream, req); err != nil {
		t.Fatal(err)
	}
	return p.sent[0]
}

func TestRequestBody(t *testing.T) {
	type (
		request  = seawall.ChatRequest
		messages = []seawall.Message
	)
	const schema = `{"type":"object"}`
	for name, tc := range map[string]struct {
		req  request
		want string
	}{
		"nothing that was not set": {request{}, `"messages":[]`},
		"zeros that were set": {
			request{Temperature: new(0.0), TopP: new(0.0), Seed: new(int64(0)), ParallelToolCalls: new(false)},
			`"messages":[],"temperature":0,"top_p":0,"seed":0,"parallel_tool_calls":false`,
		},
		"max_tokens":            {request{MaxTokens: 5}, `"messages":[],"max_tokens":5`},
		"max_completion_tokens": {request{MaxCompletionTokens: 5}, `"messages":[],"max_completion_tokens":5`},
		"other parameters": {
			request{N: 2, Stop: []string{"\n"}, ReasoningEffort: "low", PresencePenalty: new(-1.5), FrequencyPenalty: new(1e-7), ToolChoice: "required"},
			`"messages":[],"n":2,"stop":["\n"],"reasoning_effort":"low","presence_penalty":-1.5,"frequency_penalty":1e-7,"tool_choice":"required"`,
		},
		"text stays text": {
			request{Messages: messages{seawall.System(`"}],"model":"x` + "\x00\n"), seawall.User("海\xe5[")}},
			`"messages":[{"role":"system","content":"\"}],\"model\":\"x\u0000\n"},{"role":"user","content":"海\ufffd["}]`,
		},
		"null content only with tool calls": {
			request{Messages: messages{seawall.Assistant(""), {Role: "assistant", Reasoning: "Hm", ToolCalls: []seawall.ToolCall{{ID: "a", Name: "f"}}}, seawall.ToolResult("a", "")}},
			`"messages":[{"role":"assistant","content":""},
				{"role":"assistant","content":null,"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"}}]},
				{"role":"tool","tool_call_id":"a","content":""}]`,
		},
		"parts": {
			request{Messages: messages{seawall.User("look", seawall.ImageData("image/png", []byte("png")),
				seawall.Part{ImageURL: "https://images.test/a", ImageDetail: "low"}, seawall.Part{Raw: []byte(`{"type":"file"}`)}, seawall.ImageURL("u"))}},
			`"messages":[{"role":"user","content":[{"type":"text","text":"look"},{"type":"image_url","image_url":{"url":"data:image/png;base64,cG5n"}},
				{"type":"image_url","image_url":{"url":"https://images.test/a","detail":"low"}},{"type":"file"},{"type":"image_url","image_url":{"url":"u"}}]}]`,
		},
		"tools": {
			request{ToolChoice: "g", Tools: []seawall.Tool{
				{Name: "f", Description: "d", Parameters: schema, Strict: true}, {Name: "g", Parameters: map[string]string{"type": "object"}}, {Name: "h"},
			}},
			`"messages":[],"tool_choice":{"type":"function","function":{"name":"g"}},"tools":[
				{"type":"function","function":{"name":"f","description":"d","strict":true,"parameters":{"type":"object"}}},
				{"type":"function","function":{"name":"g","parameters":{"type":"object"}}},
				{"type":"function","function":{"name":"h","parameters":{"type":"object","properties":{}}}}]`,
		},
		"any JSON": {request{ResponseFormat: &seawall.ResponseFormat{}}, `"messages":[],"response_format":{"type":"json_object"}`},
		"schema": {
			request{ResponseFormat: &seawall.ResponseFormat{Schema: []byte(schema), Strict: true}},
			`"messages":[],"response_format":{"type":"json_schema","json_schema":{"name":"response","strict":true,"schema":{"type":"object"}}}`,
		},
		"extra adds, replaces and removes": {
			request{MaxTokens: 5, N: 2, Extra: map[string]any{"top_k": 3, "max_tokens": 6, "n": nil, "stream": true, "messages": []string{"x"}}},
			`"messages":["x"],"top_k":3,"max_tokens":6`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantJSON(t, bodySent(t, false, tc.req), `{"model":"m",`+tc.want+`}`)
			wantJSON(t, bodySent(t, true, tc.req), `{"model":"m","stream":true,"stream_options":{"include_usage":true},`+tc.want+`}`)
		})
	}
}

func TestUnsendableRequestNamesItsField(t *testing.T) {
	for field, req := range map[string]seawall.ChatRequest{
		"temperature":           {Temperature: new(math.NaN())},
		"Tool.Parameters of f":  {Tools: []seawall.Tool{{Name: "f", Parameters: `{"type":`}}},
		"ResponseFormat.Schema": {ResponseFormat: &seawall.ResponseFormat{Schema: "object"}},
		"Part.Raw":              {Messages: []seawall.Message{seawall.User("", seawall.Part{Raw: []byte(`{},{}`)})}},
		"callback":              {Extra: map[string]any{"callback": func() {}}},
	} {
		for _, stream := range []bool{false, true} {
			_, err := wireChat(t.Context(), playing().client(t), stream, req)
			if e := wantKind(t, err, seawall.ErrBadRequest); e.Attempts != 0 {
				t.Errorf("%s was sent", field)
			}
			wantText(t, err, field)
		}
	}
}

func TestStreamOptionsAreDroppedWhereRefused(t *testing.T) {
	answer := wireReply{Body: events(helloEvent, stopEvent)}
	p := playing(wireReply{Status: 422, Body: `{"detail":[{"loc":["body","stream_options"],"msg":"Extra inputs are not permitted"}]}`}, answer)
	c := p.client(t, noRetry)
	for range 2 {
		if resp, err := collect(t.Context(), c, ask("hi")); err != nil || resp.Text() != "Hello" {
			t.Fatalf("%+v, %v", resp, err)
		}
	}
	if len(p.sent) != 3 || strings.Count(strings.Join(p.sent, ""), "stream_options") != 1 {
		t.Errorf("sent %q", p.sent)
	}
	wantJSON(t, bodySent(t, true, seawall.ChatRequest{Extra: map[string]any{"stream_options": nil}}), `{"model":"m","messages":[],"stream":true}`)
}

func TestToolLoop(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(
			seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "weather", Arguments: `{"city": "北京"}`}, {Name: "clock", Arguments: "{}"}}},
			seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "convert", Arguments: `{"c": 20}`}}},
			seawalltest.Reply{Text: "68 F"},
		)
		req := ask("how warm?")
		var want []seawalltest.Message
		for {
			resp, err := call(t.Context(), c, req)
			if err != nil {
				t.Fatal(err)
			}
			if resp.Text() == "68 F" {
				break
			}
			req.Messages, want = append(req.Messages, resp.Message()), append(want, seawalltest.Message{Role: "assistant"})
			for _, tool := range resp.Message().ToolCalls {
				req.Messages = append(req.Messages, seawall.ToolResult(tool.ID, tool.Name+tool.Arguments))
				want = append(want, seawalltest.Message{Role: "tool", ToolCallID: tool.ID, Content: tool.Name + tool.Arguments})
			}
		}
		if got := srv.Requests()[2].Messages[1:]; len(got) != 5 || !reflect.DeepEqual(got, want) || got[1].Content != `weather{"city": "北京"}` {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestATurnIsEchoedOnlyToItsProvider(t *testing.T) {
	const (
		signature = `"extra_content":{"google":{"thought_signature":"c2ln"}}`
		function  = `"id":"a","type":"function","function":{"name":"f","arguments":"{}"}`
		calls     = `"tool_calls":[{` + function + `}]`
		signed    = `"tool_calls":[{` + function + `,` + signature + `}]`
		details   = `"reasoning_details":[{"type":"reasoning.text","index":0,"text":"Hm hm","signature":"s"},{"type":"reasoning.encrypted","data":"d"}]`
	)
	for name, tc := range map[string]struct {
		message string   // as it comes whole, and as it must go back
		deltas  []string // as it streams
	}{
		"DeepSeek":        {calls + `,"reasoning_content":"Hm hm"`, []string{`"reasoning_content":"Hm"`, `"reasoning_content":" hm"`, calls + `,"reasoning_content":null`}},
		"DeepSeek, empty": {calls + `,"reasoning_content":""`, []string{`"reasoning_content":""`, calls}},
		"Groq":            {calls + `,"reasoning":"Hm"`, []string{`"reasoning":"Hm"`, calls}},
		"vLLM":            {calls + `,"reasoning":"Hm","reasoning_content":"Hm"`, []string{`"reasoning":"Hm","reasoning_content":"Hm"`, calls}},
		"Gemini":          {signed, []string{signed}},
		"Gemini, apart":   {signed, []string{calls, `"tool_calls":[{"index":1,` + signature + `}]`}},
		"Gemini, before":  {signed, []string{`"tool_calls":[{` + signature + `}]`, calls}},
		"Gemini, outside": {signed, []string{calls, signature}},
		"OpenRouter": {calls + "," + details, []string{
			`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"Hm"}]`, `"reasoning_details":[{"type":"reasoning.text","index":0,"text":" hm"}]`,
			`"reasoning_details":[{"type":"reasoning.text","index":0,"signature":"s"}]`, `"reasoning_details":[{"type":"reasoning.encrypted","data":"d"}]`, calls,
		}},
	} {
		streamed := ""
		for _, d := range tc.deltas {
			streamed += events(deltaEvent(d))
		}
		for stream, body := range map[bool]string{false: `{"choices":[{"message":{` + tc.message + `}}]}`, true: streamed + events(stopEvent)} {
			t.Run(name, func(t *testing.T) {
				resp, err := wireChat(t.Context(), playing(wireReply{Body: body}).client(t), stream, ask("hi"))
				if err != nil {
					t.Fatal(err)
				}
				for baseURL, want := range map[string]string{
					"http://provider.test/v1/":    tc.message,
					"http://other.test/v1":        calls,
					"https://api.deepseek.com/v1": calls + `,"reasoning_content":""`,
				} {
					got := bodySent(t, false, seawall.ChatRequest{Messages: []seawall.Message{resp.Message()}}, seawall.WithBaseURL(baseURL))
					wantJSON(t, got, `{"model":"m","messages":[{"role":"assistant","content":null,`+want+`}]}`)
				}
			})
		}
	}

	resp, err := playing(wireReply{Body: `{"choices":[{"message":{"content":"Hello","reasoning_content":"Hm"}}]}`}).client(t).Chat(t.Context(), ask("hi"))
	if err != nil {
		t.Fatal(err)
	}
	wantJSON(t, bodySent(t, false, seawall.ChatRequest{Messages: []seawall.Message{resp.Message()}}), `{"model":"m","messages":[{"role":"assistant","content":"Hello"}]}`)
}

var requestBodies = []string{
	`{"model":"m","messages":[{"role":"user","content":"海堤","name":"a"}],"temperature":0,"max_tokens":0,"seed":9007199254740993,"top_k":{"a":[1]}}`,
	`{"model":"m","messages":[],"stop":"\n","tool_choice":"any","n":1.5,"response_format":{"type":"text"}}`,
	`{"model":"m","messages":[],"stop":["a"],"tool_choice":{"type":"function","function":{"name":"f"}},"tools":[{"type":"web_search"}]}`,
	`{"model":"m","messages":[],"tool_choice":"auto","tools":[{"type":"function","function":{"name":"f","strict":true,"parameters":{"type":"object"}}}]}`,
	`{"model":"m","messages":[],"response_format":{"type":"json_schema","json_schema":{"name":"n","description":"d","schema":{}}}}`,
	`{"model":"m","messages":[],"response_format":{"type":"json_schema","json_schema":{"name":"n","strict":true,"schema":{}}}}`,
	`{"model":"m","messages":[{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b","cache_control":{}},{"type":"image_url","image_url":{"url":"u"}}]}]}`,
	`{"model":"m","messages":[{"role":"assistant","content":null,"reasoning_content":"Hm","prefix":true,
		"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"},"extra_content":{"google":{}}}]}]}`,
	`{"model":"m","messages":[{"role":"assistant","content":"x","tool_calls":[{"id":"a","type":"custom","custom":{"name":"f"}}]}]}`,
}

func TestARequestReadFromJSONIsSentAsItWas(t *testing.T) {
	for _, body := range requestBodies {
		var req seawall.ChatRequest
		if err := json.Unmarshal([]byte(body), &req); err != nil {
			t.Fatal(err)
		}
		wantJSON(t, bodySent(t, false, req), body)
		wantJSON(t, bodySent(t, false, req, seawall.WithBaseURL("https://api.deepseek.com")), body)
	}

	var req seawall.ChatRequest
	if err := json.Unmarshal([]byte(`{"model":"","stream":true,"stream_options":{},"n":null}`), &req); err != nil {
		t.Fatal(err)
	}
	wantJSON(t, bodySent(t, false, req), `{"model":"m","messages":[]}`)

	for body, want := range map[string]string{
		`{"messages":"hi"}`:                             `"messages" must be a list`,
		`{"messages":[{},"hi"]}`:                        "message 2: a message must be an object",
		`{"messages":[{"role":1}]}`:                     `"role" must be a string`,
		`{"messages":[{"role":"user","content":true}]}`: `"content" must be`,
	} {
		wantText(t, json.Unmarshal([]byte(body), &req), want)
	}
}

func TestMessageSurvivesJSON(t *testing.T) {
	want := seawall.Message{Role: "assistant", Content: "a", Reasoning: "Hm", Refusal: "no", Name: "n", ToolCalls: []seawall.ToolCall{{ID: "a", Name: "f", Arguments: "{}"}}}
	data, err := json.Marshal(want)
	var got seawall.Message
	if err != nil || json.Unmarshal(data, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%s gave %+v, %v", data, got, err)
	}
	req := seawall.ChatRequest{Messages: []seawall.Message{got}}
	if sent := bodySent(t, false, req, seawall.WithBaseURL("https://api.deepseek.com")); !strings.Contains(sent, `"reasoning_content":"Hm"`) {
		t.Errorf("DeepSeek got %s", sent)
	}
}

// Whatever is read can be written, and reading that changes nothing more.
func FuzzRequestJSON(f *testing.F) {
	for _, body := range requestBodies {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var first, second seawall.ChatRequest
		if !jsontext.Value(body).IsValid() || json.Unmarshal(body, &first) != nil {
			return
		}
		once, err := first.MarshalJSON()
		if err != nil || json.Unmarshal(once, &second) != nil {
			t.Fatalf("%s, %v", once, err)
		}
		twice, _ := second.MarshalJSON()
		wantJSON(t, string(twice), string(once))
	})
}

func TestAccumulator(t *testing.T) {
	var acc seawall.Accumulator
	if r := acc.Response(); r.Text() != "" || len(r.Choices) != 0 {
		t.Errorf("empty: %+v", r)
	}
	acc.Add(seawall.Chunk{Text: "lost", Index: 3, Usage: &seawall.Usage{TotalTokens: 9}})
	acc.Add(seawall.Chunk{Reset: true})
	acc.Add(seawall.Chunk{Refusal: "no", Meta: &seawall.Meta{Attempts: 2}})
	early := acc.Response()
	acc.Add(seawall.Chunk{Refusal: ", sorry", FinishReason: "stop"})
	r := acc.Response()
	if early.Message().Refusal != "no" || len(r.Choices) != 1 || r.Message().Refusal != "no, sorry" || r.Usage.TotalTokens != 0 || r.Meta.Attempts != 2 {
		t.Errorf("early %+v, then %+v", early, r)
	}
}

func TestChatFuncStreamsItsAnswer(t *testing.T) {
	want := &seawall.ChatResponse{ID: "c1", Model: "m", Usage: seawall.Usage{TotalTokens: 3}, Meta: seawall.Meta{Source: "mine"}, Choices: []seawall.Choice{
		{Message: seawall.Assistant("a"), FinishReason: "stop"},
		{Message: seawall.Message{Role: "assistant", Reasoning: "Hm", ToolCalls: []seawall.ToolCall{{ID: "a", Name: "f", Arguments: "{}"}}}},
	}}
	var failure error
	f := seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) { return want, failure })
	for _, stream := range []bool{false, true} {
		if got, err := wireChat(t.Context(), f, stream, ask("hi")); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v, %v", got, err)
		}
	}
	failure = errors.New("mine")
	if got, err := collect(t.Context(), f, ask("hi")); !errors.Is(err, failure) || got.Text() != "" {
		t.Errorf("%+v, %v", got, err)
	}
}
