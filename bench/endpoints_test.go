package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// TestEndpoints holds WithEndpoints, and the fair queues, to each row's targets.
// For one row beside random choice and Chain:
//
//	go test -run Endpoints/revoked -v -clients all
func TestEndpoints(t *testing.T) {
	rows := slices.Concat(usualFleet.rows(), tenantRows, []scenario{
		fleet{size: 2, ill: 1, rate: 3}.variant("hangs", "two", "One of two hangs; 3 calls/s"),
		fleet{size: 3, ill: 1, rate: 2, streams: 1}.variant("hangs", "streams", "One of three hangs; 2 streams/s"),
		fleet{size: 8, ill: 3, rate: 6}.variant("slow", "eight", "Three of eight are ten times slower"),
		fleet{size: 3, ill: 1, rate: 2, weights: []int{600, 100, 100}}.variant("slow", "weights", "The slow one has three quarters of the weight; 2 calls/s"),
		fleet{size: 2, ill: 1, rate: 2, spares: 1}.variant("revoked", "tiers", "The lower of two tiers has a revoked key"),
	})
	testRows(t, underRace(rows, "unequal-quotas", "hangs-streams", "revoked-tiers", "tenants-quota"), balancers)
}

// A fleet is the endpoints of a row, and the calls that they get.
type fleet struct {
	size    int
	ill     int     // how many of them, from the first, have the row's trouble
	rate    float64 // calls a second
	streams float64 // their share of the calls
	weights []int   // nil is equal
	spares  int     // how many, from the last, are of a higher tier
}

var usualFleet = fleet{size: 4, ill: 1, rate: 6}

func (f fleet) rows() []scenario {
	hosted := seawalltest.Hosted()
	streaming := f
	streaming.streams = 1
	return []scenario{
		row("unequal-quotas", "Unequal quotas, known only from headers", f.unequalQuotas,
			success(99), figure{name: "429s", format: "%.1f%%", max: 3}, figure{name: "p95", format: "%.1f s", max: 12}),
		f.slow("slow", "One is ten times slower",
			seawalltest.Fault{Rate: 1, Delay: 10 * hosted.Delay, ChunkDelay: 10 * hosted.ChunkDelay}),
		streaming.slow("tokens-slow", "Only its tokens are; streams", seawalltest.Fault{Rate: 1, ChunkDelay: 10 * hosted.ChunkDelay}),
		streaming.slow("drips", "Its streams give a token a second", seawalltest.Fault{Rate: 1, ChunkDelay: time.Second}),
		f.failing("fails", "One fails at once", 500),
		f.failing("revoked", "One has a revoked key", 401),
		row("hangs", "One hangs; 30 s deadline", f.hung, success(97)),
		row("one-account", "Three keys of one account, its quota spent", f.oneAccount,
			figure{name: "429s over seawall's with one key", format: "%.1f", max: 1.5}),
		row("affinity", "Conversations with Affinity", f.conversations,
			figure{name: "turns that stay", format: "%.1f%%", min: 90},
			figure{name: "share of the busiest endpoint", format: "%.1f%%", max: 180 / float64(f.size)}),
		row("hot-key", "One Affinity on all calls, past a Limit of 10", f.hotKey,
			success(99.5), figure{name: "most in flight at an endpoint", format: "%.0f", max: float64(f.limit())},
			figure{name: "p95 over that with no limit", format: "%.2f", max: 1.25}),
	}
}

// variant returns one of f's rows, under a longer name and another title.
func (f fleet) variant(name, suffix, title string) scenario {
	rows := f.rows()
	s := rows[slices.IndexFunc(rows, func(s scenario) bool { return s.name == name })]
	s.name += "-" + suffix
	s.title = title
	s.seeds = 15 // these fleets get few calls, so a figure varies more
	return s
}

func (f fleet) traffic(t trial, length time.Duration) load {
	return t.change(t.traffic(f.rate, length, usualAnswers), f.streams, streamed)
}

// settings are for p, which is all of the fleet or its last endpoints.
func (f fleet) settings(p pool) settings {
	s := p.settings()
	for i := range s.pool {
		place := f.size - len(p) + i
		if f.weights != nil {
			s.pool[i].Weight = f.weights[place]
		}
		if place >= f.size-f.spares {
			s.pool[i].Tier = 1
		}
	}
	return s
}

// troubled starts the fleet's providers, which the caller closes.
func (f fleet) troubled(t trial, fault seawalltest.Fault) pool {
	p := t.pool(f.size, nil)
	for _, provider := range p[:f.ill] {
		trouble(provider, fault, troubleLength)
	}
	return p
}

// limit returns an Endpoint.Limit with which the calls take two thirds of all slots.
func (f fleet) limit() int { return int(math.Round(f.rate * 20 / 3 / float64(f.size))) }

const (
	troubleLength = 6 * time.Minute
	troubleEnd    = warmUp + troubleLength
)

// p95 is in seconds, and counts a failed call as having taken the whole deadline.
func (l load) p95() float64 {
	l = slices.Clone(l)
	for i, c := range l {
		if !c.ok {
			l[i].took = max(c.took, usualDeadline)
		}
	}
	return l.seconds(0.95)
}

// unequalQuotas shares out quotas of which the calls need 90%.
func (f fleet) unequalQuotas(t trial) (result, error) {
	parts := slices.Repeat([]int{10, 5, 3, 2}, f.size)[:f.size]
	all := 0
	for _, part := range parts {
		all += part
	}
	perMinute := f.rate * 60 / 0.9
	p := t.pool(f.size, func(i int, o *seawalltest.Options) {
		o.Quota.Requests = int(math.Round(perMinute * ratio(parts[i], all)))
	})
	defer p.close()
	l := f.traffic(t, troubleLength)
	err := t.run(f.settings(p), l, usualDeadline)
	return values(l.success(), percent(p.total(throttled), p.total(requests)), l.p95()), err
}

