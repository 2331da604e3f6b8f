package seawalltest

import (
	"cmp"
	"errors"
)

// messagesAPI is Anthropic's Messages.
var messagesAPI = &api{
	vendor: anthropic,
	parse:  parseMessages,
	render: func(c *call, r Reply) body {
		if c.Stream {
			return messageStream(c, compose(c, r))
		}
		return message(c, compose(c, r))
	},
	ping:       namedEvent("ping", object{}),
	errorEvent: func(c *call) string { return namedEvent("error", anthropicError(c, anthropic.overloaded)) },
}

func parseMessages(c *call) error {
	var body struct {
		Model    string `json:"model"`
		System   any    `json:"system"`
		Messages []struct {
			Role    string `json:"role"`
			Content any    `json:"content"`
		} `json:"messages"`
		Stream    bool `json:"stream"`
		MaxTokens *int `json:"max_tokens"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	if body.MaxTokens == nil {
		return errors.New("max_tokens: Field required")
	}
	c.Model = cmp.Or(c.Model, body.Model)
	c.Stream = c.Stream || body.Stream
	c.MaxTokens = *body.MaxTokens
	for _, m := range body.Messages {
		var results []Message
		for _, item := range list(m.Content) {
			if block, _ := item.(object); block["type"] == "tool_result" {
				results = append(results, Message{Role: "tool", Content: textOf(block["content"]), ToolCallID: stringAt(block, "tool_use_id")})
			}
		}
		c.addTurn(m.Role, textOf(m.Content), results)
	}
	c.addSystem(textOf(body.System))
	return nil
}

var stopReasons = map[string]string{"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}

func stopReason(a answer) string { return cmp.Or(stopReasons[a.finish], a.finish) }

// messageUsage leaves the cached tokens out of the input, as Anthropic does.
func messageUsage(c *call, a answer, outputTokens int) object {
	return object{
		"input_tokens":            c.promptTokens - a.cacheRead - a.cacheWritten,
		"cache_read_input_tokens": a.cacheRead, "cache_creation_input_tokens": a.cacheWritten,
		"output_tokens": outputTokens,
	}
}

func finalUsage(c *call, a answer) object {
	usage := messageUsage(c, a, a.tokens)
	usage["output_tokens_details"] = object{"thinking_tokens": a.reasoningTokens}
	return usage
}

func messageEnvelope(c *call, content []object, stop any, usage object) object {
	return object{
		"id": c.ID, "type": "message", "role": "assistant", "model": c.model(),
		"content": content, "stop_reason": stop, "stop_sequence": nil, "usage": usage,
	}
}

func message(c *call, a answer) body {
	var content []object
	if len(a.reasoning) > 0 {
		content = append(content, object{"type": "thinking", "thinking": a.reasoning.String(), "signature": c.signature()})
	}
	if len(a.text) > 0 {
		content = append(content, object{"type": "text", "text": a.text.String()})
	}
	for _, tc := range a.calls {
		content = append(content, object{"type": "tool_use", "id": tc.id, "name": tc.name, "input": tc.input()})
	}
	return plain(messageEnvelope(c, content, stopReason(a), finalUsage(c, a)), a.tokens)
}

func messageStream(c *call, a answer) body {
	s := newEventStream(a, namedEvent("message_start", object{"message": messageEnvelope(c, nil, nil, messageUsage(c, a, 1))}))
	index := 0
	delta := func(kind, field, text string) string {
		return namedEvent("content_block_delta", object{"index": index, "delta": object{"type": kind, field: text}})
	}
	block := func(start object, kind, field string, content pieces) {
		s.add(namedEvent("content_block_start", object{"index": index, "content_block": start}))
		for _, p := range content {
			s.output(delta(kind, field, p.text), p)
		}
		if start["type"] == "thinking" {
			s.add(delta("signature_delta", "signature", c.signature()))
		}
		s.add(namedEvent("content_block_stop", object{"index": index}))
		index++
	}

	if len(a.reasoning) > 0 {
		block(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", a.reasoning)
	}
	if len(a.text) > 0 {
		block(object{"type": "text", "text": ""}, "text_delta", "text", a.text)
	}
	for _, tc := range a.calls {
		block(object{"type": "tool_use", "id": tc.id, "name": tc.name, "input": object{}}, "input_json_delta", "partial_json", tc.arguments)
	}
	s.add(namedEvent("message_delta", object{"delta": object{"stop_reason": stopReason(a), "stop_sequence": nil}, "usage": finalUsage(c, a)}))
	s.add(namedEvent("message_stop", object{}))
	return s.body
}
