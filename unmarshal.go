package seawall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
)

// UnmarshalJSON replaces r by the request that a body in OpenAI's form makes.
// Sending r sends the same parameters, except for "stream" and "stream_options".
func (r *ChatRequest) UnmarshalJSON(data []byte) error {
	var body map[string]json.RawMessage
	if err := json.Unmarshal(data, &body); err != nil || body == nil {
		return err
	}
	*r = ChatRequest{Options: r.Options}
	fields := r.fields()
	for name, raw := range body {
		switch field := fields[name]; {
		case name == "stream" || name == "stream_options" || isNull(raw):
		case name == "model" && string(raw) == `""`:
		case name == "messages":
			if err := r.readMessages(raw); err != nil {
				return err
			}
		case field == nil || !readParameter(raw, field):
			keep(&r.Extra, name, raw)
		}
	}
	if namesTool(r.ToolChoice) {
		// A provider's own word, such as "any", is not the name of a tool.
		keep(&r.Extra, "tool_choice", body["tool_choice"])
		r.ToolChoice = ""
	}
	return nil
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
	case *[]Tool:
		return readTools(raw, field)
	case **ResponseFormat:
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

func readTools(raw []byte, into *[]Tool) bool {
	var wire []struct {
		Type     string
		Function struct {
			Name, Description string
			Parameters        json.RawMessage
			Strict            bool
		}
	}
	if !exactly(raw, &wire) {
		return false
	}
	tools := make([]Tool, len(wire))
	for i, w := range wire {
		if w.Type != "function" {
			return false
		}
		tools[i] = Tool{Name: w.Function.Name, Description: w.Function.Description, Strict: w.Function.Strict}
		if w.Function.Parameters != nil {
			tools[i].Parameters = w.Function.Parameters
		}
	}
	*into = tools
	return true
}

func readResponseFormat(raw []byte, into **ResponseFormat) bool {
	var wire struct {
		Type string
		Spec struct {
			Name   string
			Schema json.RawMessage
			Strict bool
		} `json:"json_schema"`
	}
	switch ok := exactly(raw, &wire); {
	case ok && wire.Type == "json_object":
		*into = &ResponseFormat{}
	case ok && wire.Type == "json_schema" && wire.Spec.Schema != nil:
		*into = &ResponseFormat{wire.Spec.Name, wire.Spec.Schema, wire.Spec.Strict}
	}
	return *into != nil
}

func (r *ChatRequest) readMessages(raw []byte) error {
	var all []json.RawMessage
	if json.Unmarshal(raw, &all) != nil {
		return errors.New(`"messages" must be a list`)
	}
	r.Messages = make([]Message, len(all))
	for i, one := range all {
		if err := r.Messages[i].read(one); err != nil {
			return fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return nil
}

// UnmarshalJSON replaces m by a message in OpenAI's form.
func (m *Message) UnmarshalJSON(data []byte) error {
	if isNull(data) {
		return nil
	}
	err := m.read(data)
	// Outside a request nothing says which provider the reasoning came from.
	if delete(m.unknown, "reasoning_content"); len(m.unknown) == 0 {
		m.unknown = nil
	}
	return err
}

func (m *Message) read(data []byte) error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return errors.New(`a message must be an object with "role" and "content"`)
	}
	*m = Message{}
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
			if err := m.readContent(raw); err != nil {
				return err
			}
		default:
			known = name == "tool_calls" && m.readToolCalls(raw)
		}
		if !known {
			keep(&m.unknown, name, raw)
		}
	}
	return nil
}

func (m *Message) readContent(raw []byte) error {
	if json.Unmarshal(raw, &m.Content) == nil {
		return nil
	}
	var parts []json.RawMessage
	if json.Unmarshal(raw, &parts) != nil {
		return errors.New(`"content" must be a string or a list of parts`)
	}
	for _, one := range parts {
		var wire struct {
			Type, Text string
			Image      struct{ URL, Detail string } `json:"image_url"`
		}
		p := Part{Raw: one}
		if exactly(one, &wire) && (wire.Type == "text" || wire.Type == "image_url" && wire.Image.URL != "") {
			p = Part{Text: wire.Text, ImageURL: wire.Image.URL, ImageDetail: wire.Image.Detail}
		}
		m.Parts = append(m.Parts, p)
	}
	return nil
}

func (m *Message) readToolCalls(raw []byte) bool {
	var wire []struct {
		Index    int    `json:"index"`
		ID       string `json:"id"`
		Type     string `json:"type"`
		Function struct {
			Name      string            `json:"name"`
			Arguments dialect.Arguments `json:"arguments"`
		} `json:"function"`
		Extra jsontext.Value `json:"extra_content"`
	}
	if jsonv2.Unmarshal(raw, &wire, dialect.Lenient, jsonv2.RejectUnknownMembers(true)) != nil {
		return false
	}
	extras := map[string]jsontext.Value{}
	for _, w := range wire {
		m.ToolCalls = append(m.ToolCalls, ToolCall{w.ID, w.Function.Name, string(w.Function.Arguments)})
		if w.Extra.Kind() == '{' {
			extras[w.ID] = w.Extra
		}
	}
	if len(extras) > 0 {
		m.echo.Echo = &dialect.Echo{ToolExtras: extras}
	}
	return true
}
