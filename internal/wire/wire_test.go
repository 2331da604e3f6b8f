package wire_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/wiretest"
)

func TestUsageKeepsItsSums(t *testing.T) {
	type usage = wire.Usage
	for text, want := range map[string]usage{
		`{"prompt_tokens":32,"completion_tokens":103,"total_tokens":135,"completion_tokens_details":{"reasoning_tokens":94}}`: {PromptTokens: 32, CompletionTokens: 103, TotalTokens: 135, ReasoningTokens: 94},
		`{"prompt_tokens":32,"completion_tokens":9,"total_tokens":135,"completion_tokens_details":{"reasoning_tokens":94}}`:   {PromptTokens: 32, CompletionTokens: 103, TotalTokens: 135, ReasoningTokens: 94},
		`{"prompt_tokens":32,"completion_tokens":94,"total_tokens":135,"completion_tokens_details":{"reasoning_tokens":9}}`:   {PromptTokens: 32, CompletionTokens: 103, TotalTokens: 135, ReasoningTokens: 9},
		`{"prompt_tokens":32,"completion_tokens":9,"completion_tokens_details":{"reasoning_tokens":94}}`:                      {PromptTokens: 32, CompletionTokens: 103, TotalTokens: 135, ReasoningTokens: 94},
		`{"prompt_tokens":32,"completion_tokens":9,"total_tokens":135}`:                                                       {PromptTokens: 32, CompletionTokens: 103, TotalTokens: 135, ReasoningTokens: 94},
		`{"prompt_tokens":32,"completion_tokens":9,"num_cached_tokens":16}`:                                                   {PromptTokens: 32, CompletionTokens: 9, TotalTokens: 41, CachedTokens: 16},
		`{"prompt_tokens":2,"completion_tokens":9,"cache_read_input_tokens":20,"cache_creation_input_tokens":10}`:             {PromptTokens: 32, CompletionTokens: 9, TotalTokens: 41, CachedTokens: 20, CacheWriteTokens: 10},
		`{"input_tokens":32,"output_tokens":9.0,"input_tokens_details":{"cached_tokens":20,"cache_write_tokens":10}}`:         {PromptTokens: 32, CompletionTokens: 9, TotalTokens: 41, CachedTokens: 20, CacheWriteTokens: 10},
		`{"prompt_tokens":8,"completion_tokens":null,"total_tokens":9}`:                                                       {PromptTokens: 8, TotalTokens: 9},
		`{"prompt_tokens":-1}`: {},
	} {
		var r struct {
			wire.Envelope
			Usage *wire.OpenAIUsage `json:"usage"`
		}
		var got usage
		err := wire.DecodeBody([]byte(`{"usage":`+text+`}`), &r)
		r.Usage.Into(&got)
		if err != nil || got != want {
			t.Errorf("%s\n got %+v, %v\nwant %+v", text, got, err, want)
		}
	}
}

func TestTextIsQuotedAsTheLibraryWould(t *testing.T) {
	for c := range 256 {
		for _, around := range []string{"a", "海", "\n", "\u2028"} {
			for before := range 18 {
				text := strings.Repeat(around, before) + string([]byte{byte(c)}) + strings.Repeat(around, 9)
				var e wire.Encoder
				e.Text("", text)
				if want, _ := jsontext.AppendQuote(nil, text); string(e.Buf) != string(want) {
					t.Fatalf("got %s, want %s", e.Buf, want)
				}
			}
		}
	}
}

func TestEstimateCountsCharactersAtEveryOffset(t *testing.T) {
	for ascii := range 17 {
		for wide := range 7 {
			text := strings.Repeat("a", ascii) + strings.Repeat("海", wide)
			if got, want := wire.EstimateText(text), (ascii+3)/4+wide; got != want {
				t.Errorf("%q: got %d, want %d", text, got, want)
			}
		}
	}
}

func TestEstimateOfJSONIsThatOfItsText(t *testing.T) {
	for _, e := range []wire.Estimator{nil, wire.EstimateText} {
		for value, text := range map[string]string{
			`"plain words here"`:             "plain words here",
			`"海堤很长"`:                         "海堤很长",
			`"\u6d77\u5824\u5F88\u957f"`:     "海堤很长",
			`"a\n\"b\"\\\u003c\u00e9\u00e9"`: "a\n\"b\"\\<éé",
		} {
			if got, want := e.Content([]byte(value)), wire.EstimateText(text); got != want {
				t.Errorf("%s: %d tokens, want %d", value, got, want)
			}
		}
	}
}

