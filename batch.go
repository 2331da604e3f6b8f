package seawall

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/step"
)

// ErrBatchStopped marks the results of requests that were left unanswered because
// their [Batch] ended early. Such an error matches the reason too, as [ErrAuth].
var ErrBatchStopped = errors.New("batch stopped")

// BatchOptions configure [Batch].
type BatchOptions struct {
	// Workers is the most calls at once. The default is the concurrency limit of a
	// [*Client] that has one, and otherwise 50. It cannot be Off.
	Workers int
	// Ordered yields the results in the order of the requests, and not as they end.
	// A slow request holds up the rest once 16 for each worker wait behind it.
	Ordered bool
	// MaxPause is how long one outage or throttle may last before the batch stops.
	// The default is 10 minutes. With [Off] it never pauses, and runs nothing again.
	MaxPause time.Duration
	// OnPause, unless nil, is called with the cause when a pause begins, and with
	// nil when it ends. It runs on the goroutine that ranges over the results.
	OnPause func(cause error)
}

// BatchResult is the outcome of one request: a Response or an Err. The caller
// owns it.
type BatchResult struct {
	// Index is the request's position, from 0.
	Index    int
	Request  ChatRequest
	Response *ChatResponse
	Err      error
}

// heldPerWorker bounds the requests that are in flight, waiting to be run again
// or waiting for their turn in the order.
const heldPerWorker = 16

// Batch sends reqs to c, several at once, and yields one result for each request
// that it takes. It holds at most 16 for each worker, so reqs may be endless.
// Nothing is sent until the results are ranged over. Leaving the loop cancels the
// calls in flight and waits for them.
//
// A bad request fails alone. One whose error may pass is run again later, and
// fails once it has gone on failing while others succeeded. During an outage or a
// throttle the batch pauses, and tries one request at a time until one is answered.
//
// The batch stops early on a wrong key, an empty account, a wrong address or model,
// a pause past MaxPause, a closed client, a bad option or the end of ctx. Calls in
// flight may finish, unless ctx has ended. The other requests that it has taken,
// at least one if any was left, get an error that matches [ErrBatchStopped], and
// the rest of reqs is not read.
//
// reqs runs on another goroutine, which has ended when the loop does; so a reqs
// that can block must also watch for the caller's reasons to leave. It may reuse
// a request's Messages and Extra, but not what they point to.
func Batch(ctx context.Context, c Chatter, reqs iter.Seq[ChatRequest], o BatchOptions) iter.Seq[BatchResult] {
	return func(yield func(BatchResult) bool) {
		b := &batch{BatchOptions: o, chatter: c, ended: make(chan *batchRow), ready: map[int]*batchRow{}}
		invalid := b.resolve()

		hint := step.From(ctx)
		b.outer = hint.Stop
		if b.outer == nil {
			b.outer = ctx
		}
		b.stopping, b.halt = context.WithCancel(b.outer)
		hint.Stop = b.stopping
		b.ctx, b.cancel = context.WithCancel(step.With(ctx, hint))
		defer b.close()

		if invalid != nil {
			b.stop(badRequest("%w", invalid))
		}
		b.feed(reqs)
		b.run(yield)
	}
}

// batch is one run of Batch. It belongs to the goroutine that ranges over the
// results, which starts a call only after it has delivered all that it can: a
// caller that dies loses no more answers than there are workers.
type batch struct {
	BatchOptions
	chatter Chatter

	ctx      context.Context // of the calls
	outer    context.Context // the caller's gentle stop
	stopping context.Context // outer, and also ended by stop
	cancel   func()
	halt     func()
	cause    error // why it is stopping

	feeder  sync.WaitGroup
	input   chan ChatRequest // nil once it is closed
	surplus *ChatRequest     // taken by the feeder, and not handed over
	ended   chan *batchRow

	fresh   *batchRow         // the next that has not been tried
	waiting []*batchRow       // to be run again, sorted by due
	ready   map[int]*batchRow // finished, by their turn to be delivered

	taken, running, finished, delivered int

	batchHealth
}

type batchRow struct {
	BatchResult
	batchRecord
}

func (b *batch) resolve() error {
	workers := 50
	if c, ok := b.chatter.(*Client); ok && c.cfg.concurrency.Limit != Off {
		workers = c.cfg.concurrency.most()
	}
	if b.Workers < 0 {
		return fmt.Errorf("BatchOptions.Workers is %d; use a positive value, or zero for the default", b.Workers)
	}
	if b.Workers == 0 {
		b.Workers = workers
	}
	return setting("BatchOptions.MaxPause", &b.MaxPause, 10*time.Minute)
}

// feed reads reqs on a goroutine of its own, so that results flow while it blocks.
func (b *batch) feed(reqs iter.Seq[ChatRequest]) {
	input := make(chan ChatRequest)
	b.input = input
	b.feeder.Go(func() {
		defer close(input)
		for req := range reqs {
			req.Messages, req.Extra = slices.Clone(req.Messages), maps.Clone(req.Extra)
			select {
			case input <- req:
			case <-b.stopping.Done():
				b.surplus = &req
				return
			}
		}
	})
}

