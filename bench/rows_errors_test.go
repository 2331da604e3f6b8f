package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// errorRows are those in which a provider fails.
var errorRows = []scenario{
	randomErrors(20, 2).besidePlainRetry(3),
	randomErrors(35, 2).besidePlainRetry(3),
	randomErrors(50, 2).besidePlainRetry(10),
	randomErrors(35, 10).besidePlainRetry(3),
	randomErrors(50, 10).besidePlainRetry(10),
	row("poisoned-share", "15% of calls always get a 500", poisonedShare, othersSuccess),
	row("poisoned-caller", "One caller repeats such a prompt", poisonedCaller, othersSuccess),
	interruption("blip", "A 2 s blip", failing(1, 503), 2*time.Second, 5),
	interruption("hang-20s", "A 20 s hang", hanging(1), 20*time.Second, 10),
	interruption("outage-20s", "A 20 s outage", failing(1, 503), 20*time.Second, 30),
	row("outage-10m", "A 10-minute outage", longOutage,
		figure{name: "requests for each call", format: "%.3f", max: 0.06},
		figure{name: "median time to fail", format: "%.1f s"}),
	failover("failover-503", "Chain of two, the first sends 503s", failing(1, 503)),
	failover("failover-hang", "Chain of two, the first hangs", hanging(1)),
}

var othersSuccess = figure{name: "success of the other calls", format: "%.1f%%", min: 98}

func randomErrors(percentage, rate int) scenario {
	name := fmt.Sprintf("errors-%d-at-%d", percentage, rate)
	title := fmt.Sprintf("%d%% random 500s, %d calls/s", percentage, rate)
	return row(name, title, func(t trial) (result, error) {
		const calls = 1500
		p, e := t.hosted()
		defer p.Close()
		p.SetFaults(failing(float64(percentage)/100, 500))
		l := t.traffic(float64(rate), calls*time.Second/time.Duration(rate), usualAnswers)
		err := t.run(untuned(e), l, usualDeadline)
		return values(l.success()), err
	}, success(0))
}

func poison(c *call) { c.poisoned = true }

func poisonedShare(t trial) (result, error) {
	p, e := t.hosted()
	defer p.Close()
	l := t.change(t.traffic(2, 10*time.Minute, usualAnswers), 0.15, poison)
	err := t.run(untuned(e), l, usualDeadline)
	return values(l.where(func(c call) bool { return !c.poisoned }).success()), err
}

func poisonedCaller(t trial) (result, error) {
	const length = 5 * time.Minute
	p, e := t.hosted()
	defer p.Close()
	l := t.traffic(2, length, usualAnswers)
	repeats := make(load, 10*length/time.Second)
	for i := range repeats {
		repeats[i] = call{prompt: usualPrompts.least, order: order{answer: usualAnswers.least, poisoned: true}}
	}
	err := t.with(untuned(e), func(c client) error {
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { repeats.work(c, 1, length, usualDeadline) })
		return l.drive(time.Now(), usualDeadline, c)
	})
	t.explain(l)
	return values(l.success()), err
}

// interruption counts the failed calls as seconds of traffic.
func interruption(name, title string, f seawalltest.Fault, length time.Duration, most float64) scenario {
	return row(name, title+", 10 calls/s", func(t trial) (result, error) {
		const rate = 10
		p, e := t.hosted()
		defer p.Close()
		trouble(p, f, length)
		l := t.traffic(rate, warmUp+length+90*time.Second, usualAnswers)
		err := t.run(untuned(e), l, usualDeadline)
		return values(ratio(len(l.failed()), rate)), err
	}, figure{name: "traffic lost", format: "%.1f s", max: most})
}

func longOutage(t trial) (result, error) {
	const length = 10 * time.Minute
	p, e := t.hosted()
	defer p.Close()
	trouble(p, failing(1, 503), length)
	l := t.traffic(2, warmUp+length, usualAnswers)
	err := t.run(untuned(e), l, usualDeadline)
	during := l.between(warmUp, warmUp+length)
	return values(ratio(p.Stats().Faults, len(during)), during.failed().seconds(0.5)), err
}

func failover(name, title string, f seawalltest.Fault) scenario {
	return row(name, title, func(t trial) (result, error) {
		const length = 5 * time.Minute
		first, e := t.hosted()
		defer first.Close()
		second, backup := t.hosted()
		defer second.Close()
		trouble(first, f, length)
		s := untuned(e)
		s.fallback = &backup
		l := t.traffic(2, warmUp+length, usualAnswers)
		err := t.run(s, l, usualDeadline)
		during := l.between(warmUp, warmUp+length)
		return values(during.success(), during.seconds(0.95)), err
	}, success(99.9), figure{name: "p95", format: "%.1f s"}).onlyFor(failsafeName, seawallName)
}
