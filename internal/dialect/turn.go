package dialect

import (
	"bytes"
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
	// ReasoningField is the name under which reasoning came, on a turn with tool
	// calls. Providers require their own name and reject the other.
	ReasoningField string
	// Details is OpenRouter's reasoning_details.
	Details jsontext.Value
	// ToolExtras holds Gemini's extra_content by tool call id.
	ToolExtras map[string]jsontext.Value
}

// turn follows one choice: its tool calls and what must be echoed.
type turn struct {
	calls          []*toolCall
	reasoningField string
	details        []*detail
	changed        bool // since the last close
	finished       bool
}

type toolCall struct {
	index     int
	wireIndex *int
	id, name  string
	arguments []byte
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
	switch {
	case m.ReasoningContent.set:
		t.reasoningField = "reasoning_content"
	case m.Reasoning.set && t.reasoningField == "":
		t.reasoningField = "reasoning"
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
	c.arguments = append(c.arguments, d.Arguments...)
	if w.Extra.Kind() == '{' {
		c.extra = w.Extra.Clone()
	}
	return d
}

func (c *toolCall) whole() bool {
	args := bytes.TrimSpace(c.arguments)
	return bytes.HasSuffix(args, []byte("}")) && jsontext.Value(args).IsValid(Lenient)
}

// whole reports whether every call has arguments that are a complete object.
func (t *turn) whole() bool {
	return !slices.ContainsFunc(t.calls, func(c *toolCall) bool { return !c.whole() })
}

// close adds to d the ids and empty arguments that the provider left out, and
// the echo.
func (t *turn) close(d *Delta) {
	if !t.changed {
		return
	}
	t.changed = false
	echo := &Echo{ToolExtras: map[string]jsontext.Value{}}
	for _, c := range t.calls {
		fix := ToolDelta{Index: c.index}
		if c.id == "" {
			c.id = "call_" + rand.Text()
			fix.ID = c.id
		}
		if len(bytes.TrimSpace(c.arguments)) == 0 {
			c.arguments, fix.Arguments = []byte("{}"), "{}"
		}
		if fix != (ToolDelta{Index: c.index}) {
			d.ToolCalls = append(d.ToolCalls, fix)
		}
		if c.extra != nil {
			echo.ToolExtras[c.id] = c.extra
		}
		echo.ReasoningField = t.reasoningField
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
	if echo.ReasoningField != "" || echo.Details != nil || len(echo.ToolExtras) > 0 {
		d.Echo = echo
	}
}
