package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// A load is calls in order of arrival.
type load []call

// Streams of random numbers under one seed.
const (
	arrivalStream = iota + 1
	sizeStream
	slowStream
	kindStream
)

func (t trial) rand(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(t.seed, stream)) }

// poisson adds arrivals at so many a second between two times.
func (l load) poisson(r *rand.Rand, rate float64, from, to time.Duration) load {
	for at := from; ; {
		at += time.Duration(r.ExpFloat64() / rate * float64(time.Second))
		if at >= to {
			return l
		}
		l = append(l, call{at: at})
	}
}

// where returns the calls that satisfy keep.
func (l load) where(keep func(call) bool) (kept load) {
	for _, c := range l {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (l load) between(from, to time.Duration) load {
	return l.where(func(c call) bool { return from <= c.at && c.at < to })
}

func (l load) answered() load { return l.where(func(c call) bool { return c.ok }) }

func (l load) success() float64 { return percent(len(l.answered()), len(l)) }

// latencies returns those of the successes, in milliseconds.
func (l load) latencies() (ms []float64) {
	for _, c := range l.answered() {
		ms = append(ms, milliseconds(c.took))
	}
	return ms
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// drive makes each call at its time, whether or not earlier ones have returned,
// and fills in the outcomes. The clients take turns.
func (l load) drive(start time.Time, deadline time.Duration, clients ...client) error {
	var wg sync.WaitGroup
	var once sync.Once
	var spoiled error
	for i := range l {
		c := &l[i]
		time.Sleep(time.Until(start.Add(c.at)))
		wg.Go(func() {
			c.make(context.Background(), clients[i%len(clients)], start, deadline)
			if err := c.err; errors.Is(err, syscall.EMFILE) {
				once.Do(func() { spoiled = fmt.Errorf("raise ulimit -n to 20000: %w", err) })
			}
		})
	}
	wg.Wait()
	return spoiled
}

// play builds the trial's client and drives the load through it.
func (t trial) play(s settings, l load, deadline time.Duration) (start time.Time, err error) {
	c, err := t.build(s)
	if err != nil {
		return start, err
	}
	defer c.close()
	start = time.Now()
	return start, l.drive(start, deadline, c)
}

// provider starts the simulated provider, which the caller closes.
func (t trial) provider(o seawalltest.Options) (*seawalltest.Server, endpoint) {
	o.Seed = t.seed
	o.Sigma = 0.3
	o.Keep = 1 << 20
	if o.Answer == nil {
		o.Answer = shortAnswer
	}
	if t.virtual {
		p := seawalltest.NewInMemory(o)
		return p, endpoint{p.URL, p.Transport()}
	}
	p := seawalltest.NewServer(o)
	return p, endpoint{url: p.URL}
}

func shortAnswer(seawalltest.Request) seawalltest.Reply {
	return seawalltest.Reply{Text: "High tide is at a quarter past six."}
}
