package fallback

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/step"
)

// call is one request's way along a chain. Steps start in order and may overlap,
// as in Happy Eyeballs (RFC 8305): the next starts when the latest has failed or
// has used its share of the time, and the first with output wins.
type call struct {
	*chain
	ctx     context.Context
	cancel  context.CancelFunc
	req     seawall.ChatRequest
	stream  bool
	restart bool
	outer   step.Hint
	owner   *step.Owner

	results   chan *run // each run on a goroutine that has output or has ended, unless it is dismissed
	stopped   bool      // an error has ruled out any further step
	delivered bool      // the caller has had a chunk
	spare     int       // the attempts of steps that proved needless

	// A step commits from its own goroutine. Only the caller's changes runs, so it
	// may read them without the lock.
	mu        sync.Mutex
	runs      []*run // in the chain's order, without those that proved needless
	committed bool   // one of them is about to have a side effect, or has had it
}

func (c *chain) begin(ctx context.Context, req seawall.ChatRequest, stream bool) *call {
	o := callOptions(ctx, &req)
	// Steps that overlap must not append into the same array.
	req.Messages = slices.Clip(req.Messages)
	req.Tools = slices.Clip(req.Tools)
	k := &call{
		chain: c, ctx: ctx, cancel: func() {}, req: req, stream: stream, restart: o.Restart,
		outer: step.From(ctx),
	}
	k.owner = step.NewOwner(k.outer.Owner, o.Header)
	if o.Timeouts.Total > 0 {
		k.ctx, k.cancel = context.WithTimeout(ctx, o.Timeouts.Total)
	}
	return k
}

// end cancels the steps that are still running, and waits for them.
func (k *call) end() {
	defer k.cancel()
	k.mu.Lock()
	k.dismissAfter(-1)
	k.mu.Unlock()
	k.settleDismissed()
}

// race starts steps until one has output, and returns it once the others have
// ended. It returns nil if there is no step left to try.
func (k *call) race() *run {
	for {
		next, at := k.plan()
		running := slices.ContainsFunc(k.runs, (*run).running)
		switch {
		case next == nil && !running:
			k.settleDismissed()
			return nil
		case next != nil && !running:
			k.moveOn(next)
			continue
		}

		r := k.await(at)
		switch {
		case r == nil && next.ready:
			k.giveUp()
		case r == nil:
			k.moveOn(next)
		case !r.hasOutput:
			k.settle(r)
		case k.keepOnly(r, false):
			k.settleDismissed()
			k.stopped = false // only a later step, now forgotten, can have stopped the chain
			return r
		}
	}
}

// await returns the next run to have a result, or nil at the given time, where
// zero means never.
func (k *call) await(at time.Time) *run {
	if r := k.latest(); r.inline {
		return r // it ended before start returned
	}
	if at.IsZero() {
		return <-k.results
	}
	timer := time.NewTimer(time.Until(at))
	defer timer.Stop()
	select {
	case r := <-k.results:
		return r
	case <-timer.C:
		return nil
	}
}

// moveOn starts next, unless it may no longer start.
func (k *call) moveOn(next *link) {
	if len(k.runs) == 0 {
		k.start(next)
		return
	}
	latest := k.latest()
	var why error = latest.overdue
	switch {
	case k.callerEnded() != nil && !next.ready:
		return
	case latest.settled:
		why = latest.err
	case !k.when(why):
		latest.nextAt = time.Time{} // it keeps the rest of the time to itself
		return
	}
	if k.isCommitted() {
		return
	}
	if report := k.opts.Observer.Fallback; report != nil {
		report(k.ctx, seawall.FallbackEvent{Step: latest.index, Err: why})
	}
	k.start(next)
}

func (k *call) latest() *run { return k.runs[len(k.runs)-1] }

// keepOnly dismisses every run but r, which has won or, with commit, is about to
// have a side effect. It reports false if r has lost already.
func (k *call) keepOnly(r *run, commit bool) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if r.isDismissed() {
		return false
	}
	k.committed = k.committed || commit
	for _, earlier := range k.runs {
		if earlier.index < r.index {
			earlier.dismissAsSlow()
		}
	}
	k.dismissAfter(r.index)
	return true
}