func (b *batch) run(yield func(BatchResult) bool) {
	timer := time.NewTimer(forever)
	defer timer.Stop()
	for b.deliver(yield) {
		b.checkContexts()
		if b.cause != nil || b.input == nil && b.delivered == b.taken {
			b.drain(yield)
			return
		}
		wake := b.dispatch(time.Now())
		if b.cause != nil || b.ready[b.delivered] != nil {
			continue
		}

		var alarm <-chan time.Time
		if !wake.IsZero() {
			timer.Reset(time.Until(wake))
			alarm = timer.C
		}
		input := b.input
		if b.fresh != nil || b.full() {
			input = nil
		}
		select {
		case req, ok := <-input:
			if !ok {
				b.input = nil
				break
			}
			b.fresh = b.take(req)
		case r := <-b.ended:
			b.settle(r)
		case <-alarm:
		case <-b.ctx.Done():
		case <-b.outer.Done():
		}
	}
}

func (b *batch) full() bool { return (b.taken-b.delivered)/heldPerWorker >= b.Workers }

func (b *batch) take(req ChatRequest) *batchRow {
	b.taken++
	return &batchRow{BatchResult: BatchResult{Index: b.taken - 1, Request: req}}
}

// dispatch starts the calls that may start, and returns when it should be asked
// again even if nothing happens, or zero.
func (b *batch) dispatch(now time.Time) (wake time.Time) {
	if b.misdirected() {
		if b.running == 0 {
			b.stop(b.rejection)
		}
		return time.Time{}
	}
	if b.pause != nil {
		if wake = b.probe(now); b.pause != nil {
			return wake
		}
	}
	if now.Before(b.hold) {
		return b.hold
	}
	for b.running < b.Workers {
		switch {
		case len(b.waiting) > 0 && !now.Before(b.waiting[0].due):
			r := b.waiting[0]
			b.waiting[0], b.waiting = nil, b.waiting[1:]
			if b.hopeless(r, now) {
				b.finish(r)
			} else {
				b.start(r)
			}
		case b.fresh != nil:
			b.start(b.fresh)
			b.fresh = nil
		case len(b.waiting) > 0:
			return b.waiting[0].due
		default:
			return time.Time{}
		}
	}
	return time.Time{}
}

func (b *batch) start(r *batchRow) {
	b.running++
	b.started++
	r.call, r.earlier = b.started, r.Err
	go func() {
		r.Response, r.Err = b.chatter.Chat(b.ctx, r.Request)
		if r.Err != nil {
			r.Response = nil
		} else if r.Response == nil {
			r.Err = &Error{Err: &failure{kind: ErrProtocol, advice: "the Chatter returned neither a response nor an error"}}
		}
		b.ended <- r
	}()
}

// settle decides what becomes of a row whose call has returned.
func (b *batch) settle(r *batchRow) {
	b.running--
	if b.pause != nil && b.pause.probe == r {
		b.pause.probe = nil
	}
	b.checkContexts()
	switch {
	case r.Err == nil:
		b.succeeded(r)
	case endsBatch(r.Err):
		b.stop(r.Err)
		r.Err = batchStopped(r.Err)
	case b.cause != nil && (errors.Is(r.Err, context.Canceled) || asError(r.Err).Retryable()):
		r.Err = batchStopped(b.cause)
	case !asError(r.Err).Retryable():
		b.rejected(r)
	case b.MaxPause != Off && b.postpone(r, time.Now()):
		return
	}
	b.finish(r)
}

func (b *batch) finish(r *batchRow) {
	turn := b.finished
	if b.finished++; b.Ordered {
		turn = r.Index
	}
	b.ready[turn] = r
}

// deliver yields the results whose turn has come, and reports whether the caller
// wants more.
func (b *batch) deliver(yield func(BatchResult) bool) bool {
	for r := b.ready[b.delivered]; r != nil; r = b.ready[b.delivered] {
		delete(b.ready, b.delivered)
		if b.delivered++; !yield(r.BatchResult) {
			return false
		}
	}
	return true
}

func (b *batch) checkContexts() {
	if b.ctx.Err() != nil {
		b.stop(ended(b.ctx))
	} else if b.outer.Err() != nil {
		b.stop(ended(b.outer))
	}
}

// stop starts no more calls, and ends those that have sent nothing yet.
func (b *batch) stop(cause error) {
	if b.cause != nil {
		return
	}
	b.cause = cause
	b.halt()
	if b.fresh != nil {
		b.waiting = append(b.waiting, b.fresh)
	}
	for _, r := range b.waiting {
		r.Err = batchStopped(cause)
		b.finish(r)
	}
	b.fresh, b.waiting = nil, nil
}

// drain delivers all that is left of a batch that is over or stopping.
func (b *batch) drain(yield func(BatchResult) bool) {
	for b.deliver(yield) {
		if b.running > 0 {
			b.settle(<-b.ended)
			continue
		}
		if b.feeder.Wait(); b.surplus != nil {
			yield(BatchResult{Index: b.taken, Request: *b.surplus, Err: batchStopped(b.cause)})
		}
		return
	}
}

func (b *batch) close() {
	b.halt()
	b.cancel()
	for ; b.running > 0; b.running-- {
		<-b.ended
	}
	b.feeder.Wait()
}

func batchStopped(cause error) error {
	e := *asError(cause)
	if _, direct := cause.(*Error); direct { //nolint:errorlint // a wrapper's own words must be kept
		cause = e.Err
	}
	e.Err = fmt.Errorf("%w: %w", ErrBatchStopped, cause)
	return &e
}

// asError lets the errors of any Chatter be judged like those of a Client.
func asError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Err: err}
}
