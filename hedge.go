package seawall

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// Hedge sends a second request beside a slow one, takes the first to answer and
// cancels the other; a stream answers with its first output. It does so only with
// a slot and quota to spare, nobody waiting and the breaker closed. The provider
// may bill both requests.
type Hedge struct {
	// After is how long the first request has alone. By default it follows the
	// model's recent latency, so that nearly all of Budget is used; hedging then
	// starts once 20 answers have been timed.
	After time.Duration
	// Budget is the extra requests that each call earns. The default is 0.05, and
	// [Off] means no limit.
	Budget float64
}

const (
	defaultHedgeBudget = 0.05
	hedgeSamples       = 20
	// A model starts with firstHedges, and saves up to maxSavedHedges.
	firstHedges, maxSavedHedges = 2, 20
)

func (h *Hedge) resolve() error {
	if h == nil {
		return nil
	}
	return errors.Join(setting("Hedge.After", &h.After, 0), setting("Hedge.Budget", &h.Budget, defaultHedgeBudget))
}

// hedgeBudget holds the hedges that a model's calls have earned.
type hedgeBudget struct {
	mu    sync.Mutex
	saved float64 // beyond firstHedges
}

func (b *hedgeBudget) earn(h *Hedge) {
	if h != nil {
		b.add(max(h.Budget, 0))
	}
}

// add changes the balance, unless that would overdraw it.
func (b *hedgeBudget) add(n float64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if firstHedges+b.saved+n < 0 {
		return false
	}
	b.saved = min(b.saved+n, maxSavedHedges-firstHedges)
	return true
}

// hedgeAfter returns how long k's request has alone, or zero for ever.
func (k *call) hedgeAfter() time.Duration {
	h := k.client.cfg.hedge
	if h == nil || k.once || !k.generates() {
		return 0
	}
	if h.After != 0 {
		return max(h.After, 0)
	}
	share := min(h.Budget, 0.5)
	if share == Off {
		share = defaultHedgeBudget
	}
	// A tenth of the budget is left over for runs of bad luck.
	return k.model.answerTimes(k.info.Stream).Quantile(1-0.9*share, hedgeSamples)
}

// race sends first, and a hedge if that is slow. It returns the attempt that
// answered or, if neither did, first; any other has finished by then.
func (k *call) race(first *attempt) *attempt {
	first.prepare(k.ctx)
	after := k.hedgeAfter()
	if after == 0 {
		first.send()
		return first
	}

	var winner atomic.Pointer[attempt]
	ctx, stopHedge := context.WithCancelCause(k.ctx)
	var second *attempt
	done := make(chan struct{})
	timer := time.AfterFunc(after, func() {
		defer close(done)
		if second = k.admitHedge(ctx); second == nil {
			return
		}
		notify(k.ctx, k.client.cfg.observers, onHedge, HedgeEvent{k.info, after})
		if second.send(); second.failed == nil && winner.CompareAndSwap(nil, second) {
			first.cancel(errFinished)
		} else {
			second.finish(errFinished)
		}
	})
	k.detach = append(k.detach, func() { stopHedge(errFinished) })

	first.send()
	if timer.Stop() {
		return first
	}
	if (first.failed == nil || !first.failed.retry) && winner.CompareAndSwap(nil, first) {
		stopHedge(errFinished)
	}
	<-done
	w := winner.Load()
	if w == nil && second != nil && second.failed.wait > first.failed.wait {
		first.failed = new(*first.failed)
		first.failed.wait = second.failed.wait // the provider asked it of the call
	}
	if w == nil || w == first {
		return first
	}
	if !first.answered {
		// It would have taken at least this long. Without it the slow tail would
		// vanish from the record, and After would creep down.
		k.model.answerTimes(k.info.Stream).Add(time.Since(first.sent), 0)
	}
	first.finish(errFinished)
	return w
}

// admitHedge returns an attempt if one can be had without waiting or taking from
// anyone, or else nil.
func (k *call) admitHedge(ctx context.Context) *attempt {
	m, slots := k.model, k.client.slots
	if state, _ := m.breaker.status(); state != BreakerClosed || m.breaker.silent() ||
		slots.queue.Len()+m.gate.Len() > 0 || ctx.Err() != nil || k.waits.Err() != nil {
		return nil
	}
	price := 1.0
	if k.client.cfg.hedge.Budget == Off {
		price = 0
	}
	if !m.hedges.add(-price) {
		return nil
	}
	if a := (&attempt{call: k}); slots.take(&a.slot) {
		if ok, _, _ := a.claim(ctx); ok {
			k.client.counts.hedges.Add(1)
			a.prepare(ctx)
			return a
		}
	}
	m.hedges.add(price)
	return nil
}
