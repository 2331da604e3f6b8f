package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
)

var errCutToolCall = fmt.Errorf("%w: a tool call is unfinished", dialect.ErrIncomplete)

// turn follows one choice: its tool calls and what must be sent back with it.
type turn struct {
	calls   []*toolCall
	details details
	extra   jsontext.Value // extra_content that came outside any call
	text    nesting

	reasoningContent, reasoning bool // as in wire.Private

	seen     bool
	answered bool // it has had more than reasoning
	unsplit  bool // it came as a whole message
	changed  bool // since the last close
	finished bool
}

type toolCall struct {
	index     int
	id, name  string
	wireIndex *int
	wireID    string // the provider's, which another call may share
	custom    bool   // its input is free text, and not in arguments
	arguments arguments
	extra     jsontext.Value
	// announced says that its name came again once it was whole, which may be the
	// start of another call to the same tool.
	announced bool
}

func (c *toolCall) whole() bool { return c.custom || c.arguments.whole() }

func (t *turn) note(m *messageJSON) {
	t.seen = true
	t.answered = t.answered || m.answers()
	t.text.scan(m.Content.text)
	if (m.ReasoningContent.set && !t.reasoningContent) || (m.Reasoning.set && !t.reasoning) {
		t.reasoningContent = t.reasoningContent || m.ReasoningContent.set
		t.reasoning = t.reasoning || m.Reasoning.set
		t.changed = true
	}
	if m.Extra.Kind() == '{' {
		t.extra = m.Extra.Clone()
		t.changed = true
	}
	if len(m.ReasoningDetails) > 0 {
		t.details.add(m.ReasoningDetails)
		t.changed = true
	}
}

func (t *turn) open(w *toolCallJSON) *toolCall {
	c := &toolCall{index: len(t.calls), wireIndex: w.Index}
	t.calls = append(t.calls, c)
	return c
}

// find returns the call that a streamed fragment belongs to. Indexes may be
// missing, shared or start anywhere, and ids and names may be restated.
func (t *turn) find(w *toolCallJSON) *toolCall {
	var latest *toolCall // under the fragment's index, if it has one
	for _, c := range slices.Backward(t.calls) {
		if w.Index != nil && c.wireIndex != nil && *w.Index != *c.wireIndex {
			continue
		}
		if w.ID != "" && w.ID == c.wireID {
			return t.sameOrNext(c, w)
		}
		if latest == nil {
			latest = c
		}
	}
	name := w.name()
	arguments := w.arguments()
	switch {
	case latest == nil:
		// Under a new index, a fragment that brings no name or id of its own has only
		// the last call to belong to.
		if n := len(t.calls); n > 0 && name == "" {
			last := t.calls[n-1]
			if (w.ID == "" || w.ID == last.wireID) && (arguments == "" || !last.whole()) {
				return last
			}
		}
		return t.open(w)
	case w.ID != "" && latest.wireID != "" && (name != "" || arguments == "" || latest.whole()):
		return t.open(w)
	case latest.wireID == "" && name == latest.name && latest.whole() && !latest.arguments.restates && strings.HasPrefix(arguments, "{"):
		return t.open(w) // a second call, from a provider that sends no ids
	}
	return t.sameOrNext(latest, w)
}

// sameOrNext returns c, unless c is whole and w begins another call that neither
// its id nor its index tells apart.
func (t *turn) sameOrNext(c *toolCall, w *toolCallJSON) *toolCall {
	if !c.whole() {
		return c
	}
	name := w.name()
	if name != "" && c.name != "" && name != c.name {
		return t.open(w)
	}
	c.announced = c.announced || (name != "" && name == c.name)
	arguments := w.arguments()
	if !c.announced || !c.arguments.begun || !strings.HasPrefix(arguments, "{") || c.arguments.repeatedBy(arguments) {
		return c
	}
	w.Function.Name = c.name
	return t.open(w)
}

func (t *turn) extend(c *toolCall, w *toolCallJSON) wire.ToolDelta {
	t.changed = true
	d := wire.ToolDelta{Index: c.index}
	if c.id == "" && w.ID != "" {
		d.ID = w.ID
		if slices.ContainsFunc(t.calls, func(other *toolCall) bool { return other.id == w.ID }) {
			d.ID = wire.NewCallID() // or their results could not be told apart
		}
		c.id = d.ID
		c.wireID = w.ID
	}
	// A name may come again whole, or in pieces.
	d.Name = strings.TrimPrefix(w.name(), c.name)
	c.name += d.Name
	c.custom = c.custom || w.custom()
	d.Arguments = w.arguments()
	if !c.custom {
		d.Arguments = c.arguments.add(d.Arguments)
	}
	if w.Extra.Kind() == '{' {
		c.extra = w.Extra.Clone()
	}
	return d
}

// whole reports whether every call has arguments, and all of them.
func (t *turn) whole() bool {
	return !slices.ContainsFunc(t.calls, func(c *toolCall) bool { return !c.whole() })
}

// cut returns an error if a streamed turn that has no finish reason shows that it
// was cut short, or may have been: nothing marks the end of a custom tool's input.
func (t *turn) cut() error {
	switch {
	case !t.whole() || slices.ContainsFunc(t.calls, func(c *toolCall) bool { return c.custom }):
		return errCutToolCall
	case !t.answered:
		return fmt.Errorf("%w: it stopped before the answer began", dialect.ErrIncomplete)
	case t.text.open():
		return fmt.Errorf("%w: its JSON answer is unfinished", dialect.ErrIncomplete)
	}
	return nil
}

// close adds to d the ids and arguments that are still missing, and the private part.
func (t *turn) close(d *wire.Delta, from wire.Target) {
	if !t.changed {
		return
	}
	t.changed = false
	private := &wire.Private{
		Origin: from.Origin, ReasoningContent: t.reasoningContent, Reasoning: t.reasoning, Details: t.details.value(),
	}
	if len(t.calls) > 0 && t.calls[0].extra == nil {
		t.calls[0].extra = t.extra // Gemini looks for its signature on the first call
	}
	// A call that was stopped before its arguments must not look like one with none.
	stopped := answer.Classify(d.FinishReason) != answer.Finished
	for _, c := range t.calls {
		rest := wire.ToolDelta{Index: c.index, Arguments: c.arguments.flush()}
		if c.id == "" {
			c.id = wire.NewCallID()
			rest.ID = c.id
		}
		if c.custom {
			private.Custom = append(private.Custom, c.id)
		} else if !c.arguments.begun && !stopped {
			rest.Arguments = c.arguments.pass("{}")
		}
		if rest != (wire.ToolDelta{Index: c.index}) {
			d.ToolCalls = append(d.ToolCalls, rest)
		}
		if c.extra != nil {
			if private.ToolExtras == nil {
				private.ToolExtras = map[string]wire.JSON{}
			}
			private.ToolExtras[c.id] = wire.JSON(c.extra)
		}
	}
	d.Private = private
}
