package httpchat

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

// A streamer writes the first choice of a stream as events. It sends nothing until
// there is output, so that an early error still gets its status, and it keeps the
// finish reason back until the stream has proved whole.
type streamer struct {
	*reply
	seen         bool // there has been a chunk
	finish       string
	usage        seawall.Usage
	hasArguments map[int]bool // by the index of each tool call so far
}

// stream sends chunks, and returns the error to end with, if any.
func (r *reply) stream(ctx context.Context, chunks iter.Seq2[seawall.Chunk, error], includeUsage bool) error {
	r.head.Object = "chat.completion.chunk"
	s := &streamer{reply: r, hasArguments: map[int]bool{}}
	for c, err := range chunks {
		switch {
		case err != nil:
			return err
		case c.Reset && s.streaming:
			return seawall.ErrInterrupted // what has been sent cannot be taken back
		}
		s.add(c)
		if s.broken {
			return nil
		}
	}
	switch {
	case s.finish == "" && ctx.Err() != nil: // a stream that is not a client's may end quietly
		return chatter.Ended(ctx)
	case !s.seen:
		return chatter.ErrNoAnswer
	}
	return s.end(includeUsage)
}

func (s *streamer) add(c seawall.Chunk) {
	s.seen = true
	if c.Meta != nil {
		s.noteMeta(*c.Meta)
	}
	if c.Usage != nil {
		s.usage = *c.Usage
	}
	if !s.streaming {
		s.head.Model = cmp.Or(c.Model, s.head.Model)
	}
	if c.Index != 0 {
		return
	}
	s.finish = cmp.Or(c.FinishReason, s.finish)
	if c.Text == "" && c.Reasoning == "" && c.Refusal == "" && len(c.ToolCalls) == 0 {
		return
	}

	delta := &turn{Reasoning: c.Reasoning, Refusal: c.Refusal}
	if c.Text != "" {
		delta.Content = &c.Text
	}
	for _, d := range c.ToolCalls {
		call := toolCall{Index: &d.Index, ID: d.ID, Function: function{Name: d.Name, Arguments: d.Arguments}}
		hadArguments, begun := s.hasArguments[d.Index]
		if !begun {
			call.Type = "function"
		}
		s.hasArguments[d.Index] = hadArguments || d.Arguments != ""
		delta.ToolCalls = append(delta.ToolCalls, call)
	}
	s.sendDelta(delta, nil)
}

func (s *streamer) sendDelta(delta *turn, finish *string) {
	if !s.streaming {
		delta.Role = "assistant"
	}
	out := s.head
	out.Choices = []choice{{Delta: delta, FinishReason: finish}}
	s.sendEvent(encode(out))
}

func (s *streamer) end(includeUsage bool) error {
	finish, err := finishReason(s.finish, len(s.hasArguments) > 0)
	if err != nil {
		return err
	}
	for _, i := range slices.Sorted(maps.Keys(s.hasArguments)) {
		if !s.hasArguments[i] { // the caller will parse them as JSON
			s.sendDelta(&turn{ToolCalls: []toolCall{{Index: &i, Function: function{Arguments: "{}"}}}}, nil)
		}
	}
	s.sendDelta(&turn{}, &finish)
	if includeUsage {
		out := s.head
		out.Choices = []choice{}
		out.Usage = newUsage(s.usage)
		s.sendEvent(encode(out))
	}
	s.sendEvent([]byte("[DONE]"))
	return nil
}
