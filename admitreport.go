package seawall

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/waitq"
)

// The values of WaitEvent.Reason.
const (
	reasonQueue    = "queue"
	reasonQuota    = "quota"
	reasonCooldown = "cooldown"
	reasonBreaker  = "breaker"
	reasonSpend    = "spend"
)

const (
	// A wait for a slot of adviseAfter or more is worth advice, at most once in
	// adviseEvery.
	adviseAfter = time.Second
	adviseEvery = time.Minute
)

// errDeadline is what a call matches when its time runs out in a queue.
var errDeadline = errors.Join(ErrTimeout, context.DeadlineExceeded)

// errNoEndpoint is the cause for a model that no endpoint serves.
var errNoEndpoint = errors.New("no endpoint serves the model")

// explain turns whatever ended an admission into the call's failure.
func (m *admission) explain(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if late, ok := errors.AsType[*waitq.LateError](err); ok {
		return m.explainLate(late)
	}
	if errors.Is(err, waitq.ErrFull) {
		return m.explainFull(err)
	}

	f := *ended(m.call.waits)
	if !errors.Is(&f, ErrTimeout) {
		return &f
	}
	if m.lacked.ofQuota() {
		f.also = errors.Join(f.also, ErrRateLimited)
		f.advice = strings.TrimPrefix(f.advice+"; the call was still waiting for quota", "; ")
	} else if m.waited {
		f.also = errors.Join(f.also, ErrOverloaded)
		f.advice = strings.TrimPrefix(f.advice+"; the call was still waiting for a slot"+m.limitNote(), "; ")
	}
	return &f
}

func (m *admission) explainLate(late *waitq.LateError) *failure {
	if !m.lacked.ofQuota() {
		return &failure{
			kind: ErrOverloaded, also: errDeadline, cause: late, retry: true,
			advice: "no slot came free in time for an answer" + m.limitNote() +
				"; raise Concurrency.Limit, the deadline or Timeouts.Total, or send less",
		}
	}
	f := &failure{kind: ErrRateLimited, retry: true, wait: late.Wait}
	f.advice = "the quota has no room in time for an answer; raise the quota or the deadline, or send less"
	if paused := m.call.lane.paused(); paused > 0 {
		f = pausedFailure(max(late.Wait, paused))
	}
	if !m.deadline.IsZero() && !time.Now().Before(m.deadline) {
		f.also = errDeadline
	}
	return f
}

func pausedFailure(left time.Duration) *failure {
	advice := fmt.Sprintf("the provider has asked for a pause, of which %v remain", left.Round(time.Millisecond))
	return &failure{kind: ErrRateLimited, retry: true, wait: left, advice: advice}
}

func (m *admission) explainFull(err error) *failure {
	f := &failure{kind: ErrOverloaded, cause: err, retry: true}
	if !m.lacked.ofQuota() {
		f.advice = "every slot is taken" + m.limitNote() + "; raise Concurrency.Limit or Concurrency.Queue, or send less"
		return f
	}
	f.also = ErrRateLimited
	f.wait = max(time.Until(m.roomAt), m.call.lane.paused())
	f.advice = "calls are waiting for quota; raise the quota or Concurrency.Queue, or send less"
	return f
}

// limitNote names the default limit, if that is all that holds the call back.
func (m *admission) limitNote() string {
	if !m.heldByDefaultLimit() {
		return ""
	}
	return fmt.Sprintf(" under the client's own default limit of %d requests at once", m.call.client.cfg.concurrency.Limit)
}

// heldByDefaultLimit reports whether the user has set no limit, and the provider
// shows no trouble that would explain full slots.
func (m *admission) heldByDefaultLimit() bool {
	k := m.call
	if k.client.cfg.explicit.limit || k.route.share.hanging.Load() {
		return false
	}
	for _, t := range k.lane.targets {
		if t.endpoint.limit != Off || t.breaker.tripped.Load() {
			return false
		}
	}
	return true
}

// reportWaits tells the observers where the admission's time went.
func (m *admission) reportWaits() {
	k := m.call
	all := k.client.cfg.observers
	if len(all) == 0 {
		return
	}
	if m.atSpend > 0 {
		notify(k.ctx, all, onWait, WaitEvent{CallInfo: k.info, Reason: reasonSpend, Duration: m.atSpend})
	}
	if m.atBreaker > 0 {
		notify(k.ctx, all, onWait, WaitEvent{CallInfo: k.info, Reason: reasonBreaker, Duration: m.atBreaker})
	}
	forSlot := m.atSlots
	forQuota := m.atGate
	reason := m.gateReason
	if reason == reasonQueue {
		forSlot += forQuota
		forQuota = 0
	}
	if forSlot > 0 {
		notify(k.ctx, all, onWait, WaitEvent{CallInfo: k.info, Reason: reasonQueue, Duration: forSlot, Advice: m.slotAdvice(forSlot)})
	}
	if forQuota > 0 {
		notify(k.ctx, all, onWait, WaitEvent{CallInfo: k.info, Reason: reason, Duration: forQuota})
	}
}

// slotAdvice returns WaitEvent.Advice for a call that waited so long for a slot.
func (m *admission) slotAdvice(waited time.Duration) string {
	if waited < adviseAfter || !m.heldByDefaultLimit() {
		return ""
	}
	advised := &m.call.client.advised
	last := advised.Load()
	now := time.Now().UnixNano()
	if now-last < int64(adviseEvery) || !advised.CompareAndSwap(last, now) {
		return ""
	}
	return "calls are waiting" + m.limitNote() + "; raise Concurrency.Limit, or set Concurrency.Adaptive"
}
