package main

import (
	"sync"
	"time"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

// throttleRows are those in which a provider has a quota.
var throttleRows = []scenario{
	overQuota("quota-bare", "bare 429s", success(98), 0,
		seawalltest.Quota{Requests: 200, Headers: seawalltest.NoHeaders}),
	overQuota("quota-seconds", "one-second windows", success(98), 0,
		seawalltest.Quota{Requests: 5, Window: time.Second, Refill: seawalltest.FixedWindow, Headers: seawalltest.RetryAfterOnly}),
	overQuota("quota-anthropic", "Anthropic's buckets", success(98), 0,
		seawalltest.Quota{Requests: 300, Tokens: 300_000, Refill: seawalltest.TokenBucket, Headers: seawalltest.AnthropicHeaders}),
	overQuota("quota-headers", "OpenAI's headers", success(99.9), 3,
		seawalltest.Quota{Requests: 300, Tokens: 300_000}),
	row("quota-estimates", "Told quota, estimates twice too high", highEstimates,
		figure{name: "quota used", format: "%.1f%%", min: 85}),
	row("quota-contested", "Unseen others ask for all of the quota too", contestedQuota,
		figure{name: "our share of the quota", format: "%.1f%%", min: 58}),
}

// overQuota has the workers do a job of a thousand calls, with no deadline.
func overQuota(name, title string, succeeded figure, mostThrottled float64, q seawalltest.Quota) scenario {
	return row(name, "50 workers over a quota: "+title, func(t trial) (result, error) {
		o := seawalltest.Hosted()
		o.Quota = q
		p, e := t.serve(o, obey)
		defer p.Close()
		start := time.Now()
		l, err := t.runWorkers(untuned(e), t.sized(make(load, 1000), usualAnswers), 24*time.Hour)
		stats := p.Stats()
		return values(l.success(), percent(stats.Throttled, stats.Requests), time.Since(start).Seconds()), err
	}, succeeded, figure{name: "429s", format: "%.1f%%", max: mostThrottled}, figure{name: "time for the job", format: "%.0f s"})
}

func highEstimates(t trial) (result, error) {
	const perMinute, minutes = 150_000, 6
	o := seawalltest.Hosted()
	o.Quota = seawalltest.Quota{Tokens: perMinute}
	o.CountTokens = func(text string) int { return len(text) / 8 }
	p, e := t.serve(o, obey)
	defer p.Close()
	s := untuned(e)
	s.tokens = limiter.PerMinute(perMinute)
	l := t.change(t.sized(make(load, 20_000), usualAnswers), 1, func(c *call) { c.maxTokens = c.answer })

	charged := make(chan int64, 1)
	time.AfterFunc(minutes*time.Minute-time.Millisecond, func() { charged <- p.Stats().Tokens })
	_, err := t.runWorkers(s, l, minutes*time.Minute)
	return values(100 * ratio(<-charged, minutes*perMinute)), err
}

// contestedQuota has us and the others each ask for the whole quota. The others
// send each call once, and never slow down.
func contestedQuota(t trial) (result, error) {
	const perMinute, length = 120, 10 * time.Minute
	o := seawalltest.Hosted()
	o.Quota = seawalltest.Quota{Requests: perMinute}
	p, e := t.serve(o, obey)
	defer p.Close()
	ours := t.traffic(perMinute/60, length, usualAnswers)

	others := t.as(contender{bareName, newBare})
	others.seed += 1 << 32
	var wg sync.WaitGroup
	var othersErr error
	wg.Go(func() {
		othersErr = others.run(untuned(e), others.traffic(perMinute/60, length, shortAnswers), usualDeadline)
	})
	err := t.run(untuned(e), ours, usualDeadline)
	wg.Wait()
	if othersErr != nil {
		return result{}, othersErr
	}
	return values(percent(len(ours.answered()), perMinute*int(length/time.Minute))), err
}
