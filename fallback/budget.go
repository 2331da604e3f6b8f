package fallback

import (
	"context"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/moment"
	"github.com/seawall-go/seawall/internal/step"
)

const (
	raiseDeadline    = "lengthen the deadline to allow longer"
	raiseStepTimeout = "raise fallback.Options.StepTimeout to allow longer"
)

// reserve returns the part of left that is kept back to deliver a ready answer.
func reserve(left time.Duration) time.Duration { return min(left/10, 200*time.Millisecond) }

// share returns the part of left that the step may use, or zero for no limit.
func (l *link) share(left time.Duration) time.Duration {
	switch {
	case l.last || left <= 0:
		return 0
	case l.beforeReady:
		return left - reserve(left)
	}
	return left / 2
}

// A schedule holds the times of one step. Zero values mean never.
type schedule struct {
	timeout tooSlow   // the step is cancelled if it has no output by then
	overdue tooSlow   // why the next step starts at nextAt
	nextAt  time.Time // when the next step starts beside it
	readyAt time.Time // when a ready answer takes the place of all running steps
}

// schedule returns the times of l if it starts now, with left to run or, if that
// is zero, with no limit.
func (l *link) schedule(stepTimeout, left time.Duration) schedule {
	share := tooSlow{l.share(left), raiseDeadline}
	switch {
	case stepTimeout == seawall.Off:
		return schedule{}
	case stepTimeout > 0 && (left <= 0 || stepTimeout < left-reserve(left)):
		return schedule{timeout: tooSlow{stepTimeout, raiseStepTimeout}}
	case stepTimeout > 0:
		return schedule{timeout: share}
	case share.limit == 0:
		return schedule{}
	}
	now := time.Now()
	return schedule{overdue: share, nextAt: now.Add(share.limit), readyAt: now.Add(left - reserve(left))}
}

// betweenOutputs returns how long a stream may fall silent before the next step
// starts it again, or zero. The floor keeps the ordinary gaps of a healthy stream
// from passing for a stall as the deadline nears.
func (l *link) betweenOutputs(began, deadline time.Time) tooSlow {
	left := until(deadline)
	limit := l.share(left)
	if limit > 0 {
		limit = min(max(limit, deadline.Sub(began)/4), left-reserve(left))
	}
	return tooSlow{limit, raiseDeadline}
}

// until is time.Until, but zero for the zero time.
func until(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return time.Until(t)
}

// plannedKey holds a deadline to plan for that the context does not enforce: that
// of the caller who began a merged call, which must outlive it for the others.
type plannedKey struct{}

// deadlineOf returns when the whole answer is due, or zero.
func deadlineOf(ctx context.Context) time.Time {
	enforced, _ := ctx.Deadline()
	planned, _ := ctx.Value(plannedKey{}).(time.Time)
	return moment.Earliest(enforced, planned)
}

// dueOf returns when the answer should have begun, or zero.
func dueOf(ctx context.Context, h step.Hint) time.Time {
	due := moment.Earliest(h.By, deadlineOf(ctx))
	if until(h.Next) > 0 { // once an outer chain has moved on, all the rest of the time is there to use
		return moment.Earliest(due, h.Next)
	}
	return due
}
