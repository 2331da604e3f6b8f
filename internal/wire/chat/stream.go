package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
)

// maxChoices bounds the turns that one stream can make its reader remember.
const maxChoices = 128

// NewStream implements wire.Checker.
func (Protocol) NewStream(o wire.StreamOptions) wire.Stream {
	return &stream{Output: wire.Output{StreamOptions: o}}
}

type stream struct {
	wire.Output
	head  preamble
	reply replyJSON
	turns []turn

	output     bool // the model has written something, or has been stopped
	finishes   bool // there has been a finish reason
	saysNoText bool // the latest usage counts no completion tokens
	done       bool
}

func (s *stream) Event(e sse.Event) (output, last bool, err error) {
	if wire.IsDone(e) {
		s.done = true
		return false, true, nil
	}
	r := &s.reply
	err = s.decode(e)
	s.readUsage(e.Data) // also of an event that fails, since the answer may be billed
	if err != nil {
		return false, false, err
	}
	if s.ID == "" {
		s.ID = r.ID
	}
	if s.Model == "" {
		s.Model = r.Model
	}
	raw := e.Data // goes with the first delta that the event makes
	for i := range r.Choices {
		c := &r.Choices[i]
		d, progress, err := s.choice(c, e.Data)
		if err != nil {
			return false, false, err
		}
		if d.HasOutput() || d.FinishReason != "" {
			s.Emit(d, raw)
			raw = nil
		}
		output = output || progress
	}
	if raw != nil && !s.Relayed && saysMore(raw) {
		s.Emit(wire.Delta{}, raw)
	}
	return output, false, s.Keep(0)
}

// readUsage takes the usage from wherever the latest event has it.
func (s *stream) readUsage(event []byte) {
	r := &s.reply
	for i := range r.Choices {
		s.noteUsage(r.Choices[i].Usage, event)
	}
	s.noteUsage(r.XGroq.Usage, event)
	s.noteUsage(r.Usage, event)
}

func (s *stream) noteUsage(u *wire.OpenAIUsage, event []byte) {
	if u != nil {
		u.Into(&s.Counts)
		s.saysNoText = u.SaysNoOutput()
		s.NoteUsage(event)
	}
}

// decode reads e into s.reply. An error is always described from the whole event.
func (s *stream) decode(e sse.Event) error {
	r := &s.reply
	*r = replyJSON{Choices: r.Choices[:0]}
	rest := s.head.strip(e.Data)
	if rest == nil || e.Error || wire.DecodeEvent(sse.Event{Data: rest}, r) != nil {
		*r = replyJSON{Choices: r.Choices[:0]}
		if err := wire.DecodeEvent(e, r); err != nil {
			return err
		}
	}
	if (r.Message || r.Msg) && len(r.Choices) == 0 {
		f := dialect.ParseFailure(e.Data)
		if (f.Code != "" && f.Code != "0") || strings.Contains(strings.ToLower(f.Type), "error") {
			return f
		}
	}
	return nil
}

// choice reads what an event says of one choice, and reports whether that is progress.
func (s *stream) choice(c *choiceJSON, event []byte) (d wire.Delta, progress bool, err error) {
	if err := choiceFailure(event, c.Error, c.FinishReason); err != nil {
		return d, false, err
	}
	if c.Index < 0 || c.Index >= maxChoices {
		return d, false, fmt.Errorf("%w: choice index %d is not between 0 and %d", dialect.ErrMalformed, c.Index, maxChoices-1)
	}
	for len(s.turns) <= c.Index {
		s.turns = append(s.turns, turn{})
	}
	t := &s.turns[c.Index]
	m := &c.Delta
	if c.Message != nil && c.Message.answers() && !m.answers() {
		if t.unsplit {
			return d, false, fmt.Errorf("%w: choice %d has several messages and no deltas", dialect.ErrMalformed, c.Index)
		}
		// After deltas, a message only says them again.
		if !t.answered {
			m = c.Message
			t.unsplit = true
		}
	}
	if len(m.ReasoningDetails)+len(m.Extra) > 0 {
		if err := s.Keep(len(event)); err != nil {
			return d, false, err
		}
	}
	d = m.delta(c.Index, c.finish())
	t.note(m)
	argued, err := s.toolCalls(t, m.ToolCalls, &d)
	if err != nil {
		return d, false, err
	}
	progress = d.HasOutput() || argued || m.hasOther() || (s.output && len(m.ReasoningDetails) > 0)
	if d.FinishReason != "" {
		t.finished = true
		t.close(&d, s.From)
		s.finishes = true
		// The finish of an empty answer is held back, since the usage after it may
		// show that the request should be sent again.
		progress = progress || s.output || answer.Classify(d.FinishReason) != answer.Finished
	}
	s.output = s.output || progress
	return d, progress, nil
}

