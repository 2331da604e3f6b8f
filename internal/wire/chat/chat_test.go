package chat_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
	"github.com/seawall-go/seawall/internal/wire/wiretest"
)

const stop = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`

var protocol chat.Protocol

func delta(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }

// fragment is a piece of a tool call. head has the fields before "function".
func fragment(head, name, arguments string) string {
	quoted, _ := json.Marshal(arguments)
	return delta(fmt.Sprintf(`"tool_calls":[{%s"function":{"name":%q,"arguments":%s}}]`, head, name, quoted))
}

// Wherever the arguments are cut, and whether the pieces follow or restate each
// other, they come out as they were.
func TestArgumentsSplitOrRestated(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, want := range []string{`{}`, `{"city":"Oslo"}`, `{"a":{"a":{"a":1}}}`, `{"a":{},"b":"{\"a\":{}"}`, `{"":{"":[{"":{}}]}}`, `{"城":"{\"城"}`} {
		runes := []rune(want)
		for range 300 {
			restated := random.IntN(2) == 0
			repeated := []string{`"index":0,`, `"index":0,"id":"a",`}[random.IntN(2)]
			events := []string{fragment(`"index":0,"id":"a",`, "f", "")}
			var pieces []string
			for from := 0; from < len(runes); {
				to := min(from+1+random.IntN(7), len(runes))
				if restated {
					from = 0
				}
				pieces = append(pieces, string(runes[from:to]))
				from = to
			}
			if random.IntN(4) == 0 {
				pieces = append(pieces, want) // said again at the end
			}
			for _, piece := range pieces {
				events = append(events, fragment(repeated, "", piece))
			}
			got, err := wiretest.Streamed(protocol, append(events, stop)...)
			if err != nil || len(got.ToolCalls) != 1 || got.ToolCalls[0].Arguments != want {
				t.Fatalf("%q gave %+v, %v", pieces, got.ToolCalls, err)
			}
		}
	}
}

func TestCallsAreToldApart(t *testing.T) {
	const (
		id   = `"id":"a",`
		both = `"index":0,"id":"a",`
		oslo = `{"city":"Oslo"}`
		lima = `{"city":"Lima"}`
	)
	for name, tc := range map[string]struct {
		events []string
		want   []string
	}{
		"one id, two indexes":  {[]string{fragment(both, "f", oslo), fragment(`"index":1,`+id, "f", oslo)}, []string{"f" + oslo, "f" + oslo}},
		"one id, no index":     {[]string{fragment(id, "f", oslo), fragment(id, "f", lima)}, []string{"f" + oslo, "f" + lima}},
		"one id, two names":    {[]string{fragment(both, "f", "{}"), fragment(both, "g", ""), fragment(both, "", lima)}, []string{"f{}", "g" + lima}},
		"one id, name apart":   {[]string{fragment(both, "f", oslo), fragment(both, "f", ""), fragment(both, "", lima)}, []string{"f" + oslo, "f" + lima}},
		"all said again":       {[]string{fragment(both, "f", oslo), fragment(both, "f", oslo), fragment(`"index":0,`, "f", oslo)}, []string{"f" + oslo}},
		"a placeholder before": {[]string{fragment(both, "f", "{}"), fragment(`"index":0,`, "", oslo)}, []string{"f" + oslo}},
	} {
		got, err := wiretest.Streamed(protocol, append(tc.events, stop)...)
		var calls []string
		ids := map[string]bool{}
		for _, c := range got.ToolCalls {
			calls = append(calls, c.Name+c.Arguments)
			ids[c.ID] = true
		}
		if err != nil || !slices.Equal(calls, tc.want) || len(ids) != len(calls) || !ids["a"] {
			t.Errorf("%s: %+v, %v", name, got.ToolCalls, err)
		}
	}
	got, err := wiretest.Whole(protocol, `{"choices":[{"message":{"tool_calls":[{"id":"a","function":{"name":"f"}},{"id":"a","function":{"name":"f"}}]}}]}`)
	if err != nil || len(got.ToolCalls) != 2 || got.ToolCalls[0].ID == got.ToolCalls[1].ID {
		t.Errorf("whole: %+v, %v", got.ToolCalls, err)
	}
}

func TestCustomToolGoesBackAsItCame(t *testing.T) {
	const call = `{"id":"a","type":"custom","custom":{"name":"sql","input":"{ SELECT 1"}}`
	whole, wholeErr := wiretest.Whole(protocol, `{"choices":[{"message":{"tool_calls":[`+call+`]}}]}`)
	streamed, err := wiretest.Streamed(protocol,
		delta(`"tool_calls":[{"index":0,"id":"a","type":"custom","custom":{"name":"sql","input":""}}]`),
		delta(`"tool_calls":[{"index":0,"custom":{"input":"{ SELECT"}}]`), delta(`"tool_calls":[{"index":0,"custom":{"input":" 1"}}]`), stop)
	if err := errors.Join(wholeErr, err); err != nil {
		t.Fatal(err)
	}
	for _, turn := range []wiretest.Turn{whole, streamed} {
		r := wire.Request{Messages: []wire.Message{turn.Message}}
		wiretest.WantField(t, protocol, r, wiretest.Away, "messages", `[{"role":"assistant","content":null,"tool_calls":[`+call+`]}]`)
	}
}

func TestEmptyAnswers(t *testing.T) {
	for _, tc := range []struct {
		finish, usage string
		want          error
	}{
		{"stop", `{"completion_tokens":0}`, wire.ErrEmptyAnswer},
		{"stop", `{"completion_tokens":1}`, nil},
		{"stop", `{"total_tokens":9}`, nil},
		{"stop", `null`, nil},
		{"length", `{"completion_tokens":0}`, nil},
		{"content_filter: PROHIBITED_CONTENT", `{"completion_tokens":0}`, nil},
	} {
		body := fmt.Sprintf(`{"choices":[{"message":{"content":""},"finish_reason":%q}],"usage":%s}`, tc.finish, tc.usage)
		if _, err := wiretest.Whole(protocol, body); !errors.Is(err, tc.want) {
			t.Errorf("%s: %v", body, err)
		}
		if _, err := protocol.Inspect([]byte(body)); err != nil {
			t.Errorf("%s, relayed: %v", body, err)
		}
		// Nothing is passed on before the error, so the request can be sent again.
		got, err := wiretest.Streamed(protocol, fmt.Sprintf(`{"choices":[{"finish_reason":%q}]}`, tc.finish), `{"usage":`+tc.usage+`}`)
		if !errors.Is(err, tc.want) || (got.FinishReason == "") != (err != nil) {
			t.Errorf("%s, streamed: %+v, %v", body, got, err)
		}
	}
}

func TestReasoningOnlyInDetails(t *testing.T) {
	piece := func(text string) string {
		return `"reasoning_details":[{"type":"reasoning.text","index":0,"text":"` + text + `"},{"type":"reasoning.encrypted","data":"x"}]`
	}
	got, err := wiretest.Streamed(protocol, delta(piece("Hm")), delta(piece(" hm")+`,"reasoning":" hm"`), delta(`"content":"Yes"`), stop)
	if err != nil || got.Reasoning != "Hm hm" {
		t.Errorf("%+v, %v", got, err)
	}
	got, err = wiretest.Whole(protocol, `{"choices":[{"message":{"content":"Yes","reasoning_details":[{"type":"reasoning.summary","summary":"Hm"}]}}]}`)
	if err != nil || got.Reasoning != "Hm" {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestEventsThatSayMoreArePassedOn(t *testing.T) {
	want := []string{
		`{"choices":[],"prompt_filter_results":[{"hate":"safe"}]}`,
		`{"choices":[{"delta":{"content":"a"},"logprobs":{"content":[]}}]}`,
		delta(`"annotations":[{"url":"u"}]`), stop, `{"choices":[],"citations":["u"]}`,
	}
	quiet := []string{`{"id":"a","created":1,"choices":[{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null}]}`}
	got, err := wiretest.Streamed(protocol, append(quiet, want...)...)
	if err != nil || !slices.Equal(got.Raw, want) {
		t.Errorf("%q, %v", got.Raw, err)
	}
	_, err = wiretest.Streamed(protocol, slices.Repeat(want[:1], 1<<14)...)
	if !errors.Is(err, sse.ErrTooLarge) {
		t.Errorf("endless events before any output: %v", err)
	}
}

func TestQuirksChangeTheTurnsOfOthers(t *testing.T) {
	long := "chatcmpl-tool-" + strings.Repeat("0", 32)
	turn, err := wiretest.Whole(protocol, `{"choices":[{"message":{"reasoning_content":"Hm","tool_calls":[{"id":"`+long+`","function":{"name":"f"}}]}}]}`)
	if err != nil {
		t.Fatal(err)
	}
	r := wire.Request{Tools: []wire.Tool{{Name: "f"}}, Messages: []wire.Message{turn.Message, {Role: "tool", ToolCallID: long}, {Role: "assistant", Content: "a"}}}
	for _, tc := range []struct {
		to        wire.Target
		quirks    wire.Quirks
		text      string
		wantCount int
	}{
		{wiretest.Home, 0, long, 2},
		{wiretest.Home, wire.ShortCallIDs, long, 0},
		{wiretest.Away, 0, long, 0},
		{wiretest.Away, 0, "reasoning_content", 0},
		{wiretest.Away, wire.ReasoningOnEveryTurn, `"reasoning_content":""`, 2},
		{wiretest.Home, wire.ReasoningOnEveryTurn, `"reasoning_content":"Hm"`, 1},
		{wiretest.Away, wire.SignedCalls, "skip_thought_signature_validator", 1},
		{wiretest.Away, wire.SaysNotStreaming, `"stream":false`, 1},
	} {
		tc.to.Quirks = tc.quirks
		body, err := protocol.Encode(&r, tc.to)
		if err != nil || strings.Count(string(body), tc.text) != tc.wantCount {
			t.Errorf("%+v: %s, %v", tc, body, err)
		}
	}
}
