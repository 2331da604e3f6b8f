package main

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

// TestEndpoints holds WithEndpoints, and the fair queues, to each row's targets.
// For one row beside random choice and Chain:
//
//	go test -run Endpoints/revoked -v -clients all
func TestEndpoints(t *testing.T) {
	hosted := seawalltest.Hosted()
	testRows(t, []scenario{
		row("unequal-quotas", "Unequal quotas, known only from headers", unequalQuotas,
			success(99), figure{name: "429s", format: "%.1f%%", max: 3}, figure{name: "p95", format: "%.1f s", max: 12}),
		slowEndpoint("slow", "One of four is ten times slower", 0,
			seawalltest.Fault{Rate: 1, Delay: 10 * hosted.Delay, ChunkDelay: 10 * hosted.ChunkDelay}),
		slowEndpoint("tokens-slow", "Only its tokens are; streams", 1,
			seawalltest.Fault{Rate: 1, ChunkDelay: 10 * hosted.ChunkDelay}),
		failingEndpoint("fails", "One of four fails at once", 500),
		failingEndpoint("revoked", "One of four has a revoked key", 401),
		row("hangs", "One of four hangs; 30 s deadline", hungEndpoint, success(97)),
		row("one-account", "Three keys of one account, its quota spent", oneAccount,
			figure{name: "429s over seawall's with one key", format: "%.1f", max: 1.5}),
		row("affinity", "Conversations with Affinity", conversations,
			figure{name: "turns that stay", format: "%.1f%%", min: 90},
			figure{name: "share of the busiest endpoint", format: "%.1f%%", max: 45}),
		row("hot-key", "One Affinity on all calls, past a Limit of 10", hotKey,
			success(99.5), figure{name: "most in flight at an endpoint", format: "%.0f", max: endpointLimit},
			figure{name: "p95 over that with no limit", format: "%.2f", max: 1.25}),
		tenants("tenants-slots", "15 slots", seawall.WithConcurrency(seawall.Concurrency{Limit: 15})),
		tenants("tenants-quota", "a quota of 4 a second", seawall.WithQuota(seawall.Quota{Requests: limiter.PerSecond(4)})),
	}, balancers)
}

