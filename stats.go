package seawall

import (
	"cmp"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/limiter"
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
	// Models is sorted by host and name. With endpoints, a model is listed for each.
	Models []ModelStats
	// Endpoints is in the order given to [WithEndpoints], and otherwise nil.
	Endpoints []EndpointStats
}

// EndpointStats is the state of one [Endpoint].
type EndpointStats struct {
	Name, Host string
	// Limit is its own concurrency limit, or Off. InFlight counts its requests.
	Limit, InFlight int
	// SetAside says that it gets only probes, since its key was refused or its
	// account is empty.
	SetAside bool
}

// ModelStats is the state of one model.
type ModelStats struct {
	Host, Model string
	Breaker     BreakerState
	// OpenFor is the time until an open breaker probes, and Cooldown what remains
	// of the pause after a 429.
	OpenFor, Cooldown time.Duration
	// Active counts the model's calls, whether waiting or in flight, at any endpoint.
	Active int
	// Endpoint is the Name of the [Endpoint], or "". Through Transport it is the Azure
	// deployment, or the path of a request that has no model. SetAside says that this
	// model gets only probes there, since the key, the account or the model was refused.
	Endpoint string
	SetAside bool
	// RequestsLeft and TokensLeft are the quota that remains: the least by the provider's
	// rate-limit headers and by each [Quota] without a Factory. They are -1 if none says.
	RequestsLeft, TokensLeft int
	// Port is as in [CallInfo].
	Port int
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

	if c.cfg.pooled {
		s.addEndpoints(c.cfg)
	}

	c.mu.Lock()
	for _, r := range c.routes {
		s.Queued += r.waiting()
		for _, t := range r.targets {
			s.Models = append(s.Models, t.stats(r))
		}
	}
	c.mu.Unlock()
	slices.SortFunc(s.Models, func(a, b ModelStats) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Endpoint, b.Endpoint))
	})
	return s
}

func (s *Stats) addEndpoints(cfg *config) {
	total := 0
	for _, e := range cfg.endpoints {
		stats := EndpointStats{Name: e.name, Host: e.host, SetAside: e.aside.active.Load() || e.account.aside.active.Load()}
		stats.Limit, stats.InFlight = e.slots.status()
		s.Endpoints = append(s.Endpoints, stats)
		total += stats.Limit
	}
	if cfg.concurrency.Adaptive {
		s.Limit = min(s.Limit, total)
	}
}

func (t *target) stats(r *route) ModelStats {
	stats := ModelStats{
		Host: t.host, Port: t.port, Model: r.model, Endpoint: cmp.Or(t.endpoint.name, r.resource),
		Cooldown: t.pacer.Paused(), Active: int(r.active.Load()),
	}
	stats.RequestsLeft, stats.TokensLeft = t.quotaLeft(r)
	stats.Breaker, stats.OpenFor = t.breaker.status()
	for _, aside := range t.asides() {
		stats.SetAside = stats.SetAside || aside.active.Load()
	}
	return stats
}

// quotaLeft returns ModelStats.RequestsLeft and TokensLeft.
func (t *target) quotaLeft(r *route) (requests, tokens int) {
	room := t.pacer.Room()
	for _, q := range [...]*quota{r.quota, t.quota} {
		if q == nil {
			continue
		}
		for i := range q.meters {
			if m := &q.meters[i]; m.tokens {
				room.Tokens = m.lower(room.Tokens)
			} else {
				room.Requests = m.lower(room.Requests)
			}
		}
	}
	return room.Requests, room.Tokens
}

// lower returns the room that m has, if it knows that and it is less than left,
// which is -1 for unknown. A limiter in Redis cannot tell without a round trip.
func (m *meter) lower(left int) int {
	f, ok := m.Settler.(limiter.Forecaster)
	if !ok || m.remote || m.paces {
		return left
	}
	if left < 0 || left > m.rate.N {
		left = m.rate.N
	}
	return sort.Search(left, func(n int) bool { return f.MinWait(m.key, n+1) > 0 })
}
