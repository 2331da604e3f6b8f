package seawall

import "time"

// A call passes its lane's gate when a target has room, and may then wait for a slot. It
// holds no quota meanwhile. This file keeps the calls in order across those two queues.

// scarceFor is how long after a shortage a lane still expects another.
const scarceFor = time.Second

// notedShortage is a shortage that a lane remembers.
type notedShortage struct {
	shortage
	scarceUntil time.Time
}

func (l *lane) latestShortage() notedShortage {
	if s := l.lacking.Load(); s != nil {
		return *s
	}
	return notedShortage{shortage: shortage{reason: reasonQueue}}
}

func (l *lane) scarce() bool { return !time.Now().After(l.latestShortage().scarceUntil) }

func (m *admission) noteShortage(s shortage) {
	m.waited = true
	m.lacked = s
	m.roomAt = time.Now().Add(s.wait)
	m.call.lane.lacking.Store(&notedShortage{s, m.roomAt.Add(scarceFor)})
}

// goAhead is called as the call leaves the gate to wait for a slot. While room is scarce
// they go one at a time. Otherwise all would go, the first would use up the room, and
// the rest would come back.
func (m *admission) goAhead() {
	if l := m.call.lane; l.scarce() {
		l.ahead.Store(m.call)
	}
}

func (m *admission) isAhead() bool { return m.call.lane.ahead.Load() == m.call }

func (m *admission) mustStayBehind() bool {
	k := m.call
	ahead := k.lane.ahead.Load()
	return ahead != nil && ahead != k && ahead.options.Priority >= k.options.Priority && k.lane.scarce()
}

// stepBack lets the next call go ahead, once this one's admission is over.
func (m *admission) stepBack() {
	if l := m.call.lane; l.ahead.CompareAndSwap(m.call, nil) {
		l.gate.Wake()
	}
}

// quotaPrice returns what k is expected to take from the provider's quota before it is
// answered, or zero unless that quota is short. A call that has failed may well fail again.
// A Quota that the user gave has no prices, since it promises the order of arrival.
func (k *call) quotaPrice() float64 {
	l := k.lane
	if !l.latestShortage().ofQuota() || !l.scarce() {
		return 0
	}
	t := l.targets[0]
	if k.route.quota != nil || t.quota != nil {
		return 0
	}
	return t.pacer.Price(k.cost) * float64(1+k.tries)
}
