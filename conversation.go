package seawall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/wire"
)

// Conversation is the form in which to store messages. Unlike that of a []Message,
// its JSON loses nothing: it keeps each message's private part, such as a signature
// or encrypted reasoning, and where that came from. It holds no credential. The
// JSON has a version, and every later release reads it.
//
// Use it directly as a request's Messages.
type Conversation []Message

// conversationVersion is the version that is written. Each one has a fixture in
// testdata/conversation.
const conversationVersion = 1

type storedConversation struct {
	Version  int             `json:"version"`
	Messages []storedMessage `json:"messages"`
}

type storedMessage struct {
	Role       string               `json:"role"`
	Content    string               `json:"content,omitzero"`
	Reasoning  string               `json:"reasoning,omitzero"`
	Refusal    string               `json:"refusal,omitzero"`
	ToolCallID string               `json:"tool_call_id,omitzero"`
	Name       string               `json:"name,omitzero"`
	Parts      []storedPart         `json:"parts,omitzero"`
	ToolCalls  []storedCall         `json:"tool_calls,omitzero"`
	Fields     map[string]wire.JSON `json:"fields,omitzero"`
	Private    *wire.Private        `json:"private,omitzero"`
}

type storedPart struct {
	Text        string    `json:"text,omitzero"`
	ImageURL    string    `json:"image_url,omitzero"`
	ImageDetail string    `json:"image_detail,omitzero"`
	Raw         wire.JSON `json:"raw,omitzero"`
}

type storedCall struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// MarshalJSON returns an object with "version" and "messages". Bytes that are not
// UTF-8 become U+FFFD. It fails only if a Part.Raw is not JSON.
func (c Conversation) MarshalJSON() ([]byte, error) {
	stored := storedConversation{Version: conversationVersion, Messages: convert(c, storeMessage)}
	data, err := jsonv2.Marshal(stored, jsonv2.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, fmt.Errorf("seawall: storing a conversation: %w", err)
	}
	return data, nil
}

// UnmarshalJSON replaces c by what MarshalJSON wrote, or by a plain list of messages
// in OpenAI's form. After an error c is as it was.
func (c *Conversation) UnmarshalJSON(data []byte) error {
	messages, err := readConversation(bytes.TrimSpace(data), *c)
	if err != nil {
		return fmt.Errorf("seawall: reading a conversation: %w", err)
	}
	*c = messages
	return nil
}

func readConversation(data []byte, old []Message) ([]Message, error) {
	switch jsontext.Value(data).Kind() {
	case 'n':
		return old, nil // as is the custom for null
	case '[':
		var messages []Message
		err := json.Unmarshal(data, &messages)
		return messages, err
	}
	switch version := wire.Number(wire.Member(data, "version")); {
	case version == 0:
		return nil, errors.New(`it must be a list of messages, or an object with "version" and "messages"`)
	case version > conversationVersion:
		return nil, fmt.Errorf("it has version %d and this release reads up to %d; upgrade seawall", version, conversationVersion)
	}
	var stored storedConversation
	if err := jsonv2.Unmarshal(data, &stored, jsonv2.RejectUnknownMembers(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, fmt.Errorf("it is not as it was written: %s", wire.Where(err))
	}
	if len(stored.Messages) == 0 {
		return nil, nil
	}
	return convert(stored.Messages, loadMessage), nil
}

func storeMessage(m Message) storedMessage {
	s := storedMessage{
		Role: m.Role, Content: m.Content, Reasoning: m.Reasoning, Refusal: m.Refusal, ToolCallID: m.ToolCallID, Name: m.Name,
		ToolCalls: convert(m.ToolCalls, func(c ToolCall) storedCall { return storedCall(c) }),
		Private:   m.private,
	}
	s.Parts = convert(m.Parts, func(p Part) storedPart {
		return storedPart{Text: p.Text, ImageURL: p.ImageURL, ImageDetail: p.ImageDetail, Raw: p.Raw}
	})
	if len(m.unknown) > 0 {
		s.Fields = make(map[string]wire.JSON, len(m.unknown))
	}
	for name, value := range m.unknown {
		s.Fields[name] = wire.NewSchema(value).JSON
	}
	return s
}

func loadMessage(s storedMessage) Message {
	m := Message{
		Role: s.Role, Content: s.Content, Reasoning: s.Reasoning, Refusal: s.Refusal, ToolCallID: s.ToolCallID, Name: s.Name,
		ToolCalls: convert(s.ToolCalls, func(c storedCall) ToolCall { return ToolCall(c) }),
		private:   s.Private,
	}
	m.Parts = convert(s.Parts, func(p storedPart) Part {
		return Part{Text: p.Text, ImageURL: p.ImageURL, ImageDetail: p.ImageDetail, Raw: p.Raw}
	})
	if len(s.Fields) > 0 {
		m.unknown = make(map[string]any, len(s.Fields))
	}
	for name, value := range s.Fields {
		m.unknown[name] = json.RawMessage(value)
	}
	return m
}
