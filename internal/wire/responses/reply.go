package responses

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/wire"
)

type responseJSON struct {
	wire.Envelope
	ID         string            `json:"id"`
	Model      string            `json:"model"`
	Status     string            `json:"status"`
	Output     jsontext.Value    `json:"output"`
	Incomplete jsontext.Value    `json:"incomplete_details"`
	Usage      *wire.OpenAIUsage `json:"usage"`
}

// finishReason returns why the response ended, in chat's words.
func (r *responseJSON) finishReason(hasCalls bool, usage wire.Usage, from wire.Target) string {
	switch {
	case r.Status == "incomplete":
		if answer.Classify(wire.String(wire.Member(r.Incomplete, "reason"))) == answer.Filtered {
			return "content_filter"
		}
		return "length"
	case r.Incomplete == nil && from.AnswerLimit > 0 && usage.CompletionTokens == from.AnswerLimit:
		return "length" // llama.cpp has no incomplete_details, and calls every answer completed
	case hasCalls:
		return "tool_calls"
	}
	return "stop"
}

// failure returns the error for a response that failed.
func (r *responseJSON) failure(body []byte) error {
	if r.Status == "failed" || r.Status == "cancelled" {
		return wire.BrokeOff(body, r.Status)
	}
	return nil
}

// saysEmpty reports whether nothing stopped the response, and it counts no output.
func (r *responseJSON) saysEmpty() bool { return r.Status == "completed" && r.Usage.SaysNoOutput() }

// itemJSON is an output item. Its fields are slices of the JSON that it was read
// from, since an item of an unknown type may use their names for anything.
type itemJSON struct {
	raw                                           []byte
	kind                                          string
	id, callID, name, arguments, content, summary []byte
}

func readItem(raw []byte) itemJSON {
	item := itemJSON{raw: raw}
	for name, value := range wire.Members(raw) {
		switch string(name) {
		case "type":
			item.kind = wire.String(value)
		case "id":
			item.id = value
		case "call_id":
			item.callID = value
		case "name":
			item.name = value
		case "arguments", "input":
			item.arguments = value
		case "content":
			item.content = value
		case "summary":
			item.summary = value
		}
	}
	return item
}

func isCall(kind string) bool { return kind == "function_call" || kind == "custom_tool_call" }

// start returns the id and the name of a call.
func (item *itemJSON) start(layout *wire.Layout) wire.ToolDelta {
	call := layout.AddCall(cmp.Or(wire.String(item.callID), wire.String(item.id)), wire.String(item.name))
	if item.kind == "custom_tool_call" {
		layout.Custom = append(layout.Custom, call.ID)
	}
	return call
}

// argumentText returns the arguments of a call. Some relays send the object itself.
func (item *itemJSON) argumentText() string {
	if bytes.HasPrefix(item.arguments, []byte("{")) {
		return string(item.arguments)
	}
	return wire.String(item.arguments)
}

// texts returns what a message or a reasoning item says.
func (item *itemJSON) texts() (d wire.Delta) {
	switch item.kind {
	case "message":
		d.Text = cmp.Or(joined(item.content, "text"), wire.String(item.content))
		d.Refusal = joined(item.content, "refusal")
	case "reasoning":
		d.Reasoning = joined(item.content, "text") + joined(item.summary, "text")
	}
	return d
}

// joined returns one field of every part in a list.
func joined(parts []byte, field string) string {
	var room [4]string
	texts := room[:0]
	for part := range wire.Elements(parts) {
		texts = append(texts, wire.String(wire.Member(part, field)))
	}
	return strings.Join(texts, "")
}

// kept returns what must be sent back of the item. An item's id matters only beside
// the reasoning that led to it.
func (item *itemJSON) kept(callID string, textSize int, afterReasoning bool) wire.Block {
	if item.kind != "message" && !isCall(item.kind) {
		return wire.Block{Native: bytes.Clone(item.raw)}
	}
	var e wire.Encoder
	for name, value := range wire.Members(item.raw) {
		needed := string(name) == "phase" || string(name) == "namespace" || (string(name) == "id" && afterReasoning)
		if needed && value[0] == '"' {
			if e.Buf == nil {
				e.Raw("", "{")
			}
			e.Name(name)
			e.Bytes("", value)
		}
	}
	if e.Buf != nil {
		e.Close("}")
	}
	return wire.Block{Call: callID, Text: textSize, Fields: e.Buf}
}

// Decode implements wire.Protocol.
func (Protocol) Decode(body []byte, from wire.Target) (wire.Reply, error) {
	var r responseJSON
	if err := wire.DecodeBody(body, &r); err != nil {
		return wire.Reply{}, err
	}
	d, layout, err := readOutput(r.Output, r.Status == "incomplete")
	if err := cmp.Or(r.failure(body), err); err != nil {
		return wire.Reply{}, err
	}
	switch {
	case r.Status == "queued" || r.Status == "in_progress":
		return wire.Reply{}, wire.Malformed("the response is still " + r.Status)
	case r.Output.Kind() != '[' && r.Status != "incomplete":
		return wire.Reply{}, wire.Missing(body, "output")
	case !d.HasOutput() && r.saysEmpty():
		return wire.Reply{}, wire.ErrEmptyAnswer
	}
	out := wire.Reply{ID: r.ID, Model: r.Model}
	r.Usage.Into(&out.Usage)
	d.FinishReason = r.finishReason(layout.HasCalls(), out.Usage, from)
	d.Private = layout.Private(storedName, from)
	out.Choices = []wire.Delta{d}
	return out, nil
}

func readOutput(output []byte, stopped bool) (d wire.Delta, layout wire.Layout, err error) {
	var texts, refusals, thoughts []string
	reasoned := false
	for raw := range wire.Elements(output) {
		if len(layout.Blocks) == wire.MaxBlocks {
			return d, layout, wire.ErrTooManyBlocks
		}
		item := readItem(raw)
		said := item.texts()
		var call wire.ToolDelta
		switch {
		case item.kind == "message":
			texts = append(texts, said.Text)
			refusals = append(refusals, said.Refusal)
		case item.kind == "reasoning":
			thoughts = append(thoughts, said.Reasoning)
			reasoned = true
		case isCall(item.kind):
			call = item.start(&layout)
			call.Arguments = item.argumentText()
			if call.Arguments == "" && item.kind == "function_call" && !stopped {
				call.Arguments = "{}"
			}
			d.ToolCalls = append(d.ToolCalls, call)
		}
		layout.Blocks = append(layout.Blocks, item.kept(call.ID, len(said.Text), reasoned))
	}
	d.Text = strings.Join(texts, "")
	d.Refusal = strings.Join(refusals, "")
	d.Reasoning = strings.Join(thoughts, "")
	return d, layout, nil
}

// Inspect implements wire.Checker.
func (Protocol) Inspect(body []byte) (wire.Usage, error) {
	var r responseJSON
	var u wire.Usage
	err := wire.DecodeBody(body, &r)
	r.Usage.Into(&u)
	if err != nil {
		return u, err
	}
	return u, r.failure(body)
}
