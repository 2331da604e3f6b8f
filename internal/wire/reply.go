package wire

import (
	"bufio"
	"bytes"
	"fmt"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
)

// A Reply is a whole answer.
type Reply struct {
	ID, Model string
	// Choices has one delta for each choice, in order.
	Choices []Delta
	Usage   Usage
}

// A Delta is a piece of one choice, or the whole of it.
type Delta struct {
	Index                                  int
	Text, Reasoning, Refusal, FinishReason string
	ToolCalls                              []ToolDelta
	// Private replaces any earlier one of the choice.
	Private *Private
	// Raw is the event of a stream that the delta came from, or nil.
	Raw []byte
}

// HasOutput reports whether d holds anything that the model wrote.
func (d *Delta) HasOutput() bool {
	return d.Text != "" || d.Reasoning != "" || d.Refusal != "" || len(d.ToolCalls) > 0
}

// A ToolDelta extends a tool call. Indexes count up from zero, and each field is
// to be appended to what came before.
type ToolDelta struct {
	Index               int
	ID, Name, Arguments string
}

// Bounds on what one turn can make its reader remember.
const (
	MaxToolCalls = 1024
	MaxBlocks    = 4096
)

// ErrTooManyBlocks is the error for a turn past [MaxBlocks].
var ErrTooManyBlocks = fmt.Errorf("%w: it has more than %d blocks", dialect.ErrMalformed, MaxBlocks)

// ErrTooManyCalls is the error for a turn past [MaxToolCalls].
var ErrTooManyCalls = fmt.Errorf("%w: it has more than %d tool calls", dialect.ErrMalformed, MaxToolCalls)

// ErrEmptyAnswer is the error for a reply that finished normally with no output and
// says that it generated no tokens. Overloaded relays send these, and the same
// request usually succeeds a moment later.
var ErrEmptyAnswer = fmt.Errorf("%w: it has no output and counts no completion tokens", dialect.ErrIncomplete)

// Head is what a stream has said of the reply as a whole.
type Head struct {
	ID, Model string
	// UsageEvent is the event that last reported usage, or nil.
	UsageEvent []byte
	// OutputBytes is the size of the text, reasoning and arguments so far.
	OutputBytes int
}

// Output collects what a stream produces. A [Stream] embeds it.
type Output struct {
	StreamOptions
	// ID, Model and Counts are for the stream to set.
	ID, Model string
	Counts    Usage

	deltas      []Delta
	usageEvent  []byte
	arena       []byte // the unused end of a block that events are copied into
	outputBytes int
	kept        int // bytes remembered until the end
	held        int // bytes of the deltas that wait behind the first
}

// Usage implements [Stream].
func (o *Output) Usage() Usage { return o.Counts }

// Head implements [Stream].
func (o *Output) Head() Head {
	return Head{ID: o.ID, Model: o.Model, UsageEvent: o.usageEvent, OutputBytes: o.outputBytes}
}

// Take implements [Stream].
func (o *Output) Take() []Delta {
	deltas := o.deltas
	o.deltas = o.deltas[:0]
	o.held = 0
	return deltas
}

// deltaSize is about what a delta takes, without its event.
const deltaSize = 128

// Emit adds a delta, with a copy of the event that it came from, which may be nil.
func (o *Output) Emit(d Delta, event []byte) {
	o.outputBytes += len(d.Text) + len(d.Reasoning)
	for i := range d.ToolCalls {
		o.outputBytes += len(d.ToolCalls[i].Arguments)
	}
	if o.Relayed {
		return
	}
	d.Raw = o.copy(event)
	if len(o.deltas) > 0 {
		o.held += deltaSize + len(event)
	}
	o.deltas = append(o.deltas, d)
}

// NoteUsage remembers the event that has set Counts.
func (o *Output) NoteUsage(event []byte) {
	if !o.Relayed {
		o.usageEvent = append(o.usageEvent[:0], event...)
	}
}

// Keep counts n more bytes that the stream remembers until its end. It fails once
// those, or the deltas that nobody has taken, pass the limit.
func (o *Output) Keep(n int) error {
	o.kept += n
	if o.kept > o.Limit || o.held > o.Limit {
		return sse.ErrTooLarge
	}
	return nil
}

// Remember appends text to buf, and counts it as [Output.Keep] does. A relayed
// stream remembers nothing.
func (o *Output) Remember(buf []byte, text string) []byte {
	if o.Relayed {
		return nil
	}
	o.kept += len(text)
	return append(buf, text...)
}

// copy returns a copy of event that the caller owns. Small events share a block,
// which saves an allocation for each.
func (o *Output) copy(event []byte) []byte {
	const blockSize = 4 << 10
	n := len(event)
	if n == 0 {
		return nil
	}
	if n > len(o.arena) {
		o.arena = make([]byte, max(n, blockSize))
	}
	out := o.arena[:n:n]
	o.arena = o.arena[n:]
	copy(out, event)
	return out
}

// ReadStream gives s a whole body, and calls each for every delta. It returns an
// error unless the answer was whole.
func ReadStream(s Stream, body []byte, each func(Delta)) error {
	take := func() {
		for _, d := range s.Take() {
			each(d)
		}
	}
	events := sse.NewReader(bufio.NewReader(bytes.NewReader(body)), len(body))
	for last := false; !last; {
		e, err := events.Next()
		if err != nil {
			break // the end of the body, since it is in memory and within the limit
		}
		_, last, err = s.Event(e)
		if err != nil {
			return err
		}
		take()
	}
	if err := s.End(); err != nil {
		return err
	}
	take()
	return nil
}
