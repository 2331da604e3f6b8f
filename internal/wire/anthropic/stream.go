package anthropic

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/answer"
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
	Type  string `json:"type"`
	Index int    `json:"index"`
	Delta struct {
		stopJSON
		Type        string         `json:"type"`
		Text        string         `json:"text"`
		Thinking    string         `json:"thinking"`
		Signature   string         `json:"signature"`
		PartialJSON string         `json:"partial_json"`
		Citation    jsontext.Value `json:"citation"`
	} `json:"delta"`
	Usage usageJSON `json:"usage"`
}

type stream struct {
	wire.Output
	event  eventJSON
	blocks []*block
	layout wire.Layout
	usage  usageJSON
	stop   stopJSON

	output bool // the model has written something
	done   bool
}

// block is a content block that is being streamed.
type block struct {
	index int
	kind  string
	open  bool
	start []byte // its JSON as it began

	call wire.ToolDelta // of a tool_use
	size int            // of the text or the arguments passed on

	// What must be sent back, and so is remembered.
	thinking, signature, input, citations []byte
}

func (s *stream) Event(e sse.Event) (output, last bool, err error) {
	if wire.IsDone(e) {
		return false, true, nil
	}
	r := &s.event
	*r = eventJSON{}
	if err := wire.DecodeEvent(e, r); err != nil {
		if errors.Is(err, dialect.ErrGarbled) && isUnknown(e.Data) {
			return false, false, nil
		}
		return false, false, err
	}
	switch r.Type {
	case "error":
		return false, false, dialect.ParseFailure(e.Data)
	case "message_start":
		err = s.start(wire.Member(e.Data, "message"))
	case "content_block_start":
		output, err = s.startBlock(r.Index, e.Data)
	case "content_block_delta":
		output, err = s.extendBlock(r, e.Data)
	case "content_block_stop":
		if b := s.find(r.Index); b != nil {
			b.open = false
		}
	case "message_delta":
		if r.Delta.StopReason != "" {
			s.stop = r.Delta.stopJSON
		}
		s.usage.update(&r.Usage)
		s.Counts = s.usage.sums()
		s.NoteUsage(e.Data)
		// An empty answer may still be sent again, so it has not begun.
		output = s.output
		err = s.stop.failure(e.Data, s.output, &s.usage)
	case "message_stop":
		s.done = true
		return false, true, nil
	}
	s.output = s.output || output
	return output, false, cmp.Or(err, s.Keep(0))
}

// isUnknown reports whether an event is of a new type, which may use the names of the
// known fields for anything.
func isUnknown(event []byte) bool {
	kind := wire.String(wire.Member(event, "type"))
	known := kind == "" || kind == "error" || strings.HasPrefix(kind, "message_") || strings.HasPrefix(kind, "content_block_")
	return !known && jsontext.Value(event).IsValid(dialect.Lenient)
}

func (s *stream) start(message []byte) error {
	if len(s.blocks) > 0 {
		return fmt.Errorf("%w: the message began again", dialect.ErrIncomplete)
	}
	if message == nil {
		return nil
	}
	var m messageJSON
	if err := wire.DecodeEvent(sse.Event{Data: message}, &m); err != nil {
		return err
	}
	s.ID = m.ID
	s.Model = m.Model
	s.usage = m.Usage
	s.usage.Output.Set = s.usage.Output.Tokens > 0 // a zero here says nothing yet
	s.Counts = s.usage.sums()
	return nil
}

func (s *stream) find(index int) *block {
	for _, b := range slices.Backward(s.blocks) {
		if b.index == index {
			return b
		}
	}
	return nil
}

func (s *stream) add(index int, kind string) (*block, error) {
	if len(s.blocks) == wire.MaxBlocks {
		return nil, wire.ErrTooManyBlocks
	}
	b := &block{index: index, kind: kind, open: true}
	s.blocks = append(s.blocks, b)
	return b, nil
}

func (s *stream) startBlock(index int, event []byte) (output bool, err error) {
	raw := wire.Member(event, "content_block")
	start := readBlock(raw)
	if start.kind == "" {
		return false, fmt.Errorf("%w: a block has no type", dialect.ErrGarbled)
	}
	b, err := s.add(index, start.kind)
	if err != nil {
		return false, err
	}
	var d wire.Delta
	switch b.kind {
	case "text":
		d.Text = wire.String(start.text)
		b.size = len(d.Text)
	case "thinking":
		d.Reasoning = wire.String(start.thinking)
	case "tool_use":
		b.call = s.layout.AddCall(wire.String(start.id), wire.String(start.name))
		d.ToolCalls = []wire.ToolDelta{b.call}
	}
	output = d.HasOutput() || (b.kind != "text" && b.kind != "thinking")
	if output {
		s.Emit(d, event)
	}
	b.start = s.Remember(nil, string(raw))
	return output, nil
}

