package fallback

import (
	"context"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/step"
)

const (
	raiseDeadline    = "lengthen the deadline, or set fallback.Options.StepTimeout, to allow longer"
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

// untilOutput returns how long the step may take to answer, or to begin a stream,
// when the call has left to run. Zero means no limit, in and out.
func (l *link) untilOutput(stepTimeout, left time.Duration) tooSlow {
	switch {
	case stepTimeout == seawall.Off:
		return tooSlow{}
	case stepTimeout > 0 && (left <= 0 || stepTimeout < left-reserve(left)):
		return tooSlow{stepTimeout, raiseStepTimeout}
	}
	return tooSlow{l.share(left), raiseDeadline}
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
	return tooSlow{limit, "lengthen the deadline to allow longer"}
}

// until is time.Until, but zero for the zero time.
func until(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return time.Until(t)
}

// earlier returns the earlier of two times, where zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// plannedKey holds a deadline to plan for that the context does not enforce: that
// of the caller who began a merged call, which must outlive it for the others.
type plannedKey struct{}

// deadlineOf returns when the whole answer is due, or zero.
func deadlineOf(ctx context.Context) time.Time {
	enforced, _ := ctx.Deadline()
	planned, _ := ctx.Value(plannedKey{}).(time.Time)
	return earlier(enforced, planned)
}

// dueOf returns when the answer must have begun, or zero.
func dueOf(ctx context.Context) time.Time { return earlier(step.From(ctx).By, deadlineOf(ctx)) }
