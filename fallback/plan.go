package fallback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

// plan returns the step to start next, or nil. It starts as soon as no other is
// running, or else at the time returned, unless that is zero. This is the one
// place that decides where a chain goes.
func (k *call) plan() (next *link, at time.Time) {
	if len(k.runs) == 0 {
		if k.ctx.Err() != nil {
			return nil, time.Time{}
		}
		return &k.steps[0], time.Time{}
	}
	latest := k.latest()
	why := k.callerEnded()
	// A ready answer a moment after the deadline is better than an error at the same moment.
	cancelled := why != nil && !errors.Is(why, seawall.ErrTimeout)
	if cancelled || k.stopped || latest.ready || k.isCommitted() {
		return nil, time.Time{}
	}

	failed := k.causes()
	rest := k.steps[latest.index+1:]
	if slices.ContainsFunc(failed, isSpendLimit) {
		return k.readyAmong(rest, failed), latest.readyAt
	}
	verdicts := 0
	if k.opts.When == nil {
		verdicts = failed.count(blamesRequest)
	}
	for i := range rest {
		switch l := &rest[i]; {
		case l.ready && verdicts < len(k.runs):
			return l, latest.readyAt
		case l.ready || why != nil:
		case latest.settled:
			return l, time.Now()
		default:
			return l, latest.nextAt
		}
	}

	// A nested chain or cache keeps its ready answer back if its own steps all blame
	// the request. Only here is it known that the other steps did not.
	if len(failed) == len(k.runs) && verdicts > 0 && verdicts < len(failed) {
		return k.readyAmong(k.steps, failed), time.Time{}
	}
	return nil, time.Time{}
}

// readyAmong returns, as a last step, the first ready answer inside steps, or nil.
func (k *call) readyAmong(steps []link, failed causes) *link {
	r, ok := firstReady(k.ctx, steps, k.req, failed.join())
	if !ok {
		return nil
	}
	return &link{Chatter: r, index: len(k.steps), ready: true, last: true}
}

// callerEnded returns why the caller wants no further request, or nil.
func (k *call) callerEnded() error {
	if stop := k.outer.Stop; stop != nil && stop.Err() != nil {
		return context.Canceled
	}
	return chatter.Ended(k.ctx)
}
