package wire

import (
	"encoding/json"
	"errors"
	"fmt"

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

// AnswerLimit returns the smaller of the two limits on the answer that are set, or 0.
func (r *Request) AnswerLimit() int {
	if r.MaxTokens == 0 || r.MaxCompletionTokens == 0 {
		return r.MaxTokens + r.MaxCompletionTokens
	}
	return min(r.MaxTokens, r.MaxCompletionTokens)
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
	// Native is the whole JSON of a tool of another type, which has no other field but
	// perhaps its name. Only chat.Translate makes one.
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

// Unsupported returns the error for a field that a protocol cannot express.
func Unsupported(protocol, field, remedy string) error {
	return unsupportedError(fmt.Sprintf("%s cannot express %s; %s", protocol, field, remedy))
}

type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

func (e unsupportedError) Is(target error) bool { return target == errors.ErrUnsupported }
