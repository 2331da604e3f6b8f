package seawalltest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const defaultModel = "test-model"

type object = map[string]any

// A body is a reply's bytes. A plain body is one chunk. A stream's opening goes
// out with its first chunk, and its closing with the last.
type body struct {
	opening string
	chunks  []string
	closing string
	tokens  int // sets the service time
}

func encode(v any) string {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // only this package's own values are encoded
	}
	return string(data)
}

func plain(v any, tokens int) body { return body{chunks: []string{encode(v)}, tokens: tokens} }

func (s *Server) render(c *call, r Reply) body {
	switch {
	case r.Body != "" && c.Stream && !r.failed():
		events := slices.DeleteFunc(strings.SplitAfter(r.Body, "\n\n"), func(e string) bool { return e == "" })
		return body{chunks: events, tokens: len(events)}
	case r.Body != "":
		return body{chunks: []string{r.Body}}
	case r.failed():
		return s.render(c, refusal(r.Status, "", fmt.Sprintf("Simulated %d %s.", r.Status, http.StatusText(r.Status))))
	case c.endpoint == modelsPath:
		return modelList(s.opts.Models)
	case c.endpoint == embedPath:
		return embeddings(c)
	case c.endpoint == responsesPath:
		return response(c, compose(c, Reply{Text: r.Text}))
	case c.Stream:
		return chatStream(c, compose(c, r))
	}
	return chat(c, compose(c, r))
}

func modelList(names []string) body {
	if len(names) == 0 {
		names = []string{defaultModel}
	}
	var data []object
	for _, name := range names {
		data = append(data, object{"id": name, "object": "model", "created": 0, "owned_by": "seawalltest"})
	}
	return plain(object{"object": "list", "data": data}, 0)
}

// An answer is what the model says, in tokens, within the request's max_tokens.
type answer struct {
	reasoning, text []string
	calls           []ToolCall
	arguments       [][]string // of each call
	tokens          int
	finish          string
}

func compose(c *call, r Reply) answer {
	if r.Text == "" && r.Reasoning == "" && len(r.ToolCalls) == 0 && r.FinishReason == "" {
		r.Text = "You said: " + c.Prompt
	}
	a := answer{finish: "stop"}
	take := func(s string) []string {
		tokens := tokenize(s)
		if left := c.MaxTokens - a.tokens; c.MaxTokens > 0 && len(tokens) > left {
			tokens, a.finish = tokens[:left], "length"
		}
		a.tokens += len(tokens)
		return tokens
	}
	a.reasoning = take(r.Reasoning)
	a.text = take(r.Text)
	for i, tc := range r.ToolCalls {
		if a.finish == "length" {
			break
		}
		a.finish = "tool_calls"
		tc.ID = cmp.Or(tc.ID, fmt.Sprintf("call-%s-%d", c.ID, i))
		a.calls, a.arguments = append(a.calls, tc), append(a.arguments, take(cmp.Or(tc.Arguments, "{}")))
	}
	a.finish = cmp.Or(r.FinishReason, a.finish)
	return a
}

// tokenize cuts s before each space and each Chinese character.
func tokenize(s string) []string {
	var tokens []string
	start := 0
	for i, r := range s {
		if i > start && (r == ' ' || unicode.Is(unicode.Han, r)) {
			tokens, start = append(tokens, s[start:i]), i
		}
	}
	if start < len(s) {
		tokens = append(tokens, s[start:])
	}
	return tokens
}

func (a answer) usage(c *call) object {
	return object{
		"prompt_tokens": c.promptTokens, "completion_tokens": a.tokens, "total_tokens": c.promptTokens + a.tokens,
		"completion_tokens_details": object{"reasoning_tokens": len(a.reasoning)},
	}
}

func envelope(c *call, kind string, choices ...object) object {
	return object{"id": c.ID, "object": kind, "created": c.Arrived.Unix(), "model": cmp.Or(c.Model, defaultModel), "choices": choices}
}

func toolCall(tc ToolCall, arguments string) object {
	return object{"id": tc.ID, "type": "function", "function": object{"name": tc.Name, "arguments": arguments}}
}

func chat(c *call, a answer) body {
	message := object{"role": "assistant", "content": strings.Join(a.text, "")}
	if len(a.reasoning) > 0 {
		message["reasoning_content"] = strings.Join(a.reasoning, "")
	}
	if len(a.calls) > 0 {
		var calls []object
		for i, tc := range a.calls {
			calls = append(calls, toolCall(tc, strings.Join(a.arguments[i], "")))
		}
		message["tool_calls"] = calls
	}
	v := envelope(c, "chat.completion", object{"index": 0, "message": message, "finish_reason": a.finish})
	v["usage"] = a.usage(c)
	return plain(v, a.tokens)
}

func chatStream(c *call, a answer) body {
	const kind = "chat.completion.chunk"
	event := func(delta object, finish any) string {
		return "data: " + encode(envelope(c, kind, object{"index": 0, "delta": delta, "finish_reason": finish})) + "\n\n"
	}
	b := body{opening: event(object{"role": "assistant", "content": ""}, nil), closing: event(object{}, a.finish), tokens: a.tokens}
	for _, token := range a.reasoning {
		b.chunks = append(b.chunks, event(object{"reasoning_content": token}, nil))
	}
	for _, token := range a.text {
		b.chunks = append(b.chunks, event(object{"content": token}, nil))
	}
	for i, tc := range a.calls {
		for n, token := range a.arguments[i] {
			delta := object{"function": object{"arguments": token}}
			if n == 0 {
				delta = toolCall(tc, token)
			}
			delta["index"] = i
			b.chunks = append(b.chunks, event(object{"tool_calls": []object{delta}}, nil))
		}
	}
	if len(b.chunks) == 0 {
		b.chunks = []string{""} // an empty answer takes its Delay too
	}
	if c.includeUsage {
		last := envelope(c, kind)
		last["usage"] = a.usage(c)
		b.closing += "data: " + encode(last) + "\n\n"
	}
	b.closing += "data: [DONE]\n\n"
	return b
}

// response renders a text answer for the Responses endpoint.
func response(c *call, a answer) body {
	v := object{
		"id": c.ID, "object": "response", "created_at": c.Arrived.Unix(), "model": cmp.Or(c.Model, defaultModel),
		"status": "in_progress", "output": []object{},
	}
	var b body
	sequence := 0
	event := func(kind string, fields object) string {
		fields["type"], fields["sequence_number"] = kind, sequence
		sequence++
		return "event: " + kind + "\ndata: " + encode(fields) + "\n\n"
	}
	item, status := "msg-"+c.ID, "completed"
	if c.Stream {
		b = body{opening: event("response.created", object{"response": v}), tokens: a.tokens}
		for _, token := range a.text {
			b.chunks = append(b.chunks, event("response.output_text.delta",
				object{"item_id": item, "output_index": 0, "content_index": 0, "delta": token}))
		}
	}
	if a.finish == "length" {
		status, v["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	v["status"] = status
	v["output"] = []object{{
		"id": item, "type": "message", "role": "assistant", "status": status,
		"content": []object{{"type": "output_text", "text": strings.Join(a.text, ""), "annotations": []object{}}},
	}}
	v["usage"] = object{"input_tokens": c.promptTokens, "output_tokens": a.tokens, "total_tokens": c.promptTokens + a.tokens}
	if !c.Stream {
		return plain(v, a.tokens)
	}
	b.closing = event("response."+status, object{"response": v})
	return b
}
