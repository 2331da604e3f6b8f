package seawall

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/pacer"
)

// A target is where an attempt goes: one model at one endpoint. It has the
// defenses that learn from that place's replies.
type target struct {
	endpoint *endpoint
	host     string
	port     int
	model    string // the endpoint's name for it
	source   string // Meta.Source
	price    *Price // nil if it has none

	breaker *breaker
	pacer   *pacer.Pacer // its account's
	quota   *quota       // its account's, or nil
	aside   setAside     // after the endpoint said that it has no such model
	speed   speed
	contact contact

	// askedUntil is the end of the latest wait that a 429 asked for, in Unix nanoseconds. The
	// pacer's pause may end sooner, at Retry.MaxWait.
	askedUntil atomic.Int64

	quirks atomic.Uint32 // the wire.Quirks that its requests need
}

// permit is all that an attempt holds, and gives back when it finishes.
type permit struct {
	target       *target
	slot         slot // the client's
	endpointSlot slot
	charges      charges
	paced        pacer.Mark
	ticket       ticket
}

func (c *Client) newTarget(key routeKey, e *endpoint, p *pacer.Pacer) *target {
	model, _ := e.nameOf(key.model)
	t := &target{
		endpoint: e,
		host:     key.host,
		port:     key.port,
		price:    c.cfg.priceAt(e, key.model),
		model:    model,
		source:   cmp.Or(e.name, key.host) + "/" + key.model,
		breaker:  newBreaker(c.cfg, BreakerEvent{Host: key.host, Port: key.port, Model: key.model, Endpoint: cmp.Or(e.name, key.resource)}),
		pacer:    p,
		quota:    e.account.quotas.of(key.model),
	}
	t.quirks.Store(uint32(e.quirks))
	return t
}

// acquire takes what a needs from t: the endpoint's slot, the account's quota,
// the breaker's ticket and the pacer's mark. If one of them is not to be had, it
// gives back the others and says which.
func (t *target) acquire(ctx context.Context, a *attempt) (shortage, error) {
	k := a.call
	a.target = t
	charged := len(a.charges.taken)
	acquired := false
	defer func() {
		if !acquired {
			a.charges.refundFrom(ctx, charged)
			a.releaseTarget()
		}
	}()

	if slots := t.endpoint.slots; slots != nil && !slots.take(a) {
		return shortage{reason: reasonQueue}, nil
	}
	wait, err := t.quota.take(ctx, k, &a.charges)
	if err != nil {
		return shortage{}, err
	}
	if wait > 0 {
		return shortage{reasonQuota, wait}, nil
	}
	if err := t.breaker.admit(k, &a.ticket); err != nil {
		return shortage{}, err
	}
	a.paced, wait = t.pacer.Take(k.cost)
	if wait > 0 {
		return t.pacerShortage(wait), nil
	}
	t.noteProbe()
	if len(k.route.targets) > 1 {
		t.contact.noteRequest(k.route)
	}
	acquired = true
	return shortage{}, nil
}

// began tells the defenses that a's reply, or its stream's first output, was good.
func (t *target) began(a *attempt) {
	k := a.call
	if k.direct {
		return
	}
	k.route.answerTimes(k.info.Stream).Add(a.latency, a.usage.CompletionTokens)
	k.route.share.hanging.Store(false)
	if len(k.route.targets) > 1 {
		t.contact.noteAnswer()
	}
	t.bringBack()
	t.learnQuirks(a)
	if k.info.Stream {
		t.breaker.began(&a.ticket)
		t.reportBreaker(k)
	}
}

// done tells the defenses how a ended.
func (t *target) done(a *attempt) {
	k := a.call
	if k.direct {
		return
	}
	o := a.outcome()
	t.breaker.report(k, &a.ticket, o)
	a.loadEnded(o)
	if o == timedOut {
		k.route.share.hanging.Store(k.route.timingOut())
	}

	if a.throttled() {
		t.askedUntil.Store(time.Now().Add(min(a.failed.wait, forever)).UnixNano())
		t.pacer.Throttle(a.paced, a.reply.Header, a.failed.wait, k.client.cfg.retry.BaseDelay/2)
	}
	if a.usageKnown() {
		t.pacer.Used(a.paced, a.usage.PromptTokens, a.usage.CachedTokens, a.usage.CompletionTokens)
	}
	if a.failed == nil && k.info.Stream {
		k.route.wholeStream.Add(a.providerTime(), a.usage.CompletionTokens)
		k.route.gaps.Add(a.watchdog.meanGap(), 0)
	}
	if o == succeeded {
		k.earnForSuccess()
	}
	if len(k.route.targets) > 1 {
		if !a.answered {
			t.contact.noteNoAnswer(a.took)
		}
		t.speed.add(a)
		t.setAsideAfter(a)
	}

	// A provider does not count a request that it never saw, or throttled before any output.
	freed := true
	if (a.throttled() && !a.answered) || a.request == nil {
		a.charges.refundFrom(k.ctx, 0)
	} else {
		freed = a.charges.settle(k.ctx, a.estimatedUsage(), a.usageKnown(), k.cost)
	}
	if freed {
		k.route.wake()
	}
}

// throttled reports whether the provider refused a for its rate, and would take
// it later.
func (a *attempt) throttled() bool {
	f := a.failed
	return f != nil && f.retry && a.reply != nil && errors.Is(f, ErrRateLimited)
}

// observe reads the rate-limit headers of a good reply.
func (t *target) observe(a *attempt, h http.Header) {
	if t.pacer.Observe(a.paced, h) {
		a.call.route.wake()
	}
}

// reportBreaker tells the observers, and the calls that wait, of any change.
func (t *target) reportBreaker(k *call) {
	changes, news := t.breaker.takeNews()
	if !news {
		return
	}
	k.route.wake()
	k.client.slots.queue.Wake()
	for _, e := range changes {
		if e.To == BreakerClosed {
			t.speed.restart()
		}
		notify(k.ctx, k.client.cfg.observers, onBreaker, e)
	}
}
