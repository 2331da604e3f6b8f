package seawall

import (
	"net/http"

	"github.com/seawall-go/seawall/internal/adaptive"
)

// This file tells the adaptive limit what becomes of attempts.

// loadProgressed is called after each output of a's stream.
func (a *attempt) loadProgressed() {
	if !a.call.direct && a.tokensAfterFirst() >= adaptive.SampleTokens {
		a.reportLoad(adaptive.Flowing)
	}
}

// loadEnded is called when a has ended.
func (a *attempt) loadEnded(o outcome) {
	switch {
	case a.request == nil:
		a.reportLoad(adaptive.Unknown)
	case o == succeeded:
		a.reportLoad(adaptive.Served)
	case o == timedOut || o == impatient:
		// Whoever is to blame, the provider's work on it is lost.
		a.reportLoad(adaptive.TimedOut)
	case a.throttled() || a.status() == http.StatusServiceUnavailable:
		a.reportLoad(adaptive.Refused)
	default:
		a.reportLoad(adaptive.Unknown)
	}
}

// adaptiveSlot returns the slots whose limit may be adaptive, and a's place in them.
func (a *attempt) adaptiveSlot() (*slots, *slot) {
	if e := a.target.endpoint; e.slots != nil {
		return e.slots, &a.endpointSlot
	}
	return a.call.client.slots, &a.slot
}

// tokensAfterFirst estimates what a's stream has given since its first output. An
// output may hold many tokens.
func (a *attempt) tokensAfterFirst() int {
	if a.outputs == 0 {
		return 0
	}
	tokens := max(a.outputs, a.outputBytes/bytesPerToken)
	return tokens - tokens/a.outputs
}

func (a *attempt) reportLoad(o adaptive.Outcome) {
	k := a.call
	slots, slot := a.adaptiveSlot()
	if slots.adaptive == nil {
		return
	}
	s := adaptive.Sample{
		Outcome: o,
		Class:   adaptive.Class{Model: k.info.Model, Stream: k.info.Stream},
		First:   a.took,
		Tokens:  a.usage.CompletionTokens,
	}
	if a.answered {
		s.First = a.latency
	}
	if k.info.Stream {
		s.Rest = a.providerTime() - s.First
		s.Tokens = a.tokensAfterFirst()
	}
	before := slots.adaptive.Limit()
	from, to := slots.adaptive.Report(&slot.load, s)
	if slots.adaptive.Limit() > before {
		slots.wake()
	}
	if from != to {
		notify(k.ctx, k.client.cfg.observers, onLimit, LimitEvent{From: from, To: to, Endpoint: a.target.endpoint.name})
	}
}
