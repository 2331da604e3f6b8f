package chat

import (
	"cmp"

	"github.com/seawall-go/seawall/internal/wire"
)

// unsignedCall stands in for the thought signature of a call that Gemini did not make.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

// Encode implements wire.Protocol.
func (Protocol) Encode(r *wire.Request, to wire.Target) ([]byte, error) {
	e := encoder{Encoder: wire.NewEncoder(r), to: to, hasTools: len(r.Tools) > 0 || r.Extra["tools"] != nil}
	e.OptionalText("model", wire.ModelFor(to, r.Extra))
	e.parameters(withoutReplaced(r))
	if _, replaced := r.Extra["messages"]; !replaced {
		e.Raw("messages", "[")
		messages := acceptableIDs(r.Messages, to)
		for i := range messages {
			e.message(&messages[i])
			e.Close("}")
		}
		e.Close("]")
	}
	e.Extra(r.Extra)
	if r.Stream || to.Quirks.Has(wire.SaysNotStreaming) {
		e.Bool("stream", r.Stream)
	}
	if _, given := r.Extra["stream_options"]; r.Stream && !given && !to.Quirks.Has(wire.NoStreamOptions) {
		e.Raw("stream_options", `{"include_usage":true}`)
	}
	e.Close("}")
	return e.Buf, e.Err
}

// MarshalMessage returns m alone, with its reasoning and without what is private.
func MarshalMessage(m *wire.Message) ([]byte, error) {
	var e encoder
	e.message(m)
	if _, kept := m.Unknown["reasoning_content"]; !kept {
		e.OptionalText("reasoning_content", m.Reasoning)
	}
	e.Close("}")
	return e.Buf, e.Err
}

// acceptableIDs leaves alone the ids that the server may have made itself, since
// some relays keep a signature inside them.
func acceptableIDs(messages []wire.Message, to wire.Target) []wire.Message {
	if to.Origin == "" {
		return messages
	}
	short := to.Quirks.Has(wire.ShortCallIDs)
	accepts := func(m *wire.Message, id string) bool {
		if short {
			return wire.ShortID(id)
		}
		return !m.Private.Foreign(to.Origin) || wire.PortableID(id)
	}
	return wire.IDRule{Accepts: accepts, Unique: short}.Apply(messages)
}

type encoder struct {
	wire.Encoder
	to       wire.Target
	hasTools bool
}

func (e *encoder) parameters(r *wire.Request) {
	e.OptionalInt("max_tokens", r.MaxTokens)
	e.OptionalInt("max_completion_tokens", r.MaxCompletionTokens)
	e.OptionalInt("n", r.N)
	e.OptionalFloat("temperature", r.Temperature)
	e.OptionalFloat("top_p", r.TopP)
	e.OptionalFloat("presence_penalty", r.PresencePenalty)
	e.OptionalFloat("frequency_penalty", r.FrequencyPenalty)
	e.OptionalText("reasoning_effort", r.ReasoningEffort)
	if r.Seed != nil {
		e.Int("seed", *r.Seed)
	}
	if len(r.Stop) > 0 {
		e.Value("stop", r.Stop)
	}
	if r.ParallelToolCalls != nil {
		e.Bool("parallel_tool_calls", *r.ParallelToolCalls)
	}
	e.tools(r.Tools)
	e.toolChoice(r.ToolChoice)
	e.responseFormat(r.Format)
}

func (e *encoder) tools(tools []wire.Tool) {
	if len(tools) == 0 {
		return
	}
	e.Raw("tools", "[")
	for i := range tools {
		t := &tools[i]
		e.Raw("", `{"type":"function","function":{`)
		e.Text("name", t.Name)
		e.OptionalText("description", t.Description)
		e.Parameters("parameters", t)
		if t.Strict {
			e.Bool("strict", true)
		}
		e.Close("}}")
	}
	e.Close("]")
}

func (e *encoder) toolChoice(choice string) {
	if !wire.NamesTool(choice) {
		e.OptionalText("tool_choice", choice)
		return
	}
	e.Raw("tool_choice", `{"type":"function","function":{`)
	e.Text("name", choice)
	e.Close("}}")
}

