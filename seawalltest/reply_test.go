package seawalltest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/seawalltest"
)

func TestScriptThenAnswer(t *testing.T) {
	o := seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		return seawalltest.Reply{Text: strings.ToUpper(r.Prompt)}
	}}
	everywhere(t, o, func(t *testing.T, p provider) {
		p.Script(
			seawalltest.Reply{Status: 429, RetryAfter: 1500 * time.Millisecond},
			seawalltest.Reply{Status: 502, Body: "<html>", Header: http.Header{"content-type": {"text/html"}}},
			seawalltest.Reply{},
		)
		r := p.chat(t.Context(), streamCall)
		equal(t, "status", r.status, 429)
		equal(t, "waits", r.header.Get("Retry-After")+" "+r.header.Get("Retry-After-Ms"), "2 1500")
		inOrder(t, r.body, `{"error":{`, "Too Many Requests")
		r = p.chat(t.Context(), plainCall)
		equal(t, "raw reply", r.header.Get("Content-Type")+r.body, "text/html<html>")
		inOrder(t, p.chat(t.Context(), plainCall).body, `"You said: one two"`, `"completion_tokens":4`, `"prompt_tokens":2`)
		inOrder(t, p.chat(t.Context(), plainCall).body, `"ONE TWO"`)
	})
}

func TestAnswerShapes(t *testing.T) {
	full := seawalltest.Reply{Reasoning: "hm", Text: "a 你好", ToolCalls: []seawalltest.ToolCall{{ID: "c", Name: "f", Arguments: `{"a": 1}`}}}
	o := seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply { return full }}
	everywhere(t, o, func(t *testing.T, p provider) {
		inOrder(t, p.chat(t.Context(), plainCall).body, `"tool_calls"`, `"a 你好"`, `"hm"`, `{\"a\": 1}`, `"completion_tokens":7`)
		inOrder(t, p.chat(t.Context(), streamCall).body, `"assistant"`, `"hm"`, `"a"`, `"你"`, `"好"`,
			`"name":"f"`, `" 1}"`, `"finish_reason":"tool_calls"`, `"choices":[]`, `"completion_tokens":7`, "data: [DONE]\n\n")
		inOrder(t, p.chat(t.Context(), `{"max_tokens":2,"messages":["x"]}`).body, `"length"`, `"content":"a"`, `"completion_tokens":2`)
		inOrder(t, p.do(t.Context(), "/responses", `{"input":"x"}`).body, `"a 你好"`, `"completed"`)
		inOrder(t, p.do(t.Context(), "/responses", `{"input":"x","stream":true}`).body,
			"response.created", `"delta":"a"`, "event: response.completed", `"output_tokens":4`)
		inOrder(t, p.do(t.Context(), "/models", "").body, `"test-model"`)
	})
}

func TestBreaks(t *testing.T) {
	everywhere(t, seawalltest.Options{}, func(t *testing.T, p provider) {
		for _, call := range []string{plainCall, streamCall} {
			p.Script(seawalltest.Reply{Break: seawalltest.Reset}, seawalltest.Reply{Break: seawalltest.Cut}, seawalltest.Reply{Break: seawalltest.Garble})
			if r := p.chat(t.Context(), call); r.err == nil || r.status != 0 {
				t.Errorf("Reset gave %+v", r)
			}
			if r := p.chat(t.Context(), call); !errors.Is(r.err, io.ErrUnexpectedEOF) || r.body == "" || strings.Contains(r.body, "total_tokens") {
				t.Errorf("Cut gave %+v", r)
			}
			r := p.chat(t.Context(), call)
			if r.err != nil || jsontext.Value(r.body).IsValid() {
				t.Errorf("Garble gave %+v", r)
			}
			if call == streamCall {
				inOrder(t, r.body, `" said:"`, "\"cont\n\n", `" one"`, "[DONE]")
			}
		}
	})
}

func TestStallsEndWithTheContext(t *testing.T) {
	for _, tc := range []struct {
		call   string
		reply  seawalltest.Reply
		status int
		body   string
	}{
		{plainCall, seawalltest.Reply{Break: seawalltest.Stall}, 0, ""},
		{plainCall, seawalltest.Reply{Break: seawalltest.Stall, KeepAlive: 25 * time.Second}, 200, "\n\n"},
		{streamCall, seawalltest.Reply{Break: seawalltest.Stall, KeepAlive: 25 * time.Second}, 200, ": keep-alive\n\n: keep-alive\n\n"},
		{streamCall, seawalltest.Reply{Break: seawalltest.StallMidway, Body: "data: 1\n\ndata: 2\n\n"}, 200, "data: 1\n\n"},
		{plainCall, seawalltest.Reply{Break: seawalltest.StallMidway, Body: "abcd"}, 200, "ab"},
	} {
		virtual(t, seawalltest.Options{}, func(t *testing.T, p provider) {
			p.Script(tc.reply)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			r := p.chat(ctx, tc.call)
			if !errors.Is(r.err, context.DeadlineExceeded) || r.status != tc.status || r.body != tc.body {
				t.Errorf("%+v gave %+v", tc.reply, r)
			}
			equal(t, "in flight", p.Stats().InFlight, 0)
		})
	}
}

func TestFaultsFollowSeedRateAndModel(t *testing.T) {
	outcomes := func(seed uint64) (statuses string) {
		o := seawalltest.Options{Seed: seed, Faults: []seawalltest.Fault{
			{Rate: 1, Model: "other", Status: 400}, {Rate: 0.1, Status: 500}, {Rate: 0.3, Status: 503},
		}}
		virtual(t, o, func(t *testing.T, p provider) {
			for range 1000 {
				statuses += http.StatusText(p.chat(t.Context(), plainCall).status)
			}
		})
		return statuses
	}
	got := outcomes(1)
	if got != outcomes(1) || got == outcomes(2) {
		t.Error("the seed does not decide the faults")
	}
	for text, want := range map[string]int{"Internal": 100, "Unavailable": 300, "OK": 600} {
		if n := strings.Count(got, text); n < want*3/4 || n > want*5/4 {
			t.Errorf("%d of %s, want about %d", n, text, want)
		}
	}
}

func TestOutageSparesTheScript(t *testing.T) {
	everywhere(t, seawalltest.Options{}, func(t *testing.T, p provider) {
		p.Script(seawalltest.Reply{Text: "back"})
		p.SetFaults(seawalltest.Fault{Rate: 1, Status: 503})
		equal(t, "status", p.chat(t.Context(), plainCall).status, 503)
		p.SetFaults()
		inOrder(t, p.chat(t.Context(), plainCall).body, `"back"`)
		equal(t, "faults", p.Stats().Faults, 1)
	})
}
