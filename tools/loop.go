package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

var (
	// ErrPending is what Options.Approve returns to pause the loop. It is also the
	// error of a paused [Loop.Chat] or [Loop.ChatStream], which cannot be resumed.
	ErrPending = errors.New("a tool call is waiting for approval")
	// ErrMaxTurns means that the model still called tools in the last turn allowed.
	// Those calls have not run. They are in Result.Pending, and [Loop.Resume] goes on.
	ErrMaxTurns = errors.New("too many turns")
)

// Options configure a [Loop]. The zero value suits most.
type Options struct {
	// MaxTurns is the most times that one run asks the model. The default is 10, and
	// [seawall.Off] means no limit.
	MaxTurns int

	// Timeout limits one call of a tool. Its context then ends, and the model is
	// told, without waiting for the function to return. The default is 30s, and
	// [seawall.Off] means no limit.
	Timeout time.Duration

	// Approve, unless nil, is asked about each call whose arguments fit, in order and
	// before any call of that turn runs. Nil lets the call run. [ErrPending] pauses the
	// loop, once the turn's other calls have run. Any other error refuses the call, and
	// its text goes to the model. [Loop.Resume] asks again about each pending call.
	// Approve must be safe for concurrent use.
	Approve func(context.Context, seawall.ToolCall) error
}

// A Loop asks a model, runs the tools that it calls and asks again, until the model
// answers. It is safe for concurrent use.
//
// The calls of one turn run at once, up to 128 at a time, and their results keep the
// calls' order. Bad arguments, an unknown tool, an error, a panic and a timeout each
// go back to the model as that call's result. No call is run from a stream that
// broke, a reply that was cut short, or a cached answer.
//
// The loop's tools are added to the request's own. A call of one of those is the
// caller's to answer, and pauses the loop. A ToolChoice that forces a call holds for
// the first turn only. Errors are of type [*seawall.Error].
type Loop struct {
	chatter seawall.Chatter
	opts    Options
	specs   []seawall.Tool
	byName  map[string]Tool
}

// Result is how far a run came. The caller owns it.
type Result struct {
	// Response is the model's last reply, or nil if there was none.
	Response *seawall.ChatResponse
	// Messages are the request's and all that followed. To go on later, store them as
	// JSON and give them to [Loop.Resume].
	Messages seawall.Conversation
	// Pending are the calls in the last reply that have no result yet.
	Pending []seawall.ToolCall
	// Usage is the sum over this run's turns.
	Usage seawall.Usage
}

// An Event is one thing that happened in [Loop.Stream]. One of its pointers is set.
type Event struct {
	// Chunk is a piece of the model's reply in this turn. A Reset applies to this turn alone.
	Chunk *seawall.Chunk
	// Call is a whole call that the model has made. It has not run yet.
	Call *seawall.ToolCall
	// Output is the result of a call.
	Output *Output
	// Result is in the last event, also beside an error.
	Result *Result
}

// Output is the result of one call.
type Output struct {
	Call seawall.ToolCall
	// Text is what the model is told.
	Text string
	// Err is why the call failed or did not run, or nil. After a panic, its text has the stack.
	Err error
}

// New returns a loop that asks c, and offers it the given tools.
func New(c seawall.Chatter, o Options, tools ...Tool) (*Loop, error) {
	const advice = "use a positive value, zero for the default, or seawall.Off"
	switch {
	case chatter.IsNil(c):
		return nil, errors.New("tools: the Chatter is nil; give a client")
	case o.MaxTurns < 0 && o.MaxTurns != seawall.Off:
		return nil, fmt.Errorf("tools: Options.MaxTurns is %d; %s", o.MaxTurns, advice)
	case o.Timeout < 0 && o.Timeout != seawall.Off:
		return nil, fmt.Errorf("tools: Options.Timeout is %v; %s", o.Timeout, advice)
	}
	o.MaxTurns = cmp.Or(o.MaxTurns, 10)
	o.Timeout = cmp.Or(o.Timeout, 30*time.Second)

	l := &Loop{chatter: c, opts: o, byName: map[string]Tool{}}
	for i, t := range tools {
		name := t.spec.Name
		switch {
		case t.err != nil:
			return nil, fmt.Errorf("tools: tool %q: %w", name, t.err)
		case t.bind == nil:
			return nil, fmt.Errorf("tools: tool %d is the zero Tool; make it with Func", i)
		case l.has(name):
			return nil, fmt.Errorf("tools: two tools are named %q; rename one", name)
		}
		l.byName[name] = t
		l.specs = append(l.specs, t.spec)
	}
	return l, nil
}

func (l *Loop) has(name string) bool {
	_, ok := l.byName[name]
	return ok
}

// Run asks the model until it answers or the loop is paused. A pause is no error:
// Result.Pending then has the calls that wait. The Result is never nil, so the
// conversation is kept beside an error too.
//
// Run does not run calls that are already in req.Messages, since whoever wrote the
// messages could have made them up.
func (l *Loop) Run(ctx context.Context, req seawall.ChatRequest) (*Result, error) {
	return l.newRun(ctx, req).complete(false)
}

// Resume is [Loop.Run] for a conversation that was paused or ran out of turns. It
// first runs the calls in the last assistant message that have no result. To answer
// one yourself, append its [seawall.ToolResult] to the messages.
//
// Give it only messages that you stored yourself, and only once: each Resume is a new
// run, and would call the tools again.
func (l *Loop) Resume(ctx context.Context, req seawall.ChatRequest) (*Result, error) {
	return l.newRun(ctx, req).complete(true)
}

// Stream is [Loop.Run] with its events: for each turn the chunks, the calls and their
// outputs, and at last the Result, with the error if there is one. Each range is a new
// run. Leaving the loop ends it, and no further tool is called.
func (l *Loop) Stream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		r := l.newRun(ctx, req)
		r.yield = func(e Event) bool { return yield(e, nil) }
		result, err := r.complete(false)
		if !r.left {
			yield(Event{Result: result}, err)
		}
	}
}
