package seawall

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/pacer"
	"github.com/seawall-go/seawall/internal/waitq"
)

// patience is the longest wait for a provider or a quota when a fallback could
// answer instead.
const patience = 2 * time.Second

// permit is all that an attempt holds, and gives back when it finishes.
type permit struct {
	slot    slot
	charges charges
	paced   pacer.Mark
	ticket  ticket
}

// admission takes a call from "wants to send" to "may send". It is the one place
// that orders the breaker, the cooldown, the slot and the quota.
type admission struct {
	*attempt
	entered  time.Time
	deadline time.Time
	queued   time.Duration // spent waiting for slots
	held     string        // why the gate has held the call back, if it has
	roomAt   time.Time     // when it last expected room
}

// admit waits until the call may send a request, and returns the attempt that
// holds the permit.
func (k *call) admit() (*attempt, error) {
	if k.waits.Err() != nil {
		return nil, ended(k.waits)
	}
	if stop := k.hint.Stop; stop != nil && stop.Err() != nil {
		return nil, errFinished
	}
	if k.admitted = (&attempt{call: k}); k.direct {
		return k.admitted, nil
	}
	m := admission{attempt: k.admitted, entered: time.Now(), deadline: k.deadline()}
	err := m.wait()
	m.reportWaits()
	k.reportBreaker()
	if err == nil {
		return m.attempt, nil
	}
	f := m.explain(err)
	if !errors.Is(f, context.Canceled) && !errors.Is(f, ErrClosed) {
		k.client.counts.shed.Add(1)
		notify(k.ctx, k.client.cfg.observers, onShed, ShedEvent{k.info, f})
	}
	return nil, f
}

// wait takes the call through the model's gate and the client's queue for slots.
func (m *admission) wait() error {
	k := m.call
	if err := k.model.quota.check(k); err != nil {
		return err
	}
	for {
		// An open breaker answers at once, even if others wait at the gate.
		if err := k.model.breaker.refusal(); err != nil {
			return err
		}
		r := m.request()
		if limit := m.entered.Add(patience); k.hint.Hurry && (r.Deadline.IsZero() || limit.Before(r.Deadline)) {
			r.Deadline = limit
		}
		if k.model.gate.Len() > 0 {
			m.noteHeld()
		}
		if err := k.model.gate.Wait(k.waits, r, m.try); err != nil || m.slot.held {
			return err
		}
		if err := m.queueForSlot(false); err != nil {
			return err
		}
		ok, wait, err := m.claim(k.waits)
		if ok || err != nil {
			return err
		}
		m.denied(wait)
	}
}

func (m *admission) request() waitq.Request {
	k := m.call
	return waitq.Request{Priority: int(k.options.Priority), Weight: k.cost, Deadline: m.lastStart(8), Front: k.tries > 0}
}

// lastStart returns the time after which a request is unlikely to be answered
// before the deadline, or zero. It leaves a call at least half of its time to
// wait in, unless even a quick answer would be late. It trusts no fewer than
// samples recent answers.
func (m *admission) lastStart(samples int) time.Time {
	if m.deadline.IsZero() {
		return m.deadline
	}
	k := m.call
	times := k.model.answerTimes(k.info.Stream)
	if k.info.Stream && !m.deadline.Equal(k.hint.By) {
		times = &k.model.wholeStream
	}
	quick, slow := times.Quantile(0.1, samples), times.Quantile(0.98, samples)
	return m.deadline.Add(-max(quick, min(slow, m.deadline.Sub(m.entered)/2)))
}

// tooLate is asked when a wait ends, since more is known by then about how long
// answers take.
func (m *admission) tooLate() bool {
	return !m.deadline.IsZero() && time.Now().After(m.lastStart(1))
}

// try is the gate's test. It holds no slot when it says no. It says yes without a
// permit if slots, and not the quota, are what is scarce.
func (m *admission) try() (ok bool, wait time.Duration, err error) {
	k, s := m.call, m.call.client.slots
	if err := k.model.breaker.refusal(); err != nil {
		return false, 0, err
	}
	if m.held != "" && m.tooLate() {
		return false, 0, &waitq.LateError{}
	}
	if wait = k.model.pacer.Wait(pacer.Cost{Input: k.cost}); wait == 0 {
		if s.queue.Len() > 0 || !s.take(&m.slot) {
			if until := k.model.scarceUntil.Load(); until == nil || time.Now().After(*until) {
				return true, 0, nil
			}
			// The call keeps its turn, or smaller ones would take the room it waited for.
			if err := m.queueForSlot(m.held != ""); err != nil {
				return false, 0, err
			}
		}
		ok, wait, err = m.claim(k.waits)
	}
	if wait > 0 {
		m.denied(wait)
	}
	return ok, wait, err
}