// toolCalls adds the fragments of calls to d, and reports whether any had arguments
// that are being held back.
func (s *stream) toolCalls(t *turn, fragments []toolCallJSON, d *wire.Delta) (held bool, err error) {
	for i := range fragments {
		w := &fragments[i]
		if w.ID == "" && w.name() == "" && w.arguments() == "" && w.Extra.Kind() != '{' {
			continue
		}
		c := t.find(w)
		part := t.extend(c, w)
		if part != (wire.ToolDelta{Index: part.Index}) {
			d.ToolCalls = append(d.ToolCalls, part)
		}
		if len(t.calls) > wire.MaxToolCalls {
			return false, wire.ErrTooManyCalls
		}
		kept := len(part.ID) + len(part.Name) + len(w.Extra)
		if c.arguments.undecided > 0 {
			kept += len(w.arguments())
			held = s.output
		}
		if err := s.Keep(kept); err != nil {
			return false, err
		}
	}
	return held, nil
}

// End implements wire.Stream. Either a finish reason or [DONE] closes an answer,
// but relays append [DONE] after a failure too, so alone it does not vouch for
// an answer that is empty or stops inside JSON.
func (s *stream) End() error {
	switch {
	case !s.output && !s.finishes:
		return fmt.Errorf("%w: the stream had no output", dialect.ErrIncomplete)
	case !s.output && s.saysNoText:
		return wire.ErrEmptyAnswer
	case !s.done && len(s.turns) < s.Choices:
		return fmt.Errorf("%w: %d of %d choices came", dialect.ErrIncomplete, len(s.turns), s.Choices)
	}
	for i := range s.turns {
		switch t := &s.turns[i]; {
		case t.finished || (!t.seen && s.Choices <= 1):
		case !s.done:
			return fmt.Errorf("%w: the stream had neither a finish reason nor [DONE]", dialect.ErrIncomplete)
		case t.cut() != nil:
			return t.cut()
		}
	}
	for i := range s.turns {
		d := wire.Delta{Index: i}
		s.turns[i].close(&d, s.From)
		if d.Private != nil {
			s.Emit(d, nil)
		}
	}
	return nil
}

// saysMore reports whether an event that made no delta still says something, such
// as citations or the result of a filter.
func saysMore(event []byte) bool {
	if hasOtherMember(event, "id", "object", "type", "created", "model", "system_fingerprint", "service_tier", "obfuscation", "usage", "choices") {
		return true
	}
	for choice := range wire.Elements(wire.Member(event, "choices")) {
		if hasOtherMember(choice, "index", "usage", "delta") ||
			hasOtherMember(wire.Member(choice, "delta"), "role", "tool_calls", "reasoning_details", "extra_content") {
			return true
		}
	}
	return false
}

// hasOtherMember reports whether object has a member that is neither named nor blank.
func hasOtherMember(object []byte, named ...string) bool {
	for name, value := range wire.Members(object) {
		if !slices.Contains(named, string(name)) && !dialect.Blank(value) {
			return true
		}
	}
	return false
}
