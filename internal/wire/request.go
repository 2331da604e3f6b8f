package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Request is a chat request in no protocol's form. Its fields mean what those of
// seawall.ChatRequest do. The model is the [Target]'s.
type Request struct {
	Messages []Message
	Stream   bool

	MaxTokens, MaxCompletionTokens    int
	Temperature, TopP                 *float64
	PresencePenalty, FrequencyPenalty *float64
	Seed                              *int64
	Stop                              []string
	N                                 int
	ReasoningEffort                   string

	Tools             []Tool
	ToolChoice        string
	ParallelToolCalls *bool
	Format            *Format

	Extra map[string]any
}

// NamesTool reports whether a tool choice is the name of a tool, and not a mode.
func NamesTool(choice string) bool {
	return choice != "" && choice != "auto" && choice != "none" && choice != "required"
}

// A Message is one turn of a conversation.
type Message struct {
	Role, Content, Reasoning, Refusal string
	ToolCallID, Name                  string
	Parts                             []Part
	ToolCalls                         []ToolCall
	// Private may be nil.
	Private *Private
	// Unknown has the other fields of the chat JSON that the message was read from.
	Unknown map[string]any
}

// A Part is a piece of a message. Raw is a part in JSON.
type Part struct {
	Text, ImageURL, ImageDetail string
	Raw                         []byte
}

// A ToolCall is the model's request to run a tool.
type ToolCall struct{ ID, Name, Arguments string }

// A Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	Parameters        Schema
	Strict            bool
	// Native is the whole JSON of a tool of another type, which has no other field.
	Native jsontext.Value
}

// A Format asks for an answer in JSON: any object, unless it has a schema.
type Format struct {
	Name, Description string
	Schema            Schema
	Strict            bool
}

// A Schema is the text of a JSON Schema, not yet checked, or why there is none.
// The zero value is an absent schema.
type Schema struct {
	JSON []byte
	Err  error
}

// NewSchema takes JSON text as a string or as bytes, which it does not copy, or any
// value that encoding/json encodes.
func NewSchema(v any) Schema {
	var text []byte
	switch v := v.(type) {
	case nil:
		return Schema{}
	case string:
		text = []byte(v)
	case []byte:
		text = v
	case json.RawMessage:
		text = v
	case jsontext.Value:
		text = v
	default:
		encoded, err := json.Marshal(v)
		return Schema{JSON: encoded, Err: err}
	}
	return Schema{JSON: text}
}

// Absent reports whether no schema was given.
func (s Schema) Absent() bool { return s.JSON == nil && s.Err == nil }

// OrEmpty returns s, or if it is absent the schema of an object without
// properties, which some providers require of a tool.
func (s Schema) OrEmpty() Schema {
	if s.Absent() {
		return Schema{JSON: emptyObjectSchema}
	}
	return s
}

var emptyObjectSchema = []byte(`{"type":"object","properties":{}}`)

// Private is what a provider needs to see again when its turn is sent back. It is
// not modified once made. Its JSON is a part of a stored format, that of
// seawall.Conversation.
type Private struct {
	// Origin and Model are those of the [Target] that made it. Origin is empty if it
	// was read from the caller's chat JSON, and it then goes to any provider.
	Origin string `json:"origin,omitzero"`
	Model  string `json:"model,omitzero"`

	// ReasoningContent and Reasoning say under which names a chat completion's
	// reasoning came. Providers require their own name and reject the other.
	ReasoningContent bool `json:"reasoning_content,omitzero"`
	Reasoning        bool `json:"reasoning,omitzero"`
	// Details is OpenRouter's reasoning_details.
	Details jsontext.Value `json:"reasoning_details,omitzero"`
	// ToolExtras holds Gemini's extra_content by tool call id.
	ToolExtras map[string]jsontext.Value `json:"extra_content,omitzero"`
	// Custom has the ids of the calls to custom tools, whose input is free text.
	// Any provider may be told that.
	Custom []string `json:"custom_calls,omitzero"`

	// Blocks is the turn as the named protocol laid it out.
	Protocol string  `json:"protocol,omitzero"`
	Blocks   []Block `json:"blocks,omitzero"`
}

// A Block is one content block or output item of a turn. It is native, a tool call
// or else text. Calls and text refer to the message's own fields, so that the
// caller's changes to those are sent.
type Block struct {
	// Native is a block that a message has no field for, such as signed reasoning.
	Native jsontext.Value `json:"native,omitzero"`
	// Call is the id of a tool call.
	Call string `json:"call,omitzero"`
	// Text is how many bytes of the message's content the block holds.
	Text int `json:"text,omitzero"`
	// Fields is an object of what else goes back with the call or the text.
	Fields jsontext.Value `json:"fields,omitzero"`
}

// Foreign reports whether p is known to come from another origin. p may be nil.
func (p *Private) Foreign(origin string) bool {
	return p != nil && p.Origin != "" && p.Origin != origin
}

// Binds reports whether p holds a signature or encrypted reasoning, which is lost
// unless the conversation goes on at its origin. p may be nil.
func (p *Private) Binds() bool {
	if p == nil || p.Origin == "" {
		return false
	}
	native := func(b Block) bool { return b.Native != nil }
	return p.Details != nil || len(p.ToolExtras) > 0 || slices.ContainsFunc(p.Blocks, native)
}

// IsCustom reports whether the call with the given id is to a custom tool. p may be nil.
func (p *Private) IsCustom(id string) bool { return p != nil && slices.Contains(p.Custom, id) }

// Unsupported returns the error for a field that a protocol cannot express.
func Unsupported(protocol, field, remedy string) error {
	return unsupportedError(fmt.Sprintf("%s cannot express %s; %s", protocol, field, remedy))
}

type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

func (e unsupportedError) Is(target error) bool { return target == errors.ErrUnsupported }
