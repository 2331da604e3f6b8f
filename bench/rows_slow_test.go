package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// slowRows are those in which answers are long, late or never come.
var slowRows = []scenario{
	impatient(30), impatient(60),
	row("long-answers", "Healthy, answers of 13 to 50 s, no deadline", longAnswers,
		success(98), figure{name: "tokens made for each delivered", format: "%.2f", max: 1.2}),
	row("chain-healthy", "Chain of two healthy providers, long answers", healthyChain, success(0)).besidePlainRetry(2),
	row("chain-one-client", "Chain of two models on one client, the first hung", chainOnOneClient, success(98)).
		onlyFor(failsafeName, seawallName),
	row("other-model-hangs", "25% of another model's requests hang", otherModelHangs,
		figure{name: "success of the healthy model", format: "%.1f%%", min: 98}),
	row("drip", "5% of streams give a token each 25 s", drip,
		figure{name: "calls begun within 5 s", format: "%.1f%%", min: 65}),
	row("hedged-streams", "3% of streams begin 10 s late, hedging on", hedgedStreams,
		figure{name: "p99 to the first token", format: "%.1f s", max: 3},
		figure{name: "extra requests", format: "%.1f%%", max: 5}).onlyFor(plainName, seawallName),
}

// impatient has a percentage of the callers give five seconds to longer answers.
func impatient(percentage int) scenario {
	title := fmt.Sprintf("%d%% of callers give long answers 5 s", percentage)
	return row(fmt.Sprint("impatient-", percentage), title, func(t trial) (result, error) {
		p, e := t.hosted()
		defer p.Close()
		l := t.change(t.traffic(3, 5*time.Minute, span{20, 100}), float64(percentage)/100, func(c *call) {
			c.answer = 500 + 10*c.answer
			c.deadline = 5 * time.Second
		})
		err := t.run(untuned(e), l, usualDeadline)
		return values(l.where(func(c call) bool { return c.deadline == 0 }).success()), err
	}, othersSuccess)
}

func longAnswers(t trial) (result, error) {
	o := seawalltest.Hosted()
	o.ChunkDelay = time.Second / 40
	p, e := t.serve(o, obey)
	defer p.Close()
	l := t.traffic(1, 10*time.Minute, span{500, 2000})
	err := t.run(untuned(e), l, noDeadline)
	var delivered int64
	for _, c := range l.answered() {
		delivered += int64(c.answer)
	}
	return values(l.success(), ratio(p.Generated(), delivered)), err
}

// healthyChain compares with plain retry, which has no use for the second provider.
func healthyChain(t trial) (result, error) {
	first, e := t.hosted()
	defer first.Close()
	second, backup := t.hosted()
	defer second.Close()
	s := untuned(e)
	s.fallback = &backup
	l := t.traffic(1, 10*time.Minute, span{500, 1500})
	err := t.run(s, l, 30*time.Second)
	return values(l.success()), err
}

// chainOnOneClient has enough traffic for the hung model to fill every slot.
func chainOnOneClient(t trial) (result, error) {
	const small, length = "small", time.Minute
	p, e := t.hosted()
	defer p.Close()
	hung := hanging(1)
	hung.Model = model
	trouble(p, hung, length)
	s := untuned(e)
	s.fallbackModel = small
	l := t.traffic(15, warmUp+length, shortAnswers)
	err := t.run(s, l, 10*time.Second)
	return values(l.between(warmUp, warmUp+length).success()), err
}

func otherModelHangs(t trial) (result, error) {
	const healthy, length = "healthy", 3 * time.Minute
	p, e := t.hosted()
	defer p.Close()
	hung := hanging(0.25)
	hung.Model = model
	trouble(p, hung, length)
	l := t.change(t.traffic(10, warmUp+length, shortAnswers), 0.3, func(c *call) {
		c.model = healthy
		c.deadline = 5 * time.Second
	})
	err := t.run(untuned(e), l, usualDeadline)
	return values(l.between(warmUp, warmUp+length).where(func(c call) bool { return c.model == healthy }).success()), err
}

// sometimes obeys, and then edits a share of the replies.
func (t trial) sometimes(share float64, edit func(*seawalltest.Reply)) func(seawalltest.Request) seawalltest.Reply {
	var mu sync.Mutex
	chance := t.rand(slowStream)
	return func(r seawalltest.Request) seawalltest.Reply {
		mu.Lock()
		defer mu.Unlock()
		reply := obey(r)
		if chance.Float64() < share {
			edit(&reply)
		}
		return reply
	}
}

func streamed(c *call) { c.stream = true }

func drip(t trial) (result, error) {
	const length = 10 * time.Minute
	o := seawalltest.Hosted()
	// The spread is too small to take a gap to the read timeout, which would end the drip.
	o.ChunkSigma = 0.02
	p, e := t.serve(o, t.sometimes(0.05, func(r *seawalltest.Reply) {
		r.ChunkDelay = 25 * time.Second
		r.TokensPerChunk = 1
	}))
	defer p.Close()
	time.AfterFunc(length+time.Minute, p.Close) // the last drips would take hours
	l := t.change(t.traffic(5, length, usualAnswers), 1, streamed)
	err := t.run(untuned(e), l, noDeadline)
	begun := l.where(func(c call) bool { return c.first > 0 && c.first <= 5*time.Second })
	return values(percent(len(begun), len(l))), err
}

func hedgedStreams(t trial) (result, error) {
	p, e := t.serve(seawalltest.Hosted(), t.sometimes(0.03, func(r *seawalltest.Reply) { r.Delay = 10 * time.Second }))
	defer p.Close()
	s := untuned(e)
	s.hedge = true
	l := t.change(t.traffic(5, 5*time.Minute, shortAnswers), 1, streamed)
	err := t.run(s, l, usualDeadline)
	var firsts []float64
	for _, c := range l {
		if !c.ok {
			c.first = usualDeadline
		}
		firsts = append(firsts, c.first.Seconds())
	}
	return values(quantile(firsts, 0.99), percent(p.Stats().Requests-len(l), len(l))), err
}
