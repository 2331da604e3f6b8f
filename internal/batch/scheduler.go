package batch

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/step"
)

// forever is a duration that is never reached, and that can be added to a time.
const forever = 100 * 365 * 24 * time.Hour

// scheduler is one call of Run. It belongs to the goroutine that ranges over the
// results, which starts a call only after it has delivered all that it can: a
// caller that dies loses no more answers than there are workers.
type scheduler[Req, Resp any] struct {
	Options
	call func(context.Context, Req) (Resp, error)

	ctx          context.Context // of the calls
	cancel       func()
	callerStop   context.Context // the caller's gentle stop
	stopping     context.Context // ends with callerStop, or when the batch stops itself
	markStopping func()
	cause        error // why the batch is stopping

	feeder  sync.WaitGroup
	input   chan Req // nil once it is closed
	surplus *Req     // read by the feeder, and not handed over
	ended   chan *row[Req, Resp]

	fresh   *row[Req, Resp]         // the next that has not been tried
	waiting []*row[Req, Resp]       // to be run again, sorted by due
	ready   map[int]*row[Req, Resp] // finished, by their turn to be delivered

	taken, running, finished, delivered int

	provider evidence
	streak   int       // failures since the provider last replied
	pause    *pause    // nil unless the batch is paused
	hold     time.Time // the provider has asked for no request before this
}

// row is a request that the batch has taken.
type row[Req, Resp any] struct {
	Result[Req, Resp]
	history
}

func newScheduler[Req, Resp any](ctx context.Context, call func(context.Context, Req) (Resp, error), o Options) *scheduler[Req, Resp] {
	s := &scheduler[Req, Resp]{
		Options: o,
		call:    call,
		ended:   make(chan *row[Req, Resp]),
		ready:   map[int]*row[Req, Resp]{},
	}
	hint := step.From(ctx)
	s.callerStop = hint.Stop
	if s.callerStop == nil {
		s.callerStop = ctx
	}
	s.stopping, s.markStopping = context.WithCancel(s.callerStop) //nolint:gosec // the scheduler keeps it, and calls it as it ends
	hint.Stop = s.stopping
	s.ctx, s.cancel = context.WithCancel(step.With(ctx, hint)) //nolint:gosec // the same
	return s
}

// feed reads reqs on a goroutine of its own, so that results flow while it blocks.
func (s *scheduler[Req, Resp]) feed(reqs iter.Seq[Req]) {
	input := make(chan Req)
	s.input = input
	s.feeder.Go(func() {
		defer close(input)
		for req := range reqs {
			select {
			case input <- req:
			case <-s.stopping.Done():
				s.surplus = &req
				return
			}
		}
	})
}

func (s *scheduler[Req, Resp]) run(yield func(Result[Req, Resp]) bool) {
	timer := time.NewTimer(forever)
	defer timer.Stop()
	for s.deliver(yield) {
		s.checkContexts()
		complete := s.input == nil && s.delivered == s.taken
		if complete || s.cause != nil {
			s.drain(yield)
			return
		}
		wake := s.dispatch(time.Now())
		if s.cause != nil || s.ready[s.delivered] != nil {
			continue
		}

		var alarm <-chan time.Time
		if !wake.IsZero() {
			timer.Reset(time.Until(wake))
			alarm = timer.C
		}
		s.await(alarm)
	}
}

// await waits for one event: a new request, the end of a call, the alarm or a stop.
func (s *scheduler[Req, Resp]) await(alarm <-chan time.Time) {
	input := s.input
	if s.fresh != nil || s.full() {
		input = nil
	}
	select {
	case req, ok := <-input:
		if !ok {
			s.input = nil
			return
		}
		s.fresh = &row[Req, Resp]{Result: Result[Req, Resp]{Index: s.taken, Request: req}}
		s.taken++
	case r := <-s.ended:
		s.settle(r)
	case <-alarm:
	case <-s.ctx.Done():
	case <-s.callerStop.Done():
	}
}

func (s *scheduler[Req, Resp]) full() bool { return (s.taken-s.delivered)/heldPerWorker >= s.Workers }

// dispatch starts the calls that may start, and returns when it should be asked
// again even if nothing happens, or zero.
func (s *scheduler[Req, Resp]) dispatch(now time.Time) (wake time.Time) {
	if s.provider.rejectsAll() {
		// Errors come back sooner than answers, so a call in flight may yet disprove it.
		if s.running == 0 {
			s.stop(s.provider.rejection)
		}
		return time.Time{}
	}
	if s.pause != nil {
		wake = s.probe(now)
		if s.pause != nil {
			return wake
		}
	}
	if now.Before(s.hold) {
		return s.hold
	}
	for s.running < s.Workers {
		switch {
		case len(s.waiting) > 0 && !now.Before(s.waiting[0].due):
			r := s.waiting[0]
			s.waiting[0] = nil
			s.waiting = s.waiting[1:]
			if s.provider.condemns(&r.history, now, s.MaxPause) {
				s.finish(r)
			} else {
				s.start(r)
			}
		case s.fresh != nil:
			s.start(s.fresh)
			s.fresh = nil
		case len(s.waiting) > 0:
			return s.waiting[0].due
		default:
			return time.Time{}
		}
	}
	return time.Time{}
}

