package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
	"github.com/seawall-go/seawall/seawalltest"
)

const redisVariable = "SEAWALL_TEST_REDIS"

var tokenQuota = limiter.Rate{N: 60_000, Per: 2 * time.Second}

var toldFigures = []figure{
	{name: "429s", format: "%.1f%%", max: 0.5},
	{name: "quota used", format: "%.1f%%", min: 96},
	{name: "success of the largest calls over that of all", format: "%.2f", min: 0.5},
}

var quotaTold = scenario{
	name: "quota-told", title: "Quota, told", heading: underLoad, light: true, virtual: true, figures: toldFigures,
	seeds: 25, // a median of three moves the quota used by two points
	run: func(t trial) (result, error) {
		return runQuota(t, 1, func(s *settings) { s.tokens = tokenQuota })
	},
}

var quotaUntold = scenario{
	name: "quota-untold", title: "Quota, untold", heading: underLoad, light: true, virtual: true,
	figures: []figure{
		{name: "429s", format: "%.1f%%", max: 3},
		{name: "quota used", format: "%.1f%%", min: 90},
	},
	run: func(t trial) (result, error) { return runQuota(t, 1, func(*settings) {}) },
}

// quotaFleet has seawall's ten clients share Redis. Failsafe's, which cannot,
// get a tenth of the quota each.
var quotaFleet = scenario{
	name: "quota-fleet", title: "Quota, told, ten clients", heading: underLoad, light: true, figures: toldFigures,
	only: []string{failsafeName, seawallName}, needs: redisVariable,
	run: func(t trial) (result, error) {
		const replicas = 10
		var pools []redis.UniversalClient
		for range replicas {
			pool := redis.NewClient(&redis.Options{Addr: os.Getenv(redisVariable)})
			defer pool.Close()
			// Without Redis the limiter would quietly keep to its share.
			if err := pool.Ping(context.Background()).Err(); err != nil {
				return result{}, fmt.Errorf("%s: %w", redisVariable, err)
			}
			pools = append(pools, pool)
		}
		options := redislimit.Options{Prefix: "bench:" + rand.Text() + ":", Replicas: replicas}
		return runQuota(t, replicas, func(s *settings) {
			s.tokens, s.replicas = tokenQuota, replicas
			s.shared, pools = redislimit.Factory(pools[0], options), pools[1:]
		})
	},
}

func runQuota(t trial, replicas int, tell func(*settings)) (result, error) {
	const (
		windows  = 6
		largest  = 4000
		meanCost = 0.7*150 + 0.25*1000 + 0.05*largest
	)
	p, e := t.provider(seawalltest.Options{
		Capacity: 50, Delay: 50 * time.Millisecond,
		Quota: seawalltest.Quota{Tokens: tokenQuota.N, Window: tokenQuota.Per},
	})
	defer p.Close()
	var clients []client
	for range replicas {
		s := defaults(e)
		s.maxDelay = 2 * time.Second
		tell(&s)
		c, err := t.build(s)
		if err != nil {
			return result{}, err
		}
		defer c.close()
		clients = append(clients, c)
	}

	length := windows * tokenQuota.Per
	l := load{}.poisson(t.rand(arrivalStream), 3*float64(tokenQuota.N)/tokenQuota.Per.Seconds()/meanCost, 0, length)
	sizes := t.rand(sizeStream)
	for i := range l {
		cost := largest
		switch x := sizes.Float64(); {
		case x < 0.7:
			cost = 150
		case x < 0.95:
			cost = 1000
		}
		l[i].maxTokens = cost / 3
		l[i].prompt = cost - l[i].maxTokens
	}
	// Tokens charged after the last arrival belong to later windows.
	charged := make(chan int64, 1)
	time.AfterFunc(length, func() { charged <- p.Stats().Tokens })
	err := l.drive(time.Now(), 3*time.Second, clients...)
	stats := p.Stats()
	return result{values: []float64{
		percent(stats.Throttled, stats.Requests),
		percent(int(<-charged), windows*tokenQuota.N),
		l.where(func(c call) bool { return c.prompt+c.maxTokens == largest }).success() / l.success(),
	}}, err
}
