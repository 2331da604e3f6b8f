package seawall

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/latency"
	"github.com/seawall-go/seawall/internal/pacer"
	"github.com/seawall-go/seawall/internal/waitq"
)

// maxRoutes bounds the idle models that are remembered, since callers may take
// the name from their own users.
const maxRoutes = 1024

// routeKey says which calls share a route.
type routeKey struct {
	host     string // empty for the typed calls of a client with endpoints
	port     int
	model    string // as the request names it
	resource string // see job.resource
}

// A route is what the calls for one model share, whichever endpoint answers them.
type route struct {
	routeKey
	targets []*target // one for each endpoint that serves the model
	quota   *quota    // the client's own, or nil
	share   slotShare

	retries      retryBudget
	hedges       budget
	earlyRetries budget

	// The times to a whole plain reply, to a stream's first output and to its end,
	// and the mean gap between a stream's outputs.
	plain, firstOutput, wholeStream, gaps latency.Record
	// usualAnswerTokens is kept only if the model has a price.
	usualAnswerTokens atomic.Int64

	requests atomic.Int64 // counted only if there are several targets

	active atomic.Int64
	used   time.Time // guarded by Client.mu
	// lanes begins with the lane for all targets. It is replaced, under Client.mu,
	// and never modified.
	lanes atomic.Pointer[[]*lane]
}

// A lane is where calls that may use the same targets wait for one of them to
// have room. Most routes have one. A call that only some targets can serve gets
// another, so that it holds up nobody who could go elsewhere.
type lane struct {
	targets  []*target
	accounts int // how many the targets belong to
	gate     waitq.Queue

	// lacking is the latest shortage that a call met here.
	lacking atomic.Pointer[notedShortage]
	// ahead is the call that has left the gate to wait for a slot while room is scarce.
	// The others stay behind it, or smaller ones would take the room that it waited for.
	ahead atomic.Pointer[call]
}

// route returns the state for key. The caller holds c.mu.
func (c *Client) route(key routeKey) *route {
	if r := c.routes[key]; r != nil {
		return r
	}
	if len(c.routes) >= maxRoutes {
		c.evictRoute()
	}
	if len(c.routes) >= maxRoutes {
		c.evictRoute() // a second, so that the map shrinks after a burst of active routes
	}
	r := &route{routeKey: key, quota: c.quotas.of(key.model)}
	r.hedges.balance = firstHedges
	r.earlyRetries.balance = firstEarlyRetries
	r.targets = c.newTargets(key)
	r.lanes.Store(&[]*lane{r.newLane(r.targets, c.slots.queue.Max)})
	c.routes[key] = r
	return r
}

func (c *Client) newTargets(key routeKey) []*target {
	maxWait := c.cfg.retry.MaxWait
	if key.host != "" {
		return []*target{c.newTarget(key, c.cfg.relayEndpoint(), pacer.New(maxWait))}
	}
	var targets []*target
	pacers := map[*account]*pacer.Pacer{}
	for _, e := range c.cfg.endpoints {
		if _, served := e.nameOf(key.model); !served {
			continue
		}
		if pacers[e.account] == nil {
			pacers[e.account] = pacer.New(maxWait)
		}
		targets = append(targets, c.newTarget(routeKey{host: e.host, port: e.port, model: key.model}, e, pacers[e.account]))
	}
	return targets
}

func (r *route) newLane(targets []*target, queue int) *lane {
	accounts := map[*account]bool{}
	for _, t := range targets {
		accounts[t.endpoint.account] = true
	}
	l := &lane{targets: targets, accounts: len(accounts), gate: waitq.Queue{Max: queue, Shed: true}}
	if r.quota != nil {
		l.gate.Backlog = r.quota.backlog
	} else if l.accounts == 1 && targets[0].quota != nil {
		l.gate.Backlog = targets[0].quota.backlog
	}
	return l
}

// laneFor returns the lane of the targets that can serve k, or nil if none can.
// The caller holds Client.mu.
func (r *route) laneFor(k *call) *lane {
	lanes := *r.lanes.Load()
	targets := r.targets
	unfit := func(t *target) bool { return !k.fits(t) }
	if slices.ContainsFunc(targets, unfit) {
		targets = slices.DeleteFunc(slices.Clone(targets), unfit)
	}
	if len(targets) == 0 {
		return nil
	}
	for _, l := range lanes {
		if slices.Equal(l.targets, targets) {
			return l
		}
	}
	l := r.newLane(targets, lanes[0].gate.Max)
	r.lanes.Store(new(append(slices.Clip(lanes), l)))
	return l
}

// wake makes the calls that wait for room look again.
func (r *route) wake() {
	for _, l := range *r.lanes.Load() {
		l.gate.Wake()
	}
}

// waiting returns how many calls wait for room.
func (r *route) waiting() int {
	n := 0
	for _, l := range *r.lanes.Load() {
		n += l.gate.Len()
	}
	return n
}

// answerTimes returns the recent times to a whole reply or, for a stream, to
// its first output.
func (r *route) answerTimes(stream bool) *latency.Record {
	if stream {
		return &r.firstOutput
	}
	return &r.plain
}

// paused returns the time until the first of l's targets ends its pause after a
// 429, which is zero unless all are paused.
func (l *lane) paused() time.Duration {
	least := forever
	for _, t := range l.targets {
		least = min(least, t.pacer.Paused())
	}
	return least
}

// evictRoute forgets the idle route that was used longest ago. One that is
// being held back is forgotten last, so that a flood of names cannot free it.
func (c *Client) evictRoute() {
	var victim *route
	var least time.Time
	for _, r := range c.routes {
		if r.active.Load() > 0 {
			continue
		}
		until := r.used
		if held := r.heldBack(); held > 0 {
			until = time.Now().Add(held)
		}
		if victim == nil || until.Before(least) {
			victim = r
			least = until
		}
	}
	if victim != nil {
		delete(c.routes, victim.routeKey)
	}
}

// heldBack returns the longest that a breaker or a pause still holds one of r's
// targets.
func (r *route) heldBack() time.Duration {
	var longest time.Duration
	for _, t := range r.targets {
		_, open := t.breaker.status()
		longest = max(longest, open, t.pacer.Paused())
	}
	return longest
}
