package main

import (
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// The caches of the batching server, in tokens.
const (
	roomyCache = 400_000
	tightCache = 40_000
)

// adaptiveRows are those with Concurrency.Adaptive set, and nothing else. Each
// fixed limit is the best for its load, of those from 10 to 250.
var adaptiveRows = []scenario{
	overloaded{cache: roomyCache, clients: 1, bestLimit: 40}.row("adaptive-roomy", "roomy server", 80),
	overloaded{cache: roomyCache, clients: 5, bestLimit: 40}.row("adaptive-shared", "roomy server, 5 clients", 85),
	overloaded{cache: tightCache, clients: 1, bestLimit: 20}.row("adaptive-tight", "tight server", 80),
	row("adaptive-slower", "Adaptive, hosted provider three times slower for everyone", slowerForEveryone,
		success(85)).onlyFor(seawallName),
}

// overloaded describes a batching server that is sent about twice the streams that
// it can answer in time.
type overloaded struct {
	cache, clients int
	bestLimit      int // of all the clients together
}

func (o overloaded) row(name, title string, leastShare float64) scenario {
	s := row(name, "Adaptive, overloaded "+title, func(t trial) (result, error) {
		adaptive, err := o.goodput(t, 0)
		if err != nil {
			return result{}, err
		}
		fixed, err := o.goodput(t, o.bestLimit)
		return values(adaptive, fixed, 100*adaptive/fixed), err
	},
		figure{name: "tokens a second of whole answers", format: "%.0f"},
		figure{name: "the same at the best fixed limit", format: "%.0f"},
		figure{name: "share of that", format: "%.1f%%", min: leastShare},
	).onlyFor(seawallName)
	s.seeds = 3 // each takes seconds, and one client varies little
	if o.clients > 1 {
		s.seeds = 15
	}
	return s
}

// goodput returns the tokens a second of whole answers, from a cold start. The
// clients share the limit, or are adaptive if it is zero.
func (o overloaded) goodput(t trial, limit int) (float64, error) {
	const rate, length = 3, 10 * time.Minute
	p, e := t.serve(seawalltest.Batching(o.cache), obey)
	defer p.Close()
	s := untuned(e)
	s.options = []seawall.Option{seawall.WithConcurrency(seawall.Concurrency{Adaptive: limit == 0, Limit: limit / o.clients})}

	var clients []client
	for range o.clients {
		c, err := t.build(s)
		if err != nil {
			return 0, err
		}
		defer c.close()
		clients = append(clients, c)
	}
	l := t.change(t.traffic(rate, length, span{20, 2000}), 1, func(c *call) { c.stream = true })
	err := l.drive(time.Now(), usualDeadline, clients...)
	tokens := 0
	for _, c := range l.answered() {
		if c.at+c.took <= length {
			tokens += c.answer
		}
	}
	return float64(tokens) / length.Seconds(), err
}

func slowerForEveryone(t trial) (result, error) {
	const rate, length = 10, 6 * time.Minute
	p, e := t.hosted()
	defer p.Close()
	usual := seawalltest.Hosted()
	trouble(p, seawalltest.Fault{Rate: 1, Delay: 3 * usual.Delay, ChunkDelay: 3 * usual.ChunkDelay}, length)
	s := untuned(e)
	s.adaptive = true
	l := t.traffic(rate, warmUp+length, usualAnswers)
	err := t.run(s, l, usualDeadline)
	return values(l.between(warmUp, warmUp+length).success()), err
}