func TestEstimateTellsMediaFromNames(t *testing.T) {
	var e wire.Estimator
	data := strings.Repeat("A", 40_000)
	for _, media := range []string{
		`{"image_url":{"url":"` + data + `"}}`, `{"file":{"file_data":"` + data + `"}}`,
		`{"source":{"type":"base64","data":"` + data + `"}}`, `{"inlineData":{"data":"` + data + `"}}`,
	} {
		if got := e.Content([]byte(media)); got != 765 {
			t.Errorf("%.30s: %d tokens", media, got)
		}
	}
	for name, got := range map[string]int{
		"parameter": e.Schema([]byte(`{"properties":{"file":{"type":"string"},"image_url":{"type":"string"}}}`)),
		"argument":  e.Content([]byte(`[{"type":"tool_use","input":{"file":"a.go"}}]`)),
		"signature": e.Content([]byte(`[{"type":"thinking","signature":"` + data + `"}]`)),
	} {
		if got == 0 || got > 20 {
			t.Errorf("%s: %d tokens", name, got)
		}
	}
	if got := e.Content([]byte(`{"source":{"type":"text","data":"` + data + `"}}`)); got < 10_000 {
		t.Errorf("a document of text: %d tokens", got)
	}
	if got := e.Schema([]byte(`{"properties":{"type":{"description":"` + data + `"}}}`)); got < 10_000 {
		t.Errorf(`a parameter named "type": %d tokens`, got)
	}
}

func TestSizeOfARequest(t *testing.T) {
	r := wire.Request{Messages: []wire.Message{{Content: "12345678"}}, MaxTokens: 5, N: 2, Extra: map[string]any{"max_tokens": json.RawMessage("100.0")}}
	got := wire.Estimator(nil).Request(&r)
	if want := (wire.Size{Prompt: 5, Limit: 100, Choices: 2}); got != want || got.Cost() != 205 {
		t.Errorf("%+v costs %d", got, got.Cost())
	}
}

// The scanner agrees with a real decoder on valid JSON, and survives any other.
func FuzzScan(f *testing.F) {
	for _, s := range []string{`{"a" : [1, "]\\", {"b":"\"}"}] , "c":null}`, ` [ 1,[2] ,"x"]`, `{"a":"`, `{"`, `{"role":"`, `"\u12`, `[,]`, `{"input":`} {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if min(wire.Estimator(nil).Content(text), wire.Estimator(wire.EstimateText).Schema(text), wire.Number(text)) < 0 {
			t.Fatal("a negative count")
		}
		var values, want []json.RawMessage
		for value := range wire.Elements(text) {
			values = append(values, value)
		}
		if json.Unmarshal(text, &want) == nil && !slices.EqualFunc(values, want, slices.Equal) {
			t.Fatalf("elements %q, want %q", values, want)
		}
		members := map[string]json.RawMessage{}
		for name, value := range wire.Members(text) {
			members[wire.String([]byte(`"`+string(name)+`"`))] = value
		}
		var object map[string]json.RawMessage
		if json.Unmarshal(text, &object) == nil && object != nil && !reflect.DeepEqual(members, object) {
			t.Fatalf("members %q, want %q", members, object)
		}
	})
}

func TestIDRuleKeepsCallsAndResultsPaired(t *testing.T) {
	turn := func(ids ...string) (messages []wire.Message) {
		messages = []wire.Message{{Role: "assistant"}}
		for _, id := range ids {
			messages[0].ToolCalls = append(messages[0].ToolCalls, wire.ToolCall{ID: id})
			messages = append(messages, wire.Message{Role: "tool", ToolCallID: id})
		}
		return messages
	}
	rule := wire.IDRule{Unique: true, Accepts: func(_ *wire.Message, id string) bool { return wire.PlainID(id) }}
	given := slices.Concat(turn("fine", "f:0"), turn("f:0", "twice", "twice"), turn("fine", ""))
	got := rule.Apply(given)

	var calls, results []string
	for _, m := range got {
		for _, c := range m.ToolCalls {
			calls = append(calls, c.ID)
		}
		if m.Role == "tool" {
			results = append(results, m.ToolCallID)
		}
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(calls)))
	if !slices.Equal(calls, results) || len(distinct) != 7 || calls[0] != "fine" || !wire.ShortID(calls[1]) {
		t.Errorf("calls %q, results %q", calls, results)
	}
	if given[0].ToolCalls[1].ID != "f:0" || given[2].ToolCallID != "f:0" {
		t.Error("the caller's messages were changed")
	}
	if start := rule.Apply(given[:3]); !reflect.DeepEqual(start, got[:3]) {
		t.Errorf("the start of the conversation changed as it grew: %+v", start)
	}
}

