package seawall

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// Stats is a client's present state, and its counts since it was made.
type Stats struct {
	// Limit is the concurrency limit, or Off. InFlight counts the slots in use, and
	// Queued the calls that wait for a slot, a quota or a cooldown.
	Limit, InFlight, Queued int
	// Calls counts those begun, and Failures those that ended in an error other
	// than cancellation.
	Calls, Failures int64
	// Attempts counts the requests sent, of which some were Retries or Hedges. Shed
	// counts those that the client refused to send.
	Attempts, Retries, Hedges, Shed int64
	// Models is sorted by host and name.
	Models []ModelStats
}

// ModelStats is the state of one model.
type ModelStats struct {
	Host, Model string
	Breaker     BreakerState
	// OpenFor is the time until an open breaker probes, and Cooldown what remains
	// of the pause after a 429.
	OpenFor, Cooldown time.Duration
	// Active counts the model's calls, whether waiting or in flight.
	Active int
}

type counters struct{ calls, failures, attempts, retries, hedges, shed atomic.Int64 }

// Stats returns the state of c. Calls go on meanwhile, so the figures are of
// nearly, not exactly, the same instant.
func (c *Client) Stats() Stats {
	n := &c.counts
	s := Stats{
		Queued: c.slots.queue.Len(), Calls: n.calls.Load(), Failures: n.failures.Load(),
		Attempts: n.attempts.Load(), Retries: n.retries.Load(), Hedges: n.hedges.Load(), Shed: n.shed.Load(),
	}
	s.Limit, s.InFlight = c.slots.status()

	c.mu.Lock()
	for _, m := range c.models {
		state, openFor := m.breaker.status()
		s.Queued += m.gate.Len()
		s.Models = append(s.Models, ModelStats{
			Host: m.host, Model: m.name, Breaker: state, OpenFor: openFor,
			Cooldown: m.pacer.Paused(), Active: int(m.active.Load()),
		})
	}
	c.mu.Unlock()
	slices.SortFunc(s.Models, func(a, b ModelStats) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Model, b.Model))
	})
	return s
}
