package seawalltest

import "cmp"

// chatAPI is OpenAI's chat completions.
var chatAPI = &api{vendor: openAI, parse: parseChat, render: func(c *call, r Reply) body {
	if c.Stream {
		return chatStream(c, compose(c, r))
	}
	return chat(c, compose(c, r))
}}

func parseChat(c *call) error {
	var body struct {
		Model         string `json:"model"`
		Messages      any    `json:"messages"`
		Stream        bool   `json:"stream"`
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
		MaxTokens           int `json:"max_tokens"`
		MaxCompletionTokens int `json:"max_completion_tokens"`
		MaxOutputTokens     int `json:"max_output_tokens"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	c.Model = body.Model
	c.Stream = body.Stream
	c.includeUsage = body.StreamOptions.IncludeUsage
	c.MaxTokens = cmp.Or(body.MaxTokens, body.MaxCompletionTokens, body.MaxOutputTokens)
	for _, item := range list(body.Messages) {
		c.Messages = append(c.Messages, chatMessage(item))
	}
	return nil
}

func chatMessage(item any) Message {
	fields, ok := item.(object)
	if !ok {
		return Message{Role: "user", Content: textOf(item)}
	}
	return Message{Role: stringAt(fields, "role"), Content: textOf(fields["content"]), ToolCallID: stringAt(fields, "tool_call_id")}
}

func chatUsage(c *call, a answer) object {
	usage := object{
		"prompt_tokens": c.promptTokens, "completion_tokens": a.tokens, "total_tokens": c.promptTokens + a.tokens,
		"completion_tokens_details": object{"reasoning_tokens": a.reasoningTokens},
	}
	if a.cacheRead+a.cacheWritten > 0 {
		usage["prompt_tokens_details"] = object{"cached_tokens": a.cacheRead, "cache_write_tokens": a.cacheWritten}
	}
	return usage
}

func envelope(c *call, kind string, choices ...object) object {
	return object{"id": c.ID, "object": kind, "created": c.Arrived.Unix(), "model": c.model(), "choices": choices}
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
	v["usage"] = chatUsage(c, a)
	return plain(v, a.tokens)
}

func chatStream(c *call, a answer) body {
	const kind = "chat.completion.chunk"
	event := func(delta object, finish any) string {
		return dataEvent(envelope(c, kind, object{"index": 0, "delta": delta, "finish_reason": finish}))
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
	if c.includeUsage {
		last := envelope(c, kind)
		last["usage"] = chatUsage(c, a)
		b.closing += dataEvent(last)
	}
	b.closing += "data: [DONE]\n\n"
	return b
}
