package responses

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
)

// NewStream implements wire.Checker.
func (Protocol) NewStream(o wire.StreamOptions) wire.Stream {
	return &stream{Output: wire.Output{StreamOptions: o}}
}

type eventJSON struct {
	wire.Envelope
	Type        string         `json:"type"`
	ItemID      string         `json:"item_id"`
	OutputIndex wire.Count     `json:"output_index"`
	Delta       wire.Arguments `json:"delta"`
}

type stream struct {
	wire.Output
	event  eventJSON
	items  []*item
	layout wire.Layout

	output bool // the model has written something
	done   bool
}

// item is an output item that is being streamed.
type item struct {
	kind  string
	id    string
	index wire.Count
	raw   []byte // its latest JSON
	done  bool

	call wire.ToolDelta
	// How many bytes of each have been passed on.
	text, refusal, reasoning, arguments int
}

func (s *stream) Event(e sse.Event) (output, last bool, err error) {
	if wire.IsDone(e) {
		return false, true, nil
	}
	r := &s.event
	*r = eventJSON{}
	if err := wire.DecodeEvent(e, r); err != nil {
		return false, false, err
	}
	switch r.Type {
	case "error", "response.failed", "response.cancelled":
		if used, _ := (Protocol{}).Inspect(wire.Member(e.Data, "response")); used != (wire.Usage{}) {
			s.Counts = used
		}
		return false, false, wire.BrokeOff(e.Data, strings.TrimPrefix(r.Type, "response."))
	case "response.completed", "response.incomplete":
		err := s.finish(strings.TrimPrefix(r.Type, "response."), e.Data)
		return err == nil, err == nil, err
	case "response.created":
		response := wire.Member(e.Data, "response")
		s.ID = wire.String(wire.Member(response, "id"))
		s.Model = wire.String(wire.Member(response, "model"))
		return false, false, nil
	case "response.queued", "response.in_progress", "response.content_part.added":
		return false, false, nil
	}
	output = strings.HasPrefix(r.Type, "response.") && r.Type != "response.output_item.added"
	if s.Relayed {
		s.output = s.output || r.Delta != ""
		return output, false, nil
	}
	return output, false, cmp.Or(s.read(r, e.Data), s.Keep(0))
}

// read turns an event about an item into a delta.
func (s *stream) read(r *eventJSON, event []byte) error {
	text := string(r.Delta)
	var d wire.Delta
	var kind string
	switch r.Type {
	case "response.output_item.added", "response.output_item.done":
		return s.readItem(r, event)
	case "response.output_text.delta":
		kind = "message"
		d.Text = text
	case "response.refusal.delta":
		kind = "message"
		d.Refusal = text
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		kind = "reasoning"
		d.Reasoning = text
	case "response.function_call_arguments.delta":
		kind = "function_call"
	case "response.custom_tool_call_input.delta":
		kind = "custom_tool_call"
	default:
		// The other events that end in these repeat what the deltas have said.
		if strings.HasPrefix(r.Type, "response.") && !strings.HasSuffix(r.Type, ".done") && !strings.HasSuffix(r.Type, "_part.added") {
			s.Emit(d, event)
		}
		return nil
	}
	it := s.find(kind, r.ItemID, r.OutputIndex)
	if it == nil && isCall(kind) {
		return nil // the item's done event has its name, and the arguments again
	}
	if it == nil {
		var err error
		it, err = s.add(kind, r.ItemID, r.OutputIndex)
		if err != nil {
			return err
		}
	}
	if isCall(kind) && text != "" {
		d.ToolCalls = []wire.ToolDelta{{Index: it.call.Index, Arguments: text}}
	}
	s.pass(it, d, event)
	return nil
}

// find returns the item that an event is about, or nil. Some relays give each event
// a new id, and llama.cpp gives no index.
func (s *stream) find(kind, id string, index wire.Count) *item {
	var latest *item
	for _, it := range slices.Backward(s.items) {
		if it.kind != kind {
			continue
		}
		if id != "" && (id == it.id || id == it.call.ID) {
			return it
		}
		sameIndex := index.Set && index == it.index
		unmarked := !index.Set && (id == "" || it.id == "") && !it.done
		if latest == nil && (sameIndex || unmarked) {
			latest = it
		}
	}
	return latest
}

func (s *stream) add(kind, id string, index wire.Count) (*item, error) {
	if len(s.items) == wire.MaxBlocks {
		return nil, wire.ErrTooManyBlocks
	}
	it := &item{kind: kind, id: id, index: index}
	s.items = append(s.items, it)
	return it, s.Keep(len(kind) + len(id))
}

func (s *stream) pass(it *item, d wire.Delta, event []byte) {
	it.text += len(d.Text)
	it.refusal += len(d.Refusal)
	it.reasoning += len(d.Reasoning)
	for _, c := range d.ToolCalls {
		it.arguments += len(c.Arguments)
	}
	if d.HasOutput() {
		s.output = true
		s.Emit(d, event)
	}
}

