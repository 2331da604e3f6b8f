package dialect

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/seawall-go/seawall/internal/sse"
)

// Bounds on what one stream can make its reader remember.
const (
	maxChoices   = 128
	maxToolCalls = 1024
)

// A Stream follows the events of one streamed reply.
type Stream interface {
	// Event reads one event. output is false for an event that says nothing of the
	// answer, and last is true for the one that closes the stream.
	Event(sse.Event) (output, last bool, err error)
	// End is called once no more events will come, and returns an error unless
	// the answer was whole.
	End() error
	// Usage returns the latest token counts.
	Usage() Usage
}

// parse decodes an event into v, which embeds an envelope.
func parse(e sse.Event, v interface{ failed() bool }) error {
	if e.Error {
		return ParseFailure(e.Data)
	}
	err := json.Unmarshal(e.Data, v, Lenient)
	switch {
	case v.failed() || err != nil && wrappedInArray(e.Data):
		return ParseFailure(e.Data)
	case err == nil:
		return nil
	case e.Unterminated:
		return fmt.Errorf("%w: its last event is cut short", ErrIncomplete)
	}
	return fmt.Errorf("%w: %s", ErrGarbled, where(err))
}

func isDone(e sse.Event) bool { return !e.Error && bytes.Equal(e.Data, []byte("[DONE]")) }

// ChatStream follows a streamed chat completion.
type ChatStream struct {
	// Choices is how many choices were asked for; zero means one.
	Choices int
	// Limit bounds the bytes that must be remembered: names, ids and the echo.
	Limit int

	// ID and Model are set once the provider has sent them.
	ID, Model string
	// Deltas holds what the latest Event or End produced.
	Deltas []Delta

	head   preamble
	reply  chatReply
	turns  []turn
	usage  Usage
	kept   int
	output bool
	done   bool
}

// Usage implements [Stream].
func (s *ChatStream) Usage() Usage { return s.usage }

// Event implements [Stream].
func (s *ChatStream) Event(e sse.Event) (output, last bool, err error) {
	s.Deltas = s.Deltas[:0]
	if isDone(e) {
		s.done = true
		return false, true, nil
	}
	r := &s.reply
	if err := s.decode(e); err != nil {
		return false, false, err
	}
	if (r.Message || r.Msg) && len(r.Choices) == 0 {
		if f := ParseFailure(e.Data); f.Code != "" && f.Code != "0" || strings.Contains(strings.ToLower(f.Type), "error") {
			return false, false, f
		}
	}
	if s.ID == "" {
		s.ID = r.ID
	}
	if s.Model == "" {
		s.Model = r.Model
	}
	for i := range r.Choices {
		more, err := s.choice(&r.Choices[i], e.Data)
		if err != nil {
			return false, false, err
		}
		output = output || more
	}
	r.XGroq.Usage.into(&s.usage)
	r.Usage.into(&s.usage)
	s.output = s.output || output
	return output, false, nil
}

// decode reads e into s.reply. An error is always described from the whole event.
func (s *ChatStream) decode(e sse.Event) error {
	r := &s.reply
	if rest := s.head.strip(e.Data); rest != nil && !e.Error {
		*r = chatReply{Choices: r.Choices[:0]}
		if parse(sse.Event{Data: rest}, r) == nil {
			return nil
		}
	}
	*r = chatReply{Choices: r.Choices[:0]}
	return parse(e, r)
}

