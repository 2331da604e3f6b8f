package seawalltest

import "maps"

// responsesAPI is OpenAI's Responses.
var responsesAPI = &api{
	vendor: openAI,
	parse:  parseResponses,
	render: func(c *call, r Reply) body {
		if c.textOnly {
			r.Reasoning = ""
			r.ToolCalls = nil
		}
		a := compose(c, r)
		if c.Stream {
			return responseStream(c, a)
		}
		return plain(finalResponse(c, a), a.tokens)
	},
	ping: namedEvent("keepalive", object{}),
	errorEvent: func(c *call) string {
		failed := response(c, "failed")
		failed["error"] = object{"code": openAI.overloaded.code, "message": openAI.overloaded.message}
		return namedEvent("response.failed", object{"response": failed})
	},
}

func parseResponses(c *call) error {
	var body struct {
		Model           string `json:"model"`
		Instructions    any    `json:"instructions"`
		Input           any    `json:"input"`
		Stream          bool   `json:"stream"`
		MaxOutputTokens int    `json:"max_output_tokens"`
		Tools           any    `json:"tools"`
		Reasoning       any    `json:"reasoning"`
		Include         any    `json:"include"`
		Store           any    `json:"store"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	c.Model = body.Model
	c.Stream = body.Stream
	c.MaxTokens = body.MaxOutputTokens
	c.textOnly = body.Tools == nil && body.Reasoning == nil && body.Include == nil && body.Store == nil
	for _, item := range list(body.Input) {
		switch fields, _ := item.(object); fields["type"] {
		case "function_call_output":
			c.Messages = append(c.Messages, Message{Role: "tool", Content: textOf(fields["output"]), ToolCallID: stringAt(fields, "call_id")})
		case "function_call", "reasoning":
			// As in chat, an assistant's turn is one message.
			if len(c.Messages) == 0 || c.Messages[len(c.Messages)-1].Role != "assistant" {
				c.Messages = append(c.Messages, Message{Role: "assistant"})
			}
		default:
			c.addResponseMessage(chatMessage(item))
		}
	}
	c.addSystem(textOf(body.Instructions))
	return nil
}

// addResponseMessage gives an assistant's text to the turn that its reasoning began.
func (c *call) addResponseMessage(m Message) {
	last := len(c.Messages) - 1
	if last >= 0 && m.Role == "assistant" && c.Messages[last] == (Message{Role: "assistant"}) {
		c.Messages[last] = m
		return
	}
	c.Messages = append(c.Messages, m)
}

func response(c *call, status string) object {
	return object{
		"id": c.ID, "object": "response", "created_at": c.Arrived.Unix(), "model": c.model(),
		"status": status, "output": []object{},
	}
}

// incompleteReason is empty for an answer that is complete.
func incompleteReason(a answer) string {
	switch a.finish {
	case "stop", "tool_calls":
		return ""
	case "length":
		return "max_output_tokens"
	}
	return a.finish
}

func responseStatus(a answer) string {
	if incompleteReason(a) != "" {
		return "incomplete"
	}
	return "completed"
}

func finalResponse(c *call, a answer) object {
	v := response(c, responseStatus(a))
	if reason := incompleteReason(a); reason != "" {
		v["incomplete_details"] = object{"reason": reason}
	}
	var output []object
	for _, item := range outputItems(c, a) {
		output = append(output, item.whole)
	}
	v["output"] = output
	v["usage"] = object{
		"input_tokens": c.promptTokens, "output_tokens": a.tokens, "total_tokens": c.promptTokens + a.tokens,
		"input_tokens_details":  object{"cached_tokens": a.cacheRead, "cache_write_tokens": a.cacheWritten},
		"output_tokens_details": object{"reasoning_tokens": a.reasoningTokens},
	}
	return v
}

// An outputItem is an item of a response, with what a stream needs to build it up.
type outputItem struct {
	whole   object
	atFirst object // the fields that differ when it is added
	content pieces

	deltaEvent, doneField string // the events are deltaEvent+".delta" and +".done"
	partEvent, partIndex  string // likewise ".added" and ".done"; a call has no parts
	part                  func(text string) object
}

func outputItems(c *call, a answer) []outputItem {
	var items []outputItem
	if len(a.reasoning) > 0 {
		part := func(text string) object { return object{"type": "summary_text", "text": text} }
		items = append(items, outputItem{
			whole:   object{"id": "rs_" + c.ID, "type": "reasoning", "summary": []object{part(a.reasoning.String())}, "encrypted_content": c.signature()},
			atFirst: object{"summary": []object{}, "encrypted_content": nil},
			content: a.reasoning, deltaEvent: "response.reasoning_summary_text", doneField: "text",
			partEvent: "response.reasoning_summary_part", partIndex: "summary_index", part: part,
		})
	}
	if len(a.text) > 0 || len(a.reasoning)+len(a.calls) == 0 {
		part := func(text string) object {
			return object{"type": "output_text", "text": text, "annotations": []object{}}
		}
		items = append(items, outputItem{
			whole:   object{"id": "msg-" + c.ID, "type": "message", "role": "assistant", "status": responseStatus(a), "content": []object{part(a.text.String())}},
			atFirst: object{"content": []object{}, "status": "in_progress"},
			content: a.text, deltaEvent: "response.output_text", doneField: "text",
			partEvent: "response.content_part", partIndex: "content_index", part: part,
		})
	}
	for _, tc := range a.calls {
		items = append(items, outputItem{
			whole:   object{"id": "fc_" + tc.id, "type": "function_call", "status": responseStatus(a), "call_id": tc.id, "name": tc.name, "arguments": tc.arguments.String()},
			atFirst: object{"arguments": "", "status": "in_progress"},
			content: tc.arguments, deltaEvent: "response.function_call_arguments", doneField: "arguments",
		})
	}
	return items
}

func responseStream(c *call, a answer) body {
	sequence := 0
	event := func(kind string, fields object) string {
		fields["sequence_number"] = sequence
		sequence++
		return namedEvent(kind, fields)
	}
	s := newEventStream(a, event("response.created", object{"response": response(c, "in_progress")}))
	for index, item := range outputItems(c, a) {
		about := func(field string, value any) object {
			fields := object{"item_id": item.whole["id"], "output_index": index, field: value}
			if item.part != nil {
				fields[item.partIndex] = 0
			}
			return fields
		}
		added := maps.Clone(item.whole)
		maps.Copy(added, item.atFirst)
		s.add(event("response.output_item.added", object{"output_index": index, "item": added}))
		if item.part != nil {
			s.add(event(item.partEvent+".added", about("part", item.part(""))))
		}
		for _, p := range item.content {
			s.output(event(item.deltaEvent+".delta", about("delta", p.text)), p)
		}
		s.add(event(item.deltaEvent+".done", about(item.doneField, item.content.String())))
		if item.part != nil {
			s.add(event(item.partEvent+".done", about("part", item.part(item.content.String()))))
		}
		s.add(event("response.output_item.done", object{"output_index": index, "item": item.whole}))
	}
	s.add(event("response."+responseStatus(a), object{"response": finalResponse(c, a)}))
	return s.body
}
