package adaptive

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

const seeds = 3

// overload describes a batching server that is sent more than it can answer in time.
type overload struct {
	cache, clients int
	rate           float64 // of all clients together
	stream         bool
	longest        int // of the answers, in tokens
	bestLimit      int // of all clients together
}

// goodput returns the tokens a second of whole answers. A limit of zero is adaptive.
func (o overload) goodput(seed uint64, limit int) float64 {
	const settled, length = 120, 600
	w := newWorld(seed, o.stream, 60)
	w.tokens = w.uniform(20, o.longest)
	w.provider = &batcher{world: w, cache: o.cache}
	for range o.clients {
		w.join(limit/o.clients).arrive(o.rate/float64(o.clients), 0, length)
	}
	w.run(length)
	return w.goodput(settled, length)
}

func TestBatchingServerGivesNearlyItsBest(t *testing.T) {
	for name, o := range map[string]overload{
		"streams":       {cache: 400_000, clients: 1, rate: 3, stream: true, longest: 2000, bestLimit: 40},
		"plain":         {cache: 400_000, clients: 1, rate: 3, longest: 2000, bestLimit: 40},
		"tight cache":   {cache: 40_000, clients: 1, rate: 3, stream: true, longest: 2000, bestLimit: 20},
		"three clients": {cache: 400_000, clients: 3, rate: 3, stream: true, longest: 2000, bestLimit: 42},
		"five, swamped": {cache: 400_000, clients: 5, rate: 10, stream: true, longest: 2000, bestLimit: 40},
	} {
		var adaptive float64
		for seed := range uint64(seeds) {
			adaptive += o.goodput(seed, 0) / seeds
		}
		if fixed := o.goodput(0, o.bestLimit); adaptive < 0.8*fixed {
			t.Errorf("%s: %.0f tokens a second, and %.0f at a fixed limit", name, adaptive, fixed)
		}
	}
}

func TestSlownessThatIsNotOursCostsFewCalls(t *testing.T) {
	for _, tc := range []struct {
		rate, slowed float64
		stream       bool
	}{{2, 3, false}, {4, 3, true}, {10, 1.8, false}, {10, 3, false}} {
		const runs = 12 // one noisy probe can cost a run a quarter of its calls
		var mean float64
		for seed := range uint64(runs) {
			const from, to = 120, 360
			w := newWorld(seed, tc.stream, 60)
			w.tokens = w.uniform(20, 500)
			provider := &hosted{slowed: 1}
			w.provider = provider
			w.join(0).arrive(tc.rate, 0, to)
			w.run(from)
			provider.slowed = tc.slowed
			w.run(to + w.deadline)
			mean += w.success(from, to) / runs
		}
		if mean < 0.95 {
			t.Errorf("%+v: %.2f succeeded", tc, mean)
		}
	}
}

// No load is low enough to save these calls, so the others must not pay for them.
func TestLimitComesBackWhenCuttingItSavesNothing(t *testing.T) {
	success := func(seed uint64, limit int) float64 {
		const from, to = 120, 600
		w := newWorld(seed, false, 10)
		w.tokens = w.uniform(20, 500)
		provider := &hosted{slowed: 1}
		w.provider = provider
		w.join(limit).arrive(10, 0, to)
		w.run(from)
		provider.slowed = 3
		w.run(to + w.deadline)
		return w.success(from, to)
	}
	var adaptive float64
	for seed := range uint64(seeds) {
		adaptive += success(seed, 0) / seeds
	}
	if unlimited := success(0, 2000); adaptive < unlimited/2 {
		t.Errorf("%.2f succeeded, and %.2f with no limit", adaptive, unlimited)
	}
}

// A server whose answers all take the same time finishes them in waves. Its pace is
// then the same at any load from just over its slots to twice as many.
func TestAPaceThatMovesInStepsIsNotTakenForTheProvidersOwn(t *testing.T) {
	const settling, waves = 50, 250
	for slots := 20; slots <= 100; slots += 4 {
		c := New(16, 2, 2000)
		var mean float64
		for wave := range waves {
			load := c.Limit()
			took := time.Duration((load+slots-1)/slots) * time.Second
			tickets := make([]Ticket, load)
			for i := range tickets {
				tickets[i] = c.Begin(load, true)
			}
			for i := range tickets {
				c.Report(&tickets[i], Sample{Outcome: Served, First: took})
			}
			if wave >= settling {
				mean += float64(load) / (waves - settling)
			}
		}
		if mean > 2*float64(slots) {
			t.Errorf("%d slots: a mean limit of %.0f", slots, mean)
		}
	}
}

func TestIdleLimitDoesNotGrow(t *testing.T) {
	c := New(50, 2, 2000)
	for range 1000 {
		ticket := c.Begin(5, false)
		c.Report(&ticket, Sample{Outcome: Served, First: time.Second, Tokens: 100})
	}
	if c.Limit() != 50 {
		t.Errorf("the limit is %d", c.Limit())
	}
}

// A stream's slot is released when its context ends, which may be before the report.
func TestTimeoutCountsOnceEvenAfterDrop(t *testing.T) {
	c := New(50, 2, 2000)
	for range 100 {
		ticket := c.Begin(20, false)
		c.Report(&ticket, Sample{Outcome: Served, First: time.Second})
	}
	ticket := c.Begin(20, false)
	c.Drop(&ticket)
	late := Sample{Outcome: TimedOut, First: 1200 * time.Millisecond}
	if from, to := c.Report(&ticket, late); to >= from {
		t.Errorf("the limit went from %d to %d", from, to)
	}
	if from, to := c.Report(&ticket, late); to != from {
		t.Errorf("a second report took the limit from %d to %d", from, to)
	}
}

func TestAnyReportsLeaveTheControllerWithinItsBounds(t *testing.T) {
	const least, most = 3, 40
	for seed := range uint64(seeds) {
		r := rand.New(rand.NewPCG(seed, 2))
		c := New(10, least, most)
		for i := range 10_000 {
			ticket := c.Begin(1+r.IntN(c.Limit()), r.IntN(2) == 0)
			s := Sample{
				Outcome: Outcome(r.IntN(int(Refused) + 1)),
				Class:   Class{Model: strconv.Itoa(r.IntN(1 + i/2)), Stream: r.IntN(2) == 0},
				First:   time.Duration(r.IntN(3)) << r.IntN(40),
				Rest:    time.Duration(r.IntN(3)) << r.IntN(40),
				Tokens:  r.IntN(3) << r.IntN(20),
			}
			c.Report(&ticket, s)
			c.Drop(&ticket)
			if c.Limit() < least || c.Limit() > c.Target() || c.Target() > most || len(c.timings) > maxClasses {
				t.Fatalf("seed %d, after %+v: limit %d, target %d, %d classes", seed, s, c.Limit(), c.Target(), len(c.timings))
			}
		}
	}
}
