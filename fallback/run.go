package fallback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/moment"
	"github.com/seawall-go/seawall/internal/step"
)

var errExited = errors.New("the goroutine of the call exited")

// A run is one step at work.
type run struct {
	*link
	schedule
	began   time.Time
	cancel  context.CancelCauseFunc
	inline  bool // it works on the caller's goroutine, and not on one of its own
	settled bool // the chain has taken note of its end

	dismissed chan struct{} // closed, under call.mu, when its output is no longer wanted
	dismissal error         // why: nil if the step has done nothing wrong

	reported  bool               // it has been offered to call.results
	hasOutput bool               // set before that
	chunks    chan seawall.Chunk // of a stream; closed at its end

	done     chan struct{} // closed once the rest is set
	resp     *seawall.ChatResponse
	meta     seawall.Meta // of its answer
	err      error
	panicked any
}

// start begins l, unless another step has committed.
func (k *call) start(l *link) {
	r := &run{link: l, began: time.Now(), dismissed: make(chan struct{}), done: make(chan struct{})}
	if k.stream {
		r.chunks = make(chan seawall.Chunk)
	}
	var ctx context.Context
	if l.ready {
		ctx = context.WithoutCancel(k.ctx)
	} else {
		ctx = k.enter(r)
	}

	// Starting a goroutine costs as much as the rest of a call. A step needs none if the
	// chain will have nothing to do until it ends, and so nothing can cancel it either.
	r.inline = !k.stream && r.nextAt.IsZero() && r.readyAt.IsZero() && !slices.ContainsFunc(k.runs, (*run).running)
	if r.inline {
		r.cancel = func(error) {}
		if k.add(r) {
			r.work(ctx, k.req, nil)
		}
		return
	}

	if k.results == nil {
		k.results = make(chan *run)
	}
	ctx, r.cancel = context.WithCancelCause(ctx)
	if !k.add(r) {
		r.cancel(nil)
		return
	}
	go r.work(ctx, k.req, k.results)
}

// add makes r the latest run, or reports false if another has committed.
func (k *call) add(r *run) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.committed {
		return false
	}
	k.runs = append(k.runs, r)
	return true
}

// enter sets the schedule of r, and returns a context that tells its client.
func (k *call) enter(r *run) context.Context {
	h := k.outer
	if k.delivered { // the outer chain has had its first output
		h.By = time.Time{}
		h.Next = time.Time{}
	}
	r.schedule = r.link.schedule(k.opts.StepTimeout, until(dueOf(k.ctx, h)))
	switch {
	case r.timeout.limit > 0:
		h.By = r.began.Add(r.timeout.limit)
	case r.readyLater:
		h.By = moment.Earliest(h.By, r.readyAt)
	}
	if !r.nextAt.IsZero() {
		h.Next = r.nextAt
	}
	h.Alternative = h.Alternative || r.alternative
	h.Hurry = h.Hurry || !r.last
	h.Owner = k.owner
	if r.index > 0 {
		h.Owner = k.owner.Later()
	}
	return step.OnCommit(step.With(k.ctx, h), func() bool {
		return !r.isDismissed() && step.Commit(k.ctx) && k.keepOnly(r, true)
	})
}

// work calls the step. It sends r to results once: at a stream's first chunk, or
// else at the end.
func (r *run) work(ctx context.Context, req seawall.ChatRequest, results chan<- *run) {
	defer func() {
		if v := recover(); v != nil {
			r.panicked = withStack(v)
		}
		r.cancel(nil)
		r.report(results, r.err == nil)
		if r.chunks != nil {
			close(r.chunks)
		}
		close(r.done)
	}()

	r.err = errExited
	if r.chunks != nil {
		r.err = r.stream(ctx, req, func() { r.report(results, true) })
	} else {
		r.err = r.chat(ctx, req)
	}
}

func (r *run) report(results chan<- *run, hasOutput bool) {
	if r.reported {
		return
	}
	r.reported = true
	r.hasOutput = hasOutput
	if r.inline {
		return
	}
	select {
	case results <- r:
	case <-r.dismissed:
	}
}

func (r *run) chat(ctx context.Context, req seawall.ChatRequest) error {
	if r.timeout.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.timeout.limit, r.timeout)
		defer cancel()
	}
	resp, err := r.Chat(ctx, req)
	switch {
	case err != nil:
		return explain(ctx, err)
	case resp == nil:
		return chatter.ErrNoAnswer
	}
	r.resp = resp
	r.meta = resp.Meta
	return nil
}

// stream sends the step's chunks to r.chunks, and calls first before the first.
func (r *run) stream(ctx context.Context, req seawall.ChatRequest, first func()) error {
	// Unlike a deadline, a timer can be stopped, so it does not cut a long answer.
	inTime := func() bool { return true }
	if r.timeout.limit > 0 {
		timer := time.AfterFunc(r.timeout.limit, func() { r.cancel(r.timeout) })
		defer timer.Stop()
		inTime = timer.Stop
	}

	started := false
	for c, err := range r.ChatStream(ctx, req) {
		if err != nil {
			return explain(ctx, err)
		}
		if c.Meta != nil {
			r.meta = *c.Meta
		}
		if !started {
			if !inTime() {
				return r.timeout // the caller must not see a stream that is already cancelled
			}
			started = true
			first()
		}
		select {
		case r.chunks <- c:
		case <-r.dismissed:
			return nil
		}
	}
	if !started {
		return explain(ctx, cmp.Or(ctx.Err(), chatter.ErrNoAnswer))
	}
	return nil
}

// dismiss cancels r with the given cause. The caller holds call.mu.
func (r *run) dismiss(cause error) {
	if r.isDismissed() {
		return
	}
	r.dismissal = cause
	close(r.dismissed)
	r.cancel(cause)
}

func (r *run) dismissAsSlow() { r.dismiss(tooSlow{time.Since(r.began), raiseDeadline}) }

func (r *run) isDismissed() bool {
	select {
	case <-r.dismissed:
		return true
	default:
		return false
	}
}

// isNeedless reports whether r was dismissed for the sake of an earlier step.
func (r *run) isNeedless() bool { return r.isDismissed() && r.dismissal == nil }

// running reports whether r may still give the answer.
func (r *run) running() bool { return !r.settled && !r.isDismissed() }

// attempts returns the number of requests that r, which is done, has sent.
func (r *run) attempts() int {
	if r.err != nil {
		return chatter.Typed(r.err).Attempts
	}
	return r.meta.Attempts
}

// withStack returns the value with which to repeat a panic on another goroutine.
// A program's own value stays as it is, since its recover may look for it. A
// runtime error gains the stack, without which it could not be found.
func withStack(v any) any {
	if err, ok := v.(runtime.Error); ok {
		return runtimePanic{err, debug.Stack()}
	}
	return v
}

type runtimePanic struct {
	cause runtime.Error
	stack []byte
}

func (p runtimePanic) Error() string { return fmt.Sprintf("%v\n\n%s", p.cause, p.stack) }

func (p runtimePanic) Unwrap() error { return p.cause }

// RuntimeError makes p a [runtime.Error].
func (runtimePanic) RuntimeError() {}