func TestQuirksInARefusal(t *testing.T) {
	for message, want := range map[string]wire.Quirks{
		"[body stream_options]: Extra inputs are not permitted":                              wire.NoStreamOptions,
		"Value 'float' supplied for argument 'encoding_format' is not valid":                 wire.NoEncodingFormat,
		"Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.":             wire.ShortCallIDs,
		"Invalid 'messages[1].tool_calls[0].id': string too long.":                           wire.ShortCallIDs,
		"Function call is missing a thought_signature in functionCall parts.":                wire.SignedCalls,
		"The `reasoning_content` in the thinking mode must be passed back to the API.":       wire.ReasoningOnEveryTurn,
		"thinking is enabled but reasoning_content is missing in assistant tool call":        wire.ReasoningOnEveryTurn,
		"messages.1.content.0: Invalid `signature` in `thinking` block":                      wire.NoPrivate,
		"The encrypted content for item rs_1 could not be verified.":                         wire.NoPrivate,
		"Encrypted content is not supported with this model.":                                wire.NoEncryptedReasoning,
		"output_config.format.schema: For 'integer' type, property minimum is not supported": wire.SchemaSubset,
		"For 'object' type, 'additionalProperties' must be explicitly set to false":          wire.SchemaSubset,
		"Unsupported value: 'temperature' does not support 0 with this model.":               0,
		"messages must not be empty":                                                         0,
	} {
		if got := wire.QuirksIn("", message); got != want {
			t.Errorf("%s: %b, want %b", message, got, want)
		}
	}
}

func TestRerankReplies(t *testing.T) {
	r := wire.RerankRequest{Query: "q", Documents: []string{"a", "b", "c"}, TopN: 2}
	wiretest.WantJSON(t, r.Encode(wiretest.Home), `{"model":"m","query":"q","documents":["a","b","c"],"top_n":2}`)

	const results = `[{"index":0,"relevance_score":-3},{"index":2,"relevance_score":0.5,"document":{"text":"c"}},{"index":1,"relevance_score":0}]`
	for body, tokens := range map[string]int{
		`{"results":` + results + `,"meta":{"billed_units":{"search_units":1}}}`:   0,
		`{"results":` + results + `,"meta":{"tokens":{"input_tokens":7}}}`:         7,
		`{"results":` + results + `,"usage":{"prompt_tokens":7,"total_tokens":7}}`: 7,
		`{"data":` + results + `,"usage":{"total_tokens":7}}`:                      7,
		strings.ReplaceAll(results, "relevance_", ""):                              0,
	} {
		want := &wire.Ranking{Results: []wire.Ranked{{Index: 2, Score: 0.5}, {Index: 1}}, Usage: wire.Usage{PromptTokens: tokens, TotalTokens: tokens}}
		if got, err := r.Decode([]byte(body)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", body, got, err)
		}
	}
	for body, want := range map[string]error{
		`{"results":[]}`: dialect.ErrMalformed,
		`{"results":[{"index":3,"relevance_score":1}]}`:             dialect.ErrMalformed,
		`{"results":[{"index":0,"score":1},{"index":0,"score":1}]}`: dialect.ErrMalformed,
		`{"results":[{"index":0,"relevance_score":null}]}`:          dialect.ErrMalformed,
		`{"results":[{"relevance_score":1}]}`:                       dialect.ErrMalformed,
		`{"results":[{"index":0,`:                                   dialect.ErrIncomplete,
		`{"message":"model not found"}`:                             wiretest.Reported,
		`[{"error":{"message":"no"}}]`:                              wiretest.Reported,
	} {
		if _, err := r.Decode([]byte(body)); !wiretest.Is(err, want) {
			t.Errorf("%s: %v, want %v", body, err, want)
		}
	}
}

func TestVectorsHaveTheSizeAskedFor(t *testing.T) {
	body := []byte(`{"data":[{"embedding":[1,2,3]}]}`)
	for _, tc := range []struct {
		r    wire.EmbedRequest
		want error
	}{
		{wire.EmbedRequest{}, nil},
		{wire.EmbedRequest{Dimensions: 3}, nil},
		{wire.EmbedRequest{Dimensions: 2}, dialect.ErrMalformed},
		{wire.EmbedRequest{Dimensions: 2, Extra: map[string]any{"dimensions": nil}}, nil},
		{wire.EmbedRequest{Extra: map[string]any{"dimensions": 2}}, dialect.ErrMalformed},
	} {
		tc.r.Input = []string{"a"}
		if _, err := tc.r.Decode(body); !errors.Is(err, tc.want) {
			t.Errorf("%+v: %v", tc.r, err)
		}
	}
}