const (
	poolRate      = 6
	troubleLength = 6 * time.Minute
	troubleEnd    = warmUp + troubleLength
	endpointLimit = 10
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

func unequalQuotas(t trial) (result, error) {
	perMinute := []int{200, 100, 60, 40} // the calls are 90% of their sum
	p := t.pool(4, func(i int, o *seawalltest.Options) { o.Quota.Requests = perMinute[i] })
	defer p.close()
	l := t.traffic(poolRate, troubleLength, usualAnswers)
	err := t.run(p.settings(), l, usualDeadline)
	return values(l.success(), percent(p.total(throttled), p.total(requests)), l.p95()), err
}

func slowEndpoint(name, title string, streams float64, f seawalltest.Fault) scenario {
	return row(name, title, func(t trial) (result, error) {
		p95 := func(p pool) (float64, error) {
			defer p.close()
			l := t.change(t.traffic(poolRate, troubleEnd, usualAnswers), streams, streamed)
			err := t.run(p.settings(), l, usualDeadline)
			return l.between(warmUp, troubleEnd).p95(), err
		}
		four := t.pool(4, nil)
		trouble(four[0], f, troubleLength)
		withSlow, err := p95(four)
		without, errWithout := p95(t.pool(3, nil))
		return values(withSlow, withSlow/without), cmp.Or(err, errWithout)
	}, figure{name: "p95", format: "%.1f s"}, figure{name: "over that of the other three alone", format: "%.2f", max: 1.5})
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

func failingEndpoint(name, title string, status int) scenario {
	return row(name, title, func(t trial) (result, error) {
		const end = troubleEnd + 3*time.Minute
		p := t.pool(4, nil)
		defer p.close()
		trouble(p[0], seawalltest.Fault{Rate: 1, Status: status}, troubleLength)
		during := p.shareOfFirst(warmUp, troubleEnd)
		after := p.shareOfFirst(end-time.Minute, end)
		l := t.traffic(poolRate, end, usualAnswers)
		err := t.run(p.settings(), l, usualDeadline)
		return values(l.between(warmUp, troubleEnd).success(), <-during, <-after), err
	}, success(99.5), figure{name: "its share of the requests", format: "%.1f%%", max: 3},
		figure{name: "in the third minute after it heals", format: "%.1f%%", min: 15})
}

func hungEndpoint(t trial) (result, error) {
	p := t.pool(4, nil)
	defer p.close()
	trouble(p[0], hanging(1), troubleLength)
	l := t.traffic(poolRate, troubleEnd, usualAnswers)
	err := t.run(p.settings(), l, 30*time.Second)
	return values(l.between(warmUp, troubleEnd).success()), err
}

// oneAccount has three times the calls that the quota allows. The provider tells
// of it only in its 429s, or else there would be too few to compare.
func oneAccount(t trial) (result, error) {
	throttledWith := func(t trial, keys int) (int, error) {
		p := t.pool(1, func(_ int, o *seawalltest.Options) {
			o.Quota = seawalltest.Quota{Requests: 120, Headers: seawalltest.RetryAfterOnly}
		})
		defer p.close()
		s := slices.Repeat(p, keys).settings()
		for i := range s.pool {
			s.pool[i].Account = "ours"
		}
		_, err := t.play(s, t.traffic(poolRate, troubleLength, usualAnswers), usualDeadline)
		return p.total(throttled), err
	}
	three, err := throttledWith(t, 3)
	one, errOne := throttledWith(t.as(contender{seawallName, newBalanced}), 1)
	return values(ratio(three, one)), cmp.Or(err, errOne)
}

func conversations(t trial) (result, error) {
	const turns, betweenTurns = 8, 15 * time.Second
	var l load
	for i, first := range (load{}).poisson(t.rand(arrivalStream), poolRate/float64(turns), 0, troubleLength) {
		for turn := range time.Duration(turns) {
			l = append(l, call{at: first.at + turn*betweenTurns, affinity: fmt.Sprint("conversation ", t.seed, i)})
		}
	}
	slices.SortFunc(l, func(a, b call) int { return cmp.Compare(a.at, b.at) })
	l = t.sized(l, usualAnswers)

	var mu sync.Mutex
	servedBy := make([]int, len(l))
	p := t.pool(4, func(i int, o *seawalltest.Options) {
		o.Answer = func(r seawalltest.Request) seawalltest.Reply {
			mu.Lock()
			defer mu.Unlock()
			servedBy[orderIn(r.Prompt).number] = i
			return obey(r)
		}
	})
	err := t.run(p.settings(), l, usualDeadline)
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

func hotKey(t trial) (result, error) {
	play := func(limit int) (l load, peak int, err error) {
		p := t.pool(4, nil)
		defer p.close()
		s := p.settings()
		for i := range s.pool {
			s.pool[i].Limit = limit
		}
		l = t.change(t.traffic(poolRate, troubleLength, usualAnswers), 1, func(c *call) { c.affinity = "the same" })
		err = t.run(s, l, usualDeadline)
		for _, provider := range p {
			peak = max(peak, provider.Stats().PeakInFlight)
		}
		return l, peak, err
	}
	limited, peak, err := play(endpointLimit)
	free, _, errFree := play(0)
	return values(limited.success(), float64(peak), limited.p95()/free.p95()), cmp.Or(err, errFree)
}

// tenants has two tenants with 150 and 30 workers, and a third with a short call
// every few seconds, on one client that the option limits.
func tenants(name, limit string, option seawall.Option) scenario {
	return row(name, "Two busy tenants and a quiet one, on "+limit, func(t trial) (result, error) {
		quiet, largeShare, err := playTenants(t, option, true)
		unnamed, _, errUnnamed := playTenants(t, option, false)
		return values(quiet.p95(), unnamed.p95(), largeShare), cmp.Or(err, errUnnamed)
	}, figure{name: "the quiet one's p95", format: "%.1f s", max: 6},
		figure{name: "the same without Tenant", format: "%.1f s"},
		figure{name: "the busiest one's share of the busy two's answers", format: "%.1f%%", min: 40, max: 60}).onlyFor(seawallName)
}

func playTenants(t trial, option seawall.Option, named bool) (quiet load, largeShare float64, err error) {
	p, e := t.hosted()
	defer p.Close()
	s := untuned(e)
	s.options = []seawall.Option{option}
	of := func(tenant string, l load) load {
		return t.change(l, 1, func(c *call) {
			if named {
				c.tenant = tenant
			}
		})
	}
	quiet = of("quiet", t.traffic(0.3, troubleLength, shortAnswers))
	large := of("large", t.sized(make(load, 2000), usualAnswers))
	small := of("small", t.sized(make(load, 2000), usualAnswers))

	err = t.as(contender{seawallName, newSeawall}).with(s, func(c client) error {
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { large = large.work(c, 150, troubleLength, noDeadline) })
		wg.Go(func() { small = small.work(c, 30, troubleLength, noDeadline) })
		return quiet.drive(time.Now(), usualDeadline, c)
	})
	// Afterwards the larger tenant's backlog has the client to itself.
	inTime := func(c call) bool { return c.ok && c.at+c.took <= troubleLength }
	largeAnswers := len(large.where(inTime))
	return quiet, percent(largeAnswers, largeAnswers+len(small.where(inTime))), err
}
