package main

import (
	"sync"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// The timeline of an outage or a hang.
const (
	downFrom   = 2 * time.Second
	downUntil  = 5500 * time.Millisecond
	failureEnd = 8 * time.Second
)

const failureService = 50 * time.Millisecond

var outage = scenario{
	name: "outage", title: "Outage", heading: underLoad, light: true, virtual: true,
	figures: []figure{
		{name: "provider requests per call", format: "%.3f", max: 0.06},
		{name: "success from 1.5 s after it", format: "%.1f%%"},
	},
	run: func(t trial) (result, error) {
		l, stats, err := runFailure(t, seawalltest.Fault{Rate: 1, Status: 503}, nil)
		return result{values: []float64{
			float64(stats.Faults) / float64(len(l.between(downFrom, downUntil))),
			l.between(downUntil+1500*time.Millisecond, failureEnd).success(),
		}}, err
	},
}

var hang = scenario{
	name: "hang", title: "Hang", heading: underLoad, light: true, virtual: true,
	figures: []figure{
		{name: "success", format: "%.1f%%", min: 100},
		{name: "p99", format: "%.0f ms", max: 750},
	},
	run: func(t trial) (result, error) {
		second, e := t.provider(seawalltest.Options{Capacity: 50, Delay: failureService})
		defer second.Close()
		l, _, err := runFailure(t, seawalltest.Fault{Rate: 1, Break: seawalltest.Stall}, &e)
		l = l.between(downFrom, downUntil)
		return result{values: []float64{l.success(), quantile(l.latencies(), 0.99)}}, err
	},
}

func runFailure(t trial, f seawalltest.Fault, fallback *endpoint) (load, seawalltest.Stats, error) {
	p, e := t.provider(seawalltest.Options{Capacity: 50, Delay: failureService})
	defer p.Close()
	s := defaults(e)
	s.fallback = fallback
	l := load{}.poisson(t.rand(arrivalStream), 200, 0, failureEnd)
	defer time.AfterFunc(downFrom, func() { p.SetFaults(f) }).Stop()
	defer time.AfterFunc(downUntil, func() { p.SetFaults() }).Stop()
	_, err := t.play(s, l, 2*time.Second)
	return l, p.Stats(), err
}

var tail = scenario{
	name: "tail", title: "Tail", heading: underLoad, light: true, virtual: true,
	figures: []figure{
		{name: "p99 over p50", format: "%.2f", max: 3.2},
		{name: "extra requests", format: "%.1f%%", max: 5},
	},
	run: func(t trial) (result, error) {
		const service = 50 * time.Millisecond
		var mu sync.Mutex
		slow := t.rand(slowStream)
		p, e := t.provider(seawalltest.Options{Capacity: 100, Delay: service, Answer: func(r seawalltest.Request) seawalltest.Reply {
			mu.Lock()
			defer mu.Unlock()
			reply := shortAnswer(r)
			if slow.Float64() < 0.03 {
				reply.Delay = 20 * service
			}
			return reply
		}})
		defer p.Close()
		s := defaults(e)
		s.read, s.hedge = 3*time.Second, true
		l := load{}.poisson(t.rand(arrivalStream), 250, 0, 12*time.Second)
		_, err := t.play(s, l, 5*time.Second)
		// Failures count too: dropping the slow calls must not shorten the tail.
		var ms []float64
		for _, c := range l {
			if !c.ok {
				c.took = 5 * time.Second
			}
			ms = append(ms, milliseconds(c.took))
		}
		return result{values: []float64{quantile(ms, 0.99) / quantile(ms, 0.5), percent(p.Stats().Requests-len(l), len(l))}}, err
	},
}
