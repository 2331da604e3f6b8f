package seawall

import (
	"time"

	"github.com/seawall-go/seawall/internal/latency"
)

const (
	// patience is the longest wait for a provider or a quota when a fallback could
	// answer instead.
	patience = 2 * time.Second
	// trustedAnswers is how many timed answers it takes to refuse a call before it
	// has waited.
	trustedAnswers = 8
	// slowMargin makes up for the answers that deadlines cut, and so were never timed.
	slowMargin = 1.25
)

// roomDeadline returns when k stops waiting for a pause or a quota, apart from its
// own deadline, or zero.
func (k *call) roomDeadline(entered time.Time) time.Time {
	if k.hint.Hurry {
		return entered.Add(patience + time.Millisecond) // a wait of just that long is allowed
	}
	return k.throttleDeadline()
}

// leaveWaitToBatch returns a row to its batch if the provider has asked for longer than the
// client pauses. The batch waits out all of that, and a row sent sooner would only lengthen it.
func (k *call) leaveWaitToBatch() error {
	if k.hint.Stop == nil {
		return nil
	}
	paused := k.lane.paused()
	if paused == 0 {
		return nil
	}
	asked := forever
	for _, t := range k.lane.targets {
		asked = min(asked, time.Until(time.Unix(0, t.askedUntil.Load())))
	}
	if asked <= paused+time.Second { // the two clocks were read a moment apart
		return nil
	}
	return pausedFailure(asked)
}

// lastStart returns the time after which a request is unlikely to be answered
// before the deadline, or zero. It leaves a call at least half of its time to
// wait in, unless even a quick answer would be late. It trusts no fewer than
// samples recent answers.
func (m *admission) lastStart(samples int) time.Time {
	if m.deadline.IsZero() {
		return m.deadline
	}
	times := m.call.times(m.deadline)
	quick := times.Quantile(0.1, samples)
	slow := times.Quantile(0.98, samples)
	half := m.deadline.Sub(m.entered) / 2
	return m.deadline.Add(-max(quick, min(slow, half)))
}

// tooLate is asked when a wait ends, since more is known by then about how long
// answers take.
func (m *admission) tooLate() bool {
	return !m.deadline.IsZero() && time.Now().After(m.lastStart(1))
}

// times returns the recent times that the call's deadline has to cover.
func (k *call) times(deadline time.Time) *latency.Record {
	if k.info.Stream && !deadline.Equal(k.hint.By) {
		return &k.route.wholeStream
	}
	return k.route.answerTimes(k.info.Stream)
}

// staleAt returns the time after which a slow answer would miss the deadline, or zero.
func (k *call) staleAt() time.Time {
	deadline := k.deadline()
	if deadline.IsZero() {
		return time.Time{}
	}
	slow := k.times(deadline).Quantile(0.98, trustedAnswers)
	if slow == 0 {
		return time.Time{}
	}
	return deadline.Add(-time.Duration(slowMargin * float64(slow)))
}
