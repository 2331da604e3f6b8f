package main

import (
	"cmp"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
)

var tenantRows = []scenario{
	tenants("tenants-slots", "15 slots", seawall.WithConcurrency(seawall.Concurrency{Limit: 15})),
	tenants("tenants-quota", "a quota of 4 a second", seawall.WithQuota(seawall.Quota{Requests: limiter.PerSecond(4)})),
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