func (e *encoder) responseFormat(f *wire.Format) {
	switch {
	case f == nil:
	case f.Schema.Absent():
		e.Raw("response_format", `{"type":"json_object"}`)
	default:
		e.Raw("response_format", `{"type":"json_schema","json_schema":{`)
		e.Text("name", cmp.Or(f.Name, "response"))
		e.Invalid("ResponseFormat.Schema", e.Checked("schema", f.Schema))
		if f.Strict {
			e.Bool("strict", true)
		}
		e.Close("}}")
	}
}

// message adds m, all but its closing brace.
func (e *encoder) message(m *wire.Message) {
	e.Raw("", "{")
	e.Text("role", m.Role)
	switch {
	case len(m.Parts) > 0:
		e.parts(m)
	case m.Content == "" && len(m.ToolCalls) > 0:
		e.Raw("content", "null")
	default:
		e.Text("content", m.Content)
	}
	e.OptionalText("name", m.Name)
	e.OptionalText("refusal", m.Refusal)
	e.OptionalText("tool_call_id", m.ToolCallID)

	private := e.private(m)
	if len(m.ToolCalls) > 0 {
		e.toolCalls(m, private)
	}
	e.reasoning(m, private)
	if private.Details != nil {
		e.Bytes("reasoning_details", private.Details)
	}
	if len(m.ToolCalls) > 0 {
		e.Fields(m.Unknown, "tool_calls")
	} else {
		e.Fields(m.Unknown)
	}
}

var nothingPrivate wire.Private

// private returns what the target may see of m's private part.
func (e *encoder) private(m *wire.Message) *wire.Private {
	p := m.Private
	switch {
	case p == nil || p.Foreign(e.to.Origin):
		return &nothingPrivate
	case e.to.Quirks.Has(wire.NoPrivate):
		return &wire.Private{ReasoningContent: p.ReasoningContent, Reasoning: p.Reasoning}
	}
	return p
}

func (e *encoder) toolCalls(m *wire.Message, private *wire.Private) {
	e.Raw("tool_calls", "[")
	for i, c := range m.ToolCalls {
		if m.Private.IsCustom(c.ID) {
			e.Raw("", `{"type":"custom"`)
			e.Text("id", c.ID)
			e.Raw("custom", "{")
			e.Text("name", c.Name)
			e.Text("input", c.Arguments)
		} else {
			e.Raw("", `{"type":"function"`)
			e.Text("id", c.ID)
			e.Raw("function", "{")
			e.Text("name", c.Name)
			e.ArgumentText("arguments", c.Arguments, e.to)
		}
		e.Close("}")
		if extra := private.ToolExtras[c.ID]; extra != nil {
			e.Bytes("extra_content", extra)
		} else if i == 0 && e.to.Quirks.Has(wire.SignedCalls) {
			e.Raw("extra_content", unsignedCall) // of parallel calls only the first is signed
		}
		e.Close("}")
	}
	e.Close("]")
}

// reasoning adds a turn's reasoning where the provider wants it back: on a turn with
// tool calls, and as reasoning_content on any turn of a request with tools.
func (e *encoder) reasoning(m *wire.Message, private *wire.Private) {
	hasCalls := len(m.ToolCalls) > 0
	if !hasCalls && (!e.hasTools || m.Role != "assistant") {
		return
	}
	text := m.Reasoning
	if m.Private.Foreign(e.to.Origin) {
		text = ""
	}
	wanted := private.ReasoningContent || e.to.Quirks.Has(wire.ReasoningOnEveryTurn)
	if wanted && m.Unknown["reasoning_content"] == nil {
		e.Text("reasoning_content", text)
	}
	if private.Reasoning && hasCalls {
		e.Text("reasoning", text)
	}
}

func (e *encoder) parts(m *wire.Message) {
	e.Raw("content", "[")
	if m.Content != "" {
		e.part(wire.Part{Text: m.Content})
	}
	for _, p := range m.Parts {
		e.part(p)
	}
	e.Close("]")
}

func (e *encoder) part(p wire.Part) {
	if p.Raw != nil {
		e.Invalid("Part.Raw", e.Checked("", wire.Schema{JSON: p.Raw}))
	}
	if p.Text != "" || (p.Raw == nil && p.ImageURL == "") {
		e.Raw("", `{"type":"text"`)
		e.Text("text", p.Text)
		e.Close("}")
	}
	if p.ImageURL != "" {
		e.Raw("", `{"type":"image_url","image_url":{`)
		e.Text("url", p.ImageURL)
		e.OptionalText("detail", p.ImageDetail)
		e.Close("}}")
	}
}
