package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
)

// parameters maps the names on the wire to the fields of r.
func parameters(r *wire.Request) map[string]any {
	return map[string]any{
		"max_tokens": &r.MaxTokens, "max_completion_tokens": &r.MaxCompletionTokens,
		"temperature": &r.Temperature, "top_p": &r.TopP, "seed": &r.Seed, "stop": &r.Stop, "n": &r.N,
		"presence_penalty": &r.PresencePenalty, "frequency_penalty": &r.FrequencyPenalty,
		"reasoning_effort": &r.ReasoningEffort, "tools": &r.Tools, "tool_choice": &r.ToolChoice,
		"parallel_tool_calls": &r.ParallelToolCalls, "response_format": &r.Format,
	}
}

// withoutReplaced returns r, or a copy without the parameters that Extra replaces.
func withoutReplaced(r *wire.Request) *wire.Request {
	if len(r.Extra) == 0 {
		return r
	}
	r = new(*r)
	for name, field := range parameters(r) {
		if _, replaced := r.Extra[name]; replaced {
			reflect.ValueOf(field).Elem().SetZero()
		}
	}
	return r
}

// UnmarshalRequest reads a request's body. What the fields cannot hold exactly goes
// to Extra, so that encoding the result sends the same parameters, except for
// "stream" and "stream_options". For a JSON null it returns nil.
func UnmarshalRequest(data []byte) (r *wire.Request, model string, err error) {
	var body map[string]json.RawMessage
	if err := json.Unmarshal(data, &body); err != nil || body == nil {
		return nil, "", err
	}
	r = new(wire.Request)
	fields := parameters(r)
	fields["model"] = &model
	for name, raw := range body {
		switch field := fields[name]; {
		case name == "stream" || name == "stream_options" || isNull(raw):
		case name == "model" && string(raw) == `""`:
		case name == "messages":
			r.Messages, err = UnmarshalMessages(raw)
			if err != nil {
				return nil, "", err
			}
		case field == nil || !readParameter(raw, field):
			keep(&r.Extra, name, raw)
		}
	}
	if wire.NamesTool(r.ToolChoice) {
		// A provider's own word, such as "any", is not the name of a tool.
		keep(&r.Extra, "tool_choice", body["tool_choice"])
		r.ToolChoice = ""
	}
	return r, model, nil
}

func keep(m *map[string]any, name string, raw json.RawMessage) {
	if *m == nil {
		*m = map[string]any{}
	}
	(*m)[name] = raw
}

func isNull(raw []byte) bool { return string(raw) == "null" }

// readParameter stores raw in field, or reports that the field cannot hold it
// exactly and leaves that zero.
func readParameter(raw []byte, field any) bool {
	switch field := field.(type) {
	case *[]wire.Tool:
		return readTools(raw, field)
	case **wire.Format:
		return readResponseFormat(raw, field)
	}
	v := reflect.ValueOf(field).Elem()
	if json.Unmarshal(raw, field) != nil {
		v.SetZero()
	}
	return !v.IsZero()
}

// exactly decodes raw into v if v has a place for all of it.
func exactly(raw []byte, v any) bool {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.DisallowUnknownFields()
	return d.Decode(v) == nil
}

type toolJSON struct {
	Type     string
	Function struct {
		Name, Description string
		Parameters        json.RawMessage
		Strict            bool
	}
}

func (t *toolJSON) tool() wire.Tool {
	f := &t.Function
	return wire.Tool{Name: f.Name, Description: f.Description, Parameters: wire.Schema{JSON: f.Parameters}, Strict: f.Strict}
}

func readTools(raw []byte, into *[]wire.Tool) bool {
	var all []toolJSON
	if !exactly(raw, &all) {
		return false
	}
	tools := make([]wire.Tool, len(all))
	for i := range all {
		if all[i].Type != "function" {
			return false
		}
		tools[i] = all[i].tool()
	}
	*into = tools
	return true
}

