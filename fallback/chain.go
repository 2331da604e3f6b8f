package fallback

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/step"
)

// Options configure a [Chain]. The zero value suits most.
type Options struct {
	// When says whether to move on after a step's error. By default a chain does,
	// unless the error is a cancellation, [seawall.ErrContentFilter] or a
	// [seawall.ErrBadRequest] other than a 404. It never does once its caller has
	// cancelled. When must be safe for concurrent use.
	When func(error) bool

	// StepTimeout is how long each step has for its answer or, on a stream, its
	// first output. By default, or if it would leave no time before the deadline,
	// a step has half of the time that remains: nearly all if [Static] is next, and
	// all if it is the last. [seawall.Off] leaves only the steps' own timeouts.
	StepTimeout time.Duration

	// Observer has its Fallback function called each time the chain moves on.
	Observer seawall.Observer
}

// Chain returns a Chatter that tries steps in order until one answers. Every call
// starts at the first, whose breaker makes that free while it is down, so traffic
// returns when it heals. Steps must obey their context.
//
// While another step remains, a client waits no more than 2s for a provider or a
// quota, and unless that step is [Static] it does not retry after a timeout.
// CallOptions.Timeouts.Total covers the whole chain, and CallOptions.Header goes
// only to the provider of the first step.
//
// An answer from a later step is degraded, with the earlier failures in
// Meta.Cause. If no step answers, the error is a [*seawall.Error] that matches
// every step's, and is retryable if any of them is.
//
// A stream that fails after its first chunk ends with the error, unless
// CallOptions.Restart is set: then the next step answers, after a chunk with Reset.
func Chain(o Options, steps ...seawall.Chatter) seawall.Chatter {
	switch i := slices.IndexFunc(steps, isNil); {
	case len(steps) == 0:
		return invalid("Chain was given no steps; give at least one")
	case i >= 0:
		return invalid("Chain was given nil as step %d; leave it out", i)
	case o.StepTimeout < 0 && o.StepTimeout != seawall.Off:
		return invalid("Options.StepTimeout is %v; %s", o.StepTimeout, settingAdvice)
	}
	if o.When == nil {
		o.When = worthAnother
	}
	c := &chain{opts: o, steps: make([]link, len(steps))}
	for i, s := range steps {
		l := link{Chatter: s, last: i == len(steps)-1}
		_, l.ready = asReady(s)
		if !l.last {
			next, ok := asReady(steps[i+1])
			l.beforeReady, l.alternative = ok, !next.canned
		}
		c.steps[i] = l
	}
	return c
}

type chain struct {
	opts  Options
	steps []link
}

// link is a step and its place in the chain.
type link struct {
	seawall.Chatter
	ready       bool // it needs no time
	last        bool
	beforeReady bool // the next needs no time
	alternative bool // the next can give a real answer
}

func (c *chain) Chat(ctx context.Context, req seawall.ChatRequest) (resp *seawall.ChatResponse, err error) {
	k := c.begin(ctx, req)
	defer k.cancel()
	err = k.run(func(l *link) (err error) {
		resp, err = k.chat(l)
		return err
	})
	return resp, err
}

func (c *chain) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		k := c.begin(ctx, req)
		defer k.cancel()
		if err := k.run(func(l *link) error { return k.stream(l, yield) }); err != nil {
			yield(seawall.Chunk{}, err)
		}
	}
}

// call is one request's way along a chain.
type call struct {
	*chain
	ctx     context.Context
	cancel  context.CancelFunc
	req     seawall.ChatRequest
	restart bool
	outer   step.Hint

	failed    causes
	delivered bool // the caller has had a chunk
}

func (c *chain) begin(ctx context.Context, req seawall.ChatRequest) *call {
	o := callOptions(ctx, &req)
	k := &call{chain: c, ctx: ctx, cancel: func() {}, req: req, restart: o.Restart, outer: step.From(ctx)}
	if o.Timeouts.Total > 0 {
		k.ctx, k.cancel = context.WithTimeout(ctx, o.Timeouts.Total)
	}
	if k.outer.Owner == nil {
		k.outer.Owner = new(step.Owner)
	}
	return k
}

