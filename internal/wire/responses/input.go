package responses

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
)

var callIDs = wire.IDRule{
	Accepts: func(_ *wire.Message, id string) bool { return len(id) <= 64 && wire.PlainID(id) },
	Unique:  true,
}

func (e *encoder) input(messages []wire.Message) {
	messages = callIDs.Apply(messages)
	e.Raw("input", "[")
	for i := range messages {
		switch m := &messages[i]; m.Role {
		case "assistant":
			e.assistant(m)
		case "tool":
			e.toolResult(m)
		default:
			e.Raw("", "{")
			e.Text("role", m.Role)
			e.content("content", m)
			e.Close("}")
		}
	}
	e.Close("]")
}

func (e *encoder) assistant(m *wire.Message) {
	pieces := m.AppendPieces(e.pieces[:0], storedName, e.to)
	e.pieces = pieces
	// Reasoning must be followed by the item that it led to.
	for len(pieces) > 0 && isReasoning(pieces[len(pieces)-1]) {
		pieces = pieces[:len(pieces)-1]
	}
	// An item that has its id must in turn come with its reasoning.
	withIDs := !slices.ContainsFunc(pieces, e.isLost)
	e.custom = nil
	if m.Private != nil {
		e.custom = m.Private.Custom
	}
	parts := m.Parts
	for _, p := range pieces {
		switch {
		case p.Native != nil:
			if withIDs {
				e.Bytes("", p.Native)
			}
		case p.Call != nil:
			e.assistantParts(parts)
			parts = nil
			e.call(p, withIDs)
		case p.Text != "":
			e.assistantText(p, withIDs)
		}
	}
	e.assistantParts(parts)
}

func isReasoning(p wire.Piece) bool { return string(wire.Member(p.Native, "type")) == `"reasoning"` }

// isLost reports whether p is reasoning that neither the item nor the server has kept.
func (e *encoder) isLost(p wire.Piece) bool {
	if e.stored || !isReasoning(p) {
		return false
	}
	for range wire.Elements(wire.Member(p.Native, "content")) {
		return false
	}
	encrypted := wire.Member(p.Native, "encrypted_content")
	return len(encrypted) <= len(`""`) || encrypted[0] != '"'
}

func (e *encoder) fields(fields []byte, withID bool) {
	for name, value := range wire.Members(fields) {
		if withID || string(name) != "id" {
			e.Name(name)
			e.Bytes("", value)
		}
	}
}

func (e *encoder) assistantText(p wire.Piece, withID bool) {
	e.Raw("", `{"type":"message","role":"assistant","status":"completed"`)
	e.fields(p.Fields, withID)
	e.Raw("content", `[{"type":"output_text","annotations":[]`)
	e.Text("text", p.Text)
	e.Close("}]}")
}

func (e *encoder) assistantParts(parts []wire.Part) {
	for _, p := range parts {
		text := p.Text
		if p.Raw != nil {
			raw := chat.ReadRawPart(p.Raw)
			text = cmp.Or(raw.Text, raw.Refusal) + text
		}
		if p.ImageURL != "" || (p.Raw != nil && text == "") {
			e.Fail(wire.Unsupported(name, "an assistant's Part that is not text", "put it in a user's message"))
		}
		if text != "" {
			e.assistantText(wire.Piece{Text: text}, false)
		}
	}
}

func (e *encoder) call(p wire.Piece, withID bool) {
	if slices.Contains(e.custom, p.Call.ID) {
		e.Raw("", `{"type":"custom_tool_call"`)
		e.Text("input", p.Call.Arguments)
	} else {
		e.Raw("", `{"type":"function_call"`)
		e.ArgumentText("arguments", p.Call.Arguments, e.to)
	}
	e.Text("call_id", p.Call.ID)
	e.Text("name", p.Call.Name)
	e.fields(p.Fields, withID)
	e.Close("}")
}

func (e *encoder) toolResult(m *wire.Message) {
	if slices.Contains(e.custom, m.ToolCallID) {
		e.Raw("", `{"type":"custom_tool_call_output"`)
	} else {
		e.Raw("", `{"type":"function_call_output"`)
	}
	e.Text("call_id", m.ToolCallID)
	e.content("output", m)
	e.Close("}")
}

// content adds what a user or a tool says: a string, or a list of parts.
func (e *encoder) content(field string, m *wire.Message) {
	if len(m.Parts) == 0 {
		e.Text(field, m.Content)
		return
	}
	e.Raw(field, "[")
	if m.Content != "" {
		e.inputText(m.Content)
	}
	for _, p := range m.Parts {
		if p.Raw != nil {
			e.rawPart(p.Raw)
		}
		if p.Text != "" || (p.Raw == nil && p.ImageURL == "") {
			e.inputText(p.Text)
		}
		if p.ImageURL != "" {
			e.image(p.ImageURL, p.ImageDetail)
		}
	}
	e.Close("]")
}

func (e *encoder) inputText(text string) {
	e.Raw("", `{"type":"input_text"`)
	e.Text("text", text)
	e.Close("}")
}

func (e *encoder) image(url, detail string) {
	e.Raw("", `{"type":"input_image"`)
	e.Text("image_url", url)
	e.Text("detail", cmp.Or(detail, "auto"))
	e.Close("}")
}

// rawPart translates a part in chat's form. It takes any other to be in this protocol's.
func (e *encoder) rawPart(raw []byte) {
	switch p := chat.ReadRawPart(raw); p.Type {
	case "text":
		e.inputText(p.Text)
	case "image_url":
		e.image(p.Image.URL, p.Image.Detail)
	case "file":
		e.Raw("", `{"type":"input_file"`)
		e.OptionalText("file_data", p.File.Data)
		e.OptionalText("file_id", p.File.ID)
		e.OptionalText("filename", p.File.Name)
		e.Close("}")
	case "video_url":
		e.Fail(wire.Unsupported(name, fmt.Sprintf("a Part.Raw of type %q", p.Type), "use OpenAIChat"))
	default:
		e.Invalid("Part.Raw", e.Checked("", wire.Schema{JSON: raw}))
	}
}