// denied notes that the quota or the pacer has no room for that long.
func (m *admission) denied(wait time.Duration) {
	m.roomAt = time.Now().Add(wait)
	m.call.model.scarceUntil.Store(new(m.roomAt.Add(time.Second)))
	m.noteHeld()
}

func (m *admission) noteHeld() {
	if m.held = reasonQuota; m.call.model.pacer.Paused() > 0 {
		m.held = reasonCooldown
	}
}

// queueForSlot waits for a slot, ahead of the others if front is set.
func (m *admission) queueForSlot(front bool) error {
	k, s := m.call, m.call.client.slots
	r := m.request()
	r.Front = r.Front || front
	began := time.Now()
	defer func() { m.queued += time.Since(began) }()
	err := s.wait(k.waits, r, &m.slot, func() error {
		if time.Now().After(began) && m.tooLate() {
			return &waitq.LateError{}
		}
		if k.hint.Alternative && k.model.breaker.silent() {
			return &failure{kind: ErrOverloaded, retry: true, advice: "every slot is taken, and the provider has stopped answering"}
		}
		return k.model.breaker.refusal()
	})
	if _, late := errors.AsType[*waitq.LateError](err); late {
		return &failure{
			kind: ErrOverloaded, also: errDeadline, cause: err, retry: true,
			advice: "no slot came free in time for an answer; raise Concurrency.Limit, the deadline or Timeouts.Total, or send less",
		}
	}
	return err
}

// claim adds the quota and the breaker's ticket to a slot that is held, or else
// gives the slot back.
func (a *attempt) claim(ctx context.Context) (ok bool, wait time.Duration, err error) {
	k := a.call
	defer func() {
		if !ok {
			a.charges.refund(ctx)
			k.model.breaker.report(&a.ticket, neutral)
			k.client.slots.release(&a.slot)
		}
	}()
	// The wait for the slot may have seen a 429.
	if wait = k.model.pacer.Wait(pacer.Cost{Input: k.cost}); wait > 0 {
		return false, wait, nil
	}
	if wait, err = k.model.quota.take(ctx, k, &a.charges); wait > 0 || err != nil {
		return false, wait, err
	}
	if a.ticket, err = k.model.breaker.admit(); err != nil {
		return false, 0, err
	}
	if a.paced, wait = k.model.pacer.Take(pacer.Cost{Input: k.cost}); wait > 0 {
		return false, wait, nil
	}
	return true, 0, nil
}

// errDeadline is what a call matches when its time runs out in a queue.
var errDeadline = errors.Join(ErrTimeout, context.DeadlineExceeded)

// The values of WaitEvent.Reason.
const (
	reasonQueue    = "queue"
	reasonQuota    = "quota"
	reasonCooldown = "cooldown"
)

func (m *admission) explain(err error) *failure {
	k := m.call
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if late, ok := errors.AsType[*waitq.LateError](err); ok {
		f := &failure{kind: ErrRateLimited, retry: true, wait: max(late.Wait, k.model.pacer.Paused())}
		f.advice = "the quota has no room in time for an answer; raise the quota or the deadline, or send less"
		if !m.deadline.IsZero() && !time.Now().Before(m.deadline) {
			f.also = errDeadline
		}
		if k.model.pacer.Paused() > 0 {
			f.advice = fmt.Sprintf("the provider has asked for a pause, of which %v remain", f.wait.Round(time.Millisecond))
		}
		return f
	}
	if errors.Is(err, waitq.ErrFull) {
		f := &failure{kind: ErrOverloaded, cause: err, retry: true, advice: "raise Concurrency.Limit or Concurrency.Queue, or send less"}
		if m.held != "" {
			f.also, f.wait = ErrRateLimited, max(time.Until(m.roomAt), k.model.pacer.Paused())
			f.advice = "calls are waiting for quota; raise the quota or Concurrency.Queue, or send less"
		}
		return f
	}
	f := *ended(k.waits)
	if errors.Is(&f, ErrTimeout) && m.held != "" {
		f.also = errors.Join(f.also, ErrRateLimited)
		f.advice = strings.TrimPrefix(f.advice+"; the call was still waiting for quota", "; ")
	} else if errors.Is(&f, ErrTimeout) && m.queued > 0 {
		f.also = errors.Join(f.also, ErrOverloaded)
		f.advice = strings.TrimPrefix(f.advice+"; the call was still waiting for a slot", "; ")
	}
	return &f
}

func (m *admission) reportWaits() {
	k := m.call
	all := k.client.cfg.observers
	if len(all) == 0 {
		return
	}
	if m.queued > 0 {
		notify(k.ctx, all, onWait, WaitEvent{k.info, reasonQueue, m.queued})
	}
	if d := time.Since(m.entered) - m.queued; m.held != "" && d > 0 {
		notify(k.ctx, all, onWait, WaitEvent{k.info, m.held, d})
	}
}
