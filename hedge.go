package seawall

import (
	"errors"
	"net/http"
	"sync"
	"time"
)

// Hedge sends a second request beside a slow one, takes the first to answer and
// cancels the other; a stream answers with its first output. It does so only with
// a slot and quota to spare, nobody waiting and the breaker closed, and to another
// endpoint if one has room. The provider may bill both requests.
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
)

func (h *Hedge) resolve() error {
	if h == nil {
		return nil
	}
	return errors.Join(setting("Hedge.After", &h.After, 0), setting("Hedge.Budget", &h.Budget, defaultHedgeBudget))
}

// secondRequestAfter returns how long k's request has alone, or zero for ever, and
// whether the second request is an early retry rather than a hedge.
func (k *call) secondRequestAfter() (after time.Duration, early bool) {
	if k.once || !k.generates() {
		return 0, false
	}
	if after := k.hedgeAfter(); after > 0 {
		return after, false
	}
	return k.earlyRetryAfter(), true
}

// hedgeAfter returns when to hedge k's request, or zero.
func (k *call) hedgeAfter() time.Duration {
	h := k.client.cfg.hedge
	if h == nil {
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
	return k.route.answerTimes(k.info.Stream).Quantile(1-0.9*share, hedgeSamples)
}

// A race is a request and the second one that may follow it.
type race[T any] struct {
	first   *attempt
	request *http.Request
	accept  acceptor[T]
	after   time.Duration
	early   bool // the second request is an early retry, and not a hedge

	timer   *time.Timer
	running sync.WaitGroup

	mu     sync.Mutex
	second *attempt
	winner *attempt

	// The second request's goroutine sets these.
	sent     bool
	result   T
	panicked any
}

func (r *race[T]) run() (T, *attempt) {
	first := r.first
	r.running.Add(1)
	r.timer = time.AfterFunc(r.after, r.sendSecond)
	defer func() {
		r.decide(first) // in case of a panic
		r.join()
	}()

	result := send(first, r.request, r.accept)
	if first.failed == nil || !first.failed.retry {
		r.decide(first)
	}
	r.join()
	if r.panicked != nil {
		panic(r.panicked) // here, where the caller can recover from it
	}
	if !r.sent {
		return result, first
	}

	k := first.call
	if r.early {
		k.tries++
	}
	if r.winner != r.second {
		if r.winner == nil && r.second.failed.wait > first.failed.wait {
			first.failed = new(*first.failed)
			first.failed.wait = r.second.failed.wait // the provider asked it of the call
		}
		return result, first
	}
	if !first.answered && !r.early {
		// It would have taken at least this long. Without it the slow tail would
		// vanish from the record, and After would creep down.
		k.route.answerTimes(k.info.Stream).Add(first.took, 0)
	}
	first.finish(errFinished)
	return r.result, r.second
}

// decide makes a the winner and cancels the other, unless there is one already. It
// reports whether a has won.
func (r *race[T]) decide(a *attempt) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.winner != nil {
		return r.winner == a
	}
	r.winner = a
	if a != r.first {
		r.first.cancel(errFinished)
	} else if r.second != nil {
		r.second.cancel(errFinished)
	}
	return true
}

// join waits for the second request, if it has begun.
func (r *race[T]) join() {
	if r.timer.Stop() {
		r.running.Done()
	}
	r.running.Wait()
	r.first.call.hedge = r.second
}

// enter returns the second attempt, or nil if the race is over.
func (r *race[T]) enter() *attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.winner == nil {
		r.second = &attempt{call: r.first.call}
		r.second.prepare()
	}
	return r.second
}

// sendSecond runs on the timer's goroutine.
func (r *race[T]) sendSecond() {
	defer r.running.Done()
	defer func() {
		if v := recover(); v != nil {
			r.panicked = v
			r.first.cancel(errFinished)
		}
	}()
	a := r.enter()
	if a == nil {
		return
	}
	request := r.admitSecond(a)
	if request == nil {
		a.charges.refundFrom(a.ctx, 0)
		a.release()
		return
	}

	k := a.call
	r.sent = true
	if r.early {
		k.client.counts.retries.Add(1)
		notify(k.ctx, k.client.cfg.observers, onRetry, RetryEvent{CallInfo: a.info(), Attempt: int(k.attempts.Load()), Err: errOverdue})
	} else {
		k.client.counts.hedges.Add(1)
		notify(k.ctx, k.client.cfg.observers, onHedge, HedgeEvent{a.info(), r.after})
	}
	r.result = send(a, request, r.accept)
	if a.failed != nil || !r.decide(a) {
		a.finish(errFinished)
	}
}

// admitSecond gives a a permit and returns its request, if that can be done without
// waiting or taking from anyone.
func (r *race[T]) admitSecond(a *attempt) *http.Request {
	k := a.call
	slots := k.client.slots
	if slots.queue.Len()+k.route.waiting() > 0 || k.waits.Err() != nil || !slots.allows(&k.route.share, k.options.Priority) {
		return nil
	}
	var unwell []*target
	for _, t := range k.lane.targets {
		if s, _ := t.standing(k); s != sound || t.breaker.tripped.Load() || t.breaker.timingOut() {
			unwell = append(unwell, t)
		}
	}
	skip := append(unwell, r.first.target) //nolint:gocritic // unwell stays as it is
	if other, _ := k.pick(skip); other == nil {
		skip = unwell
	}

	budget := &k.route.hedges
	if r.early {
		budget = &k.route.earlyRetries
	}
	free := !r.early && k.client.cfg.hedge.Budget == Off
	if !free && !budget.spend(0) {
		return nil
	}
	request := r.claimSecond(a, skip)
	if request == nil && !free {
		budget.earn(1, maxSavedRetries)
	}
	return request
}

func (r *race[T]) claimSecond(a *attempt, skip []*target) *http.Request {
	k := a.call
	if !a.trySpend() || !k.client.slots.take(a) {
		return nil
	}
	if _, err := a.claim(a.ctx, skip); err != nil || a.target == nil {
		return nil
	}
	if a.target == r.first.target {
		a.to = r.first.to
		return r.request
	}
	a.to = k.wireTarget(a.target)
	request, err := k.encode(k, a.target, a.to)
	if err != nil {
		return nil
	}
	return request
}
