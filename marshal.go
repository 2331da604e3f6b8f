package seawall

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"strconv"

	"github.com/seawall-go/seawall/internal/dialect"
)

// MarshalJSON returns the body that Chat would send to a provider that none of
// the messages came from. Equal requests give equal bytes.
func (r ChatRequest) MarshalJSON() ([]byte, error) { return r.encode("", false, false) }

// encode returns the body for the provider at origin.
func (r *ChatRequest) encode(origin string, stream, includeUsage bool) ([]byte, error) {
	size := 256
	for i := range r.Messages {
		n := len(r.Messages[i].Content)
		for _, p := range r.Messages[i].Parts {
			n += len(p.Text) + len(p.ImageURL) + len(p.Raw)
		}
		size += 48 + n + n/32
	}
	e := encoder{buf: append(make([]byte, 0, size), '{')}
	e.parameters(r.withoutReplaced())
	if _, replaced := r.Extra["messages"]; !replaced {
		e.raw("messages", "[")
		for i := range r.Messages {
			e.message(&r.Messages[i], origin)
			e.close("}")
		}
		e.close("]")
	}
	e.extra(r.Extra)
	if stream {
		e.raw("stream", "true")
	}
	if includeUsage {
		e.raw("stream_options", `{"include_usage":true}`)
	}
	e.close("}")
	return e.buf, e.err
}

// fields maps the names on the wire to r's parameters.
func (r *ChatRequest) fields() map[string]any {
	return map[string]any{
		"model": &r.Model, "max_tokens": &r.MaxTokens, "max_completion_tokens": &r.MaxCompletionTokens,
		"temperature": &r.Temperature, "top_p": &r.TopP, "seed": &r.Seed, "stop": &r.Stop, "n": &r.N,
		"presence_penalty": &r.PresencePenalty, "frequency_penalty": &r.FrequencyPenalty,
		"reasoning_effort": &r.ReasoningEffort, "tools": &r.Tools, "tool_choice": &r.ToolChoice,
		"parallel_tool_calls": &r.ParallelToolCalls, "response_format": &r.ResponseFormat,
	}
}

// withoutReplaced returns r without the parameters that Extra replaces.
func (r *ChatRequest) withoutReplaced() *ChatRequest {
	if len(r.Extra) == 0 {
		return r
	}
	r = new(*r)
	for name, field := range r.fields() {
		if _, replaced := r.Extra[name]; replaced {
			reflect.ValueOf(field).Elem().SetZero()
		}
	}
	return r
}

func (e *encoder) parameters(r *ChatRequest) {
	e.optionalText("model", r.Model)
	e.optionalInt("max_tokens", r.MaxTokens)
	e.optionalInt("max_completion_tokens", r.MaxCompletionTokens)
	e.optionalInt("n", r.N)
	e.optionalFloat("temperature", r.Temperature)
	e.optionalFloat("top_p", r.TopP)
	e.optionalFloat("presence_penalty", r.PresencePenalty)
	e.optionalFloat("frequency_penalty", r.FrequencyPenalty)
	e.optionalText("reasoning_effort", r.ReasoningEffort)
	if r.Seed != nil {
		e.value("seed", r.Seed)
	}
	if len(r.Stop) > 0 {
		e.value("stop", r.Stop)
	}
	if r.ParallelToolCalls != nil {
		e.value("parallel_tool_calls", r.ParallelToolCalls)
	}
	e.tools("tools", r.Tools)
	e.toolChoice("tool_choice", r.ToolChoice)
	e.responseFormat("response_format", r.ResponseFormat)
}

// count returns the whole number that will be sent under name.
func (r *ChatRequest) count(name string, field int) int {
	v, replaced := r.Extra[name]
	if !replaced {
		return field
	}
	text, _ := json.Marshal(v)
	n, _ := strconv.ParseFloat(string(text), 64) // zero for anything but a number
	return int(min(max(n, 0), maxCost))
}

func (e *encoder) tools(name string, tools []Tool) {
	if len(tools) == 0 {
		return
	}
	e.raw(name, "[")
	for _, t := range tools {
		e.raw("", `{"type":"function","function":{`)
		e.text("name", t.Name)
		e.optionalText("description", t.Description)
		if t.Parameters == nil {
			t.Parameters = `{"type":"object","properties":{}}` // some providers require it
		}
		e.schema("parameters", "Tool.Parameters of "+t.Name, t.Parameters)
		if t.Strict {
			e.raw("strict", "true")
		}
		e.close("}}")
	}
	e.close("]")
}

