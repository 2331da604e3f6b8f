package tools

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

// Chat is [Loop.Run] for a caller that knows nothing of the loop's tools. It returns
// the last reply, with the Usage and Meta.Attempts of all turns. The reply has tool
// calls only if they are of the request's own tools. A call that waits for approval
// is an error, [ErrPending].
func (l *Loop) Chat(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	return l.newRun(ctx, req).answer()
}

// ChatStream streams what [Loop.Chat] returns, preceded by any text and reasoning of
// the earlier turns. The last chunk has the Usage and Meta of all turns.
func (l *Loop) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		r := l.newRun(ctx, req)
		text := textStream{run: r, yield: yield}
		r.yield = text.event
		resp, err := r.answer()
		switch {
		case r.left:
		case err != nil:
			yield(seawall.Chunk{}, err)
		default:
			end(resp).ChatStream(ctx, req)(yield)
		}
	}
}

// answer completes the run, and returns it as one response.
func (r *run) answer() (*seawall.ChatResponse, error) {
	if _, err := r.complete(false); err != nil {
		return nil, err
	}
	if r.callsOwnTool(r.pending) {
		// It is final, or a chain would get around the approval by another step.
		return nil, chatter.Final(r.failure(fmt.Errorf("%w; use Run, which can be resumed", ErrPending)))
	}
	resp := new(*r.last)
	resp.Usage = r.total.Usage
	resp.Meta = r.total.Meta
	hasOwnCalls := len(resp.Message().ToolCalls) > len(r.pending)
	if hasOwnCalls {
		resp.Choices = slices.Clone(resp.Choices)
		resp.Choices[0].Message.ToolCalls = r.pending
	}
	if hasOwnCalls || r.turns > 1 {
		resp.Raw = nil // it would say something else
	}
	return resp, nil
}

// end returns what is left to stream of resp once its texts have been.
func end(resp *seawall.ChatResponse) seawall.ChatFunc {
	resp.Choices = slices.Clone(resp.Choices)
	for i := range resp.Choices {
		m := &resp.Choices[i].Message
		m.Content = ""
		m.Reasoning = ""
		m.Refusal = ""
	}
	return func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) { return resp, nil }
}

// A textStream passes on the texts of all turns as those of one answer.
type textStream struct {
	run   *run
	yield func(seawall.Chunk, error) bool

	meta     *seawall.Meta // for the next chunk
	started  bool          // a chunk has been yielded since the last Reset
	textTurn int           // the turn that the last text was from
	joined   bool          // that text ended without white space
}

func (s *textStream) event(e Event) bool {
	c := e.Chunk
	if c == nil {
		return true
	}
	if c.Reset {
		started := s.started
		*s = textStream{run: s.run, yield: s.yield}
		return !started || s.yield(seawall.Chunk{Reset: true}, nil)
	}
	if c.Meta != nil {
		s.meta = new(s.run.total.Extend(*c.Meta))
	}
	if c.Text == "" && c.Reasoning == "" && c.Refusal == "" {
		return true
	}
	out := seawall.Chunk{Text: s.separated(c.Text), Reasoning: c.Reasoning, Refusal: c.Refusal, ID: c.ID, Model: c.Model, Meta: s.meta}
	s.meta = nil
	s.started = true
	return s.yield(out, nil)
}

// separated starts a paragraph where one turn's text would run into the next's.
func (s *textStream) separated(text string) string {
	if text == "" {
		return ""
	}
	const space = " \t\r\n"
	runsOn := s.joined && s.textTurn != s.run.turns && strings.TrimLeft(text, space) == text
	s.textTurn = s.run.turns
	s.joined = strings.TrimRight(text, space) == text
	if runsOn {
		return "\n\n" + text
	}
	return text
}