func readResponseFormat(raw []byte, into **wire.Format) bool {
	var f struct {
		Type string
		Spec struct {
			Name   string
			Schema json.RawMessage
			Strict bool
		} `json:"json_schema"`
	}
	switch ok := exactly(raw, &f); {
	case ok && f.Type == "json_object":
		*into = &wire.Format{}
	case ok && f.Type == "json_schema" && f.Spec.Schema != nil:
		*into = &wire.Format{Name: f.Spec.Name, Schema: wire.Schema{JSON: f.Spec.Schema}, Strict: f.Spec.Strict}
	}
	return *into != nil
}

// UnmarshalMessages reads the messages of a request.
func UnmarshalMessages(data []byte) ([]wire.Message, error) {
	var all []json.RawMessage
	if json.Unmarshal(data, &all) != nil {
		return nil, errors.New(`"messages" must be a list`)
	}
	messages := make([]wire.Message, len(all))
	for i, one := range all {
		if err := readMessage(one, &messages[i]); err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return messages, nil
}

// UnmarshalMessage reads what [MarshalMessage] writes.
func UnmarshalMessage(data []byte) (wire.Message, error) {
	var m wire.Message
	err := readMessage(data, &m)
	// Outside a request nothing says which provider the reasoning came from.
	delete(m.Unknown, "reasoning_content")
	if len(m.Unknown) == 0 {
		m.Unknown = nil
	}
	return m, err
}

func readMessage(data []byte, m *wire.Message) error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return errors.New(`a message must be an object with "role" and "content"`)
	}
	texts := map[string]*string{
		"role": &m.Role, "name": &m.Name, "refusal": &m.Refusal, "tool_call_id": &m.ToolCallID, "reasoning_content": &m.Reasoning,
	}
	for name, raw := range fields {
		known := true
		switch text := texts[name]; {
		case isNull(raw):
		case text != nil:
			if json.Unmarshal(raw, text) != nil {
				return fmt.Errorf("%q must be a string", name)
			}
			known = name != "reasoning_content"
		case name == "content":
			if err := readContent(raw, m); err != nil {
				return err
			}
		default:
			known = name == "tool_calls" && readToolCalls(raw, m)
		}
		if !known {
			keep(&m.Unknown, name, raw)
		}
	}
	return nil
}

func readContent(raw []byte, m *wire.Message) error {
	if json.Unmarshal(raw, &m.Content) == nil {
		return nil
	}
	var parts []json.RawMessage
	if json.Unmarshal(raw, &parts) != nil {
		return errors.New(`"content" must be a string or a list of parts`)
	}
	for _, one := range parts {
		var p struct {
			Type, Text string
			Image      struct{ URL, Detail string } `json:"image_url"`
		}
		part := wire.Part{Raw: one}
		if exactly(one, &p) && (p.Type == "text" || (p.Type == "image_url" && p.Image.URL != "")) {
			part = wire.Part{Text: p.Text, ImageURL: p.Image.URL, ImageDetail: p.Image.Detail}
		}
		m.Parts = append(m.Parts, part)
	}
	return nil
}

// readToolCalls reports false, and leaves m alone, unless m can hold all of raw.
func readToolCalls(raw []byte, m *wire.Message) bool {
	var all []toolCallJSON
	if jsonv2.Unmarshal(raw, &all, dialect.Lenient, jsonv2.RejectUnknownMembers(true)) != nil {
		return false
	}
	for _, c := range all {
		if c.Custom != nil && !c.Custom.Input.set {
			return false
		}
	}
	setToolCalls(m, all)
	return true
}

func setToolCalls(m *wire.Message, all []toolCallJSON) {
	var private wire.Private
	for _, c := range all {
		m.ToolCalls = append(m.ToolCalls, wire.ToolCall{ID: c.ID, Name: c.name(), Arguments: c.arguments()})
		if c.Extra.Kind() == '{' {
			if private.ToolExtras == nil {
				private.ToolExtras = map[string]wire.JSON{}
			}
			private.ToolExtras[c.ID] = wire.JSON(c.Extra)
		}
		if c.custom() {
			private.Custom = append(private.Custom, c.ID)
		}
	}
	if private.ToolExtras != nil || private.Custom != nil {
		m.Private = new(private)
	}
}