// dismissAfter cancels the steps after the one at index, which have done nothing
// wrong. The caller holds k.mu.
func (k *call) dismissAfter(index int) {
	for _, r := range k.runs {
		if r.index > index {
			r.dismiss(nil)
		}
	}
}

// giveUp ends every step, since it is time for a ready answer.
func (k *call) giveUp() {
	k.mu.Lock()
	if !k.committed {
		for _, r := range k.runs {
			r.dismissAsSlow()
		}
	}
	k.mu.Unlock()
	k.settleDismissed()
}

// cancelUncommitted cancels r, unless no other step may take its place.
func (k *call) cancelUncommitted(r *run, cause error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.committed {
		r.cancel(cause)
	}
}

func (k *call) isCommitted() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.committed
}

// settleDismissed settles the runs that have been dismissed, and forgets those that
// proved needless.
func (k *call) settleDismissed() {
	for _, r := range k.runs {
		if r.isDismissed() {
			<-r.done // all of them, before a panic can pass to the caller
		}
	}
	if !slices.ContainsFunc(k.runs, (*run).isDismissed) {
		return
	}
	for _, r := range slices.Clone(k.runs) { // forget changes k.runs
		if r.isDismissed() && !r.settled {
			k.settle(r)
		}
		if r.isNeedless() {
			k.forget(r)
		}
	}
}

// settle waits for r to end, and takes note of how it did.
func (k *call) settle(r *run) {
	<-r.done
	r.settled = true
	if r.panicked != nil {
		panic(r.panicked)
	}
	if r.isNeedless() {
		return
	}
	if r.isDismissed() && r.err == nil {
		r.err = &seawall.Error{Meta: seawall.Meta{Attempts: r.attempts()}, Err: r.dismissal} // its answer came too late
	}
	if r.err != nil && !k.mayFollow(r) {
		k.stopped = true
		k.mu.Lock()
		k.dismissAfter(r.index)
		k.mu.Unlock()
	}
}

// mayFollow reports whether later steps may answer in place of r, which has failed.
func (k *call) mayFollow(r *run) bool {
	switch {
	case r.isDismissed() && r != k.latest():
		return true // that was decided when the next one started
	case step.IsFinal(r.err), k.delivered && !k.restart:
		return false
	case r.last && k.opts.When != nil:
		return false // the user's function is not asked about a step that has no next
	}
	return k.when(r.err)
}

// forget drops a run that proved needless. It is no cause of anything, and its
// step may be started again.
func (k *call) forget(r *run) {
	k.spare += r.attempts()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs = slices.DeleteFunc(k.runs, func(other *run) bool { return other == r })
}

// causes returns the failures so far, in the chain's order.
func (k *call) causes() causes {
	var all causes
	for _, r := range k.runs {
		if r.settled && r.err != nil {
			all = append(all, chatter.Typed(r.err))
		}
	}
	return all
}

// tookMore reports whether the answer took more than one step.
func (k *call) tookMore() bool { return len(k.runs) > 1 || k.spare > 0 }

// annotate returns m, which is the winner's, with the other steps counted in.
func (k *call) annotate(m seawall.Meta) seawall.Meta {
	m.Attempts += k.spare
	return k.causes().degrade(m)
}

// failure returns the error of a call that no step has answered.
func (k *call) failure() error {
	all := k.causes()
	if why := k.callerEnded(); why != nil {
		if len(all) == 0 {
			return chatter.Typed(why)
		}
		cutShort := !k.stopped && !k.latest().last
		if cutShort && seawall.ErrorKind(all[len(all)-1]) != seawall.ErrorKind(why) {
			all = append(all, chatter.Typed(why))
		}
	}
	err := all.join()
	err.Attempts += k.spare
	if k.isCommitted() {
		return chatter.Final(err)
	}
	return err
}
