package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/step"
)

// errLeft ends a run whose caller has left its loop.
var errLeft = errors.New("left")

// A run is one request's way through a loop.
type run struct {
	*Loop
	ctx     context.Context
	req     seawall.ChatRequest // its Messages grow with each turn
	toolRan *atomic.Bool

	yield func(Event) bool // nil unless the replies are streamed
	left  bool

	turns   int
	total   chatter.Total
	last    *seawall.ChatResponse
	pending []seawall.ToolCall
}

func (l *Loop) newRun(ctx context.Context, req seawall.ChatRequest) *run {
	r := &run{Loop: l, req: req}
	r.ctx, r.toolRan = step.Watch(ctx)
	r.req.Messages = slices.Clone(req.Messages)
	// The request's tool of the same name would describe a function that it does not call.
	own := slices.DeleteFunc(slices.Clone(req.Tools), func(t seawall.Tool) bool { return l.has(t.Name) })
	r.req.Tools = slices.Concat(l.specs, own)
	return r
}

// complete runs to the end, and returns how far it came.
func (r *run) complete(resume bool) (*Result, error) {
	err := r.loop(resume)
	result := &Result{Response: r.last, Messages: r.req.Messages, Pending: r.pending, Usage: r.total.Usage}
	if err == nil {
		return result, nil
	}
	return result, r.failure(err)
}

// failure returns err as the caller sees it.
func (r *run) failure(err error) error {
	e := chatter.Typed(err)
	e.Attempts += r.total.Meta.Attempts
	if r.toolRan.Load() {
		return chatter.Final(e)
	}
	return e
}

func (r *run) loop(resume bool) error {
	if err := r.checkRequest(); err != nil {
		return err
	}
	if resume {
		if err := r.answerCalls(nil); err != nil {
			return err
		}
	}
	for len(r.pending) == 0 {
		if r.turns == r.opts.MaxTurns {
			return r.outOfTurns()
		}
		calls, err := r.turn()
		if err != nil || len(calls) == 0 {
			return err
		}

		var refusal error
		if answer.Classify(r.last.Choices[0].FinishReason) == answer.Cut {
			refusal = errors.New("your reply reached its length limit, so this call was not run; make it shorter")
		} else if r.turns == r.opts.MaxTurns && r.callsOwnTool(calls) {
			r.pending = slices.Clone(calls) // the model would never see their results
			return r.outOfTurns()
		}
		if err := r.answerCalls(refusal); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) outOfTurns() error {
	return fmt.Errorf("%w: the model still called tools after %d; raise tools.Options.MaxTurns, or use Resume", ErrMaxTurns, r.turns)
}

// turn adds the model's next reply to the messages, and returns its calls.
func (r *run) turn() ([]seawall.ToolCall, error) {
	resp, err := r.ask()
	if err != nil {
		return nil, err
	}
	r.turns++
	r.total.Add(resp)
	r.last = resp
	if err := untrusted(resp); err != nil {
		return nil, err // without the message, so that Resume cannot run its calls either
	}
	m := resp.Message()
	m.Role = "assistant"
	r.req.Messages = append(r.req.Messages, m)
	return m.ToolCalls, nil
}

// callsOwnTool reports whether any of calls is not the caller's to answer.
func (r *run) callsOwnTool(calls []seawall.ToolCall) bool {
	return slices.ContainsFunc(calls, func(c seawall.ToolCall) bool { return !r.isCallers(c) })
}

// isCallers reports whether c is a call of one of the request's own tools.
func (r *run) isCallers(c seawall.ToolCall) bool {
	return !r.has(c.Name) && slices.ContainsFunc(r.req.Tools, func(t seawall.Tool) bool { return t.Name == c.Name })
}

func (r *run) checkRequest() error {
	for _, name := range []string{"messages", "tools"} {
		if _, replaced := r.req.Extra[name]; replaced {
			return fmt.Errorf("%w: tools: Extra[%q] would replace the loop's own; use the request's field", seawall.ErrBadRequest, name)
		}
	}
	if r.req.N > 1 {
		return fmt.Errorf("%w: tools: N is %d, and a loop follows one choice; leave it unset", seawall.ErrBadRequest, r.req.N)
	}
	return nil
}

// ask returns the model's next reply, whole.
func (r *run) ask() (*seawall.ChatResponse, error) {
	ctx := r.ctx
	if r.toolRan.Load() {
		// No other step can answer now, so waiting and retrying is all that is left.
		ctx = step.Alone(ctx)
	}
	req := r.req
	req.Messages = sendable(req.Messages)
	if r.yield == nil {
		resp, err := r.chatter.Chat(ctx, req)
		if err == nil && resp == nil {
			return nil, chatter.ErrNoAnswer
		}
		return resp, err
	}

	var whole seawall.Accumulator
	for c, err := range r.chatter.ChatStream(ctx, req) {
		if err != nil {
			return nil, err
		}
		whole.Add(c)
		if !r.emit(Event{Chunk: &c}) {
			return nil, errLeft
		}
	}
	resp := whole.Response()
	if len(resp.Choices) > 0 && resp.Choices[0].FinishReason != "" {
		return resp, nil
	}
	return resp, ctx.Err() // a stream that is not a client's may end quietly
}

// emit reports false once the caller has left.
func (r *run) emit(e Event) bool {
	if r.yield != nil && !r.left {
		r.left = !r.yield(e)
	}
	return !r.left
}

// untrusted returns an error for a reply whose calls must never run.
func untrusted(resp *seawall.ChatResponse) error {
	if len(resp.Message().ToolCalls) == 0 {
		return nil
	}
	if resp.Meta.Source == chatter.SourceCache {
		const old = "the only reply was a cached one, whose tool calls may have run already"
		if resp.Meta.Cause == nil {
			return errors.New(old)
		}
		return &seawall.Error{RetryAfter: chatter.Typed(resp.Meta.Cause).RetryAfter, Err: fmt.Errorf("%s, after: %w", old, resp.Meta.Cause)}
	}
	switch reason := resp.Choices[0].FinishReason; answer.Classify(reason) {
	case answer.Filtered:
		return fmt.Errorf("%w: a reply with tool calls ended with %q", seawall.ErrContentFilter, reason)
	case answer.Failed:
		return fmt.Errorf("%w: a reply with tool calls ended with %q", seawall.ErrInterrupted, reason)
	default:
		return nil
	}
}
