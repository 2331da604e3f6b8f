package tools

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/step"
)

// maxParallel bounds the calls of one turn that run at the same time.
const maxParallel = 128

// A task is one call on its way to a result.
type task struct {
	call   seawall.ToolCall
	invoke invocation       // nil unless it may run
	result *seawall.Message // nil while it is pending
	err    error
	given  bool // the result was in the messages already
}

func (t *task) succeed(text string) { t.result = new(seawall.ToolResult(t.call.ID, text)) }

func (t *task) fail(err error) {
	t.err = err
	text := err.Error()
	if p, ok := errors.AsType[*panicError](err); ok {
		text = p.summary()
	}
	t.succeed("Error: " + text)
}

// answerCalls gives a result to each call in the last assistant message that has
// none, or leaves it in r.pending. With a refusal, that is the result of all.
func (r *run) answerCalls(refusal error) error {
	tasks, keep := lastCalls(r.req.Messages)
	if len(tasks) == 0 {
		return nil
	}
	if r.req.ToolChoice == "none" || r.req.Extra["tool_choice"] == "none" {
		refusal = errors.New("no tool may be called now; answer with what you have")
	} else {
		// A choice that forces a call would keep the model from ever answering.
		r.req.ToolChoice = ""
		chatter.DropExtra(&r.req, "tool_choice")
	}

	open := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.given })
	for _, t := range open {
		if !r.emit(Event{Call: new(t.call)}) {
			return errLeft
		}
	}
	for _, t := range open {
		if refusal != nil {
			t.fail(refusal)
		} else {
			r.prepare(t)
		}
	}
	err := r.execute(open)

	r.req.Messages = keep
	for _, t := range tasks {
		if t.result == nil {
			r.pending = append(r.pending, t.call)
			continue
		}
		r.req.Messages = append(r.req.Messages, *t.result)
		if !t.given && !r.emit(Event{Output: &Output{Call: t.call, Text: t.result.Content, Err: t.err}}) {
			return errLeft
		}
	}
	return err
}

// lastCalls returns the calls of the assistant message that ends messages, apart
// from any results, each with its result if that is among them. rest is messages
// without the results that the calls have taken, which may be in any order.
func lastCalls(messages []seawall.Message) (tasks []*task, rest []seawall.Message) {
	end := len(messages)
	for end > 0 && messages[end-1].Role == "tool" {
		end--
	}
	if end == 0 || messages[end-1].Role != "assistant" {
		return nil, messages
	}
	waiting := map[string][]*task{} // some servers give several calls one id
	for _, call := range messages[end-1].ToolCalls {
		t := &task{call: call}
		tasks = append(tasks, t)
		waiting[call.ID] = append(waiting[call.ID], t)
	}
	rest = slices.Clip(messages[:end])
	for _, m := range messages[end:] {
		same := waiting[m.ToolCallID]
		if len(same) == 0 {
			rest = append(rest, m)
			continue
		}
		same[0].result = &m
		same[0].given = true
		waiting[m.ToolCallID] = same[1:]
	}
	return tasks, rest
}

// prepare makes t ready to run, fails it, or leaves it pending.
func (r *run) prepare(t *task) {
	if r.isCallers(t.call) || r.ctx.Err() != nil {
		return
	}
	tool, ok := r.byName[t.call.Name]
	if !ok {
		t.fail(fmt.Errorf("there is no tool named %q; the tools are: %s", t.call.Name, r.toolNames()))
		return
	}
	invoke, err := tool.bind(t.call.Arguments)
	if err != nil {
		t.fail(err)
		return
	}
	if r.opts.Approve != nil {
		err = r.opts.Approve(step.Alone(r.ctx), t.call)
	}
	switch {
	case err == nil:
		t.invoke = invoke
	case errors.Is(err, ErrPending), r.ctx.Err() != nil: // a wait that was cut short is no refusal
	default:
		t.fail(fmt.Errorf("the call was refused: %w", err))
	}
}

func (r *run) toolNames() string {
	names := make([]string, len(r.req.Tools))
	for i, t := range r.req.Tools {
		names[i] = t.Name
	}
	return strings.Join(names, ", ")
}

// execute runs the tasks that are ready. If the run's context ends, those that have
// not begun stay pending, and it returns why.
func (r *run) execute(tasks []*task) error {
	ready := slices.ContainsFunc(tasks, func(t *task) bool { return t.invoke != nil })
	if !ready || r.ctx.Err() != nil {
		return chatter.Ended(r.ctx)
	}
	if !step.Commit(r.ctx) {
		return fmt.Errorf("another step of the chain has taken the call: %w", context.Canceled)
	}

	var running errgroup.Group
	running.SetLimit(maxParallel)
	for _, t := range tasks {
		if t.invoke == nil {
			continue
		}
		running.Go(func() error {
			if r.ctx.Err() == nil {
				r.invoke(t)
			}
			return nil
		})
	}
	_ = running.Wait() // no task returns an error
	return chatter.Ended(r.ctx)
}

// invoke runs t and gives it a result, even if it is cut short: the tool may have
// had its effect, so Resume must not run it again.
func (r *run) invoke(t *task) {
	ctx, cancel := context.WithCancel(step.Alone(r.ctx))
	defer cancel()
	if r.opts.Timeout != seawall.Off {
		ctx, cancel = context.WithTimeout(ctx, r.opts.Timeout)
		defer cancel()
	}

	// A function cannot be stopped from outside, so one that ignores its context is
	// left to return in its own time.
	done := make(chan struct{})
	var text string
	err := errors.New("the tool's goroutine exited")
	go func() {
		defer close(done)
		defer func() {
			if v := recover(); v != nil {
				err = &panicError{value: v, stack: debug.Stack()}
			}
		}()
		text, err = t.invoke(ctx)
	}()

	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		if err == nil {
			t.succeed(text)
			return
		}
		if ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
			t.fail(err)
			return
		}
	default:
	}
	if r.ctx.Err() != nil {
		t.fail(fmt.Errorf("the call was interrupted, and may or may not have had its effect: %w", r.ctx.Err()))
		return
	}
	t.fail(fmt.Errorf("the tool reached its timeout of %v, and may or may not have had its effect: %w", r.opts.Timeout, ctx.Err()))
}

// A panicError is a tool's panic. The stack is for the program, not the model.
type panicError struct {
	value any
	stack []byte
}

func (p *panicError) summary() string { return fmt.Sprintf("the tool panicked: %v", p.value) }

func (p *panicError) Error() string { return fmt.Sprintf("%s\n\n%s", p.summary(), p.stack) }
