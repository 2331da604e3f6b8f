package fallback

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

// Options configure a [Chain]. The zero value suits most.
type Options struct {
	// When says whether to move on after a step's error, or after its share of the
	// time, for which it is given a [seawall.ErrTimeout]. It must be safe for
	// concurrent use.
	//
	// By default a chain moves on unless the error is a cancellation,
	// [seawall.ErrContentFilter], or a [seawall.ErrBadRequest] that came from neither
	// a provider nor its protocol. If every step has called the request itself bad,
	// the caller gets that error and no canned or cached answer.
	//
	// Whatever When says, a chain stops once its caller has cancelled or a tool has
	// run, and after [seawall.ErrSpendLimit] it asks no other provider.
	When func(error) bool

	// StepTimeout is how long each step has for its answer or, on a stream, its
	// first output. The step is then cancelled. If that would leave no time before
	// the deadline, the step is cancelled at its share of the time instead.
	//
	// By default no step is cancelled for being slow. When one has used its share,
	// which is half of the time that remains, the next starts beside it, and the first
	// to answer wins. A [Static] reply waits until the deadline is near.
	//
	// [seawall.Off] leaves only the steps' own timeouts.
	StepTimeout time.Duration

	// Observer has its Fallback function called each time the chain moves on.
	Observer seawall.Observer
}

// Chain returns a Chatter that tries steps in order until one answers. Every call
// starts at the first, whose breaker makes that free while it is down, so traffic
// returns when it heals. Steps must obey their context. One may run on a goroutine
// of its own, which ends before the call does, and its panic passes to the caller.
//
// While another step remains, a client waits no more than 2s for a provider or a
// quota, and unless that step is [Static] it does not retry after a timeout.
// CallOptions.Timeouts.Total covers the whole chain. The caller's CallOptions.Header
// goes only to the provider of the first step; a step may set headers of its own.
//
// An answer from a later step is degraded, with the earlier failures in
// Meta.Cause. If no step answers, the error is a [*seawall.Error] that matches
// every step's, and is retryable if any of them is.
//
// A stream that fails after its first chunk ends with the error, unless
// CallOptions.Restart is set: then the next step answers, after a chunk with Reset.
func Chain(o Options, steps ...seawall.Chatter) seawall.Chatter {
	switch i := slices.IndexFunc(steps, chatter.IsNil); {
	case len(steps) == 0:
		return invalid("Chain was given no steps; give at least one")
	case i >= 0:
		return invalid("Chain was given nil as step %d; leave it out", i)
	case o.StepTimeout < 0 && o.StepTimeout != seawall.Off:
		return invalid("Options.StepTimeout is %v; %s", o.StepTimeout, settingAdvice)
	}
	return newChain(o, steps...)
}

func newChain(o Options, steps ...seawall.Chatter) *chain {
	c := &chain{opts: o, when: o.When, steps: make([]link, len(steps))}
	if c.when == nil {
		c.when = worthAnother
	}
	for i, s := range slices.Backward(steps) {
		l := link{Chatter: s, index: i, last: i == len(steps)-1}
		_, l.ready = asReady(s)
		if !l.last {
			next, ok := asReady(steps[i+1])
			l.beforeReady = ok
			l.readyLater = ok || c.steps[i+1].readyLater
			l.alternative = !next.canned
		}
		c.steps[i] = l
	}
	return c
}

type chain struct {
	opts  Options
	when  func(error) bool // opts.When, or the default
	steps []link
}

// link is a step and its place in the chain.
type link struct {
	seawall.Chatter
	index       int
	ready       bool // it needs no time
	last        bool
	beforeReady bool // the next needs no time
	readyLater  bool // one of the later steps needs no time
	alternative bool // the next can give a real answer
}

func (c *chain) Chat(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	k := c.begin(ctx, req, false)
	defer k.end()
	winner := k.race()
	if winner == nil {
		return nil, k.failure()
	}
	k.settle(winner)
	resp := winner.resp
	if k.tookMore() {
		resp = new(*resp) // a ChatFunc may give the same one to everybody
		resp.Meta = k.annotate(resp.Meta)
	}
	return resp, nil
}

func (c *chain) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		k := c.begin(ctx, req, true)
		defer k.end()
		for winner := k.race(); winner != nil; winner = k.race() {
			if !k.relay(winner, yield) {
				return
			}
			k.settle(winner)
			if winner.err == nil {
				return
			}
		}
		yield(seawall.Chunk{}, k.failure())
	}
}

// relay passes on the chunks of r until they end. It reports false if the caller
// leaves first.
func (k *call) relay(r *run, yield func(seawall.Chunk, error) bool) bool {
	if k.delivered && !yield(seawall.Chunk{Reset: true}, nil) {
		return false
	}
	k.delivered = true
	annotate := k.tookMore()
	needsMeta := true
	for {
		c, ok := k.nextChunk(r)
		if !ok {
			return true
		}
		if annotate && !c.Reset && (needsMeta || c.Meta != nil) {
			var meta seawall.Meta
			if c.Meta != nil {
				meta = *c.Meta
			}
			c.Meta = new(k.annotate(meta))
		}
		needsMeta = c.Reset
		if !yield(c, nil) {
			return false
		}
	}
}

// nextChunk waits for a chunk of r. If another step could start the answer again,
// it cancels r after too long a silence. The time that the caller spends between
// chunks does not count.
func (k *call) nextChunk(r *run) (seawall.Chunk, bool) {
	if k.restart && k.opts.StepTimeout != seawall.Off {
		if slow := r.betweenOutputs(r.began, deadlineOf(k.ctx)); slow.limit > 0 {
			timer := time.AfterFunc(slow.limit, func() { k.cancelUncommitted(r, slow) })
			defer timer.Stop()
		}
	}
	c, ok := <-r.chunks
	return c, ok
}
