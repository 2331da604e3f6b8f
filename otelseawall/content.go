package otelseawall

import (
	"encoding/json"

	"go.opentelemetry.io/otel/attribute"

	"github.com/seawall-go/seawall"
)

// maxText is the most bytes of one text that are recorded.
const maxText = 16 << 10

// message and part are in the conventions' JSON form.
type message struct {
	Role         string `json:"role"`
	Parts        []part `json:"parts"`
	FinishReason string `json:"finish_reason,omitempty"`
}

type part map[string]any

func inputMessages(in []seawall.Message) attribute.KeyValue {
	out := make([]message, len(in))
	for i, m := range in {
		out[i] = message{Role: m.Role, Parts: parts(m)}
	}
	return asJSON(inputMessagesKey, out)
}

func outputMessages(choices []seawall.Choice) attribute.KeyValue {
	out := make([]message, len(choices))
	for i, c := range choices {
		out[i] = message{c.Message.Role, parts(c.Message), c.FinishReason}
	}
	return asJSON(outputMessagesKey, out)
}

func asJSON(key attribute.Key, messages []message) attribute.KeyValue {
	text, _ := json.Marshal(messages) // it holds only strings and checked JSON
	return key.String(string(text))
}

func parts(m seawall.Message) []part {
	if m.ToolCallID != "" {
		return []part{{"type": "tool_call_response", "id": m.ToolCallID, "response": clip(m.Content, maxText)}}
	}
	out := []part{}
	add := func(kind, text string) {
		if text != "" {
			out = append(out, part{"type": kind, "content": clip(text, maxText)})
		}
	}
	add("reasoning", m.Reasoning)
	add("text", m.Content)
	add("text", m.Refusal)
	for _, p := range m.Parts {
		add("text", p.Text)
	}
	for _, t := range m.ToolCalls {
		text := clip(t.Arguments, maxText)
		var arguments any = text
		if json.Valid([]byte(text)) {
			arguments = json.RawMessage(text)
		}
		out = append(out, part{"type": "tool_call", "id": t.ID, "name": t.Name, "arguments": arguments})
	}
	return out
}
