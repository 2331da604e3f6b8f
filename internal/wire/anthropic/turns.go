package anthropic

import (
	"fmt"
	"strings"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
)

var callIDs = wire.IDRule{
	Accepts: func(_ *wire.Message, id string) bool { return len(id) <= 64 && wire.PlainID(id) },
	Unique:  true,
}

func isSystem(m *wire.Message) bool { return m.Role == "system" || m.Role == "developer" }

// system adds every system message, wherever it stands. Only some models take one
// among the turns.
func (e *encoder) system(messages []wire.Message) {
	before := len(e.Buf)
	e.Raw("system", "[")
	opened := len(e.Buf)
	for i := range messages {
		if isSystem(&messages[i]) {
			e.content(&messages[i])
		}
	}
	if len(e.Buf) == opened {
		e.Buf = e.Buf[:before]
		return
	}
	e.markCached()
	e.Close("]")
}

// turns adds the other messages. Everything between two of the assistant's turns
// becomes one turn of the user's, in which the results of tools must come first.
func (e *encoder) turns(messages []wire.Message) {
	messages = callIDs.Apply(messages)
	e.Raw("messages", "[")
	for len(messages) > 0 {
		if m := &messages[0]; m.Role == "assistant" {
			e.inTurn("assistant", m, (*encoder).assistant)
			messages = messages[1:]
			continue
		}
		n := 0
		for ; n < len(messages) && messages[n].Role != "assistant"; n++ {
			if messages[n].Role == "tool" {
				e.inTurn("user", &messages[n], (*encoder).toolResult)
			}
		}
		for i := range n {
			switch m := &messages[i]; {
			case m.Role == "user":
				e.inTurn("user", m, (*encoder).content)
			case m.Role != "tool" && !isSystem(m):
				e.Fail(wire.Unsupported(name, fmt.Sprintf("a message with the Role %q", m.Role), "use system, user, assistant or tool"))
			}
		}
		messages = messages[n:]
	}
	if e.role == "user" {
		e.markCached()
	}
	if e.role != "" {
		e.Close("]}")
	}
	e.Close("]")
}

// inTurn adds the blocks of m to a turn of the given role, and opens one if need be.
// The protocol refuses an empty turn, so a message without blocks leaves no trace.
func (e *encoder) inTurn(role string, m *wire.Message, blocks func(*encoder, *wire.Message)) {
	before := len(e.Buf)
	if role != e.role {
		if e.role != "" {
			e.Close("]}")
		}
		e.Raw("", "{")
		e.Text("role", role)
		e.Raw("content", "[")
	}
	opened := len(e.Buf)
	blocks(e, m)
	if len(e.Buf) == opened {
		e.Buf = e.Buf[:before]
		return
	}
	e.role = role
}

func (e *encoder) assistant(m *wire.Message) {
	e.pieces = m.AppendPieces(e.pieces[:0], storedName, e.to)
	parts := m.Parts
	for _, p := range e.pieces {
		switch {
		case p.Native != nil:
			e.Bytes("", p.Native)
		case p.Call != nil:
			e.parts(parts)
			parts = nil
			e.toolUse(p, m.Private.IsCustom(p.Call.ID))
		default:
			e.text(p.Text, p.Fields)
		}
	}
	e.parts(parts)
}

func (e *encoder) toolUse(p wire.Piece, custom bool) {
	e.Raw("", `{"type":"tool_use"`)
	e.Text("id", p.Call.ID)
	e.Text("name", p.Call.Name)
	if custom {
		e.InputObject("input", p.Call.Arguments)
	} else {
		e.ArgumentObject("input", p.Call.Arguments)
	}
	e.Members(p.Fields)
	e.Close("}")
}

func (e *encoder) toolResult(m *wire.Message) {
	e.Raw("", `{"type":"tool_result"`)
	e.Text("tool_use_id", m.ToolCallID)
	if len(m.Parts) == 0 {
		e.Text("content", m.Content)
	} else {
		e.Raw("content", "[")
		e.content(m)
		e.Close("]")
	}
	e.Close("}")
}

func (e *encoder) content(m *wire.Message) {
	e.text(m.Content, nil)
	e.parts(m.Parts)
}

func (e *encoder) parts(parts []wire.Part) {
	for _, p := range parts {
		if p.Raw != nil {
			e.rawPart(p.Raw)
		}
		e.text(p.Text, nil)
		if p.ImageURL != "" {
			e.media("image", p.ImageURL)
		}
	}
}

// text adds a text block, unless it is blank: the protocol refuses those.
func (e *encoder) text(text string, fields []byte) {
	if strings.TrimSpace(text) == "" {
		return
	}
	e.Raw("", `{"type":"text"`)
	e.Text("text", text)
	e.Members(fields)
	e.Close("}")
}

// media adds an image or a document, given by a web address or a data URL.
func (e *encoder) media(kind, url string) {
	e.Raw("", "{")
	e.Text("type", kind)
	if rest, isData := strings.CutPrefix(url, "data:"); isData {
		header, data, _ := strings.Cut(rest, ",")
		mediaType, _, _ := strings.Cut(header, ";")
		if !strings.HasSuffix(header, ";base64") {
			e.Fail(wire.Unsupported(name, "a data URL that is not in base64", "make the part with ImageData"))
		}
		e.Raw("source", `{"type":"base64"`)
		e.Text("media_type", mediaType)
		e.Text("data", data)
	} else {
		e.Raw("source", `{"type":"url"`)
		e.Text("url", url)
	}
	e.Close("}}")
}

// rawPart translates a part in chat's form. It takes any other to be a block.
func (e *encoder) rawPart(raw []byte) {
	switch p := chat.ReadRawPart(raw); {
	case p.Type == "image_url":
		e.media("image", p.Image.URL)
	case p.Type == "refusal":
		e.text(p.Refusal, nil)
	case p.Type == "file" && strings.HasPrefix(p.File.Data, "data:"):
		e.media("document", p.File.Data)
	case p.Type == "file" || p.Type == "input_audio" || p.Type == "video_url":
		e.Fail(wire.Unsupported(name, fmt.Sprintf("this Part.Raw of type %q", p.Type), "send text, an image, or a file as a data URL"))
	default:
		e.Invalid("Part.Raw", e.Checked("", wire.Schema{JSON: raw}))
	}
}
