package dialect

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var errCutToolCall = fmt.Errorf("%w: a tool call is unfinished", ErrIncomplete)

// ToolDelta extends a tool call. Indexes count up from zero, and each field is
// to be appended to what came before.
type ToolDelta struct {
	Index               int
	ID, Name, Arguments string
}

// Echo is what a provider needs to see again when its turn is sent back. It is
// not modified once made.
type Echo struct {
	// ReasoningContent and Reasoning say under which names reasoning came, on a
	// turn with tool calls. Providers require their own name and reject the other.
	ReasoningContent, Reasoning bool
	// Details is OpenRouter's reasoning_details.
	Details jsontext.Value
	// ToolExtras holds Gemini's extra_content by tool call id.
	ToolExtras map[string]jsontext.Value
}

// turn follows one choice: its tool calls and what must be echoed.
type turn struct {
	calls   []*toolCall
	details []*detail
	extra   jsontext.Value // extra_content that came outside any call
	text    nesting

	reasoningContent, reasoning bool // as in Echo

	seen     bool
	answered bool // it has had more than reasoning
	unsplit  bool // it came as a whole message
	changed  bool // since the last close
	finished bool
}

type toolCall struct {
	index     int
	wireIndex *int
	id, name  string
	arguments nesting
	extra     jsontext.Value
}

// detail is one entry of reasoning_details, whose text streams in fragments.
type detail struct {
	fields map[string]any
	text   []byte
}

// streamedDetails gives the field that streams for each type of detail.
var streamedDetails = map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}

func (t *turn) note(m *wireMessage) {
	t.seen, t.answered = true, t.answered || m.answers()
	t.text.scan(m.Content.text)
	t.reasoningContent = t.reasoningContent || m.ReasoningContent.set
	t.reasoning = t.reasoning || m.Reasoning.set
	if m.Extra.Kind() == '{' {
		t.extra, t.changed = m.Extra.Clone(), true
	}
	for i, fields := range m.ReasoningDetails {
		t.changed = true
		field := streamedDetails[scalar(fields["type"])]
		// Entries that come together are distinct; only the first continues one.
		if n := len(t.details); i > 0 || n == 0 || field == "" || !t.details[n-1].continues(fields) {
			t.details = append(t.details, &detail{fields: map[string]any{}})
		}
		d := t.details[len(t.details)-1]
		for name, v := range fields {
			if scalar(d.fields[name]) == "" {
				d.fields[name] = v
			}
		}
		if field != "" {
			d.text = append(d.text, scalar(fields[field])...)
		}
	}
}

func (d *detail) continues(fields map[string]any) bool {
	return scalar(d.fields["type"]) == scalar(fields["type"]) && scalar(d.fields["index"]) == scalar(fields["index"])
}

func (t *turn) open(w wireToolCall) *toolCall {
	c := &toolCall{index: len(t.calls), wireIndex: w.Index}
	t.calls = append(t.calls, c)
	return c
}

// find returns the call that a streamed fragment belongs to. Indexes may be
// missing, shared or start anywhere, and ids and names may be restated.
func (t *turn) find(w wireToolCall) *toolCall {
	var latest *toolCall // under the fragment's index, if it has one
	for _, c := range slices.Backward(t.calls) {
		if w.Index != nil && c.wireIndex != nil && *w.Index != *c.wireIndex {
			continue
		}
		if w.ID != "" && w.ID == c.id {
			return c
		}
		if latest == nil {
			latest = c
		}
	}
	switch {
	case latest == nil:
		// Under a new index, a fragment that brings no name or id of its own has only
		// the last call to belong to.
		if n := len(t.calls); n > 0 && w.Function.Name == "" {
			if last := t.calls[n-1]; (w.ID == "" || w.ID == last.id) && (w.Function.Arguments == "" || !last.whole()) {
				return last
			}
		}
		return t.open(w)
	case w.Function.Name == "":
		if w.ID != "" && latest.id != "" && (w.Function.Arguments == "" || latest.whole()) {
			return t.open(w)
		}
	case w.ID != "" && latest.id != "":
		return t.open(w)
	case latest.whole() && (w.Function.Name != latest.name || strings.HasPrefix(string(w.Function.Arguments), "{")):
		return t.open(w) // a second call, from a provider that sends no ids
	}
	return latest
}

func (t *turn) extend(c *toolCall, w wireToolCall) ToolDelta {
	t.changed = true
	d := ToolDelta{Index: c.index, Arguments: string(w.Function.Arguments)}
	if c.id == "" {
		c.id, d.ID = w.ID, w.ID
	}
	// A name may come again whole, or in pieces.
	d.Name = strings.TrimPrefix(w.Function.Name, c.name)
	c.name += d.Name
	c.arguments.scan(d.Arguments)
	if w.Extra.Kind() == '{' {
		c.extra = w.Extra.Clone()
	}
	return d
}

func (c *toolCall) whole() bool { return c.arguments.begun && !c.arguments.open() }

// whole reports whether every call has arguments, and all of them.
func (t *turn) whole() bool {
	return !slices.ContainsFunc(t.calls, func(c *toolCall) bool { return !c.whole() })
}

// cut returns an error if a streamed turn that has no finish reason shows that it
// was cut short.
func (t *turn) cut() error {
	switch {
	case !t.whole():
		return errCutToolCall
	case !t.answered:
		return fmt.Errorf("%w: it stopped before the answer began", ErrIncomplete)
	case t.text.open():
		return fmt.Errorf("%w: its JSON answer is unfinished", ErrIncomplete)
	}
	return nil
}

// close adds to d the ids and empty arguments that the provider left out, and
// the echo.
func (t *turn) close(d *Delta) {
	if !t.changed {
		return
	}
	t.changed = false
	echo := &Echo{ToolExtras: map[string]jsontext.Value{}}
	if len(t.calls) > 0 {
		echo.ReasoningContent, echo.Reasoning = t.reasoningContent, t.reasoning
		if first := t.calls[0]; first.extra == nil {
			first.extra = t.extra // Gemini looks for its signature on the first call
		}
	}
	for _, c := range t.calls {
		fix := ToolDelta{Index: c.index}
		if c.id == "" {
			c.id = "call_" + rand.Text()
			fix.ID = c.id
		}
		// A call that was stopped before its arguments must not look like one with none.
		if !c.arguments.begun && d.FinishReason != "length" && d.FinishReason != "content_filter" {
			fix.Arguments = "{}"
			c.arguments.scan(fix.Arguments)
		}
		if fix != (ToolDelta{Index: c.index}) {
			d.ToolCalls = append(d.ToolCalls, fix)
		}
		if c.extra != nil {
			echo.ToolExtras[c.id] = c.extra
		}
	}
	if len(t.details) > 0 {
		all := make([]map[string]any, len(t.details))
		for i, detail := range t.details {
			all[i] = maps.Clone(detail.fields)
			if len(detail.text) > 0 {
				all[i][streamedDetails[scalar(all[i]["type"])]] = string(detail.text)
			}
		}
		echo.Details, _ = json.Marshal(all, json.Deterministic(true), Lenient) // decoded JSON always encodes
	}
	if echo.ReasoningContent || echo.Reasoning || echo.Details != nil || len(echo.ToolExtras) > 0 {
		d.Echo = echo
	}
}
