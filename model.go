package seawall

import (
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/latency"
	"github.com/seawall-go/seawall/internal/pacer"
	"github.com/seawall-go/seawall/internal/waitq"
)

// maxModels bounds the idle models that are remembered, since callers may take
// the name from their own users.
const maxModels = 1024

type modelKey struct{ host, name string }

// model is all that a client knows about one model at one host.
type model struct {
	modelKey
	source string // Meta.Source
	active atomic.Int64
	used   time.Time // guarded by Client.mu

	breaker *breaker
	quota   *quota // nil without a Quota
	pacer   *pacer.Pacer
	gate    waitq.Queue // the calls that wait for quota or a cooldown
	retries retryBudget
	hedges  hedgeBudget

	// scarceUntil is a little after the gate last expected to be shut.
	scarceUntil atomic.Pointer[time.Time]

	// Times to a whole plain reply, to a stream's first output and to its end.
	plain, firstOutput, wholeStream latency.Record

	refusesUsage atomic.Bool // it has rejected stream_options
}

// model returns the state for key. The caller holds c.mu.
func (c *Client) model(key modelKey) *model {
	if m := c.models[key]; m != nil {
		return m
	}
	if len(c.models) >= maxModels {
		c.evictModel()
	}
	m := &model{
		modelKey: key,
		source:   key.host + "/" + key.name,
		breaker:  newBreaker(c.cfg.breaker, key),
		quota:    c.quotaFor(key.name),
		pacer:    pacer.New(c.cfg.retry.MaxWait),
		gate:     waitq.Queue{Max: c.slots.queue.Max, Shed: true},
	}
	if m.quota != nil {
		m.gate.Backlog = m.quota.backlog
	}
	c.models[key] = m
	return m
}

// evictModel forgets the idle model that was used longest ago. One that is
// being held back is forgotten last, so that a flood of names cannot free it.
func (c *Client) evictModel() {
	var victim *model
	var least time.Time
	for _, m := range c.models {
		if m.active.Load() > 0 {
			continue
		}
		_, open := m.breaker.status()
		until := m.used
		if held := max(open, m.pacer.Paused()); held > 0 {
			until = time.Now().Add(held)
		}
		if victim == nil || until.Before(least) {
			victim, least = m, until
		}
	}
	if victim != nil {
		delete(c.models, victim.modelKey)
	}
}

// answerTimes returns the recent times to a whole reply or, for a stream, to
// its first output.
func (m *model) answerTimes(stream bool) *latency.Record {
	if stream {
		return &m.firstOutput
	}
	return &m.plain
}