func (s *stream) extendBlock(r *eventJSON, event []byte) (output bool, err error) {
	delta := &r.Delta
	b := s.find(r.Index)
	if delta.Type == "text_delta" && (b == nil || b.kind != "text") {
		b, err = s.add(r.Index, "text") // some servers do not announce their text
	}
	if b == nil {
		return false, cmp.Or(err, fmt.Errorf("%w: a delta is for block %d, which has not begun", dialect.ErrGarbled, r.Index))
	}
	d := wire.Delta{Text: delta.Text, Reasoning: delta.Thinking}
	b.size += len(delta.Text)
	b.thinking = s.Remember(b.thinking, delta.Thinking)
	b.signature = s.Remember(b.signature, delta.Signature)
	if delta.Citation != nil {
		b.citations = s.Remember(b.citations, ","+string(delta.Citation))
	}
	if b.kind != "tool_use" {
		b.input = s.Remember(b.input, delta.PartialJSON)
	} else if delta.PartialJSON != "" {
		b.size += len(delta.PartialJSON)
		d.ToolCalls = []wire.ToolDelta{{Index: b.call.Index, Arguments: delta.PartialJSON}}
	}
	switch delta.Type {
	case "text_delta", "thinking_delta", "input_json_delta", "signature_delta":
		if d.HasOutput() {
			s.Emit(d, event)
		}
		return d.HasOutput() || delta.Signature != "" || delta.PartialJSON != "", nil
	}
	s.Emit(d, event)
	return true, nil
}

// End implements wire.Stream. A relay may add message_stop after its upstream has
// died, so without a stop reason every block must have ended too.
func (s *stream) End() error {
	isOpen := func(b *block) bool { return b.open }
	switch {
	case !s.done:
		return fmt.Errorf("%w: the stream had no message_stop event", dialect.ErrIncomplete)
	case s.stop.StopReason == "" && (!s.output || slices.ContainsFunc(s.blocks, isOpen)):
		return fmt.Errorf("%w: the stream had no stop_reason", dialect.ErrIncomplete)
	case s.Relayed:
		return nil
	}
	var d wire.Delta
	s.stop.finish(&d, s.layout.HasCalls())
	// A call that was stopped before its arguments must not look like one with none.
	stopped := answer.Classify(s.stop.StopReason) != answer.Finished
	for _, b := range s.blocks {
		if b.kind == "tool_use" && b.size == 0 && !stopped {
			start := readBlock(b.start)
			d.ToolCalls = append(d.ToolCalls, wire.ToolDelta{Index: b.call.Index, Arguments: start.arguments()})
		}
		s.layout.Blocks = append(s.layout.Blocks, b.kept())
	}
	d.Private = s.layout.Private(storedName, s.From)
	s.Emit(d, s.Head().UsageEvent)
	return nil
}

// kept returns b as it would have come in a whole reply.
func (b *block) kept() wire.Block {
	switch b.kind {
	case "text":
		list := readBlock(b.start).citations
		if len(b.citations) > 0 {
			list = slices.Concat([]byte("["), bytes.TrimPrefix(b.citations, []byte(",")), []byte("]"))
		}
		return wire.Block{Text: b.size, Fields: citationFields(list)}
	case "tool_use":
		return wire.Block{Call: b.call.ID, Fields: callerFields(b.start)}
	}
	start := readBlock(b.start)
	e := wire.Encoder{Buf: []byte("{")}
	streamedInput := jsontext.Value(b.input).IsValid(dialect.Lenient)
	for name, value := range wire.Members(b.start) {
		isText := string(name) == "thinking" || string(name) == "signature"
		if (isText && b.kind == "thinking") || (string(name) == "input" && streamedInput) {
			continue
		}
		e.Name(name)
		e.Bytes("", value)
	}
	if b.kind == "thinking" {
		e.Text("thinking", wire.String(start.thinking)+string(b.thinking))
		e.Text("signature", wire.String(start.signature)+string(b.signature))
	}
	if streamedInput {
		e.Bytes("input", b.input)
	}
	e.Close("}")
	return wire.Block{Native: e.Buf}
}