func (s *scheduler[Req, Resp]) start(r *row[Req, Resp]) {
	s.running++
	s.provider.calls++
	r.call = s.provider.calls
	go func() {
		resp, err := s.call(s.ctx, r.Request)
		r.Err = err
		if err == nil {
			r.Response = resp
		}
		s.ended <- r
	}()
}

// settle decides what becomes of a row whose call has returned.
func (s *scheduler[Req, Resp]) settle(r *row[Req, Resp]) {
	s.running--
	if s.pause != nil && s.pause.probe == r.call {
		s.pause.probe = 0
	}
	s.checkContexts()
	if r.Err == nil {
		s.providerReplied()
		s.provider.answered(&r.history)
		s.finish(r)
		return
	}

	class := s.Errors.Classify(r.Err)
	switch {
	case step.IsFinal(r.Err):
		// The row is not marked as stopped, which would invite another run of it.
		if class.Scope == AllRequests {
			s.stop(r.Err)
		} else {
			s.providerReplied()
		}
	case class.Scope == AllRequests:
		s.stop(r.Err)
		r.Err = s.Errors.Stopped(r.Err)
	case s.cause != nil && (class.Transient || errors.Is(r.Err, context.Canceled)):
		r.Err = s.Errors.Stopped(s.cause)
	case !class.Transient:
		s.providerReplied()
		s.provider.rejected(r.Err, class.Scope)
	case s.MaxPause > 0:
		r.Err = r.failed(r.Err, class)
		if !r.lastChance {
			s.postpone(r, class, time.Now())
			return
		}
	}
	s.finish(r)
}

// postpone queues a row to be run again, and pauses the batch if that is called for.
func (s *scheduler[Req, Resp]) postpone(r *row[Req, Resp], class Class, now time.Time) {
	asked := min(class.RetryAfter, s.MaxPause)
	r.due = now.Add(max(asked, r.delay()))
	i, _ := slices.BinarySearchFunc(s.waiting, r, func(w, r *row[Req, Resp]) int {
		return cmp.Or(w.due.Compare(r.due), cmp.Compare(w.Index, r.Index))
	})
	s.waiting = slices.Insert(s.waiting, i, r)
	s.considerPause(r, class, now)
}

func (s *scheduler[Req, Resp]) finish(r *row[Req, Resp]) {
	turn := s.finished
	if s.Ordered {
		turn = r.Index
	}
	s.finished++
	s.ready[turn] = r
}

// deliver yields the results whose turn has come, and reports whether the caller
// wants more.
func (s *scheduler[Req, Resp]) deliver(yield func(Result[Req, Resp]) bool) bool {
	for r := s.ready[s.delivered]; r != nil; r = s.ready[s.delivered] {
		delete(s.ready, s.delivered)
		s.delivered++
		if !yield(r.Result) {
			return false
		}
	}
	return true
}

func (s *scheduler[Req, Resp]) checkContexts() {
	if s.ctx.Err() != nil {
		s.stop(s.Errors.Ended(s.ctx))
	} else if s.callerStop.Err() != nil {
		s.stop(s.Errors.Ended(s.callerStop))
	}
}

// stop starts no more calls, and ends those that have sent nothing yet.
func (s *scheduler[Req, Resp]) stop(cause error) {
	if s.cause != nil {
		return
	}
	s.cause = cause
	s.markStopping()
	if s.fresh != nil {
		s.waiting = append(s.waiting, s.fresh)
		s.fresh = nil
	}
	for _, r := range s.waiting {
		r.Err = s.Errors.Stopped(cause)
		s.finish(r)
	}
	s.waiting = nil
}

// drain delivers all that is left of a batch that is over or stopping.
func (s *scheduler[Req, Resp]) drain(yield func(Result[Req, Resp]) bool) {
	for s.deliver(yield) {
		if s.running > 0 {
			s.settle(<-s.ended)
			continue
		}
		s.feeder.Wait()
		if s.surplus != nil {
			yield(Result[Req, Resp]{Index: s.taken, Request: *s.surplus, Err: s.Errors.Stopped(s.cause)})
		}
		return
	}
}

func (s *scheduler[Req, Resp]) close() {
	s.markStopping()
	s.cancel()
	for range s.running {
		<-s.ended
	}
	s.feeder.Wait()
}
