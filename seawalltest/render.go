package seawalltest

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const defaultModel = "test-model"

type object = map[string]any

// A body is a reply's bytes. A plain body is one chunk. A stream's opening goes
// out with its first chunk, and its closing with the last.
type body struct {
	opening string
	chunks  []chunk
	closing string
	tokens  int // sets the service time
}

type chunk struct {
	data   string
	tokens int // it is sent once so many of the answer's are made
}

// halved cuts a plain body in two, for a Break to come between.
func (b body) halved() body {
	whole := b.chunks[0]
	middle := len(whole.data) / 2
	b.chunks = []chunk{{whole.data[:middle], whole.tokens}, {whole.data[middle:], whole.tokens}}
	return b
}

// verbatim is the body of a stream whose events are given, each as one token.
func verbatim(stream string) body {
	var b body
	for event := range strings.SplitAfterSeq(stream, "\n\n") {
		if event != "" {
			b.tokens++
			b.chunks = append(b.chunks, chunk{event, b.tokens})
		}
	}
	return b
}

func encode(v any) string {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // only this package's own values are encoded
	}
	return string(data)
}

func plain(v any, tokens int) body { return body{chunks: []chunk{{encode(v), tokens}}, tokens: tokens} }

func (s *Server) render(c *call, r Reply) body {
	switch {
	case r.Body != "" && c.Stream && !r.failed():
		return verbatim(r.Body)
	case r.Body != "":
		return body{chunks: []chunk{{data: r.Body}}}
	case r.failed():
		return s.render(c, refusal(r.Status, "", fmt.Sprintf("Simulated %d %s.", r.Status, http.StatusText(r.Status))))
	case c.endpoint == modelsPath:
		return modelList(s.opts.Models)
	case c.endpoint == embedPath:
		return embeddings(c)
	case c.endpoint == responsesPath:
		return response(c, compose(c, Reply{Text: r.Text, Tokens: r.Tokens, TokensPerChunk: r.TokensPerChunk}))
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

func (a answer) usage(c *call) object {
	return object{
		"prompt_tokens": c.promptTokens, "completion_tokens": a.tokens, "total_tokens": c.promptTokens + a.tokens,
		"completion_tokens_details": object{"reasoning_tokens": a.reasoningTokens},
	}
}

func envelope(c *call, kind string, choices ...object) object {
	return object{"id": c.ID, "object": kind, "created": c.Arrived.Unix(), "model": cmp.Or(c.Model, defaultModel), "choices": choices}
}

func toolCall(tc answerCall, arguments string) object {
	return object{"id": tc.id, "type": "function", "function": object{"name": tc.name, "arguments": arguments}}
}

func chat(c *call, a answer) body {
	message := object{"role": "assistant", "content": a.text.String()}
	if len(a.reasoning) > 0 {
		message["reasoning_content"] = a.reasoning.String()
	}
	if len(a.calls) > 0 {
		var calls []object
		for _, tc := range a.calls {
			calls = append(calls, toolCall(tc, tc.arguments.String()))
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
	for _, p := range a.reasoning {
		b.chunks = append(b.chunks, chunk{event(object{"reasoning_content": p.text}, nil), p.tokens})
	}
	var data string
	for i, p := range a.text {
		if i == 0 || p.text != a.text[i-1].text { // filler is encoded once
			data = event(object{"content": p.text}, nil)
		}
		b.chunks = append(b.chunks, chunk{data, p.tokens})
	}
	for i, tc := range a.calls {
		for n, p := range tc.arguments {
			delta := object{"function": object{"arguments": p.text}}
			if n == 0 {
				delta = toolCall(tc, p.text)
			}
			delta["index"] = i
			b.chunks = append(b.chunks, chunk{event(object{"tool_calls": []object{delta}}, nil), p.tokens})
		}
	}
	if len(b.chunks) == 0 {
		b.chunks = []chunk{{}} // an empty answer takes its Delay too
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
		for _, p := range a.text {
			b.chunks = append(b.chunks, chunk{event("response.output_text.delta",
				object{"item_id": item, "output_index": 0, "content_index": 0, "delta": p.text}), p.tokens})
		}
	}
	if a.finish == "length" {
		status, v["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	v["status"] = status
	v["output"] = []object{{
		"id": item, "type": "message", "role": "assistant", "status": status,
		"content": []object{{"type": "output_text", "text": a.text.String(), "annotations": []object{}}},
	}}
	v["usage"] = object{"input_tokens": c.promptTokens, "output_tokens": a.tokens, "total_tokens": c.promptTokens + a.tokens}
	if !c.Stream {
		return plain(v, a.tokens)
	}
	b.closing = event("response."+status, object{"response": v})
	return b
}
