package seawall

import (
	"net/http"

	"github.com/seawall-go/seawall/internal/adaptive"
)

// loadBegan tells the adaptive limit that a's stream has given its first output.
func (a *attempt) loadBegan() {
	a.reportLoad(adaptive.Sample{Outcome: adaptive.Began, First: a.latency})
}

// loadEnded tells the adaptive limit how a ended.
func (a *attempt) loadEnded(o outcome) {
	s := adaptive.Sample{First: a.latency, Tokens: a.usage.CompletionTokens}
	if a.call.info.Stream {
		s.Rest = a.watchdog.waited
	}
	switch {
	case a.failed == nil:
		s.Outcome = adaptive.Served
	case o == timedOut:
		s.Outcome = adaptive.TimedOut
	case a.refusedForLoad():
		s.Outcome = adaptive.Refused
	}
	a.reportLoad(s)
}

// refusedForLoad reports whether the provider said that it has too much to do.
func (a *attempt) refusedForLoad() bool {
	return a.throttled() || a.status() == http.StatusServiceUnavailable
}

func (a *attempt) reportLoad(s adaptive.Sample) {
	k := a.call
	slots := k.client.slots
	slot := &a.slot
	if e := a.target.endpoint; e.slots != nil {
		slots = e.slots
		slot = &a.endpointSlot
	}
	if slots.adaptive == nil {
		return
	}
	s.Class = adaptive.Class{Model: k.info.Model, Stream: k.info.Stream}
	from, to := slots.adaptive.Report(&slot.load, s)
	if from != to {
		slots.wake()
		notify(k.ctx, k.client.cfg.observers, onLimit, LimitEvent{From: from, To: to, Endpoint: a.target.endpoint.name})
	}
}
