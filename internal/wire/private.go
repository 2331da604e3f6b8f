package wire

import (
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
)

// JSON is valid JSON text. It is stored as a string, so that it comes back byte for
// byte, also from a database that rewrites the JSON that it is given.
type JSON []byte

// MarshalText fails unless j is valid.
func (j JSON) MarshalText() ([]byte, error) {
	if !jsontext.Value(j).IsValid(dialect.Lenient) {
		return nil, errors.New("it is not valid JSON")
	}
	return j, nil
}

// UnmarshalText fails unless text is valid JSON.
func (j *JSON) UnmarshalText(text []byte) error {
	*j = slices.Clone(text)
	_, err := j.MarshalText()
	return err
}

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
	Details JSON `json:"reasoning_details,omitzero"`
	// ToolExtras holds Gemini's extra_content by tool call id.
	ToolExtras map[string]JSON `json:"extra_content,omitzero"`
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
	Native JSON `json:"native,omitzero"`
	// Call is the id of a tool call.
	Call string `json:"call,omitzero"`
	// Text is how many bytes of the message's content the block holds.
	Text int `json:"text,omitzero"`
	// Fields is an object of what else goes back with the call or the text.
	Fields JSON `json:"fields,omitzero"`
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

// withCallRenamed returns a copy of p that knows a call by a new id. p may be nil.
func (p *Private) withCallRenamed(old, id string) *Private {
	if p == nil {
		return nil
	}
	p = new(*p)
	if p.IsCustom(old) {
		p.Custom = append(slices.Clip(p.Custom), id)
	}
	if extra := p.ToolExtras[old]; extra != nil {
		p.ToolExtras = maps.Clone(p.ToolExtras)
		p.ToolExtras[id] = extra
	}
	if i := slices.IndexFunc(p.Blocks, func(b Block) bool { return b.Call == old }); i >= 0 && old != "" {
		p.Blocks = slices.Clone(p.Blocks)
		p.Blocks[i].Call = id
	}
	return p
}
