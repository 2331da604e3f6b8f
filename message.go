package seawall

import (
	"encoding/base64"

	"github.com/seawall-go/seawall/internal/wire"
)

// Message is one turn of a conversation. To continue a conversation, append the
// Message of a response as it is: it privately keeps what its provider needs to
// see again, such as a thought signature, and sends that to no other provider.
//
// A Message converts to and from OpenAI's JSON, without the private part.
// Reasoning is "reasoning_content" there, and fields that it has no name for are
// kept and sent as they are. To store messages whole, use a [Conversation].
type Message struct {
	// Role is "system", "developer", "user", "assistant" or "tool".
	Role    string
	Content string
	// Reasoning is the model's thinking. It is sent back only where the provider
	// needs it, and never to a provider other than the one that it is known to be from.
	Reasoning string
	// Refusal is the model's explanation for not answering.
	Refusal string
	// ToolCallID says which call a "tool" message answers.
	ToolCallID string
	// Name tells participants of one role apart.
	Name string
	// Parts are sent after Content.
	Parts     []Part
	ToolCalls []ToolCall

	private *wire.Private  // may be nil
	unknown map[string]any // fields of the JSON that it was read from
}

// System returns a system message.
func System(text string) Message { return Message{Role: "system", Content: text} }

// User returns a user message, with any images after the text.
func User(text string, parts ...Part) Message {
	return Message{Role: "user", Content: text, Parts: parts}
}

// Assistant returns an assistant message.
func Assistant(text string) Message { return Message{Role: "assistant", Content: text} }

// ToolResult returns the message that answers the tool call with the given id.
func ToolResult(id, result string) Message {
	return Message{Role: "tool", ToolCallID: id, Content: result}
}

// Part is a piece of a message. Set one of Text, ImageURL and Raw.
type Part struct {
	Text string
	// ImageURL is a web address or a data URL.
	ImageURL string
	// ImageDetail is "low", "high", or empty for the provider's choice.
	ImageDetail string
	// Raw is the JSON of any other part, such as audio or a file, sent as it is.
	Raw []byte
}

// ImageURL returns a part for the image at url.
func ImageURL(url string) Part { return Part{ImageURL: url} }

// ImageData returns a part that holds an image of a type such as "image/png".
func ImageData(mediaType string, data []byte) Part {
	return Part{ImageURL: "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data)}
}

// Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	// Parameters is a JSON Schema: its text, as a string or []byte, or any value
	// that encoding/json encodes to one; it is not derived from a Go type. Nil means
	// that there are none.
	Parameters any
	// Strict asks the provider to hold the arguments to the schema.
	Strict bool
}

// ToolCall is the model's request to run a [Tool]. Arguments is JSON that the
// model wrote, so check it before use. For one of OpenAI's custom tools it is the
// free text of the input.
type ToolCall struct{ ID, Name, Arguments string }

// ResponseFormat asks for an answer in JSON.
type ResponseFormat struct {
	// Name labels the schema. The default is "response".
	Name string
	// Schema is a JSON Schema, given like Tool.Parameters. Nil allows any object.
	Schema any
	// Strict asks the provider to hold the answer to the schema.
	Strict bool
}