func (e *encoder) toolChoice(name, choice string) {
	if !namesTool(choice) {
		e.optionalText(name, choice)
		return
	}
	e.raw(name, `{"type":"function","function":{`)
	e.text("name", choice)
	e.close("}}")
}

func namesTool(choice string) bool {
	return choice != "" && choice != "auto" && choice != "none" && choice != "required"
}

func (e *encoder) responseFormat(name string, f *ResponseFormat) {
	switch {
	case f == nil:
	case f.Schema == nil:
		e.raw(name, `{"type":"json_object"}`)
	default:
		e.raw(name, `{"type":"json_schema","json_schema":{`)
		e.text("name", cmp.Or(f.Name, "response"))
		e.schema("schema", "ResponseFormat.Schema", f.Schema)
		if f.Strict {
			e.raw("strict", "true")
		}
		e.close("}}")
	}
}

// MarshalJSON returns m in OpenAI's form.
func (m Message) MarshalJSON() ([]byte, error) {
	var e encoder
	e.message(&m, "")
	if _, kept := m.unknown["reasoning_content"]; !kept {
		e.optionalText("reasoning_content", m.Reasoning)
	}
	e.close("}")
	return e.buf, e.err
}

// message adds m, all but its closing brace.
func (e *encoder) message(m *Message, origin string) {
	e.raw("", "{")
	e.text("role", m.Role)
	switch {
	case len(m.Parts) > 0:
		e.parts(m)
	case m.Content == "" && len(m.ToolCalls) > 0:
		e.raw("content", "null")
	default:
		e.text("content", m.Content)
	}
	e.optionalText("name", m.Name)
	e.optionalText("refusal", m.Refusal)
	e.optionalText("tool_call_id", m.ToolCallID)

	echo, unknown := m.echo.to(origin), m.unknown
	if len(m.ToolCalls) > 0 {
		e.toolCalls(m.ToolCalls, echo)
		e.reasoning(m, echo, origin)
		if unknown["tool_calls"] != nil {
			unknown = maps.Clone(unknown)
			delete(unknown, "tool_calls")
		}
	}
	if echo.Details != nil {
		e.raw("reasoning_details", string(echo.Details))
	}
	e.extra(unknown)
}

func (e *encoder) toolCalls(calls []ToolCall, echo dialect.Echo) {
	e.raw("tool_calls", "[")
	for _, t := range calls {
		e.raw("", `{"type":"function"`)
		e.text("id", t.ID)
		e.raw("function", "{")
		e.text("name", t.Name)
		e.text("arguments", cmp.Or(t.Arguments, "{}"))
		e.close("}")
		if extra := echo.ToolExtras[t.ID]; extra != nil {
			e.raw("extra_content", string(extra))
		}
		e.close("}")
	}
	e.close("]")
}

// reasoning adds the reasoning of a turn with tool calls, if the provider wants it.
func (e *encoder) reasoning(m *Message, echo dialect.Echo, origin string) {
	text := m.Reasoning
	if m.echo.origin != "" && m.echo.origin != origin {
		text = ""
	}
	if echo.ReasoningContent || dialect.NeedsReasoning(origin) && m.unknown["reasoning_content"] == nil {
		e.text("reasoning_content", text)
	}
	if echo.Reasoning {
		e.text("reasoning", text)
	}
}

func (e *encoder) parts(m *Message) {
	e.raw("content", "[")
	if m.Content != "" {
		e.part(Part{Text: m.Content})
	}
	for _, p := range m.Parts {
		e.part(p)
	}
	e.close("]")
}

func (e *encoder) part(p Part) {
	if p.Raw != nil {
		e.schema("", "Part.Raw", p.Raw)
	}
	if p.Text != "" || p.Raw == nil && p.ImageURL == "" {
		e.raw("", `{"type":"text"`)
		e.text("text", p.Text)
		e.close("}")
	}
	if p.ImageURL != "" {
		e.raw("", `{"type":"image_url","image_url":{`)
		e.text("url", p.ImageURL)
		e.optionalText("detail", p.ImageDetail)
		e.close("}}")
	}
}
