package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// This file has the parts of the rows that run at the times of real models.
// Those take minutes, so they exist only in virtual time, as tests.

const (
	usualDeadline = time.Minute
	warmUp        = time.Minute           // of healthy traffic before a trouble
	errorDelay    = 50 * time.Millisecond // that a provider takes to fail
	chunkTokens   = 16                    // in each of a stream's chunks, to spare the CPU
)

// A span is a range of token counts, with both ends.
type span struct{ least, most int }

var (
	usualPrompts = span{200, 3000}
	usualAnswers = span{20, 500}
	shortAnswers = span{20, 150} // all fit in five seconds
)

func (s span) draw(r *rand.Rand) int { return s.least + r.IntN(s.most-s.least+1) }

var plainContender = contender{plainName, newPlainRetry}

// untuned returns the settings of a client that is left at its defaults. Failsafe
// has none, so it is given the numbers that seawall starts from.
func untuned(e endpoint) settings {
	return settings{
		endpoint: e, untuned: true, read: 30 * time.Second,
		attempts: 3, baseDelay: time.Second, maxDelay: 10 * time.Second,
		inFlight: 50, breakerWindow: 10 * time.Second, openFor: 30 * time.Second, replicas: 1,
	}
}

// as returns the same trial for another client.
func (t trial) as(c contender) trial {
	t.contender = c
	return t
}

// serve starts a provider, which the caller closes. Most rows answer with obey.
func (t trial) serve(o seawalltest.Options, answer func(seawalltest.Request) seawalltest.Reply) (*seawalltest.Server, endpoint) {
	o.Answer = answer
	o.Seed += t.seed << 8
	o.Keep = -1
	p := seawalltest.NewInMemory(o)
	return p, endpoint{p.URL, p.Transport()}
}

// hosted starts a healthy hosted provider, which the caller closes.
func (t trial) hosted() (*seawalltest.Server, endpoint) { return t.serve(seawalltest.Hosted(), obey) }

// obey answers as the order in the prompt says.
func obey(r seawalltest.Request) seawalltest.Reply {
	o := orderIn(r.Prompt)
	if o.poisoned {
		return seawalltest.Reply{Status: 500, Delay: errorDelay}
	}
	return seawalltest.Reply{Tokens: o.answer, TokensPerChunk: chunkTokens}
}

func failing(rate float64, status int) seawalltest.Fault {
	return seawalltest.Fault{Rate: rate, Status: status, Delay: errorDelay}
}

func hanging(rate float64) seawalltest.Fault {
	return seawalltest.Fault{Rate: rate, Break: seawalltest.Stall}
}

// trouble puts a fault in force for the given time, from the end of the warm-up.
func trouble(p *seawalltest.Server, f seawalltest.Fault, length time.Duration) {
	time.AfterFunc(warmUp, func() { p.SetFaults(f) })
	time.AfterFunc(warmUp+length, func() { p.SetFaults() })
}

// traffic returns calls that arrive at random, so many a second.
func (t trial) traffic(rate float64, length time.Duration, answers span) load {
	return t.sized(load{}.poisson(t.rand(arrivalStream), rate, 0, length), answers)
}

// sized numbers the calls and draws their lengths.
func (t trial) sized(l load, answers span) load {
	r := t.rand(sizeStream)
	for i := range l {
		l[i].number = i
		l[i].prompt = usualPrompts.draw(r)
		l[i].answer = answers.draw(r)
	}
	return l
}

// change edits a share of the calls, chosen at random.
func (t trial) change(l load, share float64, edit func(*call)) load {
	r := t.rand(kindStream)
	for i := range l {
		if r.Float64() < share {
			edit(&l[i])
		}
	}
	return l
}

// with builds the trial's client for the time that use runs.
func (t trial) with(s settings, use func(client) error) error {
	c, err := t.build(s)
	if err != nil {
		return err
	}
	defer c.close()
	return use(c)
}

// run plays a load, and logs why seawall's calls failed.
func (t trial) run(s settings, l load, deadline time.Duration) error {
	_, err := t.play(s, l, deadline)
	t.explain(l)
	return err
}

func (t trial) explain(l load) {
	if t.name == seawallName && len(l.answered()) < len(l) {
		t.logf("seed %d: of %d calls, %s", t.seed, len(l), l.failures())
	}
}

// work has some workers make the calls, each beginning one when its last has ended
// but no more than ten a second. No call begins after length. It returns those made.
func (l load) work(c client, workers int, length, deadline time.Duration) load {
	start := time.Now()
	var taken atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for time.Since(start) < length {
				i := int(taken.Add(1)) - 1
				if i >= len(l) {
					return
				}
				l[i].at = time.Since(start)
				l[i].make(context.Background(), c, start, deadline)
				time.Sleep(100*time.Millisecond - l[i].took)
			}
		})
	}
	wg.Wait()
	return l[:min(int(taken.Load()), len(l))]
}

// runWorkers has fifty workers make the calls, with no deadline. It returns those made.
func (t trial) runWorkers(s settings, l load, length time.Duration) (load, error) {
	err := t.with(s, func(c client) error {
		l = l.work(c, 50, length, noDeadline)
		return nil
	})
	t.explain(l)
	return l, err
}

// failures counts the failed calls by seawall's kinds of error.
func (l load) failures() string {
	counts := map[string]int{}
	for _, c := range l {
		if !c.ok {
			counts[seawall.ErrorKind(c.err)]++
		}
	}
	if len(counts) == 0 {
		return "none failed"
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
	}
	return "these failed: " + strings.Join(parts, ", ")
}

func (l load) failed() load { return l.where(func(c call) bool { return !c.ok }) }

// seconds returns a quantile of the time to an answer or an error.
func (l load) seconds(q float64) float64 {
	var times []float64
	for _, c := range l {
		times = append(times, c.took.Seconds())
	}
	return quantile(times, q)
}

func ratio[N int | int64](part, whole N) float64 { return float64(part) / float64(whole) }

func values(v ...float64) result { return result{values: v} }

// success is the figure of most rows. A least of zero is no target.
func success(least float64) figure { return figure{name: "success", format: "%.1f%%", min: least} }

// row describes a scenario at real times.
func row(name, title string, run func(trial) (result, error), figures ...figure) scenario {
	return scenario{name: name, title: title, heading: "Default settings", figures: figures, run: run}
}

// onlyFor leaves the other clients out of a row.
func (s scenario) onlyFor(clients ...string) scenario {
	s.only = clients
	return s
}

// besidePlainRetry adds a last figure: how far the first, a percentage, is under
// plain retry's with the same seed.
func (s scenario) besidePlainRetry(points float64) scenario {
	run := s.run
	s.figures = append(slices.Clone(s.figures), figure{name: "points under plain retry", format: "%.1f", max: points})
	s.run = func(t trial) (result, error) {
		r, err := run(t)
		if err != nil {
			return r, err
		}
		baseline := r
		if t.name != plainName {
			baseline, err = run(t.as(plainContender))
		}
		if err != nil {
			return r, err
		}
		r.values = append(r.values, baseline.values[0]-r.values[0])
		return r, nil
	}
	return s
}