// run tries the steps in turn. It is the one place that decides to move on.
func (k *call) run(try func(*link) error) error {
	if k.ctx.Err() != nil {
		return typed(ended(k.ctx))
	}
	for i := 0; ; {
		err := try(&k.steps[i])
		if err == nil {
			return nil
		}
		k.failed = append(k.failed, typed(err))
		if k.steps[i].last || k.delivered && !k.restart || !k.opts.When(err) {
			return k.failed.join()
		}
		next, why := k.after(i)
		if why != nil {
			if seawall.ErrorKind(err) != seawall.ErrorKind(why) {
				k.failed = append(k.failed, typed(why))
			}
			return k.failed.join()
		}
		// If the first step reached no provider, no later one may take its headers.
		k.outer.Owner.Claim("")
		if report := k.opts.Observer.Fallback; report != nil {
			report(k.ctx, seawall.FallbackEvent{Step: i, Err: err})
		}
		i = next
	}
}

// after returns the step to try after step i, or why the caller wants none.
func (k *call) after(i int) (int, error) {
	if stop := k.outer.Stop; stop != nil && stop.Err() != nil {
		return 0, context.Canceled
	}
	if k.ctx.Err() == nil {
		return i + 1, nil
	}
	why := ended(k.ctx)
	// A ready answer a moment late is better than an error at the same moment.
	if n := slices.IndexFunc(k.steps[i+1:], func(l link) bool { return l.ready }); n >= 0 && errors.Is(why, seawall.ErrTimeout) {
		return i + 1 + n, nil
	}
	return 0, why
}

// enter returns the context for l, and the time that it has to begin its answer.
func (k *call) enter(l *link) (context.Context, tooSlow) {
	if l.ready {
		return context.WithoutCancel(k.ctx), tooSlow{}
	}
	h := k.outer
	if k.delivered {
		h.By = time.Time{} // the outer chain has had its first output
	}
	slow := l.untilOutput(k.opts.StepTimeout, until(earlier(h.By, deadlineOf(k.ctx))))
	if slow.limit > 0 {
		h.By = time.Now().Add(slow.limit)
	}
	h.Alternative, h.Hurry = h.Alternative || l.alternative, h.Hurry || !l.last
	return step.With(k.ctx, h), slow
}

func (k *call) chat(l *link) (*seawall.ChatResponse, error) {
	ctx, slow := k.enter(l)
	if slow.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, slow.limit, slow)
		defer cancel()
	}
	resp, err := l.Chat(ctx, k.req)
	switch {
	case err != nil:
		return nil, explain(ctx, err)
	case resp == nil:
		return nil, errNoAnswer
	case len(k.failed) > 0:
		resp = new(*resp) // a ChatFunc may give the same one to everybody
		resp.Meta = k.failed.degrade(resp.Meta)
	}
	return resp, nil
}

// stream passes on the chunks of l. It returns nil if they end or the caller leaves.
func (k *call) stream(l *link, yield func(seawall.Chunk, error) bool) error {
	began, deadline := time.Now(), deadlineOf(k.ctx)
	ctx, slow := k.enter(l)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	fuse := fuse{cancel: cancel}
	defer fuse.stop()
	fuse.light(slow)

	started, needsMeta := false, true
	for c, err := range l.ChatStream(ctx, k.req) {
		if err != nil {
			return explain(ctx, err)
		}
		if !fuse.stop() && !started {
			return slow // the caller must not see a stream that is already cancelled
		}
		if !started && k.delivered && !yield(seawall.Chunk{Reset: true}, nil) {
			return nil
		}
		if len(k.failed) > 0 && !c.Reset && (needsMeta || c.Meta != nil) {
			c.Meta = new(k.failed.degrade(metaOf(c)))
		}
		started, needsMeta, k.delivered = true, c.Reset, true
		if !yield(c, nil) {
			return nil
		}
		if k.restart && k.opts.StepTimeout != seawall.Off {
			fuse.light(l.betweenOutputs(began, deadline))
		}
	}
	if !started {
		return explain(ctx, cmp.Or(ctx.Err(), errNoAnswer))
	}
	return nil
}

func metaOf(c seawall.Chunk) seawall.Meta {
	if c.Meta == nil {
		return seawall.Meta{}
	}
	return *c.Meta
}

// A fuse gives up a stream that is silent for too long. Unlike a deadline it can
// be put out, so it cuts neither a long answer nor a slow reader.
type fuse struct {
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (f *fuse) light(cause tooSlow) {
	if cause.limit > 0 {
		f.timer = time.AfterFunc(cause.limit, func() { f.cancel(cause) })
	}
}

// stop reports whether it was in time.
func (f *fuse) stop() bool {
	t := f.timer
	f.timer = nil
	return t == nil || t.Stop()
}