func (s *ChatStream) choice(c *wireChoice, event []byte) (output bool, err error) {
	if err := choiceFailure(event, c.Error, c.FinishReason); err != nil {
		return false, err
	}
	if c.Index < 0 || c.Index >= maxChoices {
		return false, fmt.Errorf("%w: choice index %d is not between 0 and %d", ErrMalformed, c.Index, maxChoices-1)
	}
	for len(s.turns) <= c.Index {
		s.turns = append(s.turns, turn{})
	}
	t, m := &s.turns[c.Index], &c.Delta
	if c.Message != nil && c.Message.answers() && !m.answers() {
		// After deltas, a message only says them again.
		if t.unsplit {
			return false, fmt.Errorf("%w: choice %d has several messages and no deltas", ErrMalformed, c.Index)
		} else if !t.answered {
			m, t.unsplit = c.Message, true
		}
	}
	c.Usage.into(&s.usage)

	if len(m.ReasoningDetails)+len(m.Extra) > 0 {
		s.kept += len(event)
	}
	d := m.read(c.Index, c.finish())
	t.note(m)
	for _, w := range m.ToolCalls {
		if w.ID == "" && w.Function.Name == "" && w.Function.Arguments == "" && w.Extra.Kind() != '{' {
			continue
		}
		td := t.extend(t.find(w), w)
		if td != (ToolDelta{Index: td.Index}) {
			d.ToolCalls = append(d.ToolCalls, td)
		}
		if s.kept += len(td.ID) + len(td.Name) + len(w.Extra); len(t.calls) > maxToolCalls {
			return false, fmt.Errorf("%w: it has more than %d tool calls", ErrMalformed, maxToolCalls)
		}
	}
	if s.kept > s.Limit {
		return false, sse.ErrTooLarge
	}
	if d.FinishReason != "" {
		t.finished = true
		t.close(&d)
	}
	return s.emit(d) || m.other() || s.output && len(m.ReasoningDetails) > 0, nil
}

func (s *ChatStream) emit(d Delta) bool {
	if d.Text == "" && d.Reasoning == "" && d.Refusal == "" && d.FinishReason == "" && d.ToolCalls == nil && d.Echo == nil {
		return false
	}
	s.Deltas = append(s.Deltas, d)
	return true
}

// End implements [Stream]. Either a finish reason or [DONE] closes an answer,
// but relays append [DONE] after a failure too, so alone it does not vouch for
// an answer that is empty or stops inside JSON.
func (s *ChatStream) End() error {
	s.Deltas = s.Deltas[:0]
	if !s.output {
		return fmt.Errorf("%w: the stream had no output", ErrIncomplete)
	}
	if !s.done && len(s.turns) < s.Choices {
		return fmt.Errorf("%w: %d of %d choices came", ErrIncomplete, len(s.turns), s.Choices)
	}
	for i := range s.turns {
		switch t := &s.turns[i]; {
		case t.finished || !t.seen && s.Choices <= 1:
		case !s.done:
			return fmt.Errorf("%w: the stream had neither a finish reason nor [DONE]", ErrIncomplete)
		case t.cut() != nil:
			return t.cut()
		}
	}
	for i := range s.turns {
		d := Delta{Index: i}
		s.turns[i].close(&d)
		s.emit(d)
	}
	return nil
}

// ResponsesStream follows a stream of the Responses API.
type ResponsesStream struct {
	usage Usage
	done  bool
}

// Usage implements [Stream].
func (s *ResponsesStream) Usage() Usage { return s.usage }

// Event implements [Stream].
func (s *ResponsesStream) Event(e sse.Event) (output, last bool, err error) {
	if isDone(e) {
		return false, true, nil
	}
	var r struct {
		envelope
		Type     string `json:"type"`
		Response struct {
			Usage *wireUsage `json:"usage"`
		} `json:"response"`
	}
	if err := parse(e, &r); err != nil {
		return false, false, err
	}
	r.Response.Usage.into(&s.usage)
	switch r.Type {
	case "error", "response.failed":
		return false, false, ParseFailure(e.Data)
	case "response.completed", "response.incomplete":
		s.done = true
		return true, true, nil
	case "response.created", "response.queued", "response.in_progress",
		"response.output_item.added", "response.content_part.added":
		return false, false, nil
	}
	return strings.HasPrefix(r.Type, "response."), false, nil
}

// End implements [Stream].
func (s *ResponsesStream) End() error {
	if !s.done {
		return fmt.Errorf("%w: the stream had no response.completed event", ErrIncomplete)
	}
	return nil
}
