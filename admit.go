package seawall

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/seawall-go/seawall/internal/moment"
	"github.com/seawall-go/seawall/internal/waitq"
)

// recheckAfter is how often a call looks again for what may come at any time.
const recheckAfter = 100 * time.Millisecond

// admission takes a call from "wants to send" to "may send".
type admission struct {
	*attempt
	entered  time.Time
	deadline time.Time // the call's

	waitUntil time.Time // when it gives up in its present queue

	lacked shortage  // the latest that held the call at the gate
	roomAt time.Time // when that was expected to end
	waited bool      // it has been in a queue

	requeueAt time.Time // when it may queue for a slot again, after one was of no use

	atSpend, atBreaker, atGate, atSlots time.Duration
	gateReason                          string // what the time at the gate went to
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
	k.admitted = &attempt{call: k}
	if k.direct {
		k.admitted.target = k.lane.targets[0]
		return k.admitted, nil
	}

	m := admission{attempt: k.admitted, entered: time.Now(), deadline: k.deadline()}
	err := m.wait()
	if err != nil {
		m.settleSpend()
	}
	m.reportWaits()
	for _, t := range k.lane.targets {
		t.reportBreaker(k)
	}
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

// wait passes the defenses in order: the tenant's spend cap, the breaker, the pause
// after a 429, a slot, and the quota. It holds only its reservation while it waits, so
// when a later step finds that things have changed, it starts again.
func (m *admission) wait() error {
	if err := m.call.checkSize(); err != nil {
		return err
	}
	if err := m.awaitSpend(); err != nil {
		return err
	}
	defer m.stepBack()
	for {
		if err := m.awaitBreaker(); err != nil {
			return err
		}
		err := m.awaitRoom()
		if err == nil && !m.permitted() {
			err = m.awaitSlot()
		}
		if m.permitted() {
			return nil
		}
		if err != nil && !errors.Is(err, ErrCircuitOpen) {
			return err
		}
	}
}

func (m *admission) permitted() bool { return m.target != nil }

// awaitBreaker returns once some breaker lets the call through. Early in an outage
// a call without a fallback waits for the probes, since most outages are short.
func (m *admission) awaitBreaker() error {
	k := m.call
	for {
		_, refusal := k.bestStanding()
		if refusal == nil {
			return nil
		}
		// A probe may succeed at any time, and those who wait must not all wake at once.
		pause := recheckAfter + rand.N(recheckAfter)
		if !k.waitsOut(refusal, pause) {
			k.noteRefused()
			return refusal
		}
		m.atBreaker += pause
		if !sleep(k.waits, pause) {
			return ended(k.waits)
		}
	}
}

// noteRefused tells the breakers of a call that they have failed.
func (k *call) noteRefused() {
	if k.hint.Alternative {
		return
	}
	for _, t := range k.lane.targets {
		t.breaker.noteRefusal()
	}
}

// waitsOut reports whether k may wait that much longer for a breaker that has
// refused it.
func (k *call) waitsOut(refusal *failure, pause time.Duration) bool {
	if k.client.cfg.concurrency.Queue == Off {
		return false
	}
	until := time.Now().Add(pause)
	if deadline := k.deadline(); !deadline.IsZero() && !until.Before(deadline) {
		return false
	}
	return !k.hint.Hurry && until.Before(refusal.holdUntil)
}

// awaitRoom waits at the lane's gate until a target has room. If a slot is free by
// then, the call leaves with its permit.
func (m *admission) awaitRoom() error {
	k := m.call
	r := m.request()
	r.Weight = k.quotaWeight()
	r.Stale = k.staleAt()
	r.Price = k.quotaPrice()
	r.Deadline = moment.Earliest(r.Deadline, k.roomDeadline(m.entered))
	r.Resume = m.isAhead()
	m.waitUntil = r.Deadline
	k.cost.By = moment.Earliest(r.Deadline, r.Stale)
	if k.lane.gate.Len() > 0 {
		m.waited = true
		m.lacked = k.lane.latestShortage().shortage
	}
	began := time.Now()
	err := k.lane.gate.Wait(k.waits, r, m.tryRoom)
	if m.lacked.reason != "" {
		m.atGate += time.Since(began)
		m.gateReason = m.lacked.reason
	}
	return err
}

// tryRoom is the test at the gate. It never blocks on a queue, and holds nothing
// when it says no. It says yes without a permit if only the client's slots are full.
func (m *admission) tryRoom() (ok bool, wait time.Duration, err error) {
	k := m.call
	slots := k.client.slots
	if err := m.stillWorthWaiting(); err != nil {
		return false, 0, err
	}

	if m.mustStayBehind() {
		m.waited = true
		m.lacked = k.lane.latestShortage().shortage
		return false, m.recheck(), nil
	}

	released := slots.released.Load()
	_, short := k.pick(nil)
	if short.reason == "" && !slots.allows(&k.route.share, k.options.Priority) {
		short.reason = reasonQueue
	}
	if short.reason == "" {
		if slots.queue.Len() > 0 || !slots.take(m.attempt) {
			if wait := m.requeueWait(); wait > 0 {
				return false, wait, nil
			}
			m.goAhead()
			return true, 0, nil
		}
		short, err = m.claim(k.waits, nil)
		if err != nil || m.permitted() {
			return m.permitted(), 0, err
		}
	}

	m.noteShortage(short)
	k.lane.ahead.CompareAndSwap(k, nil) // it has the turn, which keeps the others back
	if short.reason != reasonQueue {
		return false, short.wait, nil
	}
	slots.wakeOnRelease(&k.lane.gate, released)
	return false, m.recheck(), m.stuckBehindTimeouts()
}

// recheck returns when to look again for something that may come at any time. It is
// short enough that the queue does not take the wait for hopeless.
func (m *admission) recheck() time.Duration {
	if m.waitUntil.IsZero() {
		return recheckAfter
	}
	return max(min(recheckAfter, time.Until(m.waitUntil)/2), time.Millisecond)
}

// requeueWait returns how long the call stays at the gate before it queues for a slot again.
func (m *admission) requeueWait() time.Duration {
	wait := time.Until(m.requeueAt)
	if wait > 0 && !m.waitUntil.IsZero() && m.roomAt.After(m.waitUntil) {
		return time.Until(m.roomAt) // the gate refuses it, since room comes too late
	}
	return min(wait, m.recheck())
}

// awaitSlot waits for one of the client's slots, and then claims the rest of the
// permit. It may return nil without one, if the room has gone meanwhile.
func (m *admission) awaitSlot() error {
	k := m.call
	r := m.request()
	// A call that has waited for quota goes first, or smaller ones would take the room.
	r.Front = r.Front || (m.isAhead() && m.lacked.ofQuota())
	m.waitUntil = r.Deadline
	m.waited = m.waited || k.client.slots.queue.Len() > 0

	began := time.Now()
	err := k.client.slots.wait(k.waits, r, m.attempt, m.checkInSlotQueue)
	m.atSlots += time.Since(began)
	if errors.Is(err, errOverShare) {
		return nil
	}
	if err != nil {
		m.lacked = shortage{}
		return err
	}

	short, err := m.claim(k.waits, nil)
	if short.reason != "" {
		m.noteShortage(short)
		// The gate asks the quota only while nobody queues for a slot. Calls that went
		// straight back would keep each other in that queue, and spin.
		m.requeueAt = time.Now().Add(min(cmp.Or(short.wait, recheckAfter), recheckAfter))
	}
	return err
}

// checkInSlotQueue is asked each time that it is the call's turn for a slot.
func (m *admission) checkInSlotQueue() (again time.Duration, err error) {
	k := m.call
	if k.client.slots.hasRoom() {
		return 0, m.stillWorthWaiting()
	}
	m.waited = true
	if _, refusal := k.bestStanding(); refusal != nil {
		return 0, refusal
	}
	if k.reclaimFromHungModel() {
		again = m.recheck()
	}
	return again, m.stuckBehindTimeouts()
}

// stillWorthWaiting returns an error for a call that has no more use for a permit.
func (m *admission) stillWorthWaiting() error {
	if _, refusal := m.call.bestStanding(); refusal != nil {
		return refusal
	}
	if m.waited && m.tooLate() {
		return &waitq.LateError{}
	}
	return m.call.leaveWaitToBatch()
}

// stuckBehindTimeouts sends a call to its fallback, rather than let it wait for
// slots that are held by requests to a provider that has stopped answering.
func (m *admission) stuckBehindTimeouts() error {
	if k := m.call; k.hint.Alternative && k.route.share.hanging.Load() {
		return &failure{kind: ErrOverloaded, retry: true, advice: "every slot is taken, and the provider has stopped answering"}
	}
	return nil
}

func (m *admission) request() waitq.Request {
	k := m.call
	return waitq.Request{
		Priority: int(k.options.Priority),
		Tenant:   k.options.Tenant,
		Deadline: m.lastStart(trustedAnswers),
		Front:    k.attempts.Load() > 0,
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
