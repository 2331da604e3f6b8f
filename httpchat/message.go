package httpchat

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
)

// message is one of a request's messages.
type message struct {
	Role       string         `json:"role"`
	Content    jsontext.Value `json:"content"`
	Name       string         `json:"name"`
	Refusal    string         `json:"refusal"`
	Reasoning  string         `json:"reasoning_content"`
	ToolCallID string         `json:"tool_call_id"`
	ToolCalls  []toolCall     `json:"tool_calls"`
}

// part is a piece of a message's content. A file's id is left out on purpose: it
// would name a file in the server's account, whoever that belongs to.
type part struct {
	Type    string `json:"type"`
	Text    string `json:"text"`
	Refusal string `json:"refusal"`
	Image   struct {
		URL    string `json:"url"`
		Detail string `json:"detail"`
	} `json:"image_url"`
	Audio struct {
		Data   string `json:"data"`
		Format string `json:"format"`
	} `json:"input_audio"`
	File struct {
		Data string `json:"file_data"`
		Name string `json:"filename,omitempty"`
	} `json:"file"`
}

func (b *body) readMessages(req *seawall.ChatRequest) *problem {
	if len(b.Messages) == 0 {
		return malformed("messages", "must be a list of at least one message")
	}
	req.Messages = make([]seawall.Message, len(b.Messages))
	for i, m := range b.Messages {
		if refusal := m.read(&req.Messages[i], fmt.Sprint("messages.", i)); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (m *message) read(out *seawall.Message, param string) *problem {
	switch m.Role {
	case "system", "developer", "user", "assistant", "tool":
	default:
		return malformed(param+".role", `must be "system", "developer", "user", "assistant" or "tool"`)
	}
	*out = seawall.Message{Role: m.Role, Name: m.Name, Refusal: m.Refusal, Reasoning: m.Reasoning, ToolCallID: m.ToolCallID}
	for i, c := range m.ToolCalls {
		if c.Function.Name == "" {
			return malformed(fmt.Sprint(param, ".tool_calls.", i), "must be the call of a function, with its name")
		}
		out.ToolCalls = append(out.ToolCalls, seawall.ToolCall{ID: c.ID, Name: c.Function.Name, Arguments: c.Function.Arguments})
	}

	if absent(m.Content) || decodes(m.Content, &out.Content) {
		return nil
	}
	var parts []part
	if !decodes(m.Content, &parts) {
		return malformed(param+".content", "must be a string or a list of parts")
	}
	for i, p := range parts {
		if !p.appendTo(out) {
			return malformed(fmt.Sprint(param, ".content.", i), "must be text, an image with an http, https or data URL, audio, or a file with its data")
		}
	}
	return nil
}

// appendTo reports false for a part that is not passed on.
func (p *part) appendTo(m *seawall.Message) bool {
	switch {
	case p.Type == "text":
		m.Parts = append(m.Parts, seawall.Part{Text: p.Text})
	case p.Type == "refusal":
		m.Refusal += p.Refusal
	case p.Type == "image_url" && isWebOrData(p.Image.URL):
		m.Parts = append(m.Parts, seawall.Part{ImageURL: p.Image.URL, ImageDetail: p.Image.Detail})
	case p.Type == "input_audio" && p.Audio.Data != "":
		m.Parts = append(m.Parts, rawPart(p.Type, p.Audio))
	case p.Type == "file" && p.File.Data != "":
		m.Parts = append(m.Parts, rawPart(p.Type, p.File))
	default:
		return false
	}
	return true
}

// isWebOrData keeps a self-hosted server from being told to read its own files.
func isWebOrData(url string) bool {
	scheme, _, found := strings.Cut(url, ":")
	return found && (strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "data"))
}

func rawPart(kind string, value any) seawall.Part {
	raw, _ := json.Marshal(map[string]any{"type": kind, kind: value}) // it holds only strings
	return seawall.Part{Raw: raw}
}
