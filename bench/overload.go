package main

import (
	"fmt"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

const underLoad = "Under load"

var burst = scenario{
	name: "burst", title: "Burst", heading: underLoad, virtual: true,
	seeds: 15, // a few late stalls set the p99, which moves by 0.1 from seed to seed
	figures: []figure{
		{name: "success", format: "%.1f%%", min: 99.9},
		{name: "p99 over the ideal drain", format: "%.2f", max: 1.17},
	},
	run: func(t trial) (result, error) {
		const idealMs = 2000
		l, err := runBurst(t)
		return result{values: []float64{l.success(), quantile(l.latencies(), 0.99) / idealMs}}, err
	},
}

var ladder = scenario{
	name: "ladder", title: "Burst", heading: "One defense at a time", virtual: true,
	only: []string{seawallName}, variants: steps(),
	figures: []figure{
		{name: "success", format: "%.1f%%"},
		{name: "mean time to answer or error", format: "%.0f ms"},
		{name: "p99 of the same", format: "%.0f ms"},
	},
	run: func(t trial) (result, error) {
		l, err := runBurst(t)
		var ms []float64
		for _, c := range l {
			ms = append(ms, milliseconds(c.took))
		}
		return result{values: []float64{l.success(), mean(ms), quantile(ms, 0.99)}}, err
	},
}

func runBurst(t trial) (load, error) {
	const share = 0.05 / 3
	p, e := t.provider(seawalltest.Options{Capacity: 50, Delay: 100 * time.Millisecond, Faults: []seawalltest.Fault{
		{Rate: share, Status: 500}, {Rate: share, Break: seawalltest.Reset}, {Rate: share, Break: seawalltest.Stall},
	}})
	defer p.Close()
	s := defaults(e)
	s.read = time.Second
	l := make(load, 1000)
	_, err := t.play(s, l, 8*time.Second)
	return l, err
}

// The avalanche's timeline.
const (
	surgeEnd  = 6 * time.Second
	calmEnd   = 10 * time.Second
	chartStep = 500 * time.Millisecond
)

func avalanche(name string, capacity int) scenario {
	return scenario{
		name:  name,
		title: fmt.Sprintf("Avalanche, %d slots", capacity), heading: underLoad, virtual: true,
		chart: fmt.Sprintf("Provider with %d slots", capacity),
		figures: []figure{
			{name: "goodput in seconds 3 to 6", format: "%.1f%%", min: 95},
			{name: "provider work wasted", format: "%.1f%%", max: 2},
			{name: "success afterwards", format: "%.1f%%", min: 99},
			{name: "median latency, in service times", format: "%.1f", max: 3},
		},
		run: func(t trial) (result, error) { return runAvalanche(t, capacity) },
	}
}

func runAvalanche(t trial, capacity int) (result, error) {
	const service = 250 * time.Millisecond
	p, e := t.provider(seawalltest.Options{Capacity: capacity, Delay: service})
	defer p.Close()
	s := defaults(e)
	s.read, s.adaptive = 1250*time.Millisecond, true
	full, r := float64(capacity)/service.Seconds(), t.rand(arrivalStream)
	l := make(load, 5000).poisson(r, 3*full, 0, surgeEnd).poisson(r, full/2, surgeEnd, calmEnd)
	start, err := t.play(s, l, 2500*time.Millisecond)

	useful := usefulWork(l, p.Requests(), start)
	goodput := func(from, to time.Duration) float64 {
		return 100 * float64(useful.within(from, to)) / float64(to-from) / float64(capacity)
	}
	res := result{values: []float64{
		goodput(3*time.Second, surgeEnd),
		100 * (1 - float64(useful.within(0, time.Hour))/float64(p.Stats().Busy)),
		l.between(surgeEnd, calmEnd).success(),
		quantile(l.latencies(), 0.5) / milliseconds(service),
	}}
	for at := time.Duration(0); at < calmEnd; at += chartStep {
		res.goodput = append(res.goodput, goodput(at, at+chartStep))
	}
	return res, err
}

// work is spans of slot time, counted from the start of a run.
type work []struct{ from, to time.Duration }

// usefulWork returns the slot time behind the answers that arrived in time.
func usefulWork(l load, requests []seawalltest.Request, start time.Time) (w work) {
	delivered := map[string]bool{}
	for _, c := range l.answered() {
		delivered[c.id] = true
	}
	for _, r := range requests {
		if from := r.Started.Sub(start); delivered[r.ID] {
			w = append(w, work{{from, from + r.Service}}...)
		}
	}
	return w
}

func (w work) within(from, to time.Duration) (total time.Duration) {
	for _, span := range w {
		total += max(0, min(span.to, to)-max(span.from, from))
	}
	return total
}
