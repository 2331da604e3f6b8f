package seawall

import (
	"maps"
	"slices"

	"github.com/seawall-go/seawall/internal/wire"
)

// Chunk is a piece of a streamed answer. The caller owns it.
type Chunk struct {
	// Index says which choice the chunk extends.
	Index                                  int
	Text, Reasoning, Refusal, FinishReason string
	ToolCalls                              []ToolCallDelta
	// ID and Model are those of the response, once the provider has sent them.
	ID, Model string
	// Usage is set on the last chunk, if the provider reported it.
	Usage *Usage
	// Meta is set on the first chunk, and on the first after a Reset.
	Meta *Meta
	// Reset says to drop everything so far: the answer starts again. It comes in
	// a chunk of its own, and only with CallOptions.Restart.
	Reset bool
	// Raw is the provider's event, for fields that have no name here, such as
	// citations and logprobs. An event that has only such fields gives a chunk with
	// only Raw. It is nil for a chunk that no one event made.
	Raw []byte

	private *wire.Private
}

// ToolCallDelta extends a tool call. Whatever the provider sent, Index counts
// from zero within the choice, and each string is to be appended to its field.
type ToolCallDelta struct {
	Index               int
	ID, Name, Arguments string
}

func newChunk(d wire.Delta) Chunk {
	return Chunk{
		Index: d.Index, Text: d.Text, Reasoning: d.Reasoning, Refusal: d.Refusal, FinishReason: d.FinishReason,
		ToolCalls: convert(d.ToolCalls, func(t wire.ToolDelta) ToolCallDelta { return ToolCallDelta(t) }),
		Raw:       d.Raw, private: d.Private,
	}
}

func newChatResponse(r wire.Reply, raw []byte) *ChatResponse {
	// Most answers have one choice, which then needs no allocation of its own.
	both := new(struct {
		response ChatResponse
		choices  [1]Choice
	})
	resp := &both.response
	*resp = ChatResponse{ID: r.ID, Model: r.Model, Usage: Usage(r.Usage), Raw: raw, Choices: both.choices[:0]}
	for _, d := range r.Choices {
		var b choiceBuilder
		b.addTools(newChunk(d))
		resp.Choices = append(resp.Choices, b.choice(d.Text, d.Reasoning, d.Refusal))
	}
	resp.Choices = slices.Clip(resp.Choices)
	return resp
}

// chunks returns r as a stream would have delivered it.
func (r *ChatResponse) chunks() []Chunk {
	if r == nil {
		return nil
	}
	out := make([]Chunk, max(len(r.Choices), 1))
	for i, choice := range r.Choices {
		m := choice.Message
		out[i] = Chunk{
			Index: i, Text: m.Content, Reasoning: m.Reasoning, Refusal: m.Refusal,
			FinishReason: choice.FinishReason, ID: r.ID, Model: r.Model, private: m.private,
		}
		for j, t := range m.ToolCalls {
			out[i].ToolCalls = append(out[i].ToolCalls, ToolCallDelta{j, t.ID, t.Name, t.Arguments})
		}
	}
	out[0].Meta = new(r.Meta)
	if r.Usage != (Usage{}) {
		out[len(out)-1].Usage = new(r.Usage)
	}
	return out
}

// An Accumulator builds a response from the chunks of a stream. The zero value
// is ready to use. It is not safe for concurrent use.
type Accumulator struct {
	head    ChatResponse
	choices map[int]*choiceBuilder
}

// Add adds c, after dropping everything so far if c.Reset is set.
func (a *Accumulator) Add(c Chunk) {
	if c.Reset {
		*a = Accumulator{}
	}
	if c.ID != "" {
		a.head.ID = c.ID
	}
	if c.Model != "" {
		a.head.Model = c.Model
	}
	if c.Usage != nil {
		a.head.Usage = *c.Usage
	}
	if c.Meta != nil {
		a.head.Meta = *c.Meta
	}
	if c.Text == "" && c.Reasoning == "" && c.Refusal == "" && c.FinishReason == "" && len(c.ToolCalls) == 0 && c.private == nil {
		return // it belongs to no choice
	}
	b := builderAt(&a.choices, c.Index)
	b.text = append(b.text, c.Text...)
	b.reasoning = append(b.reasoning, c.Reasoning...)
	b.refusal = append(b.refusal, c.Refusal...)
	b.addTools(c)
}

// Response returns the answer so far, which later calls to Add do not change.
// It is whole only if the stream ended without an error.
func (a *Accumulator) Response() *ChatResponse {
	r := a.head
	for _, i := range slices.Sorted(maps.Keys(a.choices)) {
		b := a.choices[i]
		r.Choices = append(r.Choices, b.choice(string(b.text), string(b.reasoning), string(b.refusal)))
	}
	return &r
}

type choiceBuilder struct {
	text, reasoning, refusal []byte
	finish                   string
	calls                    map[int]*toolCallBuilder
	private                  *wire.Private
}

type toolCallBuilder struct {
	id, name  string
	arguments []byte
}

func builderAt[B any](m *map[int]*B, i int) *B {
	if *m == nil {
		*m = make(map[int]*B)
	}
	b := (*m)[i]
	if b == nil {
		b = new(B)
		(*m)[i] = b
	}
	return b
}

// addTools adds all of c but its texts.
func (b *choiceBuilder) addTools(c Chunk) {
	if c.FinishReason != "" {
		b.finish = c.FinishReason
	}
	if c.private != nil {
		b.private = c.private
	}
	for _, d := range c.ToolCalls {
		t := builderAt(&b.calls, d.Index)
		t.id += d.ID
		t.name += d.Name
		t.arguments = append(t.arguments, d.Arguments...)
	}
}

func (b *choiceBuilder) choice(text, reasoning, refusal string) Choice {
	m := Message{Role: "assistant", Content: text, Reasoning: reasoning, Refusal: refusal, private: b.private}
	if len(b.calls) > 0 {
		for _, i := range slices.Sorted(maps.Keys(b.calls)) {
			t := b.calls[i]
			m.ToolCalls = append(m.ToolCalls, ToolCall{t.id, t.name, string(t.arguments)})
		}
	}
	return Choice{Message: m, FinishReason: b.finish}
}