func (s *stream) readItem(r *eventJSON, event []byte) error {
	whole := readItem(wire.Member(event, "item"))
	if whole.kind == "" {
		return fmt.Errorf("%w: an item has no type", dialect.ErrGarbled)
	}
	if r.Type == "response.output_item.added" {
		_, err := s.open(&whole, r.OutputIndex, event)
		return err
	}
	return s.close(s.match(&whole, r.OutputIndex), &whole, r.OutputIndex, event)
}

// match returns the item that has been streamed of a whole one, or nil.
func (s *stream) match(whole *itemJSON, index wire.Count) *item {
	return s.find(whole.kind, cmp.Or(wire.String(whole.id), wire.String(whole.callID)), index)
}

func (s *stream) open(start *itemJSON, index wire.Count, event []byte) (*item, error) {
	it, err := s.add(start.kind, wire.String(start.id), index)
	if err == nil && isCall(it.kind) {
		it.call = start.start(&s.layout)
		s.Emit(wire.Delta{ToolCalls: []wire.ToolDelta{it.call}}, event)
	}
	return it, err
}

// close takes an item as it is in the end, and passes on what its deltas left out.
// it is nil if nothing of the item has come before.
func (s *stream) close(it *item, whole *itemJSON, index wire.Count, event []byte) (err error) {
	if it == nil {
		it, err = s.open(whole, index, nil)
		if err != nil {
			return err
		}
	}
	it.done = true
	it.raw = s.Remember(nil, string(whole.raw))
	said := whole.texts()
	d := wire.Delta{Text: after(said.Text, it.text), Refusal: after(said.Refusal, it.refusal)}
	if it.reasoning == 0 {
		d.Reasoning = said.Reasoning
	}
	if rest := after(whole.argumentText(), it.arguments); isCall(it.kind) && rest != "" {
		d.ToolCalls = []wire.ToolDelta{{Index: it.call.Index, Arguments: rest}}
	}
	if it.kind != "message" && it.kind != "reasoning" && !isCall(it.kind) {
		s.Emit(wire.Delta{}, event) // a built-in tool's
	}
	s.pass(it, d, event)
	return nil
}

func after(text string, n int) string { return text[min(n, len(text)):] }

// finish reads the last event, which has the whole response.
func (s *stream) finish(status string, event []byte) error {
	var r responseJSON
	if response := wire.Member(event, "response"); response != nil {
		if err := wire.DecodeEvent(sse.Event{Data: response}, &r); err != nil {
			return err
		}
	}
	if status == "incomplete" || r.Status == "" {
		r.Status = status
	}
	s.ID = cmp.Or(s.ID, r.ID)
	s.Model = cmp.Or(s.Model, r.Model)
	r.Usage.Into(&s.Counts)
	if err := r.failure(event); err != nil {
		return err
	}
	if s.Relayed && !s.output && r.saysEmpty() && len(slices.Collect(wire.Elements(r.Output))) == 0 {
		return wire.ErrEmptyAnswer
	}
	if !s.Relayed {
		if err := s.closeAll(r.Output); err != nil {
			return err
		}
		if !s.output && !s.layout.HasCalls() && r.saysEmpty() {
			return wire.ErrEmptyAnswer
		}
		s.NoteUsage(event)
		s.Emit(s.lastDelta(&r), event)
	}
	s.done = true
	return nil
}

// closeAll closes the items of the whole response that had no done event.
func (s *stream) closeAll(output []byte) error {
	streamed := s.items
	position := 0
	for raw := range wire.Elements(output) {
		whole := readItem(raw)
		it := s.match(&whole, wire.Count{})
		if it == nil && position < len(streamed) && streamed[position].kind == whole.kind {
			it = streamed[position]
		}
		position++
		if it != nil && it.done {
			continue
		}
		if err := s.close(it, &whole, wire.Count{}, nil); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) lastDelta(r *responseJSON) wire.Delta {
	d := wire.Delta{FinishReason: r.finishReason(s.layout.HasCalls(), s.Counts, s.From)}
	reasoned := false
	for _, it := range s.items {
		if it.kind == "function_call" && it.arguments == 0 && r.Status != "incomplete" {
			d.ToolCalls = append(d.ToolCalls, wire.ToolDelta{Index: it.call.Index, Arguments: "{}"})
		}
		whole := itemJSON{kind: it.kind, raw: it.raw}
		if it.done || it.kind == "message" || isCall(it.kind) {
			reasoned = reasoned || it.kind == "reasoning"
			s.layout.Blocks = append(s.layout.Blocks, whole.kept(it.call.ID, it.text, reasoned))
		}
	}
	d.Private = s.layout.Private(storedName, s.From)
	return d
}

// End implements wire.Stream.
func (s *stream) End() error {
	if !s.done {
		return fmt.Errorf("%w: the stream had no response.completed event", dialect.ErrIncomplete)
	}
	return nil
}