func (f fleet) slow(name, title string, fault seawalltest.Fault) scenario {
	return row(name, title, func(t trial) (result, error) {
		p95 := func(t trial, p pool) (float64, error) {
			defer p.close()
			l := f.traffic(t, troubleEnd)
			err := t.run(f.settings(p), l, usualDeadline)
			return l.between(warmUp, troubleEnd).p95(), err
		}
		withSlow, err := p95(t, f.troubled(t, fault))
		without, errWithout := p95(t, t.pool(f.size-f.ill, nil))
		return values(withSlow, withSlow/without), cmp.Or(err, errWithout)
	}, figure{name: "p95", format: "%.1f s"}, figure{name: "over that of the others alone", format: "%.2f", max: 1.5})
}

// shareOfFirst measures the percentage of the requests that the first provider
// gets between two times from now.
func (p pool) shareOfFirst(from, to time.Duration) <-chan float64 {
	share := make(chan float64, 1)
	go func() {
		time.Sleep(from)
		first := p[:1].total(requests)
		all := p.total(requests)
		time.Sleep(to - from)
		share <- percent(p[:1].total(requests)-first, p.total(requests)-all)
	}()
	return share
}

func (f fleet) failing(name, title string, status int) scenario {
	return row(name, title, func(t trial) (result, error) {
		const end = troubleEnd + 3*time.Minute
		p := f.troubled(t, seawalltest.Fault{Rate: 1, Status: status})
		defer p.close()
		during := p.shareOfFirst(warmUp, troubleEnd)
		after := p.shareOfFirst(end-time.Minute, end)
		l := f.traffic(t, end)
		err := t.run(f.settings(p), l, usualDeadline)
		return values(l.between(warmUp, troubleEnd).success(), <-during, <-after), err
	}, success(99.5), figure{name: "its share of the requests", format: "%.1f%%", max: 3},
		figure{name: "in the third minute after it heals", format: "%.1f%%", min: 60 / float64(f.size)})
}

func (f fleet) hung(t trial) (result, error) {
	p := f.troubled(t, hanging(1))
	defer p.close()
	l := f.traffic(t, troubleEnd)
	err := t.run(f.settings(p), l, 30*time.Second)
	return values(l.between(warmUp, troubleEnd).success()), err
}

// oneAccount has three times the calls that the quota allows. The provider tells
// of it only in its 429s, or else there would be too few to compare.
func (f fleet) oneAccount(t trial) (result, error) {
	throttledWith := func(t trial, keys int) (int, error) {
		p := t.pool(1, func(_ int, o *seawalltest.Options) {
			o.Quota = seawalltest.Quota{Requests: int(f.rate * 20), Headers: seawalltest.RetryAfterOnly}
		})
		defer p.close()
		s := slices.Repeat(p, keys).settings()
		for i := range s.pool {
			s.pool[i].Account = "ours"
		}
		_, err := t.play(s, f.traffic(t, troubleLength), usualDeadline)
		return p.total(throttled), err
	}
	three, err := throttledWith(t, 3)
	one, errOne := throttledWith(t.as(contender{seawallName, newBalanced}), 1)
	return values(ratio(three, one)), cmp.Or(err, errOne)
}

func (f fleet) conversations(t trial) (result, error) {
	const turns, betweenTurns = 8, 15 * time.Second
	var l load
	for i, first := range (load{}).poisson(t.rand(arrivalStream), f.rate/turns, 0, troubleLength) {
		for turn := range time.Duration(turns) {
			l = append(l, call{at: first.at + turn*betweenTurns, affinity: fmt.Sprint("conversation ", t.seed, i)})
		}
	}
	slices.SortFunc(l, func(a, b call) int { return cmp.Compare(a.at, b.at) })
	l = t.change(t.sized(l, usualAnswers), f.streams, streamed)

	var mu sync.Mutex
	servedBy := make([]int, len(l))
	p := t.pool(f.size, func(i int, o *seawalltest.Options) {
		o.Answer = func(r seawalltest.Request) seawalltest.Reply {
			mu.Lock()
			defer mu.Unlock()
			servedBy[orderIn(r.Prompt).number] = i
			return obey(r)
		}
	})
	err := t.run(f.settings(p), l, usualDeadline)
	p.close()

	last := map[string]int{}
	counts := make([]int, len(p))
	stayed := 0
	for i, c := range l {
		if before, ok := last[c.affinity]; ok && c.ok && before == servedBy[i] {
			stayed++
		}
		last[c.affinity] = servedBy[i]
		counts[servedBy[i]]++
	}
	return values(percent(stayed, len(l)-len(last)), percent(slices.Max(counts), len(l))), err
}

func (f fleet) hotKey(t trial) (result, error) {
	play := func(limit int) (l load, peak int, err error) {
		p := t.pool(f.size, nil)
		defer p.close()
		s := f.settings(p)
		for i := range s.pool {
			s.pool[i].Limit = limit
		}
		l = t.change(f.traffic(t, troubleLength), 1, func(c *call) { c.affinity = "the same" })
		err = t.run(s, l, usualDeadline)
		for _, provider := range p {
			peak = max(peak, provider.Stats().PeakInFlight)
		}
		return l, peak, err
	}
	limited, peak, err := play(f.limit())
	free, _, errFree := play(0)
	return values(limited.success(), float64(peak), limited.p95()/free.p95()), cmp.Or(err, errFree)
}
